"""Measuring halter beside its peers, in turns, so that a busy moment falls on all of them alike."""

import os
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from bench.measure import report

Command = Sequence[str | Path]


class Spread(NamedTuple):
    """The median of some figures, and the quartiles on either side of it."""

    low: float
    median: float
    high: float

    @classmethod
    def of(cls, figures: Sequence[float]) -> "Spread":
        if len(figures) < 2:
            return cls(figures[0], figures[0], figures[0])
        return cls(*statistics.quantiles(figures, n=4, method="inclusive"))

    def __str__(self) -> str:
        return f"{self.low:.2f} to {self.high:.2f}"


def seconds_of(command: Command, streams: Path | None = None) -> float:
    """From start to exit. With no fork of Python and no pipes, little of the time is our own."""
    words = [str(word) for word in command]
    target, fds = (str(streams), (0, 1, 2)) if streams else (os.devnull, (0, 1))
    silence = [(os.POSIX_SPAWN_OPEN, fd, target, os.O_RDWR, 0) for fd in fds]
    started = time.perf_counter()
    _, status = os.waitpid(os.posix_spawnp(words[0], words, os.environ, file_actions=silence), 0)
    elapsed = time.perf_counter() - started
    if status != 0:
        raise RuntimeError(f"{words} ended with {os.waitstatus_to_exitcode(status)}")
    return elapsed


def in_turns(
    contenders: Mapping[str, Callable[[], float]], rounds: int, unit: str
) -> dict[str, Spread]:
    """Prints each one's figures. Each round starts one further on, so none is always first."""
    names = list(contenders)
    figures: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(rounds * len(names)):
        name = names[(turn + turn // len(names)) % len(names)]
        figures[name].append(contenders[name]())
    spreads = {name: Spread.of(figures[name]) for name in names}
    for name, spread in spreads.items():
        report(name, spread.median, unit, note=f"quartiles {spread}, of {rounds}")
    return spreads


def report_ratio(
    found: Mapping[str, Spread],
    ours: str,
    peer: str,
    target: float | None = None,
    aim: float | None = None,
) -> None:
    report(f"{ours} / {peer}", found[ours].median / found[peer].median, "x", target, aim)
