"""20 jobs at once, and then 200: whether each comes out right, and whether each costs the same."""


import json
import resource
import statistics
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from bench.compare import Spread, seconds_of
from bench.jobs import cpu_seconds, own_processes, private_mib
from bench.measure import HALTER, report
from bench.tracing import own_tracer

FEW, MANY = 20, 200
ROUNDS = 5
# What counts as flat, given the noise.
GROWTH_TARGET = 1.25
SETTLE_SECONDS = 2
IDLE_SECONDS = 4
STARTS = 40

RUN = [str(HALTER), "run", "--quiet", "--memory", "256M", "--require", "cgroup,trace"]
# Each ends in one of three ways, once it is given a line.
SCRIPT = 'echo; read line; : >"$1"; case $2 in 0) exit 0;; 1) exit 3;; 2) exec sleep 60;; esac'
RULE = "kill if exec sleep"
OUTCOMES = [(0, "ok"), (3, "failed"), (137, "rule")]
WRONG = "jobs that came out wrong"


class Job(NamedTuple):
    front: "subprocess.Popen[bytes]"
    number: int
    mark: Path
    started: float

    @property
    def result(self) -> Path:
        return self.mark.with_suffix(".json")


def start(folder: Path, number: int) -> Job:
    mark = folder / f"mark-{number}"
    options = ["--rule", RULE, "--result", str(mark.with_suffix(".json"))]
    command = ["sh", "-c", SCRIPT, "sh", str(mark), str(number % len(OUTCOMES))]
    pipe = subprocess.PIPE
    front = subprocess.Popen([*RUN, *options, "--", *command], stdin=pipe, stdout=pipe)
    return Job(front, number, mark, time.monotonic())


def is_right(job: Job) -> bool:
    """Its status and verdict, and a record that is whole and has its own write and no other's."""
    result = json.loads(job.result.read_text())
    events = subprocess.check_output([HALTER, "events", result["record"], "--json"], text=True)
    opened = [json.loads(line).get("path") or "" for line in events.splitlines()]
    return (
        (job.front.returncode, result["verdict"]) == OUTCOMES[job.number % len(OUTCOMES)]
        and [path for path in opened if "/mark-" in path] == [str(job.mark)]
        and not result["events"]["gaps"]
        and not result["enforced"]["degraded"]
    )


def ended_cpu_seconds() -> float:
    """Of our children that have ended, with theirs."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(folder: Path, count: int) -> dict[str, float]:
    """They start together and end together. Meanwhile they idle, and short jobs run among them."""
    jobs = [start(folder, number) for number in range(count)]
    try:
        for job in jobs:
            if not job.front.stdout or not job.front.stdout.readline():
                raise RuntimeError(f"job {job.number} of {count} did not start")
        own = [pid for job in jobs for pid in own_processes(job.front.pid)]
        time.sleep(SETTLE_SECONDS)
        settled = cpu_seconds(own)
        age = statistics.mean(time.monotonic() - job.started for job in jobs)
        time.sleep(IDLE_SECONDS)
        idling = (cpu_seconds(own) - settled) / IDLE_SECONDS
        memory = private_mib(own)
        before_short = ended_cpu_seconds()
        short = Spread.of([seconds_of([*RUN, "--", "true"]) for _ in range(STARTS)])
        short_cpu = (ended_cpu_seconds() - before_short) / STARTS
        before = ended_cpu_seconds() + cpu_seconds(own)
    finally:
        for job in jobs:
            if job.front.stdin:
                job.front.stdin.close()
        for job in jobs:
            job.front.wait()
    ending = ended_cpu_seconds() - before
    return {
        "CPU to start, less idling since, ms": (settled - idling * age) / count * 1000,
        "CPU while idle, ms/s": idling / count * 1000,
        "CPU to end, ms": ending / count * 1000,
        "private memory, MiB": memory / count,
        "one more job, start to exit, ms": short.median * 1000,
        "one more job, CPU, ms": short_cpu * 1000,
        WRONG: sum(not is_right(job) for job in jobs),
    }


def main() -> None:
    found: dict[int, list[dict[str, float]]] = {FEW: [], MANY: []}
    with own_tracer() as (folder, _):
        for count in [FEW, MANY] * ROUNDS:
            found[count].append(measure(folder, count))
    wrong = sum(figures.pop(WRONG) for rounds in found.values() for figures in rounds)
    report(WRONG, wrong, "", 0)
    for what in found[FEW][0]:
        name, unit = what.rsplit(", ", 1)
        each = {count: Spread.of([one[what] for one in found[count]]) for count in found}
        for count, spread in each.items():
            report(f"{name}, among {count}", spread.median, unit, note=f"quartiles {spread}")
        report(f"{name}, {MANY} / {FEW}", each[MANY].median / each[FEW].median, "x", GROWTH_TARGET)
