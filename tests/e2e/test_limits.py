"""CPU, process, IO and per-process limits, and the cpu rule."""

import signal

import pytest

from harness import processes
from harness.halter import MIB, pick
from harness.machine import NONE, every_driver, kernel_drivers, main_drivers, on_drivers


@every_driver
def test_cpu_throttles_the_whole_job_and_does_not_kill(halter, driver):
    job = halter.sh("--cpu 25%", "spin 400 & spin 400; wait").ok()

    assert job["cpu_seconds"] >= 0.75
    assert job["cpu_seconds"] / job["wall_seconds"] < (0.5 if driver.sampled else 0.35)
    assert ("cpu" in job.degraded) == driver.sampled


def test_cpu_can_exceed_one_core(halter):
    assert halter.run("--cpu 150%", "spin", 100).ok()["cpu_seconds"] >= 0.09


@on_drivers(NONE)
def test_a_job_paused_by_the_sampler_still_ends_on_time(halter):
    job = halter.run("--cpu 1% --timeout 1s", "spin", 60000).expect("timeout", 124)

    assert job["wall_seconds"] < 15
    job.assert_nothing_left()


@every_driver
def test_cpu_time_counts_children_that_have_exited(halter):
    job = halter.sh("--cpu-time 1s --timeout 60s", "trap '' TERM; while :; do spin 50; done")

    job.expect("cpu-time", 137)
    assert 0.95 <= job["cpu_seconds"] < 3
    assert pick(job.events("action"), "action", "rule") == [("kill", "cpu-time")]


@main_drivers
def test_cpu_seconds_include_orphans(halter):
    job = halter.sh("", "(spin 300 &) | cat; spin 300").ok()

    assert 0.55 <= job["cpu_seconds"] < 3


def test_cpu_time_does_not_count_waiting(halter):
    halter.run("--cpu-time 500ms", "sleep", 1).ok()


@main_drivers
def test_the_cpu_rule_kills_only_after_its_duration(halter):
    rule = "kill if cpu > 10% for 2s"
    job = halter.run(f"--rule '{rule}'", "spin", 60000).expect("rule", 137)

    assert 2 <= job["wall_seconds"] < 20
    assert pick(job.events("action"), "rule") == [rule]


def test_the_cpu_rule_sees_short_lived_children(halter):
    options = "--rule 'kill if cpu > 10%' --timeout 30s"

    halter.sh(options, "while :; do spin 20; done").expect("rule", 137)


def test_a_burst_shorter_than_the_duration_is_spared(halter):
    job = halter.sh("--rule 'kill if cpu > 10% for 3s'", "spin 300; sleep 3.5").ok()

    assert job["actions"] == 0


@kernel_drivers
def test_pids_makes_forks_fail(halter):
    job = halter.start("--pids 20", "forks", "sleepers", 50)

    assert job.first_line == "19"
    job.terminate().expect("signaled", 143).assert_nothing_left()


@on_drivers(NONE)
def test_without_a_cgroup_pids_kills_the_newest_processes(halter):
    running = halter.start("--pids 20", "forks", "sleepers", 50)

    processes.wait_for(lambda: len(processes.descendants(running.pid)) < 20, "the excess to go")

    assert "pids" in running.terminate().expect("signaled", 143).degraded


@every_driver
@pytest.mark.parametrize("direction", ["read", "write"])
def test_io_is_throttled(halter, driver, work, direction):
    if direction == "read":
        processes.output("disk", "write", "data", "16", **halter.spawn_options())

    job = halter.run(f"--io-{direction} 4M --interval 100ms", "disk", direction, "data", 16).ok()

    assert job["wall_seconds"] > 2
    assert (work / "data").stat().st_size == 16 * MIB
    # systemd does not delegate io to user managers, and v1 cannot throttle buffered writes.
    by_sampler = (
        driver.sampled or driver.account.uid != 0 or (driver.cgroup, direction) == ("v1", "write")
    )
    assert ("io" in job.degraded, job.stderr != "") == (by_sampler, by_sampler)


def test_files_and_address_space_are_hard_limits(halter):
    job = halter.sh(
        "--files 37 --address-space 100M", "ulimit -Sn; ulimit -Hn; ulimit -Hv; hog 200"
    )

    assert job.expect("failed", 1).stdout.split() == ["37", "37", "102400"]
    assert "mmap" in job.stderr


def test_file_size_stops_the_job_but_not_its_record(halter, work):
    job = halter.sh("--file-size 4K", "ulimit -c 0; exec yes >big")

    job.expect("signaled", 128 + signal.SIGXFSZ)
    assert (work / "big").stat().st_size == 4096
    assert job.events("open", path=f"{work}/big")
