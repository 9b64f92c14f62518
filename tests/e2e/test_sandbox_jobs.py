"""Limits, rules, the trace and ordinary work, inside the sandbox."""

import json
import os
import signal

import pytest

from harness import processes
from harness.dashboard import Dashboard
from harness.halter import MIB, pick
from harness.machine import NONE, every_driver, main_drivers, on_drivers
from harness.sandbox import both_callers, make_file, make_folder, own, snapshot

GIT_CONFIG = "[user]\nname = tester\nemail = tester@example.com\n[init]\ndefaultBranch = main\n"


@every_driver
def test_running_out_of_memory_is_a_memory_verdict(halter):
    job = halter.run("--sandbox --memory 32M", "hog", 200).expect("memory", 137)

    assert job["oom_kills"] == 1
    job.assert_nothing_left()


def test_a_job_that_fills_tmp_dies_of_memory_and_halters_helpers_do_not(halter):
    script = "exec head -c 90M /dev/zero >/tmp/large"

    halter.sh("--sandbox --memory 16M", script).expect("memory", 137).assert_nothing_left()


@main_drivers
def test_a_timeout_ends_all_that_is_inside(halter):
    script = "setsid forks hop 0 & forks loop 20"

    halter.sh("--sandbox --timeout 0.3 --grace 0", script).expect(
        "timeout", 124
    ).assert_nothing_left()


def test_halters_helpers_use_none_of_the_pids(halter):
    job = halter.start("--sandbox --pids 5", "forks", "sleepers", 20)

    assert job.first_line == "4"
    halter.wait_for_result(job.id, lambda result: result["processes"] == 5)
    assert job.terminate().expect("signaled", 143)["events"]["gaps"] == 0


@on_drivers(NONE)
def test_the_cpu_time_of_orphans_counts_without_a_cgroup(halter):
    script = "while :; do (timeout 0.05 sh -c 'while :; do :; done' &) | cat; done"

    halter.sh("--sandbox --trace none --cpu-time 0.4", script).expect("cpu-time", 137)


@both_callers
def test_statuses_and_leftovers_are_as_without_a_sandbox(halter, work):
    assert halter.sh("--sandbox --quiet", "exit 7").expect("failed", 7).stderr == ""
    halter.sh("--sandbox", "kill -SEGV $$").expect("signaled", 128 + signal.SIGSEGV)

    killed = halter.sh("--sandbox", "setsid sleep 99 &").ok()
    halter.sh(
        "--write . --leftovers wait", "(tail --pid $$ -s 0.01 -f /dev/null; touch late) &"
    ).ok()

    assert "1 process" in killed.stderr and (work / "late").exists()
    killed.assert_nothing_left()


def test_kept_leftovers_stay_in_the_sandbox_until_they_end(halter, work):
    os.mkfifo(work / "go")
    script = "(read go <go; touch ~/escaped late) >/dev/null 2>&1 &"

    job = halter.sh("--write . --leftovers keep", script).ok()
    (work / "go").write_text("\n")

    job.assert_nothing_left()
    assert (work / "late").exists() and not (halter.folder / "escaped").exists()


def test_a_signal_to_the_callers_group_reaches_the_job_once(halter):
    job = halter.start("--sandbox", "signals")

    os.killpg(job.front.pid, signal.SIGUSR1)
    assert job.read_line() == "SIGUSR1"
    job.front.send_signal(signal.SIGUSR2)

    assert job.finish().ok().stdout == ""


@pytest.mark.both_lanes
@both_callers
def test_paths_are_recorded_as_the_job_sees_them_and_pids_as_the_host_does(halter):
    calls = (
        "creat made rename made /run/scratch/moved creat /tmp/file unlink /tmp/file creat /usr/x"
    )

    job = halter.run("--scratch", "filecalls", *calls.split()).ok()

    assert pick(job.events(), "kind", "pid")[0] == ("exec", job["pid"])
    assert pick(job.events()[1:-1], "kind", "path", "errno") == [
        ("open", "/run/scratch/made", None),
        ("rename", "/run/scratch/made", None),
        ("open", "/tmp/file", None),
        ("delete", "/tmp/file", None),
        ("open", "/usr/x", "EROFS"),
    ]


@pytest.mark.both_lanes
@both_callers
def test_rules_hold_inside_and_the_offender_is_told(halter):
    rules = "--rule 'deny if exec id' --rule 'kill process if rss > 30M' --rule 'kill if write ./x'"
    script = "id 2>&1 | cat; hog 60 2>&1 >/dev/null | cat; touch x; sleep 99"

    job = halter.sh(f"--scratch {rules}", script).expect("rule", 137)

    assert (
        "deny if exec id" in job.stdout and "rss > 30M" in job.stdout and "uid=" not in job.stdout
    )


def test_a_sandboxed_job_can_be_watched_frozen_and_killed(halter, terminal):
    job = halter.start_sh(
        "--sandbox --name boxed", "echo ready; cat /etc/passwd >/tmp/copy; sleep 99"
    )
    dashboard = Dashboard(terminal)

    dashboard.open(f"top {job.id}")
    dashboard.expect("sleep")
    dashboard.expect("/tmp/copy")
    halter.output("freeze", job.id)
    halter.output("kill", job.id)

    terminal.close()
    job.finish().expect("killed", 137).assert_nothing_left()


@main_drivers
def test_strict_has_its_limits_and_keeps_nothing(halter, work):
    job = halter.sh(
        "--policy strict", "ulimit -n; ls -A; touch made; df -k --output=size /tmp"
    ).ok()

    assert job.stdout.split() == ["1024", "1K-blocks", "102400"] and list(work.iterdir()) == []
    assert job["limits"] == {
        "memory": 256 * MIB,
        "cpu": 50,
        "pids": 100,
        "files": 1024,
        "timeout": 30,
    }


def on_host(halter, script):
    done = halter.shell(f"set -e; {script}")
    assert done.returncode == 0, done
    return done.stdout


@pytest.fixture
def repository(halter, work):
    make_file(halter, halter.folder / ".gitconfig", GIT_CONFIG)
    on_host(halter, "git init -q --template=; git commit -q --allow-empty -m first")
    return work


@both_callers
def test_under_agent_a_c_build_a_venv_and_npm_work(halter, work):
    make_file(halter, work / "hello.c", '#include <stdio.h>\nint main(void) { puts("built"); }\n')
    package = {"name": "local", "version": "1.0.0", "scripts": {"postinstall": "touch ran"}}
    make_file(halter, work / "local/package.json", json.dumps(package))
    make_file(halter, work / "local/index.js", "console.log('required')")
    script = """set -e
        make -s -j2 hello; ./hello
        python3 -m venv $0 venv; venv/bin/python -c 'import sys; print(sys.prefix)'
        npm install --offline --silent --no-audit --install-links ./local
        node -e 'require("local")'"""
    tools = os.path.dirname(
        os.path.dirname(os.path.realpath(processes.output("which", "node").strip()))
    )

    # Installing pip takes seconds, so only one of the callers does.
    pip = "--clear" if halter.driver.account.uid else "--without-pip"
    options = f"--policy agent --read {tools} --env PATH=/usr/bin:{tools}/bin"

    job = halter.run(options, "sh", "-c", script, pip).ok()

    assert job.stdout.split() == ["built", f"{work}/venv", "required"]
    assert (work / "node_modules/local/ran").exists()


@both_callers
def test_under_agent_git_works_but_its_hooks_and_config_cannot_change(halter, repository):
    config = (repository / ".git/config").read_text()
    script = """set -e
        mkdir src; echo a >a; git add a; git commit -qm second; git mv a src/a
        git checkout -qb topic; git commit -qm third; git gc -q; exec 2>/dev/null
        ! git config core.pager x; ! touch .git/hooks/pre-commit; ! mv .git/hooks h; ! mv .git g"""

    halter.sh("--policy agent", script).ok()

    assert on_host(halter, "git log --format=%s") == "third\nsecond\nfirst\n"
    assert (repository / ".git/config").read_text() == config
    assert list((repository / ".git/hooks").iterdir()) == []


@both_callers
def test_under_agent_a_linked_worktree_can_commit(halter, repository):
    on_host(halter, "git worktree add -q ../linked")
    make_file(halter, repository / "untracked")
    script = f"""echo a >a; git add a; git commit -qm linked; exec 2>/dev/null
        git config core.pager x || echo x >.git ||
        echo x >{repository}/.git/worktrees/linked/commondir ||
        cat {repository}/untracked || echo held"""

    job = halter.sh("--policy agent --chdir ../linked", script).ok()

    assert job.stdout == "held\n"
    assert on_host(halter, "git log --format=%s linked") == "linked\nfirst\n"


def test_a_git_file_cannot_open_another_repository(halter, repository):
    other = make_folder(halter, halter.folder / "other")
    make_file(halter, other / ".git", f"gitdir: {repository}/.git\n")
    before = snapshot(repository)

    job = halter.sh(
        f"--policy agent --chdir {other}", f"ls {repository}/.git; git commit --allow-empty -m x"
    )

    assert job.stdout == "" and snapshot(repository) == before


def test_a_hidden_file_that_git_tracks_is_pointed_out(halter, repository):
    for name in (".env", "in/.env", ".envrc"):
        make_file(halter, repository / name)
    on_host(halter, "git add .envrc in")

    job = halter.run("--policy agent", "true").ok()

    assert "git tracks .envrc," in job.stderr and job.stderr.count("git tracks") == 1


def test_a_new_file_that_git_would_obey_is_reported(halter, repository):
    job = halter.sh("--policy agent", "echo . >made; mv made .git/commondir").ok()

    assert ".git/commondir was made while the job ran" in job.stderr


@both_callers
def test_under_agent_credentials_stay_hidden_even_if_the_home_is_shown(halter, work):
    for name in (".ssh/id", ".aws/credentials", ".netrc", "work/.env"):
        make_file(halter, halter.folder / name)
    own(halter, make_file(halter, halter.folder / "notes", "shown\n"))

    job = halter.sh("--policy agent --read '~'", "grep -rhE '^(secret|shown)' ~").ok()

    assert job.stdout == "shown\n"
