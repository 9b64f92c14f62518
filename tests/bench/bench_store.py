"""Finding jobs in a store of ten thousand real ones."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

from bench.measure import HALTER, cost, report_time, scratch_store

JOBS = 10_000


def run_job(number: int) -> None:
    options = ["--name", f"job-{number}", "--trace", "none", "--cgroup-driver", "none"]
    subprocess.run([str(HALTER), "run", *options, "--", "true"], check=True)


def main() -> None:
    with scratch_store() as folder:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(run_job, range(JOBS)))
        report_time(
            f"ls --all over {JOBS:,} jobs, the first time",
            cost("ls", "--all", runs=1),
            0.5,
        )
        report_time("ls --all", cost("ls", "--all"), 0.5)
        report_time("ls --all --json", cost("ls", "--all", "--json"), 0.5)
        report_time("show, by the oldest job's name", cost("show", "job-0"))
        report_time("metrics", cost("metrics"))
        (folder / "state/index").unlink()
        report_time("ls --all, with the index deleted", cost("ls", "--all", runs=1))
