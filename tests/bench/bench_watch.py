"""How soon `halter watch` adopts a process, and what it costs while it waits. Needs root."""

import os
import shutil
import statistics
import subprocess
import time
from pathlib import Path

from bench.measure import HALTER, report, scratch_store

ADOPTIONS = 20
BYSTANDERS = 1000
IDLE_SECONDS = 5
# Longer than the tracer keeps its programs attached, so that each adoption pays for attaching them.
PAUSE_SECONDS = 0.7
POLICY = "memory = 1G\ncpu = 100%\nrule = deny if exec git push\n[match]\nexe = {}\n"
# The kernel sends exec events only to the first network namespace.
MEANS: dict[str, list[str]] = {"by exec events": [], "by scanning": ["unshare", "--net"]}


def cpu_seconds(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def adoption_ms(watch: "subprocess.Popen[str]", program: Path) -> float:
    """From before the fork until the watch says that the job holds, with its record written."""
    assert watch.stdout
    time.sleep(PAUSE_SECONDS)
    started = time.perf_counter()
    with subprocess.Popen([program], stdin=subprocess.PIPE):
        watch.stdout.readline()
        return (time.perf_counter() - started) * 1000


def measure(means: str, program: Path) -> None:
    command = [*MEANS[means], str(HALTER), "watch", "--config", str(program.parent / "policies")]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as watch:
        try:
            assert watch.stderr
            if means not in watch.stderr.readline():
                print(f"this host cannot watch {means}")
                return
            time.sleep(1)
            before = cpu_seconds(watch.pid)
            time.sleep(IDLE_SECONDS)
            idle = (cpu_seconds(watch.pid) - before) / IDLE_SECONDS
            times = [adoption_ms(watch, program) for _ in range(ADOPTIONS)]
        finally:
            watch.terminate()
    report(f"{means}: exec to adopted, median", statistics.median(times), "ms")
    report(f"{means}: exec to adopted, worst of {ADOPTIONS}", max(times), "ms", 100)
    report(f"{means}: CPU while waiting", idle * 100, "%")


def main() -> None:
    if os.geteuid() != 0:
        print("skipped: it needs root")
        return
    with scratch_store() as folder:
        # A name that no other process has, so that the watch can take nothing else.
        program = Path(shutil.copy("/bin/cat", folder / f"w{os.urandom(6).hex()}"))
        (folder / "policies").mkdir()
        (folder / "policies/bench.conf").write_text(POLICY.format(program))
        bystanders = [subprocess.Popen(["sleep", "600"]) for _ in range(BYSTANDERS)]
        try:
            for means in MEANS:
                measure(means, program)
        finally:
            for each in bystanders:
                each.kill()
                each.wait()


if __name__ == "__main__":
    main()
