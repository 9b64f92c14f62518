"""Throttling and freezing, of a job and of one process."""

import signal

import pytest

from harness import processes
from harness.halter import pick
from harness.machine import every_driver, main_drivers
from harness.rules import (
    actions,
    cpu_share,
    host_drivers,
    rules,
    wait_for_action,
    wait_for_state,
    wait_until_busy,
    wait_until_slowed,
    wait_until_still,
)

# The shares are small, as a spinner may get only a fifth of a core on a busy machine.
SPINNER = "spin 60000 & echo $!; read _; kill $!; read _; true"


@main_drivers
def test_a_throttle_lasts_while_the_demand_does_and_then_lifts(halter):
    rule = "throttle to 3% if cpu > 8% for 1s"
    running = halter.start_sh(rules(rule), f"{SPINNER}; {SPINNER}")
    spinner = int(running.first_line)

    wait_for_action(running, "throttle")
    wait_until_slowed(spinner, 0.06)
    # By now its use has been under the threshold for longer than the rule's duration.
    wait_until_slowed(spinner, 0.06)
    assert actions(running) == ["throttle"]

    running.send_line()
    assert wait_for_action(running, "lift")["rule"] == rule
    running.send_line()
    wait_until_busy(int(running.read_line()), 0.08)
    running.finish().ok().assert_nothing_left()


def test_a_throttle_is_to_a_quarter_of_a_core_by_default(halter):
    running = halter.start_sh(rules("throttle if rss > 1K"), SPINNER)

    assert "25%" in wait_for_action(running, "throttle")["reason"]
    wait_until_slowed(int(running.first_line), 0.35)
    running.finish().ok()


def test_a_lift_leaves_the_jobs_own_cpu_limit_in_place(halter):
    options = "--cpu 20% " + rules("throttle to 2% if rss > 32M")
    running = halter.start_sh(options, f"hog 64 & read _; kill $!; read _; {SPINNER}")

    wait_for_action(running, "throttle")
    running.send_line()
    wait_for_action(running, "lift")
    running.send_line()

    spinner = int(running.read_line())
    wait_until_busy(spinner, 0.1)
    assert cpu_share(spinner, 1.5) < 0.35
    running.finish().ok()


@every_driver
def test_throttling_a_process_leaves_the_rest_of_the_job_at_full_speed(halter):
    rule = "throttle process to 4% if rss > 16M"
    # The offender is a spinner with a large variable, so that its sibling can spin unpunished.
    offender = "bash -c 'printf -v pad %20000000s; while :; do :; done'"
    running = halter.start_sh(
        rules(rule), f"{offender} & echo $!; read _; spin 60000 & echo $!; read _; true"
    )
    pid = int(running.first_line)

    assert wait_for_action(running, "throttle")["pid"] == pid
    running.send_line()
    wait_until_slowed(pid, 0.08)
    wait_until_busy(int(running.read_line()), 0.12)

    running.finish().ok().assert_nothing_left()


def test_a_throttle_set_off_by_events_lifts_after_a_quiet_window(halter, work):
    (work / "file").touch()
    rule = "throttle if open ./file over 2/1s"
    running = halter.start(rules(rule), "filecalls", "flood", "file", 3, "wait")

    wait_for_action(running, "lift")

    assert pick(running.finish().ok().events("action"), "action", "rule") == [
        ("throttle", rule),
        ("lift", rule),
    ]


@host_drivers
def test_a_frozen_job_stays_so_until_it_is_thawed(halter):
    running = halter.start_sh(rules("freeze if cpu > 20%"), SPINNER)
    spinner = int(running.first_line)

    wait_for_state(running, "frozen")
    wait_until_still(spinner)
    # Long enough for the metric to have fallen back.
    assert cpu_share(spinner, 1.2) == 0
    assert pick(halter.ls(), "state") == ["frozen"]

    running.send_line()
    halter.output("thaw", running.id)
    job = running.finish().ok()

    assert pick(job.events("action"), "action", "rule") == [
        ("freeze", "freeze if cpu > 20%"),
        ("thaw", "halter thaw"),
    ]


@main_drivers
def test_freezing_a_process_leaves_its_parent_running(halter, work):
    rule = "freeze process if open ./trap"
    (work / "trap").touch()
    offender = "sh -c ': <trap; exec spin 60000'"
    running = halter.start_sh(rules(rule), f"{offender} & echo $!; read _; echo alive; read _; :")
    pid = int(running.first_line)

    assert wait_for_action(running, "freeze")["pid"] == pid
    wait_until_still(pid)
    running.send_line()
    assert (running.read_line(), running.show()["state"]) == ("alive", "running")

    halter.output("thaw", running.id)
    wait_until_busy(pid)
    running.finish().ok().assert_nothing_left()


@host_drivers
def test_a_frozen_process_does_not_outlive_the_job(halter):
    running = halter.start_sh(rules("freeze process if rss > 32M"), "hog 64 & echo $!; read _; :")

    wait_for_action(running, "freeze")

    running.finish().ok().assert_nothing_left()


@host_drivers
def test_a_timeout_kills_a_frozen_job_without_waiting_out_the_grace(halter):
    options = "--timeout 1500ms --grace 60s " + rules("freeze if rss > 16M")

    job = halter.run(options, "hog", 32).expect("timeout", 124)

    assert actions(job)[0] == "freeze"
    assert job["wall_seconds"] < 30
    job.assert_nothing_left()


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_to_halter_kills_a_frozen_job(halter, name):
    running = halter.start("", "signals")
    halter.output("freeze", running.id)

    processes.kill(running.front.pid, number=signal.Signals[name])
    job = running.finish()

    assert (job["state"], job["signal"]) == ("finished", 9)
    job.assert_nothing_left()
