"""`kill`, `freeze`, `thaw`, `wait` and `set`, from outside a live job."""

import json

import pytest

from harness import processes
from harness.halter import MIB, pick
from harness.machine import Account, kernel_drivers, main_drivers
from harness.rules import (
    SECCOMP_GATE,
    actions,
    as_user,
    host_drivers,
    rules,
    stand_in,
    wait_until_busy,
    wait_until_slowed,
    wait_until_still,
)

SPINNER = "setsid spin 60000 & echo $!; read _; true"
PUSH = "deny if exec git push"
REQUESTS = [("kill",), ("freeze",), ("thaw",), ("set", "--timeout", "1h")]


def statuses(call, job):
    return [call(name, job, *options).returncode for name, *options in REQUESTS]


@host_drivers
def test_kill_ends_the_whole_job_and_returns_once_it_has(halter):
    running = halter.start_sh("--name agent", "setsid sleep 99 & echo ready; sleep 99")

    halter.output("kill", "agent")

    assert running.show()["state"] == "finished"
    job = running.finish().expect("killed", 137)
    assert pick(job.events("action"), "action", "rule") == [("kill", "halter kill")]
    job.assert_nothing_left()


def test_kill_sends_sigterm_and_then_sigkill_after_its_grace(halter):
    running = halter.start("--grace 1h", "signals")

    halter.output("kill", running.id, "--grace", "500ms")
    job = running.finish().expect("killed", 137)

    assert (job.stdout, job["signal"]) == ("SIGTERM\n", 9)
    assert job["wall_seconds"] >= 0.5


def test_a_job_that_exits_well_on_sigterm_was_still_killed(halter):
    running = halter.start_sh("--grace 1h", "trap 'exit 0' TERM; echo ready; read _")

    halter.output("kill", running.id)

    running.finish().expect("killed", 137)


@kernel_drivers
def test_freeze_stops_every_process_until_thaw(halter):
    running = halter.start_sh("", SPINNER)
    spinner = int(running.first_line)

    halter.output("freeze", running.id)
    assert running.show()["state"] == "frozen"
    wait_until_still(spinner)

    halter.output("thaw", running.id)
    assert running.show()["state"] == "running"
    wait_until_busy(spinner)

    assert pick(running.finish().ok().events("action"), "action", "rule") == [
        ("freeze", "halter freeze"),
        ("thaw", "halter thaw"),
        ("kill", "leftovers"),
    ]


@main_drivers
def test_a_frozen_job_is_killed_outright(halter):
    running = halter.start("--grace 1h", "signals")
    halter.output("freeze", running.id)

    halter.output("kill", running.id)

    running.finish().expect("killed", 137).assert_nothing_left()


@host_drivers
def test_a_frozen_job_dies_with_its_supervisor(halter):
    running = halter.start_sh("", SPINNER)
    halter.output("freeze", running.id)

    processes.kill(running.supervisor_pid)

    halter.assert_nothing_left(running.id)
    assert running.show()["verdict"] == "lost"


@pytest.mark.parametrize(
    "options, script, verdict, status",
    [
        ("", "true", "ok", 0),
        ("", "exit 7", "failed", 7),
        ("", "kill -USR1 $$", "signaled", 138),
        ("--timeout 200ms", "sleep 99", "timeout", 124),
        (rules("kill if rss > 32M"), "hog 64", "rule", 137),
    ],
)
def test_wait_exits_as_run_would_have_even_afterwards(halter, options, script, verdict, status):
    job_id = halter.detach(options, "sh", "-c", f"sleep 0.1; {script}")

    first, again = halter.call("wait", job_id), halter.call("wait", job_id, "--json")

    assert (first.returncode, first.stdout, again.returncode) == (status, "", status)
    assert json.loads(again.stdout)["verdict"] == verdict


def test_several_can_wait_for_a_live_job(halter):
    running = halter.start_idle()
    waiters = [halter.spawn("wait", running.id) for _ in range(3)]
    halter.output("freeze", running.id)
    assert [waiter.poll() for waiter in waiters] == [None] * 3

    halter.output("kill", running.id)

    assert [waiter.wait(processes.PATIENCE_SECONDS) for waiter in waiters] == [137] * 3
    running.finish().expect("killed", 137)


def test_wait_returns_when_the_supervisor_dies(halter):
    job_id = halter.detach("", "sleep", 99)
    waiter = halter.spawn("wait", job_id)

    processes.kill(halter.show(job_id)["supervisor_pid"])

    assert waiter.wait(processes.PATIENCE_SECONDS) == 125


@main_drivers
def test_set_adds_a_memory_limit(halter):
    running = halter.start_sh("", "echo ready; read _; exec hog 128")

    halter.output("set", running.id, "--memory", "32M")

    assert running.show()["limits"] == {"memory": 32 * MIB}
    job = running.finish().expect("memory", 137)
    [event] = job.events("action", action="set")
    assert event["rule"] == "halter set" and "memory" in event["reason"]


@host_drivers
@pytest.mark.parametrize("value, limits", [("256M", {"memory": 256 * MIB}), ("none", {})])
def test_set_raises_or_removes_a_limit(halter, value, limits):
    running = halter.start_sh("--memory 32M", "echo ready; read _; hog -s 1 64")

    halter.output("set", running.id, "--memory", value)

    assert running.finish().ok()["limits"] == limits


@main_drivers
def test_set_slows_a_job_and_frees_it_again(halter):
    running = halter.start_sh("", SPINNER)
    spinner = int(running.first_line)

    halter.output("set", running.id, "--cpu", "4%")
    wait_until_slowed(spinner, 0.08)
    halter.output("set", running.id, "--cpu", "none")
    wait_until_busy(spinner, 0.12)

    assert actions(running.finish().ok()) == ["set", "set", "kill"]


def test_set_changes_the_limits_of_processes_that_already_run(halter):
    running = halter.start_sh("", "echo ready; read _; ulimit -n")

    halter.output("set", running.id, "--files", 37)

    assert running.finish().ok().stdout == "37\n"


def test_a_new_timeout_counts_from_the_start_and_uses_the_new_grace(halter):
    running = halter.start("--timeout 1h --grace 1h", "signals")

    halter.output("set", running.id, "--timeout", "1ms", "--grace", "100ms")

    assert running.finish().expect("timeout", 124)["limits"]["timeout"] == 0.001


def test_set_removes_a_timeout(halter):
    running = halter.start_sh("--timeout 1500ms", "echo ready; sleep 2")

    halter.output("set", running.id, "--timeout", "none")

    assert running.finish().ok()["limits"] == {}


@pytest.mark.parametrize("rule", ["kill if rss > 32M", "kill if open /etc/passwd"])
def test_set_adds_a_rule_to_those_in_force(halter, rule):
    first = "warn if threads > 500"
    running = halter.start_sh(rules(first), "echo ready; read _; hog 64 </etc/passwd")

    halter.output("set", running.id, "--rule", rule)

    assert running.show()["rules"] == [first, rule]
    assert rule in running.finish().expect("rule", 137)["reason"]


@as_user
@pytest.mark.parametrize(
    "options", ["", f"{SECCOMP_GATE} {rules('deny if exec curl')}"], ids=["kernel", "seccomp"]
)
def test_set_adds_a_deny_rule(halter, options):
    stand_in(halter, "git")
    running = halter.start_sh(options, "git push; read _; git push; echo $?")

    halter.output("set", running.id, "--rule", PUSH)

    assert (running.first_line, running.finish().ok().stdout) == ("ran push", "137\n")


def test_set_extends_the_allowlist(halter):
    stand_in(halter, "git")
    running = halter.start_sh("--allow-exec sh", "git; echo $?; read _; git")

    halter.output("set", running.id, "--allow-exec", "git")

    assert (running.first_line, running.finish().ok().stdout) == ("137", "ran\n")


def test_set_does_not_refill_a_rate(halter):
    stand_in(halter, "git")
    running = halter.start_sh(rules("deny if exec git over 1/1h"), "git; read _; git; echo $?")

    halter.output("set", running.id, "--rule", "deny if exec curl")

    assert running.finish().ok().stdout == "137\n"


@pytest.mark.parametrize(
    "refused",
    [
        ["--pids", "many"],
        ["--name", "other"],
        ["--trace", "bpf"],
        ["--rule", "explode if rss > 1G"],
        ["--rule", PUSH],
        ["--rule", "kill if open /etc/passwd"],
        ["--allow-exec", "git"],
    ],
    ids=" ".join,
)
def test_a_set_that_cannot_be_done_in_full_changes_nothing(halter, refused):
    running = halter.start_idle("--trace none --memory 64M")

    done = halter.call("set", running.id, "--memory", "1G", "--rule", "warn if rss > 1G", *refused)
    job = running.finish().ok()

    assert done.returncode == 125 and done.stderr.startswith("halter: ")
    assert (job["limits"], job["rules"], actions(job)) == ({"memory": 64 * MIB}, [], [])


def test_a_finished_or_unknown_job_cannot_be_controlled(halter):
    job = halter.run("", "true").ok()

    assert statuses(halter.call, job["id"]) == statuses(halter.call, "unknown") == [125] * 4
    assert "finished" in halter.call("kill", job["id"]).stderr
    assert halter.call("wait", "unknown").returncode == 125


def test_a_name_that_means_several_live_jobs_is_refused(halter):
    twins = [halter.start_idle("--name twin") for _ in range(2)]

    assert statuses(halter.call, "twin") == [125] * 4
    assert all(twin.id in halter.call("kill", "twin").stderr for twin in twins)

    assert twins[1].finish().ok()["actions"] == 0
    halter.output("kill", "twin")
    twins[0].finish().expect("killed", 137)


@as_user
def test_only_the_owner_and_root_control_a_job(halter):
    running = halter.start_idle()
    # Opened up, so that the refusal does not come from the file system.
    for path in (halter.state, *halter.state.rglob("*")):
        path.chmod(0o777)

    def caller(uid):
        return lambda *arguments: processes.call(
            [*Account(uid).prefix, "halter", *arguments], **halter.spawn_options()
        )

    assert statuses(caller(1), running.id) == [125] * 4
    assert actions(running) == []
    # Root's records are elsewhere.
    elsewhere = f"HALTER_STATE_DIR={halter.folder}/roots"
    processes.output("env", elsewhere, "halter", "kill", running.id, **halter.spawn_options())
    running.finish().expect("killed", 137)


@host_drivers
@pytest.mark.parametrize(
    "route",
    ["{}", "setsid -f sh -c '{}'", "halter run -- sh -c '{}'"],
    ids=["child", "orphan", "nested-job"],
)
def test_no_request_is_taken_from_inside_the_job(halter, route):
    requests = "; ".join(
        f"halter {name} agent {' '.join(options)}; echo $?" for name, *options in REQUESTS
    )
    running = halter.start_sh(
        "--name agent --timeout 60s", f"echo ready; read _; {route.format(requests)} | cat"
    )

    job = running.finish().ok()

    assert job.stdout == "125\n" * 4
    assert "inside" in job.stderr
    assert job["limits"] == {"timeout": 60}


def test_a_job_controls_the_jobs_that_it_started(halter):
    script = "id=$(halter run -d -- sleep 99); halter kill $id; echo $?; halter wait $id; echo $?"

    assert halter.sh("", script).ok().stdout == "0\n137\n"
