"""systemd re-executes, or its bus is slow or absent, and the wall clock steps."""

import contextlib
import dataclasses
import socket
import time

import pytest

from harness import processes
from harness.halter import pick

HOG = "echo ready; read _; exec hog 64"


def use_bus(halter, path):
    halter.environment["DBUS_SYSTEM_BUS_ADDRESS"] = f"unix:path={path}"


def assert_scope_or_timeout(job):
    """On a busy host, emulation can stretch systemd's absence past what halter waits."""
    assert job["enforced"]["cgroup"] == "systemd" or "timed out" in job.degraded


@pytest.mark.guest_only
def test_jobs_run_and_start_while_systemd_executes_itself_again(halter):
    running = halter.start_sh("--memory 32M", HOG)

    again = processes.spawn(["systemctl", "daemon-reexec"])
    started = []
    while again.poll() is None or not started:
        started.append(halter.run("--memory 32M", "true").ok())

    job = running.finish().expect("memory", 137)
    for job in (job, *started):
        assert_scope_or_timeout(job)
        job.assert_nothing_left()


@pytest.mark.guest_only
def test_with_no_bus_or_a_silent_one_the_limits_are_sampled_or_the_job_is_refused(halter):
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind(str(halter.folder / "silent"))
        silent.listen()
        use_bus(halter, halter.folder / "silent")
        options, result_file = halter.with_result("--memory 32M")
        waiting = processes.spawn(halter.run_argv(options, "hog", 64), **halter.spawn_options())

        use_bus(halter, halter.folder / "absent")
        jobs = [halter.run("--memory 32M", "hog", 64)]
        refused = halter.run("--cgroup-driver systemd", "echo", "ran").expect("error", 125)
        streams = waiting.communicate(timeout=processes.PATIENCE_SECONDS)
        jobs.append(halter.finished(waiting.returncode, *streams, result_file))

    assert refused.stdout == "" and "D-Bus" in refused.stderr
    for job in jobs:
        assert "D-Bus" in job.expect("memory", 137).degraded and "sampling" in job.stderr
        job.assert_nothing_left()


@pytest.mark.guest_only
def test_a_slow_bus_delays_a_start_and_no_job_that_runs(halter):
    running = halter.start_sh("--memory 32M", HOG)
    options, result_file = halter.with_result("--memory 32M")

    halter.systemctl("kill", "--signal=STOP", "dbus.service")
    try:
        waiting = processes.spawn(halter.run_argv(options, "true"), **halter.spawn_options())
        running.finish().expect("memory", 137)
        assert waiting.poll() is None or "timed out" in result_file.read_text()
    finally:
        halter.systemctl("kill", "--signal=CONT", "dbus.service")

    streams = waiting.communicate()
    job = halter.finished(waiting.returncode, *streams, result_file).ok()
    assert_scope_or_timeout(job)


@contextlib.contextmanager
def stepped_clock(seconds):
    def step(by):
        time.clock_settime(time.CLOCK_REALTIME, time.time() + by)

    step(seconds)
    try:
        yield
    finally:
        step(-seconds)


@pytest.mark.guest_only
def test_a_step_of_the_wall_clock_moves_no_deadline_and_confuses_no_process(halter):
    halter.driver = dataclasses.replace(halter.driver, option="none")
    running = halter.start_sh("--timeout 30m --memory 32M", "echo ready; read _; hog 64; read _")

    with stepped_clock(3600):
        running.send_line()
        halter.wait_for_result(running.id, lambda result: result["oom_kills"])
    halter.output("set", running.id, "--timeout", f"{running.show()['wall_seconds'] + 2:.0f}s")
    with stepped_clock(-3600):
        running.front.wait(processes.PATIENCE_SECONDS)
        job = running.finish().expect("timeout", 124)

    assert job["limits"]["timeout"] <= job["wall_seconds"] < 60
    times = pick(job.events(), "elapsed_seconds")
    assert times == sorted(times) and times[-1] < 60
    assert halter.call("verify", job["id"]).returncode == 0
