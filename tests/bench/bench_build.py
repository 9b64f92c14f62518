"""A real build, halter's own, bare and in a traced sandbox. It takes some minutes.

BUILD_TARGETS names ninja's targets, for a part of it, and BUILD_ROUNDS the number of rounds.
"""

import os
import shutil
import subprocess

from bench.compare import Command, in_turns, report_ratio, seconds_of
from bench.measure import CHECKOUT, report
from bench.tracing import OPEN, Bench, own_tracer

NOT_SOURCE = shutil.ignore_patterns("build", ".*", "node_modules")
WRITTEN_OBJECTS = """
    SELECT count(DISTINCT text) FROM event_rows JOIN strings ON strings.id = path
    WHERE write AND errno IS NULL AND text GLOB '*.c.o'"""


def compare_builds(bench: Bench) -> None:
    source = bench.folder / "source"
    output = source / "build"
    ninja: Command = ["ninja", "-C", output]
    build = [*ninja, *os.environ.get("BUILD_TARGETS", "halter").split()]
    shutil.copytree(CHECKOUT, source, ignore=NOT_SOURCE, symlinks=True)
    # Told the compiler, meson does not put ccache before it.
    seconds_of(["env", "CC=/usr/bin/gcc", "meson", "setup", "-Dtests=disabled", output, source])

    opens: list[int] = []

    def clean() -> None:
        subprocess.run([*ninja, "-t", "clean"], stdout=subprocess.DEVNULL, check=True)
        os.sync()
        bench.rest()

    def bare() -> float:
        clean()
        return seconds_of(build)

    def by_halter() -> float:
        clean()
        with bench.job(["--sandbox", "--write", source], build) as job:
            objects = len(list(output.rglob("*.c.o")))
            opens.append(job.result["events"]["open"])
            job.expect(OPEN, "*", opens[-1])
            if objects == 0 or job.query(WRITTEN_OBJECTS) != objects:
                raise RuntimeError(f"the record lacks some of the {objects} objects")
            return job.seconds

    rounds = int(os.environ.get("BUILD_ROUNDS", "5"))
    found = in_turns({"bare": bare, "traced and sandboxed": by_halter}, rounds, "s")
    report_ratio(found, "traced and sandboxed", "bare", 1.03, 1.01)
    report("opens in the build", opens[-1] / 1000, "k")


def main() -> None:
    with own_tracer() as bench:
        compare_builds(bench)
