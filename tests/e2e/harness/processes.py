"""Starting, finding and awaiting the tests' own processes.

pytest is a subreaper here, so whatever a test starts stays its descendant, however it daemonises.
That is how survivors are found, and why cleaning up can never hit a stranger.
"""

import contextlib
import ctypes
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

PATIENCE_SECONDS = 30
PR_SET_CHILD_SUBREAPER = 36

_spawned: dict[int, "subprocess.Popen[str]"] = {}
# Children that serve the whole run, and so are no test's survivors.
services: set[int] = set()


class Process(NamedTuple):
    pid: int
    comm: str
    state: str
    ppid: int
    group: int
    session: int


def adopt_orphans() -> None:
    if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def reap() -> None:
    """Does init's part for the orphans, leaving Popen to collect the statuses that it wants."""
    with contextlib.suppress(ChildProcessError):
        while child := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            owner = _spawned.pop(child.si_pid, None)
            if owner and owner.returncode is None:
                owner.poll()
            else:
                os.waitpid(child.si_pid, 0)


def spawn(argv: Sequence[str | Path], **options: Any) -> "subprocess.Popen[str]":
    """Starts a process in a group of its own, with pipes unless `options` say otherwise."""
    reap()
    for stream in ("stdin", "stdout", "stderr"):
        options.setdefault(stream, subprocess.PIPE)
    process: subprocess.Popen[str] = subprocess.Popen(
        argv, process_group=0, encoding="utf-8", errors="surrogateescape", **options
    )
    _spawned[process.pid] = process
    return process


def call(
    argv: Sequence[str | Path], input: str = "", **options: Any
) -> "subprocess.CompletedProcess[str]":
    """Returns once the output pipes close, so anything that keeps them open fails the test."""
    process = spawn(argv, **options)
    stdout, stderr = process.communicate(input, timeout=3 * PATIENCE_SECONDS)
    return subprocess.CompletedProcess(argv, process.returncode, stdout, stderr)


def output(*argv: str | Path, **options: Any) -> str:
    finished = call(argv, **options)
    assert finished.returncode == 0, finished
    return finished.stdout


def polls(seconds: float = PATIENCE_SECONDS) -> Iterator[None]:
    deadline = time.monotonic() + seconds
    pause_seconds = 0.01
    while time.monotonic() < deadline:
        reap()
        yield
        time.sleep(pause_seconds)
        pause_seconds = min(pause_seconds * 1.5, 0.25)


def wait_for(probe: Callable[[], T | None], what: str, seconds: float = PATIENCE_SECONDS) -> T:
    for _ in polls(seconds):
        if found := probe():
            return found
    raise AssertionError(f"waited {seconds} s for {what}")


def wait_until_empty(probe: Callable[[], Sequence[object]], what: str) -> None:
    for _ in polls():
        if not probe():
            return
    raise AssertionError(f"{what} remain: {probe()}")


def describe(pid: int) -> Process | None:
    """None for a process that has ended, reaped or not."""
    try:
        # Unbuffered bytes: a text file costs several times as much, for each process of each scan.
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as stat:
            head, _, tail = os.fsdecode(stat.read(4096)).rpartition(") ")
    except (FileNotFoundError, ProcessLookupError):
        return None
    state, ppid, group, session = tail.split(maxsplit=4)[:4]
    if state in "ZX":
        return None
    return Process(pid, head.partition("(")[2], state, int(ppid), int(group), int(session))


def live(pid: int) -> Process:
    process = describe(pid)
    assert process, f"process {pid} has ended"
    return process


def _kernel_threads() -> set[int]:
    """Most of a guest's processes, and not worth a read each."""
    if (kthreadd := describe(2)) and (kthreadd.comm, kthreadd.ppid) == ("kthreadd", 0):
        with contextlib.suppress(FileNotFoundError), open("/proc/2/task/2/children", "rb") as pids:
            return set(map(int, pids.read().split()))
    return set()


def descendants(ancestor: int) -> list[Process]:
    children: dict[int, list[Process]] = {}
    strangers = services | _kernel_threads()
    for name in os.listdir("/proc"):
        if name.isdigit() and int(name) not in strangers and (process := describe(int(name))):
            children.setdefault(process.ppid, []).append(process)
    found = children.pop(ancestor, [])
    for process in found:
        found.extend(children.pop(process.pid, []))
    return found


def survivors() -> list[Process]:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return []
    return descendants(os.getpid())


def stop(*pids: int) -> None:
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: all(live(pid).state == "T" for pid in pids), f"{pids} to stop")


def kill(*pids: int, number: int = signal.SIGKILL) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def end_survivors() -> None:
    """Kills the jobs first, which gives each halter the chance to remove what it made."""
    for spared in ("halter", None):
        for _ in polls(3):
            found = survivors()
            if not found:
                return
            kill(*(p.pid for p in found if not (spared and p.comm.startswith(spared))))
            kill(*(p.pid for p in found), number=signal.SIGCONT)
