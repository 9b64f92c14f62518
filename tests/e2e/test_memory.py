"""--memory, --swap and the rss rule."""

import signal
from pathlib import Path

import pytest

from harness import machine, processes
from harness.halter import MIB, pick
from harness.machine import KERNEL_DRIVERS, every_driver, kernel_drivers, main_drivers, on_drivers


@pytest.mark.both_lanes
@every_driver
def test_a_job_over_its_memory_is_killed_and_its_name_is_free_again(halter, driver):
    job = halter.run("--name greedy --memory 64M", "hog", 200).expect("memory", 137)

    assert (job["oom_kills"], job["signal"], job["exit_code"]) == (1, signal.SIGKILL, None)
    assert "memory" in job.stderr
    assert ("kill", "memory") in pick(job.events("action"), "action", "rule")
    if driver.sampled:
        assert job["peak_memory_bytes"] is None
        assert "memory" in job.degraded
    else:
        assert job.stdout == ""
        assert 48 * MIB <= job["peak_memory_bytes"] <= 66 * MIB
    job.assert_nothing_left()

    again = halter.run("--name greedy --memory 64M", "true").ok()
    assert halter.show("greedy")["id"] == again["id"] != job["id"]


@every_driver
def test_a_shell_outlives_its_hog_and_keeps_its_own_status(halter):
    job = halter.sh("--memory 64M", 'hog 200 >/dev/null; echo "hog $?"; exit 3')

    job.expect("failed", 3)
    assert (job.stdout, job["oom_kills"]) == ("hog 137\n", 1)


@main_drivers
def test_a_shell_that_passes_on_its_hogs_137_has_the_memory_verdict(halter):
    job = halter.sh("--memory 64M", "hog 200; exit $?").expect("memory", 137)

    assert (job["exit_code"], job["oom_kills"]) == (137, 1)


@main_drivers
def test_the_limit_covers_the_sum_of_the_processes(halter):
    script = "hog 30 >/dev/null & hog 80 >/dev/null & wait -n"
    job = halter.run("--memory 100M", "bash", "-c", script).expect("memory", 137)

    assert job["oom_kills"] >= 1


@pytest.mark.both_lanes
@on_drivers(*KERNEL_DRIVERS[:1])
def test_memory_deaths_are_never_confused_with_an_outside_kill(halter):
    count = 30 if machine.EMULATED else 100
    done = halter.shell(
        f"seq {count} | xargs -P 2 -I% sh -c 'halter run --quiet --memory 8M -- hog 32; echo $?'"
    )
    bystander = halter.start("--memory 64M", "hog", 1)
    processes.kill(bystander.pid)

    assert bystander.finish().expect("signaled", 137)["oom_kills"] == 0
    assert done.stdout.split() == ["137"] * count
    assert sorted(pick(halter.ls("--all"), "verdict")) == ["memory"] * count + ["signaled"]


@pytest.mark.guest_only
@kernel_drivers
def test_swap_is_no_way_around_the_limit(halter):
    assert "/dev/" in Path("/proc/swaps").read_text()

    halter.run("--memory 64M", "hog", "-s", 0, 200).expect("memory", 137)


@pytest.mark.guest_only
def test_swap_can_be_granted_on_top(halter):
    assert halter.run("--memory 32M --swap 128M", "hog", "-s", 0, 64).ok()["oom_kills"] == 0
    halter.run("--memory 32M --swap 8M", "hog", "-s", 0, 64).expect("memory", 137)


@every_driver
def test_reserved_address_space_is_not_memory(halter):
    if Path("/proc/sys/vm/overcommit_memory").read_text() == "2\n":
        pytest.skip("this machine does not overcommit")
    options = "--memory 256M --rule 'kill if rss > 256M' --interval 50ms"

    halter.run(options, "hog", "-r", 8192, "-s", 1, 10).ok()


@main_drivers
def test_page_cache_is_not_rss(halter, work):
    with open(work / "original", "wb") as original:
        original.truncate(512 * MIB)
    options = "--memory 64M --rule 'kill if rss > 64M' --interval 50ms"

    job = halter.run(options, "cp", "--sparse=never", "--reflink=never", "original", "copy").ok()

    assert (work / "copy").stat().st_blocks * 512 >= 512 * MIB
    assert job["peak_rss_bytes"] < 32 * MIB


@main_drivers
def test_pages_shared_between_forks_count_once(halter):
    options = "--memory 500M --rule 'kill if rss > 500M' --interval 100ms"
    job = halter.run(options, "hog", "-f", 10, "-s", 2, 300).ok()

    assert job["actions"] == 0
    assert 300 * MIB <= job["peak_rss_bytes"] < 500 * MIB


@every_driver
def test_the_rss_rule_kills_the_whole_job_for_a_childs_growth(halter):
    rule = "kill if rss > 50M"
    job = halter.sh(f"--grace 99s --rule '{rule}'", "trap '' TERM; hog 100 >/dev/null; echo alive")

    job.expect("rule", 137)
    assert (job.stdout, job["actions"]) == ("", 1)
    assert rule in job.stderr
    [action] = job.events("action")
    assert (action["action"], action["rule"]) == ("kill", rule)
    assert action["reason"]
    job.assert_nothing_left()


def test_the_rss_rule_adds_up_separate_processes(halter):
    script = "hog 40 & hog 40 & hog 40 & wait"

    halter.sh("--rule 'kill if rss > 100M'", script).expect("rule", 137)


def test_only_the_rule_that_fired_is_blamed(halter):
    rules = ["kill if rss > 9G", "kill if rss > 20M", "kill if cpu > 900%"]
    job = halter.run(" ".join(f"--rule '{rule}'" for rule in rules), "hog", 50)

    assert pick(job.expect("rule", 137).events("action"), "rule") == ["kill if rss > 20M"]


@on_drivers(machine.NONE)
def test_a_fast_growing_job_is_caught_near_the_threshold(halter):
    # At up to 1 GiB a second, polling once a second would overshoot several times over.
    job = halter.run("--rule 'kill if rss > 300M'", "hog", "-p", 1, 2000).expect("rule", 137)

    assert 300 * MIB <= job["peak_rss_bytes"] < 500 * MIB


@main_drivers
def test_peak_rss_is_measured_for_the_job_and_for_each_process(halter):
    job = halter.sh("--interval 100ms", "hog -s 1 60; true").ok()
    [hog] = job.events("exit", comm="hog")

    assert 60 * MIB <= job["peak_rss_bytes"] < 80 * MIB
    assert 58 * MIB <= hog["peak_rss_bytes"] < 70 * MIB
