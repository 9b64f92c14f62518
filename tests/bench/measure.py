"""Timing halter, and holding the figures against their targets."""

import contextlib
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).resolve().parents[2]
HALTER = CHECKOUT / "build/halter"

missed: list[str] = []


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mib: float


@contextlib.contextmanager
def scratch_store() -> Iterator[Path]:
    """A folder on a disk, with a store of its own in it for every halter that is started."""
    with tempfile.TemporaryDirectory(prefix="halter-bench-", dir="/var/tmp") as folder:
        os.environ["HALTER_STATE_DIR"] = f"{folder}/state"
        try:
            yield Path(folder).resolve()
        finally:
            del os.environ["HALTER_STATE_DIR"]


def cost(*arguments: str | Path, runs: int = 5) -> Cost:
    """The median times of one halter command, and its highest peak RSS."""
    seconds, cpu_seconds, peaks = [], [], []
    for _ in range(runs):
        started = time.perf_counter()
        # Through time(1): a child of this process would start with Python's RSS as its peak.
        done = subprocess.run(
            ["/usr/bin/time", "--format=%U %S %M", HALTER, *arguments],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        seconds.append(time.perf_counter() - started)
        if done.returncode != 0:
            raise RuntimeError(f"halter {arguments} failed: {done.stderr}")
        user, system, peak_kib = map(float, done.stderr.split()[-3:])
        cpu_seconds.append(user + system)
        peaks.append(peak_kib / 1024)
    return Cost(statistics.median(seconds), statistics.median(cpu_seconds), max(peaks))


def report(
    what: str,
    value: float,
    unit: str,
    target: float | None = None,
    aim: float | None = None,
    note: str = "",
) -> None:
    """Missing a target fails the run. An aim is only told."""
    remarks = [note] if note else []
    if target is not None:
        remarks.append(f"target {target:g}: {'met' if value <= target else 'MISSED'}")
        if value > target:
            missed.append(what)
    if aim is not None:
        remarks.append(f"aim {aim:g}: {'met' if value <= aim else 'not met'}")
    print(f"{what:<58} {value:>9.2f} {unit:<6} {'; '.join(remarks)}".rstrip(), flush=True)


def report_time(what: str, found: Cost, target_seconds: float | None = None) -> None:
    """The target is for the time by the clock. The CPU time shows if the machine was busy."""
    report(f"{what} ({found.cpu_seconds:.2f} s of CPU)", found.seconds, "s", target_seconds)
