"""How far a child gets past `kill if rss > 512M`, and how long a job outlives its timeout."""

import contextlib
import functools
import json
import os
import select
import signal
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from bench.compare import Command, in_turns
from bench.jobs import DRIVERS, PROGRAMS, children, descendants, own_processes
from bench.measure import HALTER, report
from bench.tracing import own_tracer

HOG_ROUNDS = 5
RULE = ["--rule", "kill if rss > 512M"]
HOGS = {
    "at once": [],
    "after a sleep": ["-w", "330"],
    "on both cores": ["-c", "2"],
    "in huge pages": ["-H", "-w", "130"],
}

TIMEOUT_ROUNDS = 7
PROCESSES = 100
CROWD = f"for i in $(seq {PROCESSES - 1}); do sleep 60 & done; echo; wait"


def reached_mib(folder: Path, options: list[str], hog: list[str], verdict: str) -> float:
    counter = folder / "reached"
    command: Command = [HALTER, "run", "--json", "--quiet", *options, "--", PROGRAMS / "gorge"]
    done = subprocess.run([*command, *hog, counter], stdout=subprocess.PIPE)
    if json.loads(done.stdout)["verdict"] != verdict:
        raise RuntimeError(f"the hog was not stopped as it should be: {done.stdout!r}")
    return int.from_bytes(counter.read_bytes(), sys.byteorder) / 2**20


def keeping(figures: list[float], measure: Callable[[], float]) -> Callable[[], float]:
    def take() -> float:
        figures.append(measure())
        return figures[-1]

    return take


def hold_to(
    ours: dict[str, Callable[[], float]],
    floor: dict[str, Callable[[], float]],
    rounds: int,
    unit: str,
    bounds: tuple[float, float],
) -> None:
    """A bound is for every run, so it is the worst that is held against it."""
    figures: dict[str, list[float]] = {name: [] for name in ours}
    in_turns({name: keeping(figures[name], ours[name]) for name in ours} | floor, rounds, unit)
    for name in ours:
        report(f"{name}: worst", max(figures[name]), unit, *bounds)


def measure_hogs(folder: Path) -> None:
    reach = functools.partial(reached_mib, folder)
    ours: dict[str, Callable[[], float]] = {
        f"hog {manner}, {driver}": functools.partial(reach, [*options, *RULE], hog, "rule")
        for manner, hog in HOGS.items()
        for driver, options in DRIVERS.items()
    }
    kernel = functools.partial(reach, [*DRIVERS["cgroup"], "--memory", "512M"], [], "ok")
    hold_to(ours, {"hog under the kernel's own limit": kernel}, HOG_ROUNDS, "MiB", (544, 516))


def await_ends(pids: list[int], begin: Callable[[], None] = lambda: None) -> float:
    """When the last of them had exited. Waiting for the newest first wakes us least."""
    if len(pids) != PROCESSES:
        raise RuntimeError(f"{len(pids)} processes had started in time")
    pidfds = [os.pidfd_open(pid) for pid in pids]
    begin()
    for pidfd in reversed(pidfds):
        select.select([pidfd], [], [])
    ended = time.monotonic()
    for pidfd in pidfds:
        os.close(pidfd)
    return ended


def origin_seconds(record: str) -> float:
    with contextlib.closing(sqlite3.connect(record)) as database:
        [detail] = database.execute("SELECT detail FROM sample_rows ORDER BY id").fetchone()
    return int(json.loads(detail)["origin_usec"]) / 1e6


def overrun_msec(folder: Path, options: list[str]) -> float:
    result = folder / "result.json"
    limits = ["--timeout", "1s", "--grace", "0", "--quiet", "--result", str(result)]
    command = [str(HALTER), "run", *options, *limits, "--", "sh", "-c", CROWD]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as front:
        assert front.stdout
        front.stdout.readline()
        [shell] = children(own_processes(front.pid)[-1])
        ended = await_ends([shell, *descendants(shell)])
    return (ended - origin_seconds(json.loads(result.read_text())["record"]) - 1) * 1000


def group_kill_msec() -> float:
    """What timeout(1) does at its deadline: the time is all the kernel's."""
    began: list[float] = []
    with subprocess.Popen(["sh", "-c", CROWD], stdout=subprocess.PIPE, process_group=0) as shell:

        def kill() -> None:
            time.sleep(0.5)
            began.append(time.monotonic())
            os.killpg(shell.pid, signal.SIGKILL)

        assert shell.stdout
        shell.stdout.readline()
        return (await_ends([shell.pid, *descendants(shell.pid)], kill) - began[0]) * 1000


def measure_timeouts(folder: Path) -> None:
    ours: dict[str, Callable[[], float]] = {
        f"{PROCESSES} processes past the timeout, {driver}": functools.partial(
            overrun_msec, folder, options
        )
        for driver, options in DRIVERS.items()
    }
    floor = {f"{PROCESSES} processes past a kill of their group": group_kill_msec}
    hold_to(ours, dict(floor), TIMEOUT_ROUNDS, "ms", (50, 10))


def main() -> None:
    with own_tracer() as (folder, _):
        measure_hogs(folder)
        measure_timeouts(folder)
