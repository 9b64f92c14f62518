"""`halter gate`: on its own, inside a job, and from outside one."""

import json
import re
import signal
import socket
import sqlite3
from pathlib import Path

import pytest

from harness import processes
from harness.halter import MIB, pick
from harness.rules import as_user
from harness.tools import ask, gate, hook

MAIL = "--rule 'deny if tool send_email to != *@example.com'"
RATE = "--rule 'deny if tool ping over 5/1h'"
CROWD = f"for i in $(seq 20); do ({ask('ping')}) 2>/dev/null & done; wait"


def test_on_its_own_it_decides_and_keeps_one_record(halter):
    allowed = gate(halter, MAIL, hook("send_email", to="a@example.com", api_key="hunter2"))
    denied = gate(halter, MAIL, hook("send_email", to="a@evil.test, b@example.com"))
    broken = gate(halter, MAIL, "{")

    assert (allowed.returncode, allowed.stdout, allowed.stderr) == (0, "", "")
    assert (denied.returncode, denied.stdout, broken.returncode) == (2, "", 2)
    assert "to != *@example.com" in denied.stderr and "a@evil.test" in denied.stderr
    [job] = halter.ls("--all")
    assert (job["name"], job["events"]["tool"], job["actions"]) == ("gate", 2, 2)
    first, second = halter.events("gate", "tool")
    assert first["arguments"] == {"to": "a@example.com", "api_key": "***"}
    assert pick([first, second], "allowed", "result") == [(True, None), (False, None)]
    assert "is intact" in halter.output("verify", "gate", "--digest", job["digest"])


def test_the_reason_for_a_denial_puts_no_credential_in_the_record(halter):
    for field, value in [
        ("env", {"API_KEY": "hunter2"}),
        ("argv", ["--token", "hunter2"]),
        ("headers", [["Authorization", "hunter2"]]),
        ("body", "-----BEGIN PRIVATE KEY-----\nhunter2"),
    ]:
        done = gate(halter, f"--rule 'deny if tool t {field} ~ 2$'", hook("t", **{field: value}))
        assert done.returncode == 2 and f'"{field}"' in done.stderr

    assert "hunter2" not in halter.output("events", "gate", "--json")


@pytest.mark.parametrize("change", ["UPDATE job SET summary = summary || ' '", None])
def test_a_record_that_was_changed_or_removed_is_not_added_to(halter, change):
    gate(halter, RATE.replace("5/", "1/"), hook("ping"))
    [record] = halter.state.glob("*.db")
    if change:
        with sqlite3.connect(record) as database:
            database.execute(change)
    else:
        record.unlink()

    assert gate(halter, RATE.replace("5/", "1/"), hook("ping")).returncode == 2
    assert pick(halter.events("gate", "tool"), "allowed") == [False]
    assert halter.call("verify", record).returncode != 0


def test_every_failure_denies(halter, work):
    (work / "bad.conf").write_text("rule = deny if tol x\n")
    good = hook("ls")
    cases = [
        ("--no-such-flag", good, "no option"),
        ("--memory 1G", good, "--memory is for a whole job"),
        ("word", good, "too many"),
        ("--rule", good, "needs a value"),
        ("--rule 'deny if tool x y ~ ('", good, "not a regular expression"),
        ("--rule 'deny if exec rm'", good, "could never fire"),
        ("--policy ./bad.conf", good, "bad.conf:1"),
        ("--policy ./none.conf", good, "none.conf"),
        ("--job nobody", good, "no job 'nobody'"),
        ("", "", "empty"),
        ("", "[]", "no text for 'tool_name'"),
        ("", good + good, "not valid JSON"),
        ("", '{"tool_name": "ls", "tool_name": "rm"}', "duplicate"),
        ("", '{"tool_name": "ls", "tool_input": []}', "not an object"),
        ("", good + " " * (32 * MIB + 1 - len(good)), "larger than 32M"),
    ]

    for options, call, reason in cases:
        done = gate(halter, options, call)
        assert (done.returncode, done.stdout) == (2, "") and reason in done.stderr, options
    no_store = halter.shell("export HALTER_STATE_DIR=/proc/none\n" + ask("ls"))
    assert no_store.stdout == "2\n" and "cannot be recorded" in no_store.stderr
    assert halter.shell("halter gate <&- 2>&-; echo $?").stdout == "2\n"


def test_a_signal_denies(halter):
    for number in (signal.SIGSEGV, signal.SIGTERM, signal.SIGABRT, signal.SIGALRM):
        waiting = halter.spawn("gate")
        status = Path(f"/proc/{waiting.pid}/status")
        processes.wait_for(lambda: re.search(r"(?s)\thalter.*SigCgt:\tf", status.read_text()), "it")

        waiting.send_signal(number)

        assert "refused" in waiting.stderr.read() and waiting.wait() == 2
        waiting.communicate()


def test_a_rate_holds_across_concurrent_gates_of_one_name(halter):
    statuses = halter.shell(CROWD.replace("halter gate", f"halter gate {RATE}")).stdout.split()

    assert sorted(statuses) == ["0"] * 5 + ["2"] * 15
    assert pick(halter.events("gate", "tool"), "allowed") == [True] * 5 + [False] * 15
    assert "Try again in" in gate(halter, f"{MAIL} {RATE}", hook("ping")).stderr
    assert gate(halter, f"{RATE} --name other", hook("ping")).returncode == 0


def test_a_window_slides(halter):
    brief = "--rule 'deny if tool ping over 1/200ms'"

    processes.wait_for(lambda: gate(halter, brief, hook("ping")).returncode == 2, "a denial")
    processes.wait_for(lambda: gate(halter, brief, hook("ping")).returncode == 0, "room")


def test_on_its_own_a_rule_that_would_stop_a_job_denies(halter, work):
    (work / "p.conf").write_text("memory = 1G\nrule = kill if tool rm\nrule = warn if tool ls\n")

    warned, denied = (gate(halter, "--policy ./p.conf", hook(tool)) for tool in ("ls", "rm"))

    assert (warned.returncode, denied.returncode) == (0, 2) and "warn if tool ls" in warned.stderr


@pytest.mark.both_lanes
@pytest.mark.parametrize("options", ["--trace none", "--user nobody", "--sandbox"])
def test_inside_a_job_it_uses_the_policy_and_record_of_that(halter, options):
    script = "unset HALTER_STATE_DIR HOME\n" + ask("ping") + ask("ping") + ask("rm")
    script += "echo { | halter gate; echo $?"

    job = halter.sh(f"{options} --allow-tool ping --rule 'deny if tool * over 1/1h'", script).ok()

    assert job.stdout.split() == ["0", "2", "2", "2"]
    assert len(job.stderr.splitlines()) == 3
    assert pick(job.events("tool"), "tool", "allowed", "comm") == [
        ("ping", True, "sh"),
        ("ping", False, "sh"),
        ("rm", False, "sh"),
    ]
    assert halter.job_ids() == {job["id"]}
    job.assert_nothing_left()


def test_a_rate_holds_across_concurrent_gates_of_a_job(halter):
    job = halter.sh(f"{RATE} --rule 'deny if exec curl'", CROWD).ok()

    assert sorted(job.stdout.split()) == ["0"] * 5 + ["2"] * 15


def test_its_own_rules_add_to_those_of_the_jobs_around_it(halter):
    own = "--rule 'deny if tool c' --rule 'deny if tool * over 1/1h'"
    script = "".join(ask(tool, own) for tool in "abcdd")

    job = halter.run(
        "--rule 'deny if tool a'", "halter", "run", "--rule", "deny if tool b", "sh", "-c", script
    )

    assert job.ok().stdout.split() == ["2", "2", "2", "0", "2"]
    assert pick(job.events("tool"), "tool", "allowed") == [("a", False), ("d", True)]


def test_a_kill_rule_ends_the_job_before_the_tool_runs(halter):
    job = halter.sh("--rule 'kill if tool rm'", ask("rm")).expect("rule", 137)

    assert job.stdout == "" and "called the tool rm" in job["reason"]


def test_from_outside_it_names_the_job(halter):
    job = halter.start_idle(f"--name agent {MAIL} --rule 'freeze if tool rm'")

    statuses = [gate(halter, "--job agent", hook(t)).returncode for t in ("ls", "send_email", "rm")]
    assert statuses == [0, 2, 2]
    assert pick(job.events("tool"), "allowed", "pid") == [
        (True, None),
        (False, None),
        (False, None),
    ]
    assert "is frozen" in gate(halter, "--job agent", hook("ls")).stderr
    halter.output("thaw", "agent")
    job.finish().ok()

    late = gate(halter, "--job agent", hook("ls"))
    assert late.returncode == 2 and "has finished" in late.stderr


def test_an_adopted_job_has_a_gate(halter):
    shell = processes.spawn(["sh"], **halter.spawn_options())
    job_id = halter.output("attach", "-d", "--allow-tool", "ls", shell.pid).strip()

    assert shell.communicate(ask("ls") + ask("rm"))[0].split() == ["0", "2"]
    assert halter.wait_until_finished(job_id)["events"]["tool"] == 2


def test_the_gate_takes_only_calls_and_outlasts_clients_that_stall(halter):
    job = halter.start_idle()

    def connect(address):
        client = socket.socket(socket.AF_UNIX)
        client.connect(address)
        return client

    stalled = [connect(f"{halter.state}/live/{job.id}.gate") for _ in range(300)]
    stalled[-1].sendall(b'\0{"tool_name": "ls"')
    with connect(f"{halter.state}/live/{job.id}.gate") as client:
        client.sendall(b'\0{"command": "kill"}')
        client.shutdown(socket.SHUT_WR)
        assert "tool_name" in json.loads(client.recv(4096))["refusal"]
    with connect(f"\0halter-gate/{job.id}") as outsider:
        assert "only the job and its owner" in json.loads(outsider.recv(4096))["refusal"]

    assert gate(halter, f"--job {job.id}", hook("ls")).returncode == 0
    job.finish().ok()
    for client in stalled:
        client.close()


@as_user
def test_an_ordinary_user_has_a_gate_too(halter):
    job = halter.sh("--sandbox --allow-tool ls", ask("ls") + ask("rm")).ok()

    assert job.stdout.split() == ["0", "2"]
    assert gate(halter, "--allow-tool ls", hook("ls")).returncode == 0
