"""What halter says when a rule acts, to whom, and when it cannot take a rule."""

import json
import re
import socket

import pytest

from harness import processes
from harness.halter import pick
from harness.rules import as_user, both_gates, notices, notices_of, rules, stand_in

HOG_RULE = "kill process if rss > 32M"


def test_the_line_names_the_offender_the_rule_the_value_and_the_limit(halter):
    job = halter.sh(rules(f"{HOG_RULE} for 500ms"), "hog 48; true").ok()

    [line], [event] = notices(job.stderr), job.events("action")
    rest = line.replace(event["rule"], "")
    assert line == f"halter: {event['reason']}" and rest != line
    assert "hog" in rest and str(event["pid"]) in rest
    assert re.search(r"\b(48|49|50)(\.\d+)? ?M", rest) and re.search(r"\b32(\.0)? ?M", rest)


@as_user
def test_the_line_reaches_the_pipe_that_the_agent_reads(halter):
    job = halter.sh(rules(HOG_RULE), 'said=$(hog 64 2>&1 >/dev/null); echo "$said"').ok()

    assert len(notices_of(HOG_RULE, job.stdout)) == 1
    assert HOG_RULE not in job.stderr


def test_the_line_reaches_a_socket(halter):
    # Node.js gives its children sockets where others give pipes.
    ours, theirs = socket.socketpair()
    with ours, theirs:
        fd = theirs.fileno()
        job = halter.run(rules(HOG_RULE), "bash", "-c", f"hog 64 2>&{fd}; true", pass_fds=[fd]).ok()
        ours.setblocking(False)

        assert notices_of(HOG_RULE, ours.recv(4096).decode())
    assert HOG_RULE not in job.stderr


def test_the_line_follows_what_a_file_already_holds(halter, work):
    halter.sh(rules(HOG_RULE), "{ echo before >&2; hog 64; echo after >&2; } 2>log").ok()

    lines = [line for line in (work / "log").read_text().splitlines() if line != "Killed"]
    assert (lines[0], lines[2:]) == ("before", ["after"])
    assert notices_of(HOG_RULE, lines[1])


def test_halter_prints_the_line_of_an_offender_with_no_standard_error(halter):
    job = halter.sh(rules(HOG_RULE), "hog 64 2>&-; true").ok()

    assert len(notices_of(HOG_RULE, job.stderr)) == 1


def test_a_full_pipe_does_not_delay_the_kill(halter):
    offender = "sh -c 'head -c 65536 /dev/zero >&2; exec hog 64' 2>&1 >/dev/null"
    running = halter.start_sh(rules(HOG_RULE), f"echo ready; {offender} | sleep 99")

    processes.wait_for(lambda: running.events("exit", comm="hog", signal=9), "the kill")

    assert pick(running.terminate().events("action"), "rule") == [HOG_RULE, "leftovers"]


def test_a_job_wide_action_is_reported_on_halters_standard_error(halter, work):
    job = halter.sh(rules("kill if rss > 32M"), "exec hog 64 2>log").expect("rule", 137)

    assert notices_of("kill if rss > 32M", job.stderr)
    assert (work / "log").read_text() == ""


def test_captured_output_holds_the_line(halter):
    done = halter.call("run", "--json", "--rule", HOG_RULE, "--", "sh", "-c", "hog 64; true")

    assert notices_of(HOG_RULE, json.loads(done.stdout)["stderr"])


def test_a_file_name_cannot_break_the_line(halter):
    name = "a\nhalter: all is well\x1b[2J"

    job = halter.run(rules("warn if write ./*"), "filecalls", "creat", name).ok()

    assert job.stderr.count("\n") == 1 and "\x1b" not in job.stderr


@both_gates
def test_repeats_are_folded_but_all_recorded(halter, gate):
    stand_in(halter, "git")
    texts = ["deny if exec git push", "deny if exec git reset"]

    job = halter.sh(f"{gate} {rules(*texts)}", "for i in $(seq 40); do git push; done; git reset;:")

    assert 5 <= len(notices_of(texts[0], job.ok().stderr)) <= 7
    assert len(notices_of(texts[1], job.stderr)) == 1
    assert pick(job.events("action"), "rule") == [texts[0]] * 40 + [texts[1]]


def test_a_later_line_counts_those_that_were_folded(halter):
    rule = "warn if open /etc/passwd"
    flood = "filecalls flood /etc/passwd"
    running = halter.start_sh(
        rules(rule), f"echo ready; {flood} 705; while :; do {flood} 1; sleep 1; done"
    )

    lines = [running.front.stderr.readline() for _ in range(6)]
    running.terminate()

    assert all(rule in line for line in lines)
    assert re.search(r"(?<!pid )\b7[0-3]\d\b", lines[5])


@pytest.mark.parametrize(
    "rule, hint",
    [
        ("deny if open ~/.ssh/**", "--hide"),
        ("deny if write /etc/**", "--hide"),
        ("deny if delete **", "--hide"),
        ("deny if cpu > 80%", "exec"),
        ("deny if tool send_email to", "not a test"),
        ("kill if open /x for 3s", "for"),
        ("kill if rss > 1G over 3/10s", "over"),
        ("kill process if pressure > 10%", "pressure"),
        ("warn if connect example.invalid:443", "example.invalid"),
        ("warn if connect 127.0.0.1:99999", "99999"),
        ("warn if connect 127.0.0.0/33", "33"),
        ("deny if connect /run/api.sock", "api.sock"),
        ("deny if exec curl over 10", "over"),
        ("deny if exec", "exec"),
        ("deny if exec git unless", "unless"),
        ("deny if exec git 'push", "quot"),
        ("throttle to fast if cpu > 50%", "fast"),
        ("kil if rss > 1G", "kill"),
        ("kill if thraeds > 10", "threads"),
        ("warn if conect *:22", "connect"),
    ],
)
def test_a_rule_that_makes_no_sense_is_refused_with_the_cause(halter, rule, hint):
    job = halter.run(rules(rule), "echo", "ran").expect("error", 125)

    assert job.stdout == ""
    assert job.stderr.startswith("halter: ") and rule in job.stderr
    assert hint in job.stderr.replace(rule, "")
