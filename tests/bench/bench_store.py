"""Finding jobs in a store of ten thousand real ones."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

from bench.measure import HALTER, cost, report, scratch_store

JOBS = 10_000


def run_job(number: int) -> None:
    options = ["--name", f"job-{number}", "--trace", "none", "--cgroup-driver", "none"]
    subprocess.run([str(HALTER), "run", *options, "--", "true"], check=True)


def main() -> None:
    with scratch_store() as folder:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(run_job, range(JOBS)))
        report(
            f"ls --all over {JOBS:,} jobs, the first time",
            cost("ls", "--all", runs=1).seconds,
            "s",
            0.5,
        )
        report("ls --all", cost("ls", "--all").seconds, "s", 0.5)
        report("ls --all --json", cost("ls", "--all", "--json").seconds, "s", 0.5)
        report("show, by the oldest job's name", cost("show", "job-0").seconds, "s")
        report("metrics", cost("metrics").seconds, "s")
        (folder / "state/index").unlink()
        report("ls --all, with the index deleted", cost("ls", "--all", runs=1).seconds, "s")
