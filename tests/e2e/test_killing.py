"""Whatever ends a job, nothing of it is left."""

import os
import signal
import time

import pytest

from harness import machine, processes
from harness.halter import pick
from harness.machine import every_driver, kernel_drivers, main_drivers

DAEMON = "(setsid sleep 99 </dev/null >/dev/null 2>&1 &)"
EVASIVE_TREE = f"trap '' TERM HUP; {DAEMON}; sleep 99 & echo ready; exec sleep 99"


@every_driver
def test_a_timeout_ends_a_new_session_that_holds_the_output_pipe(halter):
    job = halter.sh("--timeout 1s --grace 60s", "setsid sleep 99 & sleep 99")

    job.expect("timeout", 124)
    assert 1 <= job["wall_seconds"] < 15
    assert pick(job.events("action"), "action", "rule") == [("kill", "timeout")]
    assert job.stderr.startswith("halter: ")
    job.assert_nothing_left()


@every_driver
def test_sigkill_follows_for_a_tree_that_ignores_sigterm(halter):
    job = halter.sh("--timeout 1s --grace 500ms", EVASIVE_TREE).expect("timeout", 124)

    assert job["signal"] == signal.SIGKILL
    assert 1.5 <= job["wall_seconds"] < 15
    job.assert_nothing_left()


def test_the_grace_period_lets_a_job_tidy_up(halter):
    script = "trap 'sleep 0.3; echo tidied; exit 0' TERM; sleep 99 & wait"
    job = halter.sh("--timeout 500ms --grace 60s", script).expect("timeout", 124)

    assert job.stdout == "tidied\n"
    assert job["wall_seconds"] < 15


def test_the_default_grace_is_two_seconds(halter):
    job = halter.sh("--timeout 500ms", "trap '' TERM; exec sleep 99").expect("timeout", 124)

    assert 2.5 <= job["wall_seconds"] < 15


@every_driver
def test_a_fork_loop_is_ended(halter, driver):
    # The loop's own bound keeps a failure of --pids from hurting a developer's machine.
    pids, bound = 200, 5000 if machine.IN_GUEST else 300
    # Under emulation, hundreds of forking processes make each read of /proc take many
    # milliseconds. The host lane has the sampler face the full size.
    if machine.EMULATED and driver.sampled:
        pids, bound = 20, 40
    job = halter.run(f"--pids {pids} --timeout 2s --grace 200ms", "forks", "loop", bound)

    job.expect("timeout", 124)
    assert job["wall_seconds"] < 30
    job.assert_nothing_left()


@every_driver
def test_a_process_that_keeps_changing_its_pid_is_caught(halter):
    started = time.monotonic()
    job = halter.run("--grace 200ms", "forks", "hop", 0).ok()

    # A scan of /proc misses it, but a survivor would have held the output pipe for a minute.
    assert time.monotonic() - started < 30
    job.assert_nothing_left()


@every_driver
def test_a_daemon_left_behind_is_ended_and_the_record_says_so(halter):
    job = halter.sh("", f"{DAEMON}; exit 3").expect("failed", 3)

    assert pick(job.events("action"), "action", "rule") == [("kill", "leftovers")]
    assert job["wall_seconds"] < 20
    job.assert_nothing_left()


def test_leftovers_get_sigterm_first(halter, work):
    daemon = 'trap "echo bye >farewell; exit" TERM; sleep 99 >&- & echo up; wait'
    halter.sh("--grace 60s", f"(sh -c '{daemon}' &) | head -1").ok()

    assert (work / "farewell").read_text() == "bye\n"


@main_drivers
def test_leftovers_can_be_waited_for(halter, work):
    script = "(while kill -0 $$; do sleep 0.1; done; touch done) >/dev/null 2>&1 & exit 3"
    job = halter.sh("--leftovers wait", script).expect("failed", 3)

    assert (work / "done").exists()
    assert job["actions"] == 0


def test_the_timeout_covers_waiting_for_leftovers(halter):
    job = halter.sh("--leftovers wait --timeout 500ms", DAEMON)

    assert job["wall_seconds"] < 20
    assert "timeout" in pick(job.events("action"), "rule")
    job.assert_nothing_left()


@every_driver
def test_kept_leftovers_stay_in_the_cgroup_until_they_end(halter, driver):
    job = halter.sh("--leftovers keep --memory 1G", "sleep 99 >/dev/null 2>&1 & echo $!").ok()
    daemon = processes.live(int(job.stdout))

    if not driver.sampled:
        assert any(f"halter-{job['id']}" in p for p in machine.cgroups_of(daemon.pid).values())
    assert job["actions"] == 0
    processes.kill(daemon.pid)
    job.assert_nothing_left()


@pytest.mark.both_lanes
@every_driver
def test_killing_the_supervisor_kills_the_job(halter):
    job = halter.start_sh("--memory 1G --pids 100", EVASIVE_TREE)

    processes.kill(job.supervisor_pid)

    assert job.finish().status == 125
    halter.assert_nothing_left(job.id)
    assert pick([job.show()], "state", "verdict") == [("finished", "lost")]


@main_drivers
@pytest.mark.parametrize("victim", ["front", "keeper"])
def test_killing_another_of_halters_processes_kills_the_job(halter, victim):
    job = halter.start_sh("--memory 1G --pids 100", EVASIVE_TREE)

    processes.kill(job.front.pid if victim == "front" else job.keeper_pid)

    halter.assert_nothing_left(job.id)
    assert job.show()["verdict"] == "lost"


@main_drivers
def test_killing_the_callers_process_group_kills_the_daemons_too(halter):
    job = halter.start_sh("", EVASIVE_TREE)

    os.killpg(job.front.pid, signal.SIGKILL)

    halter.assert_nothing_left(job.id)
    assert halter.ls() == []


@kernel_drivers
def test_the_next_command_cleans_up_when_all_of_halter_was_killed(halter):
    job = halter.start_sh("--memory 1G --pids 100", EVASIVE_TREE)
    guards = (job.front.pid, job.keeper_pid, job.supervisor_pid)

    # Stopped first, so that none reacts to another's death. Children go first, because a stopped
    # group that loses its parent is sent SIGCONT.
    processes.stop(*guards)
    processes.kill(*reversed(guards))
    processes.wait_until_empty(lambda: list(filter(processes.describe, guards)), "guards")

    assert pick(halter.ls("--all"), "id", "verdict") == [(job.id, "lost")]
    halter.assert_nothing_left(job.id)


def test_killing_one_job_spares_its_neighbour(halter):
    neighbour = halter.start_idle("--name same")

    halter.sh("--name same --timeout 200ms --grace 0", EVASIVE_TREE).expect("timeout", 124)

    neighbour.finish().ok()
