"""The supervisor is killed at any moment of a job's life."""

import functools
import shutil
import time

import pytest

from harness import machine, processes
from harness.halter import pick
from harness.machine import AUTO, AUTO_AS_USER, NONE, SYSTEMD, SYSTEMD_AS_USER, on_drivers
from harness.mishaps import SWEEP, Subject, sweep
from harness.records import locked

# It leaves a daemon and a child that only SIGKILL ends, and a file wherever it may write.
TREE = "trap '' TERM HUP; (setsid sleep 99 &); sleep 99 & echo >litter; spin 20"
# Emulation is ten times slower.
DEATH_USEC = 10_000_000 if machine.EMULATED else 1_000_000

pytestmark = pytest.mark.timeout(0 if SWEEP else 300)


def case(driver, options, action, count, *marks):
    name = f"{driver.name}{options.replace(' ', '')}-{action}"
    return pytest.param(driver, options, action, count, id=name, marks=marks)


def check_record(halter, outcome, jobs):
    if not jobs:
        assert not outcome.said("command"), "the command ran with no record"
        return
    [job] = jobs
    verified = halter.call("verify", job["id"])
    assert verified.returncode == 0, verified
    # Once the verdict is in the record, a death changes nothing.
    assert (job["state"], job["verdict"]) in (("finished", "lost"), ("finished", "ok"))
    assert ("as far as it goes" in verified.stdout) == (job["verdict"] == "lost")


def check_caller(outcome, jobs):
    assert pick(outcome.results, "exit_status") == [outcome.status]
    assert pick(outcome.results, "verdict") == (pick(jobs, "verdict") or ["lost"])
    assert ("died" in outcome.stderr) == (outcome.status == 125)


def check_nothing_left(halter, job_id, found_on_disk):
    halter.assert_nothing_left(job_id)
    assert list(halter.state.glob("live/*")) == []
    assert found_on_disk <= {f"{job_id}.db"}


def strike(subject, action, moment):
    halter = subject.halter
    shutil.rmtree(halter.state, ignore_errors=True)
    outcome = subject.run(action, moment)
    # A stall of the machine does not come twice at one moment.
    if any(int(usec) > DEATH_USEC for usec in outcome.said("outlived")):
        shutil.rmtree(halter.state)
        outcome = subject.run(action, moment)
    outcome.assert_orderly()
    assert all(int(usec) <= DEATH_USEC for usec in outcome.said("outlived"))

    jobs = halter.ls("--all")
    on_disk = {path.name for path in halter.state.glob("*.db*")}
    check_nothing_left(halter, outcome.said("supervisor")[0], on_disk)
    check_record(halter, outcome, jobs)
    # The caller of a detached job may have left by then.
    if action == "kill" and "--detach" not in subject.options:
        check_caller(outcome, jobs)
    return bool(outcome.said("struck"))


@pytest.mark.parametrize(
    "driver, options, action, count",
    [
        case(AUTO, "", "kill", 35),
        case(NONE, "", "kill", 25),
        case(AUTO, " --detach", "kill", 15),
        case(machine.PURE_V1 if machine.IS_HYBRID else AUTO, " --trace seccomp", "kill", 20),
        case(AUTO, " --sandbox", "kill", 30),
        case(AUTO, " --scratch", "kill", 25),
        case(AUTO_AS_USER, " --scratch", "kill", 25),
        case(AUTO, "", "kill-all", 15),
        case(AUTO, " --scratch", "kill-all", 10),
        case(SYSTEMD, "", "kill-all", 2, pytest.mark.guest_only),
        case(SYSTEMD_AS_USER, " --scratch", "kill", 2, pytest.mark.guest_only),
    ],
)
def test_a_killed_supervisor_leaves_a_lost_record_and_nothing_else(halter, options, action, count):
    script = f"exec 2>/dev/null; {TREE}"
    subject = Subject(halter, f"--memory 1G --pids 100 --grace 5ms {options}", ["sh", "-c", script])
    sound = subject.run("list")
    starting = sound.moments(after="supervisor", until="command")
    later = sound.moments(after="command")
    attempt = functools.partial(strike, subject, action)

    sweep(starting, count // 2, options, attempt)
    sweep(later, count - count // 2, options, attempt)

    assert (halter.work / "litter").exists() == (sound.results[0]["sandbox"] is None)


def test_a_lost_record_lacks_at_most_its_last_second(halter):
    stream = "while :; do filecalls flood /etc/hosts 50; sleep 0.02; done"
    jobs = [
        halter.start_sh(
            options, f"echo ready; read _; filecalls open /etc/group; echo done; {rest}"
        )
        for options in ("", "--interval 60s", "--trace seccomp")
        for rest in ("read _", stream)
    ]
    for job in jobs:
        job.send_line()
    for job in jobs:
        assert job.read_line() == "done"

    time.sleep(1)
    processes.kill(*(job.supervisor_pid for job in jobs))

    for job in jobs:
        assert job.finish().expect("lost", 125).events("open", path="/etc/group")


@on_drivers(NONE)
def test_a_locked_record_does_not_keep_the_job_alive(halter):
    job = halter.start_sh("", "(setsid sleep 99 &); sleep 99 & echo ready; wait")
    tree = [process.pid for process in processes.descendants(job.supervisor_pid)]

    with locked(halter.state / f"{job.id}.db", "BEGIN IMMEDIATE"):
        processes.kill(job.supervisor_pid)
        processes.wait_for(lambda: not any(map(processes.describe, tree)), "the job to die", 1.5)

    job.finish().expect("lost", 125).assert_nothing_left()
