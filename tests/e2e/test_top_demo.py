"""`./dev demo`, after its build."""

from pathlib import Path

import pytest

from harness import processes

DEMO = Path(__file__).parents[1] / "demo/run"


@pytest.mark.parametrize("hangs_up", [False, True])
def test_the_demo_shows_four_jobs_and_leaves_nothing(halter, terminal, work, hangs_up):
    terminal.enter(f"TMPDIR={work} exec {DEMO}")
    terminal.expect(r"agent +running.*\n.*hog +running.*\n.*spinner .*\n.*intruder ")

    if hangs_up:
        terminal.close()
    else:
        terminal.press("q")

    processes.wait_until_empty(processes.survivors, "processes")
    assert list(work.iterdir()) == [] and halter.job_ids() == set()
