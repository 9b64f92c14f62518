"""The trace agrees with strace, keeps up with a flood, and counts what it could not keep."""

import signal
import socket

import pytest

from harness import processes, sanitizer, strace
from harness.halter import pick

PYTHON_PROGRAM = """
import email.message, json, pathlib, socket, sqlite3, subprocess, sys

pathlib.Path("notes.json").write_text(json.dumps(str(email.message.EmailMessage())))
sqlite3.connect("data.db").execute("create table t (c)")
subprocess.run(["sh", "-c", "cat notes.json missing | wc -c"])
socket.create_connection(("127.0.0.1", int(sys.argv[1]))).close()
socket.create_connection(("127.0.0.1", int(sys.argv[1])), timeout=30).close()
socket.socket(socket.AF_UNIX).connect_ex("missing.sock")
"""


def as_call(event):
    if event["kind"] == "exec":
        return ("exec", event["path"], None if event["errno"] else event["argv"], event["errno"])
    if event["kind"] == "open":
        return ("open", event["path"], event["access"], event["errno"])
    return ("connect", event["address"], event["port"], event["errno"])


def compare_with_strace(halter, *command):
    """Both watch the same run, so even temporary names must agree. Returns the calls seen."""
    log = halter.folder / "strace"
    job = halter.run("", "strace", *strace.OPTIONS, "-o", log, *command).ok()
    expected = dict(strace.calls_by_pid(log, halter.work))
    traced = {pid: [] for pid in expected}
    for event in job.events():
        if event["kind"] in ("exec", "open", "connect") and event["pid"] != job["pid"]:
            traced.setdefault(event["pid"], []).append(as_call(event))

    assert traced == expected
    assert job["events"]["lost"] == 0
    return [call for calls in expected.values() for call in calls]


def test_a_gcc_compile_agrees_with_strace(halter, work):
    (work / "hello.c").write_text('#include <stdio.h>\nint main(void) { puts("hello"); }\n')

    calls = compare_with_strace(halter, "gcc", "-O2", "-o", "hello", "hello.c")

    programs = {path.rsplit("/")[-1] for kind, path, _, _ in calls if kind == "exec"}
    assert {"gcc", "cc1", "as", "ld"} <= programs
    assert ("open", "/usr/include/stdio.h", "read", None) in calls


@pytest.mark.both_lanes
def test_a_python_program_agrees_with_strace(halter, work):
    (work / "program.py").write_text(PYTHON_PROGRAM)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        calls = compare_with_strace(halter, "python3", "-B", "program.py", port)

    assert calls.count(("connect", "127.0.0.1", port, None)) == 2
    assert ("open", f"{work}/missing", "read", "ENOENT") in calls


@sanitizer.unfit("a supervisor is too slow to keep up")
def test_a_million_opens_are_all_recorded(halter):
    job = halter.run("", "filecalls", "flood", "/etc/passwd", 1_000_000).ok()

    assert [job["events"][key] for key in ("open", "lost", "gaps")] == [1_000_000, 0, 0]
    listed = halter.shell("halter events last --json --path /etc/passwd | wc -l")
    assert listed.stdout == "1000000\n"


def test_a_flood_does_not_delay_the_timeout(halter):
    flood = "filecalls flood /etc/passwd 1000000000"
    job = halter.sh("--timeout 1s", f"{flood} & {flood}").expect("timeout", 124)

    assert job["wall_seconds"] < 15


@pytest.mark.both_lanes
def test_every_event_lost_to_a_full_ring_is_counted(halter, work):
    # Over 100 MB of paths, several times what a ring holds.
    count, path = 30_000, work.joinpath(*["x" * 250] * 15)
    path.mkdir(parents=True)
    running = halter.start("", "filecalls", "wait", "flood", path, count, "wait")
    readers = (running.keeper_pid, running.supervisor_pid)

    processes.stop(*readers)
    running.send_line()
    assert running.read_line() == "ready"
    processes.kill(*readers, number=signal.SIGCONT)
    # The ring must have room again, or the exit would be lost too.
    processes.wait_for(lambda: running.events("gap"), "the gap")
    job = running.finish().ok()

    assert job["events"]["lost"] > 0
    assert job["events"]["open"] + job["events"]["lost"] == count
    assert sum(pick(job.events("gap"), "lost")) == job["events"]["lost"]
