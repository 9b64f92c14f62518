"""However an adoption ends short of a kill, its processes are left as they were found."""

import json
import os
import signal

import pytest

from harness import machine, processes
from harness.adoption import (
    assert_halter_is_gone,
    attach,
    attach_in_front,
    condition,
    refusal,
    soft_and_hard,
    start,
    start_sh,
)
from harness.halter import pick
from harness.machine import main_drivers
from harness.rules import host_drivers, rules, wait_for_action, wait_until_busy, wait_until_still

LIMITS = "--memory 200M --cpu 30% --pids 50 --files 40 --file-size 1G --address-space 8G"
# The guest's ordinary user has no way back to a login session, and a test of that.
drivers_with_a_way_back = machine.on_drivers(
    *(driver for driver in machine.KERNEL_DRIVERS if driver.account.uid == 0),
    *([] if machine.IN_GUEST else [machine.NONE]),
)


def busy_tree(halter):
    tree = start_sh(halter, "spin 600000 & echo up; read _; sleep 99 & echo $!; wait")
    return tree, tree.child("spin")


@pytest.mark.both_lanes
@drivers_with_a_way_back
def test_detach_puts_everything_back(halter, driver):
    tree, spinner = busy_tree(halter)
    before = condition(tree.pid)
    hard = soft_and_hard(tree.pid, "open files")[1]
    job_id = attach(halter, LIMITS + ("" if driver.sampled else " --require cgroup"), tree.pid)
    newborn = int(tree.step())
    assert soft_and_hard(newborn, "open files") == ("40", hard)
    halter.output("freeze", job_id)
    wait_until_still(spinner)

    done = halter.call("detach", job_id)

    assert (done.returncode, done.stderr) == (0, "")
    assert [condition(pid) for pid in (tree.pid, spinner, newborn)] == [before] * 3
    wait_until_busy(spinner)
    assert halter.call("wait", job_id).returncode == 0
    assert halter.show(job_id)["verdict"] == "detached"
    assert_halter_is_gone(halter, job_id)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_to_attach_lets_go_and_does_not_reach_the_process(halter, number):
    tree = start(halter, "filecalls", "wait")
    before = condition(tree.pid)
    job = attach_in_front(halter, LIMITS, tree.pid)

    job.front.send_signal(number)

    result = job.finish().expect("detached", 0)
    assert (result["exit_code"], result["signal"]) == (None, None)
    assert condition(tree.pid) == before


def test_ctrl_z_suspends_only_halter_and_ctrl_c_lets_go(halter, terminal):
    tree = start(halter, "filecalls", "wait")
    before = condition(tree.pid)
    terminal.enter(f"halter attach --files 30 {tree.pid}")
    terminal.expect("Ctrl-C lets go")

    terminal.press("C-z")
    terminal.expect("Stopped")
    assert (processes.live(tree.pid).state, halter.show("last")["state"]) == ("S", "running")
    terminal.enter('fg; echo "status $?"')
    terminal.expect(r"^halter attach")
    terminal.press("C-c")

    terminal.expect("^status 0$")
    assert condition(tree.pid) == before


@main_drivers
@pytest.mark.parametrize("victims", ["supervisor", "all"])
def test_if_halter_dies_the_processes_live_on_and_none_stays_frozen(halter, victims):
    tree, spinner = busy_tree(halter)
    before = condition(tree.pid)
    job = attach_in_front(halter, LIMITS, tree.pid)
    halter.output("freeze", job.id)
    wait_until_still(spinner)

    if victims == "all":
        helpers = [job.front.pid, job.keeper_pid]
        processes.stop(*helpers)
        processes.kill(*helpers, job.supervisor_pid)
        processes.wait_for(lambda: not processes.describe(job.supervisor_pid), "its death")
    else:
        processes.kill(job.supervisor_pid)
        assert "was let go" in job.finish().expect("lost", 125).stderr

    result = halter.show(job.id)
    assert (result["verdict"], "let go" in result["reason"]) == ("lost", True)
    wait_until_busy(spinner)
    assert [condition(tree.pid), condition(spinner)] == [before] * 2
    assert_halter_is_gone(halter, job.id)


@pytest.mark.parametrize("victim", ["front", "keeper"])
def test_the_death_of_another_of_halters_processes_lets_go_too(halter, victim):
    tree = start(halter, "filecalls", "wait")
    before = condition(tree.pid)
    job = attach_in_front(halter, LIMITS, tree.pid)

    processes.kill(job.front.pid if victim == "front" else job.keeper_pid)

    assert halter.wait_until_finished(job.id)["verdict"] == "lost"
    assert condition(tree.pid) == before


@host_drivers
@pytest.mark.parametrize("how", ["detach", "crash"])
def test_a_process_that_a_rule_froze_runs_again_and_one_found_stopped_does_not(halter, how):
    tree = start_sh(halter, "sleep 99 & echo $!; read _; spin 600000")
    sleeper = int(tree.first_line)
    processes.stop(sleeper)
    job = attach_in_front(halter, rules("freeze process if cpu > 5%"), tree.pid)
    tree.send_line()
    spinner = wait_for_action(job, "freeze")["pid"]
    wait_until_still(spinner)

    processes.kill(job.supervisor_pid, number=signal.SIGKILL if how == "crash" else signal.SIGTERM)
    job.finish()

    wait_until_busy(spinner)
    assert processes.live(sleeper).state == "T"
    assert_halter_is_gone(halter, job.id)


def test_each_process_gets_its_own_soft_limit_back(halter):
    inner = "ulimit -S -n 300; echo $$; read _; sleep 99 & echo $!; ulimit -S -n 55; echo; wait"
    tree = start_sh(halter, f"ulimit -S -n 500; (ulimit -S -n 20; exec sleep 98) & sh -c '{inner}'")
    middle, modest = int(tree.first_line), tree.child("sleep")
    hard = soft_and_hard(tree.pid, "open files")[1]
    job_id = attach(halter, "--files 100", tree.pid)
    halter.output("set", job_id, "--files", 60)
    newborn = int(tree.step())
    tree.read_line()
    assert soft_and_hard(newborn, "open files") == ("60", hard)

    halter.output("detach", job_id)

    softs = [soft_and_hard(pid, "open files")[0] for pid in (tree.pid, modest, middle, newborn)]
    assert softs == ["500", "20", "55", "300"]


def test_deny_rules_end_with_the_job_and_it_can_be_adopted_again(halter):
    tree = start_sh(halter, "echo up; while read _; do witness || echo denied; done")

    for _ in range(2):
        job_id = attach(halter, rules("deny if exec witness"), tree.pid)
        assert tree.step() == "denied"
        halter.output("detach", job_id)
        assert tree.step() == "ran"


def test_a_failure_halfway_is_rolled_back(halter):
    """cgroup v1 cannot hold --io-write, which halter learns only once all have been moved."""
    if not machine.HAS_V1:
        pytest.skip("needs cgroup v1")
    tree = start_sh(halter, "hog 30; :")
    before = [condition(pid) for pid in tree.family()]

    options = "--memory 10M --files 30 --io-write 1M --require cgroup"
    assert "--io-write with --require cgroup" in refusal(halter, options, tree.pid)

    assert [condition(pid) for pid in tree.family()] == before
    assert_halter_is_gone(halter, halter.show("last")["id"])


def test_a_job_that_was_started_inside_keeps_its_own_limits(halter):
    inner = "halter run --name inner --memory 40M -- sh -c 'echo in; read _; hog 100'"
    tree = start_sh(halter, f"echo up; read _; {inner}; echo $?; read _")
    before = condition(tree.pid)
    job_id = attach(halter, "--memory 500M --require cgroup", tree.pid)
    assert tree.step() == "in"

    assert "started inside this one goes on" in halter.call("detach", job_id).stderr

    assert condition(tree.pid) == before
    assert tree.step() == "137"
    assert pick(halter.ls("--all"), "verdict") == ["detached", "memory"]
    assert_halter_is_gone(halter, job_id)


def test_a_launched_job_cannot_be_detached(halter):
    job = halter.start_idle()

    done = halter.call("detach", job.id)

    assert done.returncode == 125 and "launched by `halter run`" in done.stderr
    job.finish().ok()


def test_a_ledger_from_before_a_reboot_touches_no_process(halter):
    tree = start(halter, "filecalls", "wait")
    job = attach_in_front(halter, "--cgroup-driver none --files 30", tree.pid)
    marker = halter.state / "live" / job.id
    _, first, *rest = marker.read_text().split("\n")
    processes.stop(job.keeper_pid, job.front.pid)
    # The supervisor first, or it could see the others die and let the job go.
    processes.kill(job.supervisor_pid, job.keeper_pid, job.front.pid)
    processes.wait_for(lambda: not processes.describe(job.supervisor_pid), "its death")

    marker.write_text("\n".join(["", json.dumps(json.loads(first) | {"boot": "another"}), *rest]))

    assert halter.show(job.id)["verdict"] == "lost"
    assert soft_and_hard(tree.pid, "open files")[0] == "30"
    assert not marker.exists()


@main_drivers
def test_a_process_whose_first_thread_has_exited_is_held_and_put_back(halter):
    tree = start(halter, "hold", "headless", 1)
    processes.wait_for(lambda: not processes.describe(tree.pid), "its first thread to exit")
    [thread] = {int(name) for name in os.listdir(f"/proc/{tree.pid}/task")} - {tree.pid}
    before = machine.cgroups_of(thread)

    job_id = attach(halter, "--memory 50M --interval 20ms", tree.pid)

    assert (machine.cgroups_of(thread) == before) == halter.driver.sampled
    assert halter.wait_for_result(job_id, lambda r: r["wall_seconds"] > 0.1)["processes"] == 1
    halter.output("detach", job_id)
    assert machine.cgroups_of(thread) == before
    tree.process.kill()


def test_after_a_thaw_a_crash_leaves_anothers_stop_alone(halter):
    tree = start(halter, "filecalls", "wait")
    job = attach_in_front(halter, "--cgroup-driver none", tree.pid)
    halter.output("freeze", job.id)
    halter.output("thaw", job.id)
    processes.stop(tree.pid)

    processes.kill(job.supervisor_pid)

    job.finish().expect("lost", 125)
    assert processes.live(tree.pid).state == "T"
