"""Holds the C includes to the layers of docs/architecture.md, and that page to the folders."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
PAGE = "docs/architecture.md"
# Where the compiler looks after the file's own folder. A header that is in none is generated.
INCLUDE_FOLDERS = ("include", "supervisor")


def read_layers(page: str) -> dict[str, int]:
    rows = re.findall(r"^\| (\d) \| (.*?) \|", page, re.MULTILINE)
    return {part: int(layer) for layer, parts in rows for part in re.findall(r"`(.*?)`", parts)}


def part_of(file: Path) -> str:
    top, below, *_ = file.relative_to(CHECKOUT).parts
    return below if top == "supervisor" else top


def included_by(file: Path) -> Iterator[Path]:
    folders = [file.parent, *(CHECKOUT / folder for folder in INCLUDE_FOLDERS)]
    for name in re.findall(r'^#include "(.*)"', file.read_text(), re.MULTILINE):
        yield from [(at / name).resolve() for at in folders if (at / name).exists()][:1]


def faults() -> Iterator[str]:
    page = (CHECKOUT / PAGE).read_text()
    layers = read_layers(page)
    tops = [CHECKOUT / top for top in ("bpf", "include", "supervisor", "tui")]
    files = sorted(file for top in tops for file in top.rglob("*.[ch]"))

    for folder in sorted((CHECKOUT / "supervisor").iterdir()):
        if folder.is_dir() and f"`supervisor/{folder.name}/`" not in page:
            yield f"{PAGE}: the table of folders lacks supervisor/{folder.name}/"
    for part in sorted({part_of(file) for file in files} - layers.keys()):
        yield f"{PAGE}: the table of layers lacks `{part}`"
    for file in files:
        for header in included_by(file):
            user, used = part_of(file), part_of(header)
            if user != used and {user, used} <= layers.keys() and layers[used] >= layers[user]:
                where = file.relative_to(CHECKOUT)
                yield f"{where}: includes {header.name} of `{used}`, which is not below `{user}`"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
