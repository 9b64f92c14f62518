"""Whether the supervisor keeps up with a job that floods it, on time and in bounded memory."""

import os
import re
import tempfile

from bench.measure import report
from bench.tracing import CHURN, DELETE, EXEC, EXIT, OPEN, Bench, own_tracer

SECONDS = 10
CORES = 2
ENDLESS = 10**12
LATE_MSEC = 50
PATHS = 100_000
PROCESSES = 500


def flood(bench: Bench, mode: str, target: str, pattern: str) -> None:
    script = f"{CHURN} {mode} {ENDLESS} {target} & " * CORES + "wait"
    with bench.job(["--timeout", f"{SECONDS}s"], ["sh", "-c", script], "timeout") as job:
        made = sum(int(line.split()[0]) for line in job.output.splitlines())
        gone_usec = job.query("SELECT max(time_usec) FROM event_rows WHERE kind = ?", EXIT)
        events = job.result["events"]

        report("opens made", made / 1e6, "M", note=f"{job.record.stat().st_size >> 20} MiB")
        report("  of them not in the record", abs(made - job.count(OPEN, pattern)), "", 0)
        report("  gaps", events["gaps"], "", 0, note="; ".join(job.result["enforced"]["degraded"]))
        report(
            "  the last exit, after the deadline", gone_usec / 1e3 - SECONDS * 1e3, "ms", LATE_MSEC
        )
        report("  halter's exit, after the deadline", (job.seconds - SECONDS) * 1e3, "ms")


def peak_mib(bench: Bench, folder: str, length: int) -> float:
    """The job's parent is its supervisor."""
    script = f"""
        for round in $(seq {length}); do
            {CHURN} files {PATHS} {folder}; {CHURN} execs {PROCESSES} /usr/bin/true
        done
        cat /proc/$PPID/status"""
    with bench.job([], ["sh", "-c", script]) as job:
        job.expect(DELETE, f"{folder}/*", PATHS * length)
        job.expect(EXEC, "/usr/bin/true", PROCESSES * length)
        return int(re.findall(r"VmHWM:\s*(\d+)", job.output)[0]) / 1024


def main() -> None:
    cores = os.sched_getaffinity(0)
    # On a larger machine, halter has to share the job's cores all the same.
    os.sched_setaffinity(0, sorted(cores)[:CORES])
    try:
        with own_tracer() as bench, tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
            print(f"{CORES} cores open one file for {SECONDS} s")
            flood(bench, "opens", "/etc/passwd", "/etc/passwd")
            print("the same, with a new name each time")
            flood(bench, "misses", folder, f"{folder}/*")

            print("the supervisor's peak RSS, with its libraries and its ring")
            short, long = (peak_mib(bench, folder, length) for length in (1, 10))
            report(f"{PATHS:,} new files and {PROCESSES} processes", short, "MiB")
            report("ten times as many", long, "MiB")
            report("long / short", long / short, "x", 1.25, 1.05)
    finally:
        os.sched_setaffinity(0, cores)
