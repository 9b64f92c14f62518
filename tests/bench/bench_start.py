"""From start to exit of `true`, under halter and under its peers."""

import contextlib
import ctypes
import itertools
import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from bench.compare import Command, in_turns, report_ratio, seconds_of
from bench.measure import HALTER, scratch_store
from bench.tracing import own_tracer

ROUNDS = 200
COLD_ROUNDS = 20
# Each leaves the kernel some freeing to do, which the next must not be charged for.
PAUSE_SECONDS = 0.02
PR_SET_CHILD_SUBREAPER = 36

RUN: Command = [HALTER, "run", "--memory", "256M"]
BUBBLEWRAP = "bwrap --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --unshare-all true".split()


def timer(command: Command, streams: Path | None = None) -> Callable[[], float]:
    def milliseconds() -> float:
        time.sleep(PAUSE_SECONDS)
        return seconds_of(command, streams) * 1000

    return milliseconds


def timers(
    commands: Mapping[str, Command], streams: Path | None = None
) -> dict[str, Callable[[], float]]:
    return {name: timer(command, streams) for name, command in commands.items()}


def check_records(count: int) -> None:
    listed = subprocess.check_output([HALTER, "ls", "--all", "--json"], text=True)
    jobs = [json.loads(line) for line in listed.splitlines()]
    whole = [
        job
        for job in jobs
        if (job["verdict"], job["enforced"]["trace"], job["events"]["exec"]) == ("ok", "bpf", 1)
    ]
    if len(whole) != count:
        raise RuntimeError(f"only {len(whole)} of {count} jobs were traced and recorded")


@contextlib.contextmanager
def live_sandbox() -> Iterator[str]:
    command: Command = [*RUN, "--sandbox", "--detach", "sleep", "600"]
    job = subprocess.check_output(command, text=True).strip()
    try:
        yield job
    finally:
        subprocess.run([HALTER, "kill", job], check=True)


def with_tracer_up() -> None:
    commands: dict[str, Command] = {
        "bare": ["true"],
        "bubblewrap": BUBBLEWRAP,
        "run": [*RUN, "--", "true"],
        "run --sandbox": [*RUN, "--sandbox", "--", "true"],
    }
    with own_tracer():
        found = in_turns(timers(commands), ROUNDS, "ms")
        check_records(2 * ROUNDS)
        report_ratio(found, "run", "bubblewrap", target=1.5, aim=1)
        report_ratio(found, "run --sandbox", "bubblewrap", target=2, aim=1)
        with live_sandbox() as job:
            commands = {"bubblewrap": BUBBLEWRAP, "exec": [HALTER, "exec", job, "--", "true"]}
            found = in_turns(timers(commands), ROUNDS, "ms")
        report_ratio(found, "exec", "bubblewrap", target=1, aim=0.5)


@contextlib.contextmanager
def ending_orphans() -> Iterator[None]:
    """The tracer that a job starts for itself is nobody's child, so it comes to us."""
    prctl = ctypes.CDLL(None).prctl
    prctl(PR_SET_CHILD_SUBREAPER, 1)
    try:
        yield
    finally:
        prctl(PR_SET_CHILD_SUBREAPER, 0)
        for pid in map(int, Path("/proc/thread-self/children").read_text().split()):
            os.kill(pid, signal.SIGTERM)
            os.waitpid(pid, 0)


def with_no_tracer() -> None:
    numbers = itertools.count()
    peers: dict[str, Command] = {
        # Its default network would add a device and firewall rules to the host.
        "runsc": ["runsc", "--network=none", "do", "true"],
        "firejail": ["firejail", "--quiet", "true"],
    }
    with scratch_store() as folder:
        # runsc gives its standard streams to nobody, so they must not be /dev/null or a terminal.
        streams = folder / "streams"
        streams.touch()

        def cold_run() -> float:
            os.environ["HALTER_TRACER_SOCKET"] = f"{folder}/tracer-{next(numbers)}.sock"
            with ending_orphans():
                milliseconds = timer([*RUN, "--", "true"])()
            del os.environ["HALTER_TRACER_SOCKET"]
            return milliseconds

        found = in_turns(
            {**timers(peers, streams), "run, no tracer up": cold_run}, COLD_ROUNDS, "ms"
        )
        check_records(COLD_ROUNDS)
    report_ratio(found, "run, no tracer up", "runsc", target=1)
    report_ratio(found, "run, no tracer up", "firejail", aim=1)


def main() -> None:
    with_tracer_up()
    with_no_tracer()
