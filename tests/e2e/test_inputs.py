"""Input at a limit of docs/inputs.md is taken, and input past it is refused by name."""

import json
import os
import socket
import struct

import pytest

from harness.halter import MIB
from harness.records import SAMPLES

NOTE_START = 1
THOUSAND = "{0,1,2,3,4,5,6,7,8,9}" * 3


def lines(form, count):
    return "".join(form.replace("#", str(number)) + "\n" for number in range(count))


def long_rule(size):
    return "rule = " + f"warn if open {('/' + 'a' * 998 + ' ') * 17}"[: size - 1] + "b"


# Each gives a policy of this size; then come the limit, and what the refusal says.
POLICIES = {
    "file": (lambda n: "json\n".ljust(n, "#"), MIB, "at most 1M"),
    "includes": (lambda n: "policy = monitor\n" * (n - 1), 256, "at most 256 includes"),
    "settings": (lambda n: "json\n" * n, 30000, "at most 30000 settings"),
    "quantity": (lambda n: f"swap = {n}\nmemory = 1G", 10**18, "too large"),
    "name": (lambda n: "name = " + "a" * n, 128, "up to 128 bytes"),
    "path": (lambda n: "chdir = " + "/" * n, 4095, "at most 4095 bytes"),
    "grant": (lambda n: "hide = -" + "/" * n, 4095, "at most 4095 bytes"),
    "host": (lambda n: "allow-net = " + ("a" * 49 + ".") * 5 + "b" * (n - 250), 253, "destination"),
    "pattern": (lambda n: "allow-exec = " + "a" * n, 4096, "at most 4096 bytes"),
    "braces": (lambda n: "allow-exec = {" + "a," * (n - 1) + "a}", 1024, "1024 alternatives"),
    "rule": (long_rule, 16384, "at most 16384 bytes"),
    "rule's patterns": (
        lambda n: "rule = warn if open " + f"/{THOUSAND} " * 10 + "/a " * (n - 10000),
        10000,
        "a rule has at most 10000 patterns",
    ),
    "programs": (lambda n: lines(f"allow-exec = #-{THOUSAND}", n), 10, "at most 10000 patterns"),
    "tools": (lambda n: lines(f"allow-tool = #-{THOUSAND}", n), 10, "at most 10000 patterns"),
    "rules": (lambda n: lines("rule = warn if rss > #", n), 10000, "at most 10000 rules"),
    "job's patterns": (
        lambda n: lines(f"rule = warn if open /#/{THOUSAND}", n),
        100,
        "a job has at most 100000 patterns",
    ),
    "over": (lambda n: f"rule = warn if exec a over {n}/1s", 100000, "from 1 to 100000"),
    "deny's over": (lambda n: f"rule = deny if exec a over {n}/1s", 4096, "from 1 to 4096"),
}


def refusal(done):
    assert (done.returncode, done.stdout) == (125, ""), done
    assert len(done.stderr) < 1100 and done.stderr.count("\n") == 1
    return done.stderr


@pytest.mark.parametrize("name", POLICIES)
def test_a_policy_is_taken_up_to_its_limit_and_no_further(halter, work, name):
    make, limit, said = POLICIES[name]
    (work / "at.conf").write_text(make(limit))
    (work / "past.conf").write_text(make(limit + 1))

    assert halter.output("policy", "at.conf")
    assert said in refusal(halter.call("policy", "past.conf"))


def test_an_endless_policy_is_refused(halter):
    assert "at most 1M" in refusal(halter.call("policy", "/dev/zero"))


def test_a_path_is_not_cut_to_name_another_policy(halter, work):
    (work / "a.conf").write_text("json\n")

    assert "too long" in refusal(halter.call("policy", "./" * 2044 + "/a.conf" + "x"))


def test_a_long_value_does_not_push_the_cause_out_of_its_refusal(halter):
    said = refusal(halter.call("policy", "--memory", "\u20ac" * 5000))

    assert said.startswith("halter: --memory: '\u20ac") and "\u20ac...\u20ac" in said
    assert said.endswith("' is not a size such as 512M, 1.5G or 2GiB\n")


def test_a_pattern_that_would_take_long_to_compile_is_refused(halter):
    rule = f"deny if exec a '*a{'?' * 12}{THOUSAND}'"

    assert "too intricate" in refusal(halter.call("run", "--rule", rule, "--", "echo", "ran"))


@pytest.mark.parametrize(
    "options, mib",
    [("--isolation vm --kernel ../large", 512), ("--write . --copy ../large:copy", 256)],
)
def test_a_file_that_is_too_large_is_refused_unread(halter, work, options, mib):
    with (work.parent / "large").open("wb") as file:
        file.truncate(mib * MIB + 1)

    assert f"at most {mib}M" in halter.run(options, "true").expect("error", 125)["reason"]


def test_a_reference_or_a_records_value_past_its_limit_is_refused(halter):
    large = f"SELECT zeroblob({256 * MIB + 1})"

    assert "at most 4095" in refusal(halter.call("run", "--image", "oci:" + "a" * 4092, "true"))
    assert "at most 256M" in refusal(halter.call("query", SAMPLES / "format-2.db", large))


def test_a_command_past_its_limit_is_not_started(halter):
    running = halter.start_idle()

    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
        client.connect(str(halter.state / f"live/{running.id}.sock"))
        client.send(b'{"command": "exec"}')
        with open(os.memfd_create("order"), "wb") as order:
            order.truncate(8 * MIB + 1)
            socket.send_fds(client, [struct.pack("=ii", NOTE_START, 0)], [order.fileno()])
        assert "at most 8M" in json.loads(client.recv(4096))["error"]

    running.finish().ok()


def test_a_request_past_a_limit_leaves_the_job_as_it_was(halter, work):
    (work / "more.conf").write_text("pids = 9\n" + lines(f"allow-tool = #-{THOUSAND}", 10))
    (work / "long.conf").write_text(lines("rule = warn if rss > #", 5000))
    running = halter.start_idle("--allow-tool read")

    assert "10000 patterns" in refusal(halter.call("set", running.id, "--policy", "more.conf"))
    assert "at most 128K" in refusal(halter.call("set", running.id, "--policy", "long.conf"))
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
        client.connect(str(halter.state / f"live/{running.id}.sock"))
        client.send(b'{"command": "kill"}'.ljust(128 * 1024 + 1))
        assert "at most 128K" in json.loads(client.recv(4096))["error"]

    job = running.finish().ok()
    assert (job["limits"], job["rules"]) == ({}, [])


def test_a_policy_is_not_printed_in_a_form_that_reads_as_another(halter):
    value = """A='b' "c" #d"""

    assert "value of env" in refusal(halter.call("policy", "--env", value))
    assert json.loads(halter.output("policy", "--json", "--env", value)) == {"env": [value]}
