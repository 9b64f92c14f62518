"""What it costs to supervise a job that does nothing, and to watch 1,000 processes beside htop.

All contenders run side by side, and their CPU clocks are read over the same seconds.
"""

import contextlib
import os
import subprocess
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from bench.compare import Spread, report_ratio
from bench.jobs import (
    DRIVERS,
    PROGRAMS,
    SLEEPER,
    children,
    cpu_seconds,
    descendants,
    live_job,
    own_processes,
    private_mib,
)
from bench.measure import HALTER, report
from bench.tracing import own_tracer

# Past a job's first samples, which come faster.
SETTLE_SECONDS = 3
# A multiple of the time after which an idle process is read again.
WINDOW_SECONDS = 5
WINDOWS = 3
SLEEPERS = {
    "a limit": ["--memory", "1G"],
    "a rule on rss": ["--rule", "kill if rss > 512M"],
    "a rule on cpu": ["--rule", "warn if cpu > 90% for 10s"],
}

PROCESSES = 1000
# Some are always awake, so the job as a whole is never idle.
WAKING = 10
CROWD = f"""
for i in $(seq {PROCESSES - WAKING - 1}); do sleep $((3600 + i)) & done
for i in $(seq {WAKING}); do {PROGRAMS}/hog -p 1000 999 & done
echo; wait
"""


def cpu_use(groups: Mapping[str, list[int]]) -> dict[str, Spread]:
    """In milliseconds a second, of which 2 are 0.2% of a core."""
    figures: dict[str, list[float]] = {name: [] for name in groups}
    time.sleep(SETTLE_SECONDS)
    for _ in range(WINDOWS):
        before = {name: cpu_seconds(pids) for name, pids in groups.items()}
        time.sleep(WINDOW_SECONDS)
        for name, pids in groups.items():
            figures[name].append((cpu_seconds(pids) - before[name]) / WINDOW_SECONDS * 1000)
    return {name: Spread.of(figures[name]) for name in groups}


def measure_sleepers() -> None:
    with contextlib.ExitStack() as stack:
        groups = {
            f"asleep under {bound}, {driver}": own_processes(
                stack.enter_context(live_job(*options, *bounds, "--", *SLEEPER))
            )
            for bound, bounds in SLEEPERS.items()
            for driver, options in DRIVERS.items()
        }
        for name, use in cpu_use(groups).items():
            report(f"{name}: CPU", use.median, "ms/s", 2, 0.5, f"quartiles {use}")
            report(f"{name}: private memory", private_mib(groups[name]), "MiB", 6)


@contextlib.contextmanager
def in_tmux(socket: Path, *command: str | Path) -> Iterator[int]:
    """Gives the command's pid. tmux's own CPU counts for nobody."""
    tmux = ["tmux", "-u", "-f", os.devnull, "-S", str(socket)]
    start = ["new-session", "-d", "-x", "200", "-y", "60", "-P", "-F", "#{pane_pid}"]
    environment = os.environ | {"LC_ALL": "C.UTF-8", "HTOPRC": f"{socket}.htoprc"}
    pid = subprocess.check_output([*tmux, *start, *command], env=environment)
    try:
        yield int(pid)
    finally:
        subprocess.run([*tmux, "kill-server"])


def measure_crowd(folder: Path, driver: str) -> None:
    options = [*DRIVERS[driver], "--name", "crowd", "--rule", "kill if rss > 1G"]
    with live_job(*options, "--", "sh", "-c", CROWD) as front:
        own = own_processes(front)
        [shell] = children(own[-1])
        pids = ",".join(map(str, [shell, *descendants(shell)]))
        with (
            in_tmux(folder / "top", HALTER, "top", "crowd") as top,
            in_tmux(folder / "htop", "htop", "--readonly", "--delay=10", f"--pid={pids}") as htop,
        ):
            both = f"supervisor and top, {driver}"
            groups = {"supervisor": own, "top": [top], both: [*own, top], "htop": [htop]}
            found = cpu_use(groups)
        for name, use in found.items():
            report(f"{PROCESSES:,} processes: {name}", use.median, "ms/s", note=f"quartiles {use}")
        report_ratio(found, both, "htop", 1, 0.25)


def main() -> None:
    with own_tracer() as (folder, _):
        measure_sleepers()
        for driver in DRIVERS:
            measure_crowd(folder, driver)
