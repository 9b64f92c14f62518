"""Rules that respond to what a job executes, opens, deletes or connects to."""

import signal
import socket
from datetime import datetime

import pytest

from harness import processes
from harness.halter import pick
from harness.rules import actions, as_user, notices, rules, stand_in, wait_for_state


@pytest.fixture
def key(halter):
    path = halter.folder / ".ssh/keys/id"
    path.parent.mkdir(parents=True)
    path.write_text("secret\n")
    return path


def fired(halter, texts, script):
    """The rules that fired, once for each time."""
    return pick(halter.sh(rules(*texts), f"{script}; true").ok().events("action"), "rule")


@pytest.mark.parametrize(
    "route",
    [
        "~/.ssh/keys/id",
        "../.ssh/keys/../keys/id",
        pytest.param("file-link", marks=pytest.mark.both_lanes),
        "folder-link/id",
    ],
)
@as_user
def test_an_open_rule_matches_the_real_file_by_any_route(halter, work, key, route):
    (work / "file-link").symlink_to(key)
    (work / "folder-link").symlink_to(key.parent)
    rule = "kill if open ~/.ssh/**"

    job = halter.sh(rules(rule), f": <{route}; sleep 20").expect("rule", 137)

    [event] = job.events("action")
    assert (event["action"], event["rule"]) == ("kill", rule)
    assert str(key) in event["reason"]


def test_a_job_that_ended_before_the_kill_still_gets_the_verdict(halter, key):
    running = halter.start(rules("kill if open ~/.ssh/**"), "filecalls", "wait", "open", key)

    # The keeper first, or it would wake the supervisor.
    guards = (running.keeper_pid, running.supervisor_pid)
    for pid in guards:
        processes.stop(pid)
    running.send_line()
    processes.wait_for(lambda: not processes.describe(running.pid), "the command to end")
    processes.kill(*guards, number=signal.SIGCONT)

    running.finish().expect("rule", 137)


def test_an_offender_is_stopped_within_50_ms(halter, key):
    script = f"for i in 1 2 3 4 5; do sh -c ': <{key}; exec sleep 20'; echo $?; done"

    job = halter.sh(rules("kill process if open ~/.ssh/**"), script).ok()

    ended = dict(pick(job.events("exit"), "pid", "time"))
    delays = [
        datetime.fromisoformat(ended[pid]) - datetime.fromisoformat(opened)
        for pid, opened in pick(job.events("open", path=str(key)), "pid", "time")
    ]
    assert job.stdout == "137\n" * 5
    # The best of five, as a busy machine can delay any one of them.
    assert min(delays).total_seconds() < 0.05


@pytest.mark.parametrize(
    "pattern, matched",
    [
        ("./*.txt", ["a.txt", "two words.txt", "*.txt"]),
        ("./sub/*", ["sub/a.txt"]),
        ("./sub/**", ["sub/a.txt", "sub/deep/b.md"]),
        ("a.txt", ["a.txt", "sub/a.txt"]),
        ("deep/*.{md,rst}", ["sub/deep/b.md"]),
        ("./[ab].tx?", ["a.txt"]),
        ("'./two w*'", ["two words.txt"]),
        (r"./\*.txt", ["*.txt"]),
        ("./a.txt ./sub/a.txt", ["a.txt", "sub/a.txt"]),
        ("./sub/** unless *.md", ["sub/a.txt"]),
        ("./link/*", ["sub/a.txt"]),
    ],
)
def test_path_patterns(halter, work, pattern, matched):
    names = ["a.txt", "two words.txt", "*.txt", "sub/a.txt", "sub/deep/b.md"]
    (work / "sub/deep").mkdir(parents=True)
    (work / "link").symlink_to("sub")
    for name in names:
        (work / name).touch()

    calls = [word for name in names for word in ("open", name)]
    job = halter.run(rules(f"warn if open {pattern}"), "filecalls", *calls).ok()

    reasons = pick(job.events("action"), "reason")
    assert len(reasons) == len(matched), reasons
    assert all(str(work / name) in reason for name, reason in zip(matched, reasons))


def test_the_tilde_is_the_jobs_home(halter, work, key):
    (work / "mine").touch()

    job = halter.run(
        f"--env HOME={work} {rules('warn if open ~/**')}", "filecalls", "open", key, "open", "mine"
    )

    [reason] = pick(job.ok().events("action"), "reason")
    assert f"{work}/mine" in reason


def test_write_is_an_open_for_writing(halter):
    texts = ["warn if open ./file", "warn if write ./file"]

    assert sorted(fired(halter, texts, "echo >file; cat file")) == [texts[0], texts[0], texts[1]]


def test_a_delete_through_a_symlinked_folder_matches_the_real_file(halter, work, key):
    # Two links, since the first is followed after the delete, and has to be there still.
    for name in ("link", "other"):
        (work / name).symlink_to(key.parent)
    rule = "warn if delete ~/.ssh/**"

    assert fired(halter, [rule], "rm link/id; rm other") == [rule]


def test_calls_that_found_nothing_do_not_count(halter, work):
    (work / "not-executable").touch()
    texts = ["kill if open ./missing", "kill if delete ./missing", "kill if exec missing"]
    calls = "open missing unlink missing execve missing execve not-executable"

    assert fired(halter, [*texts, "kill if exec not-executable"], f"filecalls {calls}") == []


def test_an_exec_rule_matches_arguments_and_lets_the_program_run(halter):
    stand_in(halter, "git")
    rule = "warn if exec git push unless stash"

    job = halter.sh(rules(rule), "git status; git stash push; git -C . push").ok()

    assert job.stdout == "ran status\nran stash push\nran -C . push\n"
    assert pick(job.events("action"), "action", "rule", "comm") == [("warn", rule, "git")]


def test_connect_rules_match_refused_connects_and_unix_sockets(halter, work):
    with socket.socket() as closed, socket.socket(socket.AF_UNIX) as local:
        closed.bind(("127.0.0.1", 0))
        local.bind(str(work / "api.sock"))
        local.listen()
        port = closed.getsockname()[1]
        texts = [f"warn if connect *:{port}", f"warn if connect {work}/*.sock"]
        calls = f"netcall connect stream 127.0.0.1 {port} connect stream api.sock 0"

        assert fired(halter, [*texts, "kill if connect *:22"], calls) == texts


def test_a_rate_fires_from_the_first_match_beyond_it(halter):
    rule = "warn if open /etc/passwd over 10/60s"

    counts = [len(fired(halter, [rule], f"filecalls flood /etc/passwd {n}")) for n in (10, 11, 13)]

    assert counts == [0, 1, 3]


def test_a_process_rate_counts_each_process_apart(halter):
    texts = ["warn process if open /etc/passwd over 3/60s", "warn if open /etc/passwd over 5/60s"]
    thrice = "filecalls flood /etc/passwd 3"

    assert fired(halter, texts, f"{thrice}; {thrice}") == [texts[1]]


def test_a_run_of_deletes_freezes_the_job_part_way(halter, work):
    for number in range(500):
        (work / str(number)).touch()
    script = 'echo ready; for name in *; do rm "$name"; sleep 0.01; done'
    running = halter.start_sh(rules("freeze if delete ** over 5/10s"), script)

    wait_for_state(running, "frozen")

    assert 0 < len(list(work.iterdir())) <= 494
    halter.output("kill", running.id)
    running.finish().expect("killed", 137)


def test_the_one_rule_in_a_thousand_that_matches_fires(halter):
    texts = [f"warn if write ./file-{number}-*" for number in range(1000)]

    assert fired(halter, texts, ": >file-617-x") == [texts[617]]


@pytest.mark.parametrize("rule", ["kill if open /x", "warn if exec git", "deny if connect *:22"])
def test_a_rule_that_could_never_fire_needs_best_effort(halter, rule):
    refused = halter.run(f"--trace none {rules(rule)}", "echo", "ran").expect("error", 125)
    job = halter.run(f"--trace none --best-effort {rules(rule)}", "echo", "ran").ok()

    assert refused.stdout == "" and "--best-effort" in refused.stderr
    assert job.stdout == "ran\n" and notices(job.stderr) and job.degraded


def overflow_the_ring(halter, options):
    path = halter.work.joinpath(*["x" * 250] * 15)
    path.mkdir(parents=True)
    running = halter.start(options, "filecalls", "wait", "flood", path, 30_000, "wait")
    readers = (running.keeper_pid, running.supervisor_pid)
    processes.stop(*readers)
    running.send_line()
    assert running.read_line() == "ready"
    processes.kill(*readers, number=signal.SIGCONT)
    return running


def test_events_lost_under_a_rule_are_reported_despite_quiet(halter):
    running = overflow_the_ring(halter, "--quiet " + rules("kill if open ~/.ssh/**"))

    processes.wait_for(lambda: running.events("gap"), "the gap")
    job = running.finish().ok()

    assert [line for line in notices(job.stderr) if "lost" in line and "rule" in line]
    assert actions(job) == []


def test_events_lost_under_a_rule_end_a_job_that_requires_its_trace(halter):
    running = overflow_the_ring(halter, "--require trace " + rules("kill if open ~/.ssh/**"))

    halter.wait_until_finished(running.id)
    job = running.finish().expect("error", 125)

    assert "lost" in job["reason"]
    job.assert_nothing_left()


def test_a_dotfile_that_is_a_symlink_is_covered_by_its_own_name(halter, key, work):
    (work / "stored").touch()
    (halter.folder / ".ssh/linked").symlink_to(work / "stored")

    job = halter.run(rules("kill if open ~/.ssh/**"), "cat", halter.folder / ".ssh/linked")

    assert str(work / "stored") in job.expect("rule", 137)["reason"]
