"""How soon the dashboard answers a key, and what it costs in memory and CPU.

Each key is followed at once by Ctrl-L, and timed until the terminal is cleared for that. Keys are
drawn in order, so this is an upper bound: it has the key's whole frame in it, and most of another.
"""

import contextlib
import fcntl
import json
import os
import pty
import random
import re
import select
import shutil
import sqlite3
import statistics
import struct
import subprocess
import termios
import time
from collections.abc import Iterator
from pathlib import Path

from bench.measure import HALTER, report, scratch_store

KEY_TARGET_MSEC = 50
COLUMNS, ROWS = 200, 60
CLEAR = b"\x1b[2J"
PATIENCE_SECONDS = 30
IDLE_SECONDS = 10
ROUNDS = 6

# Every panel, sorting, searching, filtering, and moving through time.
OVERVIEW_KEYS = [*"jjjjjGkkgssssr", *"/job-7\n\x7f", *"hhhlF"]
JOB_KEYS = [*"1jjGgsssssss", *"/sleep\n\x7f", *"2kkG3jjs4j5j", *"hhlF", *"aj\x7f"]
REPLAY_KEYS = [*":50%\n", *"hlHL,.[]]", *"1jjs2kkuu3jj\\77\n\x7f4j5", *"zzzz", *" ++ --", *"F"]

# A process runs for 50 events: it loads libraries, reads, writes, deletes, connects and exits.
FILL = """
DELETE FROM event_rows; DELETE FROM strings; DELETE FROM actors;
DELETE FROM sample_rows; DELETE FROM process_rows;
CREATE TEMP VIEW counted AS
    WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c) SELECT n FROM c;
INSERT INTO strings(id, text) SELECT n, CASE WHEN n < 50 THEN '/usr/lib/lib' || n || '.so'
    ELSE '/work/src/file-' || n || '.c' END FROM (SELECT n FROM counted LIMIT {events} / 20);
INSERT INTO actors(id, pid, ppid, born_usec, comm)
    SELECT n, 100 + n % 30000, 99, (n - 1) * 50 * {gap}, 'cc'
    FROM (SELECT n FROM counted LIMIT {events} / 50 + 1);
INSERT INTO event_rows(seq, time_usec, kind, actor, path, write, detail)
    SELECT n, n * {gap},
        CASE WHEN n % 5000 = 2 THEN 8
            ELSE CASE n % 50 WHEN 0 THEN 1 WHEN 47 THEN 4 WHEN 48 THEN 6 WHEN 49 THEN 2 ELSE 3 END
        END,
        n / 50 + 1,
        CASE WHEN n % 50 < 36 THEN n % 50 + 1 ELSE 50 + n * 7919 % ({events} / 20 - 50) END,
        CASE WHEN n % 50 IN (45, 46) THEN 1 END,
        CASE WHEN n % 5000 = 2
            THEN json_object('action', 'warn', 'rule', 'warn if rss > 1G', 'reason', 'A warning.')
        ELSE CASE n % 50
            WHEN 0 THEN json_object('argv', json_array('cc', '-c', 'file-' || n || '.c'))
            WHEN 48 THEN json_object('protocol', 'tcp', 'address', '192.0.2.1', 'port', n % 199)
            WHEN 49 THEN json_object('exit_code', 0, 'cpu_seconds', 0.1, 'peak_rss_bytes', n)
        END END
    FROM (SELECT n FROM counted LIMIT {events});
INSERT INTO sample_rows(id, time_usec, cpu_usec, cpu_rate, rss_bytes, processes, complete, detail)
    SELECT n, n * 1000000, n * 500000, n * 37 % 10000, 1000000 * (n % 900), 1, 1,
        json_object('limits', json_object('memory', 1 << 30))
    FROM (SELECT n FROM counted LIMIT {events} * {gap} / 1000000);
INSERT INTO process_rows(sample, pid, ppid, start_ticks, threads, cpu_rate, rss_bytes, comm)
    SELECT id, 99, 1, 1, 1, cpu_rate, rss_bytes, 'make' FROM sample_rows;
"""
EVENT_GAP_USEC = 8640


class Dashboard:
    def __init__(self, environment: dict[str, str], *arguments: str | Path) -> None:
        self.terminal, other_end = pty.openpty()
        fcntl.ioctl(other_end, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
        started = time.perf_counter()
        self.process = subprocess.Popen(
            [HALTER, *arguments], env=environment, stdin=other_end, stdout=other_end
        )
        os.close(other_end)
        self.read_until(b"Quit")
        self.start_msec = (time.perf_counter() - started) * 1000

    def read_until(self, marker: bytes) -> None:
        seen = b""
        while marker not in seen:
            if not select.select([self.terminal], [], [], PATIENCE_SECONDS)[0]:
                raise TimeoutError(f"the dashboard did not draw {marker!r}")
            seen = seen[-len(marker) :] + os.read(self.terminal, 1 << 16)

    def drain(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if select.select([self.terminal], [], [], left)[0]:
                os.read(self.terminal, 1 << 16)

    def answer_msec(self, key: str) -> float:
        started = time.perf_counter()
        os.write(self.terminal, key.encode() + b"\x0c")
        self.read_until(CLEAR)
        taken = time.perf_counter() - started
        # The next key lands at any point of whatever reading this one has set off.
        self.drain(random.uniform(0.01, 0.06))
        return taken * 1000

    def used_msec(self) -> float:
        return int(Path(f"/proc/{self.process.pid}/schedstat").read_text().split()[0]) / 1e6

    def cpu_msec_a_second(self, seconds: float) -> float:
        before = self.used_msec()
        self.drain(seconds)
        return (self.used_msec() - before) / seconds

    def idle_cpu_msec(self) -> float:
        """Once it has read all that it wants of the record."""
        for _ in range(PATIENCE_SECONDS):
            if self.cpu_msec_a_second(1) < 100:
                break
        return self.cpu_msec_a_second(IDLE_SECONDS)

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self.terminal)


def measure(title: str, environment: dict[str, str], keys: list[str], *argv: str | Path) -> None:
    with contextlib.closing(Dashboard(environment, *argv)) as dashboard:
        idle = dashboard.idle_cpu_msec()
        times = sorted(dashboard.answer_msec(key) for key in keys * ROUNDS)
        report(f"{title}: first frame", dashboard.start_msec, "ms")
        report(f"{title}: median of {len(times)} keys", statistics.median(times), "ms")
        report(f"{title}: 99th percentile", times[len(times) * 99 // 100], "ms")
        report(f"{title}: slowest key", times[-1], "ms", KEY_TARGET_MSEC)
        report(f"{title}: CPU while idle", idle, "ms/s")
        report(f"{title}: peak RSS", dashboard.peak_mib(), "MiB")


def halter(environment: dict[str, str], *arguments: str | Path) -> str:
    return subprocess.check_output([HALTER, *arguments], env=environment, text=True).strip()


@contextlib.contextmanager
def live_jobs(environment: dict[str, str], count: int, script: str) -> Iterator[list[str]]:
    ids: list[str] = []
    try:
        for number in range(count):
            options = f"-d --name job-{number} --memory 1G --timeout 10m --grace 0".split()
            rule = "--rule", "kill process if rss > 512M"
            ids.append(halter(environment, "run", *options, *rule, "--", "sh", "-c", script))
        yield ids
    finally:
        for job in ids:
            subprocess.run([HALTER, "kill", job], env=environment)


def make_record(environment: dict[str, str], path: Path, events: int) -> None:
    result = halter(environment, "run", "--json", "--rule", "warn if rss > 1G", "--", "true")
    shutil.move(json.loads(result)["record"], path)
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        database.executescript(FILL.format(events=events, gap=EVENT_GAP_USEC))
    # Else the kernel writes it out while the keys are being timed.
    with path.open() as record:
        os.fsync(record)


def main() -> None:
    random.seed(0)
    with scratch_store() as folder:

        def environment(name: str) -> dict[str, str]:
            own = {"TERM": "xterm-256color", "LC_ALL": "C.UTF-8"}
            return os.environ | own | {"HALTER_STATE_DIR": f"{folder}/{name}"}

        with live_jobs(environment("jobs"), 100, "while sleep 1; do :; done"):
            measure("100 jobs", environment("jobs"), OVERVIEW_KEYS, "top")
        crowd = "for i in $(seq 999); do sleep $((600 + i)) & done; wait"
        with live_jobs(environment("crowd"), 1, crowd) as [job]:
            measure("1,000 processes", environment("crowd"), JOB_KEYS, "top", job)
        for events in (100_000, 1_000_000, 10_000_000):
            record = Path(folder, f"{events}.db")
            make_record(environment("records"), record, events)
            argv = "replay", record, "--at", "100%"
            measure(f"{events:,} events", environment("records"), REPLAY_KEYS, *argv)
            record.unlink()


if __name__ == "__main__":
    main()
