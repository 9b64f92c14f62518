"""What tracing costs a job that does nothing but open files or run programs, and everybody else."""

import contextlib
import functools
import statistics
import subprocess
import time
from collections.abc import Callable

from bench.compare import Command, in_turns, report_ratio, seconds_of
from bench.jobs import SLEEPER, live_job
from bench.measure import report
from bench.tracing import CHURN, EXEC, OPEN, Bench, bpftrace, opensnoop, own_tracer, watched_by

OPENS = 1_000_000
EXECS = 2000
FILE = "/etc/passwd"
TRUE = "/usr/bin/true"
OPENING: Command = [CHURN, "opens", str(OPENS), FILE]
RUNNING: Command = [CHURN, "execs", str(EXECS), TRUE]
DENY = ["--rule", "deny if exec git push", "--rule", "deny if exec /opt/**/curl"]
# Two figures that should be the same may differ by the machine's noise.
SAME = 1.05
# Past the jobs' first samples, which would compete for the CPU.
SETTLE_SECONDS = 2


def bare(bench: Bench, command: Command) -> float:
    bench.rest()
    return seconds_of(command)


def compare_opens(bench: Bench) -> None:
    log = bench.folder / "peer.log"
    kept: dict[str, list[int]] = {}

    def count_lines(peer: str) -> None:
        kept.setdefault(peer, []).append(log.read_bytes().count(FILE.encode()))
        log.unlink()

    def by_halter() -> float:
        with bench.job([], OPENING) as job:
            job.expect(OPEN, FILE, OPENS)
            return job.seconds

    def by_peer(peer: Callable[[int], Command]) -> float:
        """In the peer's favour, its start and whatever it prints afterwards are not timed."""
        bench.rest()
        with watched_by(peer, OPENING, log) as release:
            seconds = release()
        count_lines(peer.__name__)
        return seconds

    def by_strace() -> float:
        strace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=openat", "-o", str(log)]
        seconds = bare(bench, [*strace, *OPENING])
        count_lines("strace")
        return seconds

    print(f"{OPENS:,} opens")
    contenders: dict[str, Callable[[], float]] = {
        "bare": lambda: bare(bench, OPENING),
        "halter": by_halter,
        "opensnoop": lambda: by_peer(opensnoop),
        "bpftrace": lambda: by_peer(bpftrace),
    }
    found = in_turns(contenders, 9, "s") | in_turns({"strace": by_strace}, 1, "s")
    report_ratio(found, "halter", "bare", 1.5, 1.2)
    for peer, counts in kept.items():
        note = f"it printed {100 * statistics.median(counts) / OPENS:.1f}% of the opens"
        report(f"halter / {peer}", found["halter"].median / found[peer].median, "x", 1, note=note)


def compare_execs(bench: Bench) -> None:
    def by_halter() -> float:
        with bench.job(DENY, RUNNING) as job:
            job.expect(EXEC, TRUE, EXECS)
            return job.seconds

    print(f"{EXECS:,} forks and execs")
    found = in_turns({"bare": lambda: bare(bench, RUNNING), "deny rules": by_halter}, 21, "s")
    report_ratio(found, "deny rules", "bare", 1.15, 1.05)


def call_nsec() -> float:
    """The best of many short runs: whatever else the machine does can only add to it."""
    runs = (subprocess.check_output([CHURN, "calls", "100000", "-"]).split() for _ in range(30))
    return min(int(nsec) / int(calls) for calls, nsec in runs)


def call_nsec_beside_jobs(bench: Bench, count: int) -> float:
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(live_job("--trace=bpf", "--", *SLEEPER))
        if count == 0:
            bench.rest()
        else:
            time.sleep(SETTLE_SECONDS)
        nsec = call_nsec()
    return nsec


def call_nsec_beside_bpftrace(bench: Bench) -> float:
    bench.rest()
    with watched_by(bpftrace, ["true"], bench.folder / "peer.log"):
        return call_nsec()


def compare_bystanders(bench: Bench, before_tracer: float) -> None:
    print("getppid in a process that is not traced")
    report("before any tracer was started", before_tracer, "ns")
    contenders: dict[str, Callable[[], float]] = {
        name: functools.partial(call_nsec_beside_jobs, bench, count)
        for name, count in (("no job", 0), ("1 job", 1), ("100 jobs", 100))
    }
    found = in_turns(contenders | {"bpftrace": lambda: call_nsec_beside_bpftrace(bench)}, 9, "ns")
    added = {name: spread.median - found["no job"].median for name, spread in found.items()}
    # bench.rest() has failed the run unless the tracer took all of its programs off.
    report(
        "no job / before any tracer",
        found["no job"].median / before_tracer,
        "x",
        note="nothing is attached",
    )
    report_ratio(found, "100 jobs", "1 job", SAME)
    report("added by bpftrace", added["bpftrace"], "ns")
    report("added by halter", added["1 job"], "ns", aim=round(added["bpftrace"]))


def main() -> None:
    before_tracer = call_nsec()
    with own_tracer() as bench:
        compare_bystanders(bench, before_tracer)
        compare_execs(bench)
        compare_opens(bench)
