"""`run -d` and `logs`."""

import os
import re

import pytest

from harness import processes
from harness.machine import every_driver


@pytest.fixture
def gate(work):
    """A FIFO at which a detached job, having no input, waits for the test."""
    os.mkfifo(work / "gate")
    return work / "gate"


@every_driver
def test_detaching_returns_the_id_while_the_job_runs_on(halter):
    job_id = halter.detach("--memory 1G", "sleep", 99)

    assert re.fullmatch("[0-9a-z]{8}", job_id)
    shown = halter.show(job_id)
    assert shown["state"] == "running"
    assert processes.live(shown["pid"]).comm == "sleep"

    processes.kill(shown["pid"])
    assert halter.wait_until_finished(job_id)["verdict"] == "signaled"
    halter.assert_nothing_left(job_id)


def test_a_detached_job_reads_no_input_and_leaves_the_callers_session(halter):
    done = halter.shell("echo typed | halter run -d -- sh -c 'cat; ps -o sid= $$'")
    job_id = done.stdout.strip()
    halter.wait_until_finished(job_id)

    assert int(halter.output("logs", job_id)) != os.getsid(0)


def test_a_detached_job_survives_its_terminal(halter, terminal, gate):
    terminal.enter("halter run -d -- cat gate")
    terminal.expect("^[0-9a-z]{8}$")

    terminal.close()
    processes.wait_until_empty(
        lambda: [p for p in processes.survivors() if p.comm == "bash"], "bash"
    )
    gate.write_text("alive\n")

    assert halter.wait_until_finished("last")["verdict"] == "ok"
    assert halter.output("logs", "last") == "alive\n"


def test_limits_hold_for_a_detached_job(halter):
    job_id = halter.detach("--timeout 300ms", "sleep", 99)

    assert halter.wait_until_finished(job_id)["verdict"] == "timeout"


def test_killing_a_detached_supervisor_kills_the_job(halter):
    job_id = halter.detach("", "sh", "-c", "setsid sleep 99 & sleep 99")

    processes.kill(halter.show(job_id)["supervisor_pid"])

    halter.assert_nothing_left(job_id)
    assert halter.show(job_id)["verdict"] == "lost"


def test_a_failure_to_start_is_reported_to_the_caller(halter):
    refused = halter.call("run", "-d", "--", "no-such-program")

    assert refused.returncode == 127
    assert "no-such-program" in refused.stderr


def test_logs_keeps_the_streams_apart_and_their_bytes_intact(halter):
    job_id = halter.detach("", "sh", "-c", r"printf 'out\0\377'; echo err >&2")
    halter.wait_until_finished(job_id)

    logs = halter.call("logs", job_id)

    assert (logs.returncode, logs.stdout, logs.stderr) == (0, "out\0\udcff", "err\n")


def test_logs_are_bounded_by_max_output(halter):
    job_id = halter.detach("--max-output 1K", "sh", "-c", "yes | head -c 1M")

    assert halter.wait_until_finished(job_id)["verdict"] == "ok"
    assert halter.output("logs", job_id) == "y\n" * 512


def test_follow_streams_the_output_and_ends_with_the_job(halter, gate):
    job_id = halter.detach("", "sh", "-c", "echo first; cat gate")
    follower = halter.spawn("logs", job_id, "--follow")

    assert follower.stdout.readline() == "first\n"
    gate.write_text("second\n")

    assert follower.stdout.read() == "second\n"
    assert follower.wait() == 0


def test_pid_1_refuses_to_detach(halter):
    done = halter.shell("unshare --pid --fork --mount-proc halter run -d -- touch ran")

    assert (done.returncode, "PID 1" in done.stderr) == (125, True)
    assert not (halter.work / "ran").exists()
