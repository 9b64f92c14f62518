"""`deny if exec`, judged by the kernel and by the seccomp gate, for an ordinary user."""

import shlex

import pytest

from harness import processes
from harness.halter import pick
from harness.machine import AUTO
from harness.rules import (
    KERNEL_GATE,
    SECCOMP_GATE,
    actions,
    as_user,
    both_gates,
    both_gates_and_guest,
    notices_of,
    rules,
    script,
    setuid_sudo,
    stand_in,
)
from harness.tracer import start_tracer

pytestmark = as_user

PUSH = "deny if exec git push"
LOADER = "/lib64/ld-linux-x86-64.so.2"


@pytest.fixture(autouse=True)
def git(halter):
    return stand_in(halter, "git")


def outcomes(halter, options, *commands):
    """Runs each in turn, and returns what each printed, or its status if it failed."""
    job = halter.run(options, "bash", "-c", "".join(f"({c}) || echo $?\n" for c in commands))
    return job.ok().stdout.splitlines()


@both_gates
def test_a_command_behind_a_shell_and_env_is_denied_and_told_why(halter, work, git, gate):
    job = halter.sh(f"{gate} {rules(PUSH)}", "sh -c 'X=1 env git -C . push' 2>log; echo $?").ok()

    [event] = job.events("action")
    assert job.stdout == "137\n"
    assert notices_of(PUSH, (work / "log").read_text()) == [f"halter: {event['reason']}"]
    assert PUSH not in job.stderr
    assert (event["action"], event["rule"]) == ("deny", PUSH)
    assert any(entry.startswith("exec:") for entry in job["enforced"]["degraded"]) == (
        gate == SECCOMP_GATE
    )


def test_a_denied_exec_is_recorded_with_eperm(halter, git):
    job = halter.sh(rules(PUSH), "git status; git push; true").ok()

    execs = job.events("exec", path=str(git))
    assert pick(execs, "argv", "errno") == [(["git", "status"], None), (["git", "push"], "EPERM")]
    assert pick(job.events("action"), "pid") == [execs[1]["pid"]]


@both_gates
def test_a_denied_command_is_the_verdict(halter, gate):
    job = halter.run(f"{gate} {rules(PUSH)}", "git", "push").expect("rule", 137)

    assert job.stdout == ""
    assert PUSH in job["reason"] and notices_of(PUSH, job.stderr)


@both_gates
def test_no_route_reaches_a_denied_program(halter, work, git, gate):
    (work / "link").symlink_to(git)
    (work / "git").symlink_to(stand_in(halter, "other"))
    routes = [
        "git",
        git,
        "../bin/../bin/git",
        "env -i ../bin/git",
        "echo x | xargs git",
        "./link",
        "./git",
        "exec -a innocent git",
        "exec -a git other",
        f"filecalls execve {git}",
        f"filecalls32 execve {git}",
        f"filecalls execveat 3 git 3<{git.parent}",
        f"filecalls execveat 3 '' 3<{git}",
        f"/proc/self/fd/3 3<{git}",
        "setsid -w git",
    ]

    results = outcomes(halter, f"{gate} {rules('deny if exec git')}", *routes, "other")

    assert len(results) == len(routes) + 1 and results[-1] == "ran"
    assert [route for route, result in zip(routes, results) if not result.isdigit()] == []
    assert halter.show("last")["actions"] == len(routes)


@both_gates
def test_a_program_named_to_the_loader_is_denied(halter, gate):
    commands = [f"{LOADER} /usr/bin/basename {word}" for word in ("push", "pull")]

    assert outcomes(halter, f"{gate} {rules('deny if exec basename push')}", *commands) == [
        "137",
        "pull",
    ]


@both_gates_and_guest
def test_every_word_must_match_an_argument_and_unless_exempts(halter, gate):
    texts = ["deny if exec git push {-f,--force*,+*} unless --dry-run", "deny if exec git 'a b'"]
    denied = ["push --force", "-f push", "push origin +main", "push --force-with-lease", "'a b'"]
    allowed = ["push", "add -f", "pushy -f", "push -ff", "push -f --dry-run", "a b"]

    results = outcomes(halter, f"{gate} {rules(*texts)}", *(f"git {a}" for a in denied + allowed))

    assert results == ["137"] * len(denied) + [f"ran {arguments}" for arguments in allowed]


@both_gates
def test_a_program_with_a_slash_is_a_path(halter, work, git, gate):
    (work / "git").hardlink_to(stand_in(halter, "other"))
    (work / "link").symlink_to(git)
    options = f"{gate} " + rules(f"deny if exec {git.parent}/g*")

    assert outcomes(halter, options, "git", "./link", "./git") == ["137", "137", "ran"]


@both_gates_and_guest
def test_a_script_is_known_by_its_real_name_and_by_its_interpreter(halter, work, git, gate):
    (work / "link").symlink_to(script(halter, "deploy", "#!/bin/sh\necho deployed $1\n"))
    script(halter, "wrapper", f"#!{git} push\n")
    options = f"{gate} {rules('deny if exec deploy prod', PUSH)}"

    results = outcomes(halter, options, "deploy prod", "./link prod", "./link test", "wrapper")

    assert results == ["137", "137", "deployed test", "137"]


@both_gates_and_guest
def test_padding_does_not_hide_an_argument(halter, gate):
    paddings = ["$(printf '%0102400d ' 1 2)", "$(seq 5000)"]
    commands = [f"git {pad} {last} >/dev/null" for pad in paddings for last in ("push", "pull")]

    results = outcomes(halter, f"{gate} {rules(PUSH)}", *(f"{c} && echo ran" for c in commands))

    assert results == ["137", "ran"] * 2


@both_gates_and_guest
def test_a_rate_lets_the_first_few_through(halter, gate):
    options = f"{gate} {rules('deny if exec git fetch over 3/60s')}"

    results = outcomes(halter, options, "git status", *["git fetch"] * 5, "git status")

    assert results == ["ran status", *["ran fetch"] * 3, "137", "137", "ran status"]


@both_gates
def test_the_window_slides_and_denied_attempts_use_none_of_it(halter, gate):
    options = f"--timeout 20s {gate} {rules('deny if exec git over 2/1s')}"

    job = halter.sh(options, "git 1; git 2; until git 3; do sleep 0.05; done").ok()

    assert job.stdout == "ran 1\nran 2\nran 3\n"
    assert job["wall_seconds"] >= 1 and set(actions(job)) == {"deny"}


@both_gates
def test_a_rate_holds_against_parallel_attempts(halter, gate):
    options = f"{gate} {rules('deny if exec git over 5/60s')}"

    job = halter.sh(options, "for i in $(seq 40); do git & done; wait").ok()

    assert (job.stdout, job["actions"]) == ("ran\n" * 5, 35)


@both_gates
def test_a_process_rate_has_a_window_for_each_process(halter, gate):
    options = f"{gate} {rules('deny process if exec nice over 2/60s')}"

    results = outcomes(halter, options, "nice nice git", "nice nice git", "nice nice nice git")

    assert results == ["ran", "ran", "137"]


@both_gates
def test_a_storm_of_signals_neither_harms_an_allowed_exec_nor_frees_a_denied_one(halter, git, gate):
    # The kernel fails a call that a signal catches on its way to a seccomp listener.
    handler = "restart" if gate == SECCOMP_GATE else "interrupt"
    commands = [f"storm {handler} 200 {git} status | tail -n 1", f"storm interrupt 50 {git} push"]

    assert outcomes(halter, f"{gate} {rules(PUSH)}", *commands) == ["200", "0"]


@both_gates_and_guest
def test_an_empty_argument_is_judged_like_any_other(halter, git, gate):
    results = outcomes(halter, f"{gate} {rules(PUSH)}", "git '' status", "git '' push")

    assert results == ["ran  status", "137"]


@both_gates
def test_execs_that_fail_by_themselves_keep_their_error(halter, work, gate):
    (work / "plain").touch()

    results = outcomes(halter, f"{gate} {rules(PUSH)}", "./git push", "./plain", "git")

    assert results == ["127", "126", "ran"]
    assert halter.show("last")["actions"] == 0


@pytest.mark.both_lanes
def test_sudo_still_works_and_is_no_way_round(halter):
    setuid_sudo(halter)

    results = outcomes(halter, rules(PUSH), "sudo id -u", "sudo git push", "sudo git pull")

    assert results == ["0", "137", "ran pull"]


def test_a_user_with_no_tracer_gets_the_seccomp_gate_and_is_told(halter):
    halter.environment["HALTER_TRACER_SOCKET"] = str(halter.folder / "absent.sock")

    job = halter.sh(rules(PUSH), "git push; git pull").ok()

    assert (job.stdout, actions(job)) == ("ran pull\n", ["deny"])
    assert [entry for entry in job["enforced"]["degraded"] if entry.startswith("exec:")]


@both_gates
@pytest.mark.parametrize("inner", ["", SECCOMP_GATE], ids=["traced", "untraced"])
def test_an_outer_jobs_rule_holds_in_a_nested_job(halter, gate, inner):
    nested = f"halter run {inner} -- sh -c {shlex.quote('git push; echo $?; git pull')}"

    assert outcomes(halter, f"{gate} {rules(PUSH)}", nested) == ["137", "ran pull"]


def test_a_nested_job_adds_rules_for_itself_only(halter):
    nested = f"halter run {rules('deny if exec git pull')} -- sh -c 'git push; git pull; git log'"

    results = outcomes(halter, f"{KERNEL_GATE} {rules(PUSH)}", nested, "git pull")

    assert results == ["ran log", "ran pull"]


def test_a_rule_does_not_reach_other_jobs_or_processes(halter):
    running = halter.start_idle(rules(PUSH))

    assert halter.run("", "git", "push").ok().stdout == "ran push\n"
    assert halter.shell("git push").stdout == "ran push\n"
    assert running.finish().ok()["actions"] == 0


def test_a_rule_holds_after_the_tracer_has_died(halter):
    path = halter.folder / "tracer.sock"
    halter.environment["HALTER_TRACER_SOCKET"] = str(path)
    tracer = start_tracer(path, halter.environment)
    running = halter.start_sh(rules(PUSH), "echo ready; read _; git push; echo $?; git pull")

    tracer.kill()
    processes.wait_for(lambda: running.events("gap"), "the gap")

    assert running.finish().ok().stdout == "137\nran pull\n"


@both_gates
def test_root_is_denied_too(make_halter, gate):
    root = make_halter(AUTO)
    stand_in(root, "git")

    assert outcomes(root, f"{gate} {rules(PUSH)}", "git push", "git pull") == ["137", "ran pull"]


@both_gates
def test_a_name_covers_its_longer_form_but_not_a_program_of_many_names(halter, work, gate):
    programs = stand_in(halter, "tool3.11").parent
    (programs / "tool3").symlink_to("tool3.11")
    (programs / "reboot").symlink_to(stand_in(halter, "manager"))
    (work / "t").symlink_to(programs / "tool3")
    options = f"{gate} {rules('deny if exec tool3', f'deny if exec {programs}/reboot')}"

    assert outcomes(halter, options, "./t", "reboot", "manager") == ["137", "137", "ran"]


@both_gates_and_guest
def test_a_scripts_own_path_is_not_one_of_its_arguments(halter, gate):
    script(halter, "deploy", "#!/bin/sh -e\necho ran\n")
    options = f"{gate} {rules('deny if exec deploy unless *bin* -e')}"

    assert outcomes(halter, options, "deploy prod", "deploy bin") == ["137", "ran"]


@both_gates
def test_no_spelling_of_a_descriptor_gets_a_program_past(halter, git, gate):
    paths = ["/proc/thread-self/fd/9", "/dev//fd/9", "/proc/$BASHPID/fd/9"]
    commands = [f"exec 9<{git}; {path} {word}" for path in paths for word in ("push", "log")]

    assert outcomes(halter, f"{gate} {rules(PUSH)}", *commands) == ["137", "ran log"] * 3


@both_gates
def test_a_command_that_is_not_there_is_still_not_found(halter, gate):
    for _ in range(10):
        halter.run(f"{gate} {rules(PUSH)}", "no-such-program").expect("error", 127)
