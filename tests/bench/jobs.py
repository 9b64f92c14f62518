"""Starting jobs, and reading what halter's own processes use while they run."""

import contextlib
import re
import subprocess
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from bench.compare import Command
from bench.measure import CHECKOUT, HALTER
from bench.tracing import running

PROGRAMS = CHECKOUT / "build/programs"
DRIVERS = {
    "cgroup": ["--require", "cgroup,trace"],
    "no cgroup": ["--cgroup-driver", "none", "--require", "trace"],
}
SLEEPER = ["sh", "-c", "echo; exec sleep 3600"]


def children(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for path in lists for child in path.read_text().split()]


def descendants(pid: int) -> list[int]:
    return [each for child in children(pid) for each in (child, *descendants(child))]


def own_processes(front: int) -> list[int]:
    """The front, the keeper and the supervisor. The front may have started a tracer as well."""
    [keeper] = [p for p in children(front) if b"keeper" in Path(f"/proc/{p}/cmdline").read_bytes()]
    return [front, keeper, *children(keeper)]


def cpu_seconds(pids: Iterable[int]) -> float:
    """With all of their threads. The number is the one that clock_getcpuclockid(3) gives."""
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def private_mib(pids: Iterable[int]) -> float:
    """Their anonymous memory, with what they share among themselves counted once."""
    rollups = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(map(int, re.findall(r"^Pss_Anon: +(\d+)", rollups, re.MULTILINE))) / 1024


@contextlib.contextmanager
def live_job(*arguments: str | Path) -> Iterator[int]:
    """Gives the front's pid, once the command has printed a line."""
    command: Command = [HALTER, "run", "--quiet", "--grace", "0", *arguments]
    with running(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as front:
        if not front.stdout or not front.stdout.readline():
            raise RuntimeError(f"{command} did not start")
        yield front.pid
