"""What one more command in a live job costs, beside starting it bare or under bubblewrap."""

import shutil
import statistics
import subprocess
import time
from pathlib import Path

from bench.measure import HALTER, report, scratch_store

ROUNDS = 200
JOBS = {"a job": ["--memory", "1G"], "a sandbox": ["--memory", "1G", "--scratch"]}
BUBBLEWRAP = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"]


def milliseconds(command: list[str | Path]) -> float:
    started = time.perf_counter()
    subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True)
    return (time.perf_counter() - started) * 1000


def start_job(options: list[str]) -> str:
    command: list[str | Path] = [HALTER, "run", "-d", *options, "sleep", "600"]
    return subprocess.check_output(command, text=True).strip()


def main() -> None:
    commands: dict[str, list[str | Path]] = {
        "true, bare": ["true"],
        "halter --version": [HALTER, "--version"],
    }
    if shutil.which("bwrap"):
        commands["true under bubblewrap"] = [*BUBBLEWRAP, "true"]
    with scratch_store():
        jobs: list[str] = []
        try:
            for what, options in JOBS.items():
                jobs.append(start_job(options))
                commands[f"halter exec true, in {what}"] = [HALTER, "exec", jobs[-1], "true"]
            commands["the same with --json"] = [HALTER, "exec", jobs[-1], "--json", "true"]
            # In turns, so that a busy moment falls on all of them alike.
            rounds = [[milliseconds(each) for each in commands.values()] for _ in range(ROUNDS)]
        finally:
            for job in jobs:
                subprocess.run([HALTER, "kill", job], check=False)
    for what, times in zip(commands, zip(*rounds)):
        report(f"{what}, median of {ROUNDS}", statistics.median(times), "ms")
