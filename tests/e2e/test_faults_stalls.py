"""Limits and the timeout hold, on time, when what the supervisor writes to is full or stuck."""

import contextlib
import dataclasses
import fcntl
import json
import os
import select
import socket
import subprocess
import time
from pathlib import Path

import pytest

from harness import machine, processes
from harness.halter import pick
from harness.machine import NONE, on_drivers
from harness.records import locked

# With no cgroup, every limit rests on the supervisor's loop.
pytestmark = on_drivers(NONE)

# Less than any of the waits that a stalled loop would be in.
LATENESS_SECONDS = 1.5
CHATTER = "--rule 'warn if open /etc/group'"
BUSY = "while :; do filecalls flood /etc/group 100; sleep 0.05; done"


class Trial:
    """Two jobs that wait for a line. Then one passes --memory, and one idles past --timeout."""

    def __init__(self, halter, options="", prefix=(), **streams):
        self.halter = halter
        self.fronts, self.result_files, self.pidfds, self.deadline = [], [], [], 0
        for limit, rest in [
            ("--memory 32M", "filecalls flood /etc/group 1000; exec hog 64"),
            ("--timeout 1s --grace 0", BUSY),
        ]:
            limit, result_file = halter.with_result(f"{limit} {CHATTER} {options}")
            argv = halter.run_argv(limit, "sh", "-c", f"echo $$; read _; {rest}")
            front = processes.spawn([*prefix, *argv], **halter.spawn_options() | streams)
            assert select.select([front.stdout], [], [], processes.PATIENCE_SECONDS)[0]
            self.pidfds.append(os.pidfd_open(int(front.stdout.readline())))
            self.deadline = time.monotonic() + 1 + LATENESS_SECONDS
            self.fronts.append(front)
            self.result_files.append(result_file)

    def assert_limits_hold(self):
        for front in self.fronts:
            with contextlib.suppress(BrokenPipeError):
                os.write(front.stdin.fileno(), b"\n")
        hog, idler = self.pidfds
        assert select.select([idler], [], [], max(self.deadline - time.monotonic(), 0))[0]
        assert select.select([hog], [], [], processes.PATIENCE_SECONDS)[0]
        os.close(hog)
        os.close(idler)

    def finish(self):
        jobs = []
        for front, result_file in zip(self.fronts, self.result_files):
            stdout, stderr = front.communicate(timeout=processes.PATIENCE_SECONDS)
            jobs.append(self.halter.finished(front.returncode, stdout, stderr, result_file))
        jobs[0].expect("memory", 137)
        jobs[1].expect("timeout", 124)
        processes.wait_until_empty(
            lambda: [p for p in processes.survivors() if p.comm != "cat"], "processes"
        )
        return jobs

    def run(self):
        self.assert_limits_hold()
        return self.finish()


class Disk:
    """A small file system for the records, in a mount namespace that only `halter` enters."""

    def __init__(self, halter, options="size=2M"):
        halter.state.mkdir()
        script = f"mount -t tmpfs -o {options} disk {halter.state} && echo && exec cat"
        holder = processes.spawn(["unshare", "--mount", "sh", "-c", script])
        assert holder.stdout.readline(), holder.communicate()
        self.enter = ("nsenter", f"--target={holder.pid}", "--mount", f"--wd={halter.work}")
        self.path = Path(f"/proc/{holder.pid}/root{halter.state}")
        halter.driver = dataclasses.replace(halter.driver, prefix=self.enter)

    def fill(self, but_for_bytes=0):
        with open(self.path / "filler", "wb", buffering=0) as filler:
            with contextlib.suppress(OSError):
                while True:
                    filler.write(bytes(4096))
            filler.truncate(filler.tell() - but_for_bytes)

    def clear(self):
        (self.path / "filler").unlink()


@pytest.mark.parametrize("fault", ["full", "no-inodes", "read-only"])
def test_with_no_room_for_a_record_a_job_runs_under_its_limits_and_says_so(halter, fault):
    disk = Disk(halter, {"full": "size=2M", "no-inodes": "nr_inodes=1", "read-only": "ro"}[fault])
    if fault == "full":
        disk.fill()

    for job in Trial(halter).run():
        assert job["record"] is None and "record: none" in job.degraded
        assert "not recorded" in job.stderr

    refused = halter.run("--require trace", "echo", "ran").expect("error", 125)
    assert refused.stdout == "" and "needs a record" in refused.stderr
    assert {path.name for path in disk.path.rglob("*") if path.is_file()} <= {"filler"}


def test_however_little_room_is_left_a_record_is_whole_or_says_that_it_is_not(halter):
    disk = Disk(halter)
    outcomes = set()

    for pages in range(0, 64, 3):
        disk.fill(but_for_bytes=pages * 4096)
        job = halter.run("", "filecalls", "flood", "/etc/group", 500).ok()
        disk.clear()

        outcomes.add((bool(job["record"]), bool(job.degraded)))
        assert bool(job.degraded) == ("record" in job.stderr)
        if job["record"]:
            assert halter.call("verify", job["id"]).returncode == 0
            assert job.degraded or halter.show(job["id"]) == job.result
            assert job.degraded or len(job.events("open")) == 500
        assert job["record"] or list(disk.path.glob(f"{job['id']}*")) == []
        for record in disk.path.glob("*.db*"):
            record.unlink()

    assert outcomes == {(False, True), (True, True), (True, False)}


def test_limits_hold_when_the_disk_fills(halter):
    disk = Disk(halter)
    trial = Trial(halter)

    disk.fill()

    for job in trial.run():
        assert "record: writing it failed" in job.degraded and "cannot write" in job.stderr
        assert job["events"]["lost"] > 0
        assert halter.call("verify", job["id"]).returncode == 0
    assert set(pick(halter.ls("--all"), "state")) == {"finished"}


def test_events_wait_in_memory_until_the_disk_has_room_again(halter):
    disk = Disk(halter)
    script = "echo; read _; filecalls flood /etc/group 5000; echo; read _; true"
    options, result_file = halter.with_result("")
    front = processes.spawn(halter.run_argv(options, "sh", "-c", script), **halter.spawn_options())
    front.stdout.readline()

    disk.fill()
    os.write(front.stdin.fileno(), b"\n")
    front.stdout.readline()
    assert "limits still hold" in front.stderr.readline()
    disk.clear()

    streams = front.communicate()
    job = halter.finished(front.returncode, *streams, result_file).ok()
    assert (len(job.events("open", path="/etc/group")), job["events"]["lost"]) == (5000, 0)
    assert halter.call("verify", job["id"], "--digest", job["digest"]).returncode == 0


@pytest.mark.parametrize("fault", ["closed", "broken", "full"])
def test_limits_hold_when_standard_error_takes_nothing(halter, fault):
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)))
    if fault == "broken":
        os.close(reader)
    prefix = machine.after("exec 2>&-") if fault == "closed" else ()

    jobs = Trial(halter, prefix=prefix, stderr=writer).run()

    assert "warn" in pick(jobs[0].events("action"), "action")
    for fd in {reader, writer} - ({reader} if fault == "broken" else set()):
        os.close(fd)


def test_a_line_that_found_no_room_at_the_start_is_written_once_there_is(halter):
    reader, writer = os.pipe()
    os.write(writer, b"\n" * fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096))
    argv = halter.run_argv("--memory 64M", "filecalls", "wait")
    front = processes.spawn(argv, stderr=writer, **halter.spawn_options())
    os.close(writer)

    front.stdout.readline()

    with open(reader) as lines:
        assert "held by sampling" in next(line for line in lines if line.strip())


def test_the_timeout_holds_when_nobody_reads_the_output_that_halter_passes_on(halter):
    argv = halter.run_argv("--timeout 300ms --max-output 10M", "yes")
    front = processes.spawn(argv, stderr=subprocess.DEVNULL, **halter.spawn_options())
    assert select.select([front.stdout], [], [], processes.PATIENCE_SECONDS)[0]

    processes.wait_until_empty(lambda: [p for p in processes.survivors() if p.comm == "yes"], "yes")

    front.communicate()
    assert front.returncode == 124


def test_limits_hold_and_nothing_is_lost_while_a_reader_holds_the_record(halter):
    trial = Trial(halter)

    with contextlib.ExitStack() as held:
        for record in halter.state.glob("*.db"):
            held.enter_context(locked(record, "BEGIN"))
        jobs = trial.run()

    for job in jobs:
        assert halter.show(job["id"]) == job.result and job["events"]["lost"] == 0
    assert len(jobs[0].events("open", path="/etc/group")) == 1000


@pytest.mark.parametrize("outlasts_job", [False, True])
def test_limits_hold_while_the_record_is_locked_against_writing(halter, outlasts_job):
    trial = Trial(halter)

    with contextlib.ExitStack() as held:
        for record in halter.state.glob("*.db"):
            held.enter_context(locked(record, "BEGIN IMMEDIATE"))
        trial.assert_limits_hold()
        if not outlasts_job:
            held.close()
        job, _ = trial.finish()

    assert halter.call("verify", job["id"]).returncode == 0
    if outlasts_job:
        assert "locked" in job.stderr and job["events"]["lost"] >= 1000
        assert halter.show(job["id"])["verdict"] == "lost"
    else:
        assert len(job.events("open", path="/etc/group")) == 1000
        assert halter.show(job["id"])["verdict"] == "memory"


def stall_at(path, clients):
    """Some clients say nothing, some stop halfway, and some never read their answer."""
    request = json.dumps({"command": "thaw"}).encode()
    for message in [None, request[:5], request] * 20:
        client = clients.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        with contextlib.suppress(OSError):
            client.connect(str(path))
            if message:
                client.send(message)


def test_limits_hold_and_requests_are_taken_while_control_clients_stall(halter):
    other = halter.start_idle()
    trial = Trial(halter)

    with contextlib.ExitStack() as clients:
        paths = list(halter.state.glob("live/*.sock"))
        assert len(paths) >= 2
        for path in paths:
            stall_at(path, clients)
        trial.assert_limits_hold()
        halter.output("kill", other.id)
        other.finish().expect("killed", 137)
        trial.finish()
