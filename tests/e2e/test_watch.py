"""`halter watch`. On the host each policy names a program that only its own test has."""

import os
import signal
from pathlib import Path

import pytest

from harness import machine, processes
from harness.adoption import soft_and_hard, start, start_sh
from harness.halter import json_lines, pick
from harness.rules import as_user, script, stand_in

# The kernel sends exec events only to the first network namespace.
MEANS = {"by exec events": (), "by scanning": ("unshare", "--net")}
either_means = pytest.mark.parametrize("means", MEANS)


@pytest.fixture
def name():
    return f"w{os.urandom(5).hex()}"


@pytest.fixture
def folder(work):
    (work / "policies").mkdir()
    return work / "policies"


@pytest.fixture
def agent(halter, name, folder):
    """A program that waits for its input, and a policy for it."""
    (folder / "agent.conf").write_text(f"files = 70\n[match]\nexe = {name}\n")
    return stand_in(halter, name, "filecalls")


class Watch:
    started = []

    def __init__(self, halter, folder, prefix=()):
        command = halter.as_account(*prefix, "halter", "watch", "--json", "--config", folder)
        self.process = processes.spawn(command, **halter.spawn_options())
        self.started.append(self.process)
        self.greeting = self.hear("watching for")

    def hear(self, words):
        while words not in (line := self.process.stderr.readline()):
            assert line, "the watch has ended"
        return line

    def taken(self):
        [line] = json_lines(self.process.stdout.readline())
        return line

    def reload(self, answer="watching for"):
        self.process.send_signal(signal.SIGHUP)
        return self.hear(answer)


@pytest.fixture(autouse=True)
def end_watches(halter):
    yield
    while Watch.started:
        Watch.started.pop().terminate()


def would_take(halter, folder):
    lines = json_lines(halter.output("watch", "--dry-run", "--json", "--config", folder))
    return pick(lines, "pid", "policy")


@either_means
def test_it_adopts_what_runs_already_and_what_starts_later(halter, agent, folder, means):
    early = start(halter, agent, "wait")
    shell = start_sh(halter, f"echo up; read _; exec {agent} wait")
    watch = Watch(halter, folder, MEANS[means])
    if means not in watch.greeting:
        pytest.skip("this kernel, or this container, gives no exec events")
    assert watch.taken()["pid"] == early.pid

    shell.send_line()

    taken = watch.taken()
    job = halter.show(taken["job"])
    assert (taken["pid"], job["pid"], job["name"]) == (shell.pid, shell.pid, "agent")
    assert soft_and_hard(shell.pid, "open files")[0] == "70"
    watch.process.terminate()
    assert watch.process.wait() == 0
    assert pick(halter.ls(), "pid") == [early.pid, shell.pid], "its jobs outlive it"


def test_a_tree_of_matching_processes_is_one_job_and_stays_let_go(halter, name, folder):
    (folder / "shell.conf").write_text(f"[match]\nexe = {name}\n")
    shell = stand_in(halter, name, "dash")
    inner = "exec 3<&0; (read _ <&3; (echo forked; sleep 99; :); :) & echo up; wait"
    tree = start(halter, shell, "-c", f"{shell} -c '{inner}'; :")
    watch = Watch(halter, folder, MEANS["by scanning"])
    taken = watch.taken()
    assert taken["pid"] == tree.pid

    watch.reload()
    halter.output("detach", taken["job"])
    assert tree.step() == "forked"
    watch.reload()

    later = start(halter, shell, "-c", "echo up; read _")
    assert watch.taken()["pid"] == later.pid
    assert pick(halter.ls(), "pid") == [later.pid]


def test_a_process_whose_supervisor_dies_is_taken_again(halter, agent, folder):
    process = start(halter, agent, "wait")
    watch = Watch(halter, folder)
    first = halter.show(watch.taken()["job"])

    processes.kill(first["supervisor_pid"])

    assert first["id"] in watch.hear("has lost its supervisor")
    assert halter.show(watch.taken()["job"])["pid"] == process.pid
    assert soft_and_hard(process.pid, "open files")[0] == "70"


def test_many_at_once_are_each_adopted(halter, agent, folder):
    watch = Watch(halter, folder)

    pids = [processes.spawn([agent, "wait"]).pid for _ in range(20)]

    assert sorted(watch.taken()["pid"] for _ in pids) == sorted(pids)


def test_exe_args_and_user_must_all_fit(halter, name, folder, make_halter):
    program = stand_in(halter, name, "dash")
    Path(f"{program}-link").symlink_to(program)
    runner = script(halter, f"{name}-script", "#!/bin/sh\necho up; read _\n")
    policies = {
        "1-args": f"exe = {name}\nargs = *claude*\nargs = * --mode fast",
        "2-user": f"exe = {program}\nuser = nobody",
        "3-called": f"exe = {name}-l{{ink,ank}}",
        "4-script": f"exe = {name}-script",
    }
    for policy, match in policies.items():
        (folder / f"{policy}.conf").write_text(f"[match]\n{match}\n")
    wait = ("-c", "echo up; read _")

    expected = [
        (start(halter, program, *wait, "/opt/claude/cli.js").pid, "1-args"),
        (start(halter, program, *wait, "--mode", "fast").pid, "1-args"),
        (start(make_halter(machine.AUTO_AS_USER), program, *wait).pid, "2-user"),
        (start(halter, f"{program}-link", *wait).pid, "3-called"),
        (start(halter, runner).pid, "4-script"),
    ]
    start(halter, program, *wait, "--mode", "slow")
    start(halter, "sh", *wait, name, "claude", runner)

    assert would_take(halter, folder) == expected
    assert halter.job_ids() == set()


@as_user
def test_an_ordinary_users_watch_takes_only_their_own(halter, agent, folder, make_halter):
    start(make_halter(machine.AUTO), agent, "wait")
    own = start(halter, agent, "wait")

    assert would_take(halter, folder) == [(own.pid, "agent")]
    assert Watch(halter, folder).taken()["pid"] == own.pid


def test_a_process_in_a_job_is_left_to_it(halter, agent, folder):
    halter.start("", agent, "wait")

    assert would_take(halter, folder) == []


def test_an_adoption_that_fails_is_reported_and_tried_again(halter, name, folder):
    (folder / "shell.conf").write_text(f"[match]\nexe = {name}\n")
    shell = stand_in(halter, name, "dash")
    tree = start(halter, shell, "-c", "halter run -- sh -c 'echo up; read _'; echo over; read _")
    watch = Watch(halter, folder)
    assert f"process {tree.pid}" in watch.hear("does not hold")

    assert tree.step() == "over"

    assert watch.taken()["pid"] == tree.pid


def test_a_reload_takes_new_policies_and_a_bad_one_leaves_the_old(halter, name, agent, folder):
    other = start(halter, stand_in(halter, f"{name}2", "filecalls"), "wait")
    watch = Watch(halter, folder)
    (folder / "agent.conf").write_text(f"fiels = 50\n[match]\nexe = {name}\n")

    assert "agent.conf:1" in watch.reload("the old policies stay in force")
    first = start(halter, agent, "wait")
    assert watch.taken()["pid"] == first.pid
    assert soft_and_hard(first.pid, "open files")[0] == "70"

    (folder / "agent.conf").write_bytes(f"\ufeff [Match] \r\nEXE = {name}2 \r\n".encode())
    watch.reload()
    assert watch.taken()["pid"] == other.pid


@pytest.mark.parametrize(
    "text, cause",
    [
        ("memory = 1G\n", "bad.conf: its [match] is empty"),
        ("memory = 1G\n[match]\n", "bad.conf: its [match] is empty"),
        ("[match]\nexe =\n", "bad.conf:2"),
        ("[match]\nexe = NAME\nuser = no-such-one\n", "bad.conf:3: user: there is no user"),
        ("[match]\nexe = bin/NAME\n", "bad.conf:2: exe: "),
        ("chdir = /\n[match]\nexe = NAME\n", "bad.conf:1: --chdir cannot apply"),
        ("json\n[match]\nexe = NAME\n", "bad.conf:1: json: "),
    ],
)
def test_a_bad_policy_is_an_error_that_names_it(halter, name, folder, text, cause):
    (folder / "bad.conf").write_text(text.replace("NAME", name))

    done = halter.call("watch", "--dry-run", "--config", folder)

    assert done.returncode == 125 and cause in done.stderr, done


@pytest.mark.guest_only
def test_the_service_watches_reloads_and_leaves_its_jobs_running(halter):
    processes.output(
        "systemd-analyze", "verify", "--man=no", "halter-watch.service", "halter.slice"
    )
    policy = Path("/etc/halter/watch.d/hogs.conf")
    policy.parent.mkdir(parents=True, exist_ok=True)
    policy.write_text("memory = 50M\nrule = deny if exec uname\n[match]\nexe = hog\n")
    halter.systemctl("start", "halter-watch.service")
    try:
        hog = processes.spawn(["hog", "-p", "5", "200"], env=halter.environment)
        assert hog.wait(processes.PATIENCE_SECONDS) == -signal.SIGKILL

        modest = start(halter, "hog", 1)
        in_job = lambda: "/halter.slice/" in machine.cgroups_of(modest.pid)[""]  # noqa: E731
        processes.wait_for(in_job, "the adoption")
        halter.systemctl("reload", "halter-watch.service")
        policy.write_text("[match]\n")
        assert processes.call(["systemctl", "reload", "halter-watch.service"]).returncode != 0
        state = halter.systemctl("show", "halter-watch", "-p", "ActiveState,WatchdogTimestamp")
        assert "ActiveState=active" in state and "WatchdogTimestamp=\n" not in state
    finally:
        halter.systemctl("stop", "halter-watch.service")
        policy.unlink()

    del halter.environment["HALTER_STATE_DIR"]
    [job] = halter.ls()
    assert (job["pid"], job["enforced"]["cgroup"]) == (modest.pid, "systemd")
    assert job["enforced"]["trace"] == "bpf"
    halter.output("kill", job["id"])
