"""The size of a real build's record, and reviews of that build repeated to ten million events."""

import json
import os
import subprocess
from pathlib import Path

from bench.measure import CHECKOUT, HALTER, cost, report, report_time, scratch_store

EVENTS = 10_000_000
PEAK_MIB = 100
TARGET_SECONDS = {
    "show": 1,
    "events --path **/supervisor/main.c": 2,
    "events --path /etc/shadow": 2,
    "events --kind delete,rename": 2,
    "events --kind exec": 2,
}


def count_events(record: Path) -> int:
    sql = "SELECT max(seq) AS n FROM event_rows"
    return int(json.loads(subprocess.check_output([HALTER, "query", record, sql, "--json"]))["n"])


def record_build(folder: Path) -> Path:
    """halter's own, from nothing, with the compiler's temporary files in the job's folder."""
    script = 'meson setup . "$0" && ninja halter'
    (folder / "tmp").mkdir(parents=True)
    printed = subprocess.check_output(
        [HALTER, "run", "--json", "--require", "trace", "--", "sh", "-c", script, CHECKOUT],
        cwd=folder,
        env=os.environ | {"TMPDIR": str(folder / "tmp"), "CCACHE_DISABLE": "1"},
    )
    result = json.loads(printed)
    if result["events"]["gaps"]:
        raise RuntimeError(f"the build's record has gaps: {result['enforced']['degraded']}")
    return Path(result["record"])


def main() -> None:
    with scratch_store() as folder:
        build, large = record_build(folder / "build"), folder / "large.db"
        events = count_events(build)
        report(
            f"record of a build, {events:,} events", build.stat().st_size / events, "B/event", 50
        )

        replicate = CHECKOUT / "build/tests/bench/replicate"
        subprocess.run([replicate, build, large, str(EVENTS)], check=True)
        report(
            f"that build repeated, {count_events(large):,} events",
            large.stat().st_size / 2**20,
            "MiB",
        )
        for what, target_seconds in TARGET_SECONDS.items():
            command, *options = what.split()
            found = cost(command, large, *options)
            report_time(what, found, target_seconds)
            report(f"{what}: peak RSS", found.peak_mib, "MiB", PEAK_MIB)
        for command in ("tree", "learn", "verify", "export"):
            found = cost(command, large, runs=1)
            report_time(f"{command}, in {found.peak_mib:.0f} MiB", found)
