"""Reaching into a record's file, as someone with SQLite could."""

import contextlib
import shutil
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

SAMPLES = Path(__file__).resolve().parents[1] / "records"

# Every command that reads one record, as words to go around its path.
READERS = [
    ("show",),
    ("events",),
    ("tree",),
    ("learn",),
    ("query", "SELECT * FROM events, processes, samples LIMIT 3"),
    ("simulate", "--rule", "warn if exec *", "--rule", "warn process if rss > 1K"),
    *(("export", "--format", form) for form in ("jsonl", "csv", "perfetto", "html")),
]


def execute(record: str | Path, sql: str, *values: object) -> list[Any]:
    with contextlib.closing(sqlite3.connect(record, isolation_level=None)) as database:
        return database.execute(sql, values).fetchall()


@contextlib.contextmanager
def locked(record: str | Path, begin: str) -> Iterator[None]:
    """Holds a transaction open."""
    with contextlib.closing(sqlite3.connect(record, isolation_level=None, timeout=30)) as database:
        database.execute(begin)
        database.execute("SELECT * FROM job").fetchall()
        yield


def altered(record: str | Path, copy: Path, script: str) -> Path:
    shutil.copy(record, copy)
    with contextlib.closing(sqlite3.connect(copy, isolation_level=None)) as database:
        database.executescript(script)
    return copy


def stored_bytes(state: Path) -> bytes:
    """All that is on disk in a store."""
    return b"".join(path.read_bytes() for path in state.rglob("*") if path.is_file())
