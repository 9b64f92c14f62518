"""The tracer dies or is restarted under running jobs.

Root's jobs start a tracer of their own if none comes back, so a test that needs the hole to last
runs as an ordinary user.
"""

import os
import re
import socket

import pytest

from harness import machine, processes
from harness.adoption import attach_in_front, start, start_sh
from harness.box import Box
from harness.cgroups import Cgroup
from harness.halter import pick
from harness.rules import as_user, rules, setuid_sudo, stand_in
from harness.tracer import OwnTracer

PUSH = "deny if exec git push"
HOLE = re.compile(r"the tracer was away from ([\d.]+) s to ([\d.]+) s")
# Each `read` waits for the test. The orphan is born after the first, and opens its file at the end.
ORPHAN = (
    "mkfifo go; echo ready; read _; (sh -c 'read _ <go; filecalls open /etc/group' & ) ; echo born;"
    "read _; filecalls open /etc/passwd; echo >go; echo done; read _; true"
)


@pytest.fixture
def tracer(halter):
    yield OwnTracer(halter)
    processes.kill(*tracers())


@pytest.fixture
def on_demand(halter):
    """Root's first job starts the tracer."""
    halter.environment["HALTER_TRACER_SOCKET"] = str(halter.folder / "tracer.sock")
    yield
    processes.kill(*tracers())


def tracers():
    return [process.pid for process in processes.survivors() if process.comm == "halter-tracer"]


def wait_for_gaps(halter, job_id, words, count=1):
    def find():
        return [gap for gap in halter.events(job_id, "gap") if words in gap["reason"]][count - 1 :]

    return processes.wait_for(find, f"a gap that says '{words}'")


def kill(tracer, halter, job_id, count=1):
    tracer.kill()
    wait_for_gaps(halter, job_id, "went away", count)


def revive(tracer, halter, job_id, count=1):
    tracer.start()
    wait_for_gaps(halter, job_id, "was away", count)


def step(job):
    job.send_line()
    return job.read_line()


def wait_for_open(halter, job_id, path):
    return processes.wait_for(lambda: halter.events(job_id, "open", path=path), f"{path} to open")


@as_user
@pytest.mark.parametrize("options", ["", "--sandbox --write ."], ids=["plain", "sandbox"])
def test_tracing_resumes_for_all_processes_and_the_hole_is_a_gap(halter, tracer, options):
    running = halter.start_sh(options, ORPHAN)
    kill(tracer, halter, running.id)
    assert step(running) == "born"

    revive(tracer, halter, running.id)
    assert step(running) == "done"

    [orphans] = wait_for_open(halter, running.id, "/etc/group")
    job = running.finish().ok()
    went, back = job.events("gap")
    start_seconds, end_seconds = map(float, HOLE.match(back["reason"]).groups())
    assert (
        start_seconds <= went["elapsed_seconds"] + 0.001 < end_seconds < orphans["elapsed_seconds"]
    )
    assert len(job.events("open", path="/etc/passwd")) == 1
    assert job.events("exit", pid=job["pid"]) and "was away" in job.degraded


@as_user
def test_limits_hold_in_the_hole(halter, tracer):
    running = halter.start_sh("--memory 64M", "echo ready; read _; exec hog 200")

    kill(tracer, halter, running.id)

    assert "trace" in running.finish().expect("memory", 137).degraded


@as_user
def test_a_tracer_that_does_not_answer_holds_up_no_timeout(halter, tracer):
    running = halter.start_idle()
    kill(tracer, halter, running.id)
    tracer.path.unlink()
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as mute:
        mute.bind(str(tracer.path))
        tracer.path.chmod(0o666)
        mute.listen()
        with mute.accept()[0] as connection:
            assert connection.recv(64)

            halter.output("set", running.id, "--timeout", "1ms")

            assert running.front.wait(processes.PATIENCE_SECONDS) == 124


@as_user
def test_deny_rules_hold_throughout_and_no_event_is_lost_or_repeated(halter, tracer):
    stand_in(halter, "git")
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        attempts = f"git push; echo $? $(netcall connect stream 127.0.0.1 {port})"
        options = rules(PUSH, f"deny if connect 127.0.0.1:{port}")
        running = halter.start_sh(options, f"echo ready; while read _; do {attempts}; done")

        for count in (1, 2):
            kill(tracer, halter, running.id, count)
            assert step(running) == "137 EPERM"
            revive(tracer, halter, running.id, count)
            assert step(running) == "137 EPERM"

    job = running.finish().ok()
    assert pick(job.events("connect"), "errno") == ["EPERM"] * 4
    assert len(job.events("action")) == 8
    assert len(job.events("exec", argv=["git", "push"])) == 4


@as_user
def test_an_allowance_is_not_renewed_and_a_rule_can_be_added_afterwards(halter, tracer):
    stand_in(halter, "git")
    script = "echo ready; while read _; do echo $(git push; git pull; true); done"
    running = halter.start_sh(rules(f"{PUSH} over 1/1h"), script)
    assert step(running) == "ran push ran pull"
    kill(tracer, halter, running.id)
    revive(tracer, halter, running.id)
    assert step(running) == "ran pull"

    halter.output("set", running.id, "--rule", "deny if exec git pull")

    assert step(running) == ""
    running.finish().ok()


@as_user
def test_the_old_rules_stay_in_force_while_a_process_is_out_of_the_users_reach(halter, tracer):
    stand_in(halter, "git")
    setuid_sudo(halter)
    script = "sudo sh -c 'echo ready; read _; git push; echo $?'; read _; git push; echo $?"
    running = halter.start_sh(rules(PUSH), script)
    kill(tracer, halter, running.id)

    tracer.start()

    wait_for_gaps(halter, running.id, "(sh) cannot be traced again")
    assert step(running) == "137"
    processes.wait_for(lambda: halter.call("exec", running.id, "true").returncode == 0, "an exec")
    wait_for_gaps(halter, running.id, "taken over")
    assert step(running) == "137"
    running.finish().ok()


@as_user
def test_a_process_that_cannot_be_traced_again_is_named(halter, tracer):
    setuid_sudo(halter)
    running = halter.start_sh("", "sudo filecalls wait; filecalls open /etc/group")
    kill(tracer, halter, running.id)

    revive(tracer, halter, running.id)

    job = running.finish().ok()
    assert "(filecalls) cannot be traced again" in job.degraded
    assert job.events("open", path="/etc/group")


@as_user
def test_a_process_that_keeps_changing_its_pid_is_caught_or_reported(halter, tracer):
    running = halter.start_sh("", "forks hop 0; echo ready; read _")
    kill(tracer, halter, running.id)

    revive(tracer, halter, running.id)

    def exits_since():
        events = running.events()
        back = max(event["seq"] for event in events if event["kind"] == "gap")
        return [event for event in events if event["seq"] > back and event["comm"] == "forks"][5:]

    # On a starved machine it can outrun every round.
    if "come and go too fast" not in str(running.events("gap")):
        processes.wait_for(exits_since, "its exits")
    halter.output("kill", running.id, "--grace", 0)


@as_user
def test_nested_jobs_both_resume(halter, tracer):
    running = halter.start("", "halter", "run", "--", "sh", "-c", ORPHAN)
    [inner] = processes.wait_for(lambda: halter.job_ids() - {running.id}, "the inner record")
    kill(tracer, halter, running.id)
    assert step(running) == "born"

    revive(tracer, halter, running.id)
    wait_for_gaps(halter, inner, "was away")
    assert step(running) == "done"

    assert [len(wait_for_open(halter, each, "/etc/group")) for each in (running.id, inner)] == [
        1,
        1,
    ]
    running.finish().ok()


@as_user
def test_commands_added_in_the_hole_and_after_it_are_traced(halter, tracer):
    box = Box(halter, "--sandbox")
    kill(tracer, halter, box.id)
    early = box.start("", "filecalls", "wait", "open", "/etc/group")

    revive(tracer, halter, box.id)

    early.finish().ok()
    box.run("", "filecalls", "open", "/etc/passwd").ok()
    assert all(wait_for_open(halter, box.id, path) for path in ("/etc/group", "/etc/passwd"))


@as_user
def test_an_adopted_job_resumes(halter, tracer):
    tree = start_sh(halter, "echo up; read _; filecalls wait open /etc/group; read _")
    running = attach_in_front(halter, "", tree.pid)
    kill(tracer, halter, running.id)
    tree.step()

    revive(tracer, halter, running.id)
    tree.send_line()

    assert wait_for_open(halter, running.id, "/etc/group")
    halter.output("detach", running.id)


def test_an_adopted_cgroup_goes_on_taking_in_what_enters_it(halter, on_demand):
    if not machine.HAS_V1:
        pytest.skip("needs cgroup v1")
    cgroup = Cgroup(f"docker-{os.urandom(32).hex()}")
    try:
        start(halter, *cgroup.entering(), "filecalls", "wait")
        options = f"--cgroup {cgroup.folders['pids']} {rules('deny if exec witness')}"
        running = attach_in_front(halter, options)
        processes.kill(*tracers())
        wait_for_gaps(halter, running.id, "was away")

        assert start(halter, *cgroup.entering(), "sh", "-c", "witness; echo $?").first_line == "137"
        halter.output("detach", running.id)
        running.finish()
    finally:
        processes.kill(*tracers())
        cgroup.remove()


def test_paths_keep_their_root_though_the_first_process_has_changed_its_own(
    halter, work, on_demand
):
    (work / "inside").touch()
    code = "import os; os.chroot('.'); print('ready', flush=True); input(); open('/inside')"
    running = halter.start("", "/usr/bin/python3", "-c", code)
    processes.kill(*tracers())
    wait_for_gaps(halter, running.id, "was away")

    running.send_line()

    assert running.finish().ok().events("open", path=f"{work}/inside")


def test_roots_jobs_start_one_new_tracer_that_is_in_none_of_them(halter, on_demand):
    jobs = [halter.start("", "filecalls", "wait", "open", "/etc/group") for _ in range(2)]

    processes.kill(*tracers())

    for running in jobs:
        wait_for_gaps(halter, running.id, "was away")
    [second] = tracers()
    assert all(running.finish().ok().events("open", path="/etc/group") for running in jobs)
    assert tracers() == [second]


def test_a_tracer_that_was_run_by_hand_and_stays_away_is_replaced_for_root(halter, tracer):
    running = halter.start("", "filecalls", "wait", "open", "/etc/group")

    tracer.kill()

    wait_for_gaps(halter, running.id, "was away")
    assert running.finish().ok().events("open", path="/etc/group")


@pytest.mark.guest_only
@as_user
def test_a_job_outlasts_a_restart_of_the_service_and_its_death(halter):
    stand_in(halter, "git")
    script = "echo ready; while read _; do git push; echo $?; done"
    running = halter.start_sh(f"--memory 64M {rules(PUSH)}", script)

    for count, verb in enumerate((["restart"], ["kill", "--signal=KILL"]), 1):
        processes.output("systemctl", *verb, "halter-tracer.service")
        assert step(running) == "137"
        wait_for_gaps(halter, running.id, "taken over", count)

    assert step(running) == "137"
    assert len(running.finish().ok().events("exec", argv=["git", "push"])) == 3
