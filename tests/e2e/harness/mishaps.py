"""Runs a job under `mishap`, which makes one thing go wrong at a chosen moment."""

import ctypes
import functools
import itertools
import os
import random
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from harness import processes
from harness.halter import Argument, Halter, Json, json_lines

SEED = int(os.environ.get("HALTER_TEST_SEED", "1"))
# How many moments each sweep tries instead of its usual share: a number, or "whole".
SWEEP = os.environ.get("HALTER_TEST_SWEEP")
ALLOCATION_CALL = 0x10000


@functools.cache
def call_name(number: int) -> str:
    if number >= ALLOCATION_CALL:
        return "allocation"
    resolve = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_num_arch
    resolve.restype = ctypes.c_char_p
    return (resolve(0, number) or b"unknown").decode()


class Moment(NamedTuple):
    """When a task is about to make some call for the nth time."""

    task: str
    call: int
    nth: int

    @property
    def name(self) -> str:
        return call_name(self.call)

    def __str__(self) -> str:
        return f"{self.name} ({self.task} {self.call} {self.nth})"


@dataclass
class Outcome:
    report: list[str]
    stdout: str
    stderr: str
    results: list[Json]

    def said(self, word: str) -> list[str]:
        lines = (line.partition(" ") for line in self.report)
        return [rest for first, _, rest in lines if first == word]

    @property
    def status(self) -> int:
        return int(self.said("status")[0])

    def moments(self, after: str | None = None, until: str | None = None) -> list[Moment]:
        """Of a listing, between two of the report's lines."""
        kinds = [line.partition(" ")[0] for line in self.report]
        first = kinds.index(after) if after else 0
        last = kinds.index(until) if until else None
        words = (line.split() for line in self.report[first:last] if line.startswith("call "))
        return [Moment(task, int(call), int(nth)) for _, task, call, nth in words]

    def assert_orderly(self) -> None:
        assert not self.said("crash"), f"halter crashed: {self.said('crash')}"
        assert not self.said("hang"), "something hung, or was left running"
        assert self.said("mounts") == ["0"], "a mount was left"
        assert self.said("null") == ["0 0 666"], "/dev/null was changed"


@dataclass
class Subject:
    """One job, to be run again and again."""

    halter: Halter
    options: str
    command: list[Argument]
    with_allocations: bool = False
    passed_fds: tuple[int, ...] = ()

    def run(self, action: str, moment: Moment | None = None) -> Outcome:
        halter = self.halter
        report, result = halter.folder / "report", halter.folder / "result.json"
        result.unlink(missing_ok=True)
        argv = halter.run_argv(f"--result {result} {self.options}", *self.command)
        if self.with_allocations:
            library = f"{halter.environment['PATH'].partition(':')[0]}/scarce.so"
            at = argv.index("halter")
            argv[at:at] = ["env", f"LD_PRELOAD={library}"]
        argv = ["mishap", str(report), action, *map(str, moment or ()), *argv]
        # Files, since whatever survives would keep a pipe open.
        with open(halter.folder / "out", "w+") as out, open(halter.folder / "err", "w+") as err:
            pipes = processes.call(
                argv, stdout=out, stderr=err, pass_fds=self.passed_fds, **halter.spawn_options()
            )
        streams = [(halter.folder / name).read_text(errors="replace") for name in ("out", "err")]
        assert pipes.returncode == 0, streams
        results = json_lines(result.read_text()) if result.exists() else []
        return Outcome(report.read_text().splitlines(), streams[0], streams[1], results)


def shuffled(moments: list[Moment], salt: str) -> list[Moment]:
    """Takes each task's kinds of call in turn, so that the rare ones come early too."""
    chance = random.Random(f"{SEED} {salt}")
    kinds = defaultdict(list)
    for moment in chance.sample(sorted(moments), len(moments)):
        kinds[moment.task, moment.call].append(moment)
    turns = itertools.chain.from_iterable(itertools.zip_longest(*kinds.values()))
    return [moment for moment in turns if moment]


def sweep(moments: list[Moment], count: int, salt: str, attempt: Callable[[Moment], bool]) -> None:
    """Goes on until `count` moments have come, as `attempt` tells: no two runs are quite alike."""
    if SWEEP:
        count = len(moments) if SWEEP == "whole" else int(SWEEP)
    problems: list[str] = []
    struck = 0
    for moment in shuffled(moments, salt):
        try:
            struck += attempt(moment)
        except AssertionError as error:
            problems.append(f"at {moment}: {error}")
            print(problems[-1], flush=True)
        if struck >= count or (problems and not SWEEP):
            break
    print(f"{struck + len(problems)} of {len(moments)} moments came")
    assert not problems, "\n".join(problems)
    assert struck >= min(count, len(moments) // 2) > 0
