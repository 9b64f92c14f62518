"""How a command of `halter exec` ends: alone, with all that it started, or with its job."""

import signal

import pytest

from harness import processes
from harness.box import Box
from harness.halter import pick
from harness.machine import main_drivers
from harness.rules import host_drivers, rules

DAEMONS = "(env -i setsid sh -c 'trap \"\" TERM; sleep 99 & sleep 99' &); setsid sleep 99 &"


@host_drivers
def test_a_timeout_ends_all_that_the_command_started_and_nothing_else(halter):
    box = Box(halter)
    box.says("(setsid hold threads 1 &)")
    neighbour = box.start("", "filecalls", "wait")

    late = box.sh("--timeout 1s --grace 100ms", f"{DAEMONS} echo begun; sleep 99")

    assert late.expect("timeout", 124)["stdout"] == "begun\n" and late["job_alive"]
    assert box.names() == ["filecalls", "hold", "sleep"]
    neighbour.finish().ok()
    halter.output("kill", box.id)
    assert pick(halter.events(box.id, "action"), "rule") == ["halter exec", "halter kill"]
    halter.assert_nothing_left(box.id)


@host_drivers
@pytest.mark.parametrize("workload", ["loop 50", "hop 0"])
def test_a_timeout_ends_a_command_that_keeps_forking(halter, workload):
    box = Box(halter)

    late = box.sh("--timeout 300ms --grace 50ms", f"setsid forks {workload} & sleep 99")

    assert late.expect("timeout", 124).degraded == ""
    box.sh("--timeout 1s", "true").ok()
    assert box.names() == ["sleep"]


def test_sigterm_comes_first_and_the_grace_is_the_jobs_unless_given(halter):
    box = Box(halter, "--grace 300ms")

    stubborn = box.run("--timeout 500ms", "signals").expect("timeout", 124)
    tidy = box.sh("--timeout 500ms --grace 1h", "trap 'echo bye; exit 0' TERM; sleep 99 & wait")

    assert (stubborn["stdout"], stubborn["signal"]) == ("ready\nSIGTERM\n", 9)
    assert stubborn["wall_seconds"] >= 0.8
    assert (tidy.expect("timeout", 124)["stdout"], tidy["exit_code"]) == ("bye\n", 0)


def test_a_timeout_reaches_a_job_that_the_command_started_and_its_commands(halter):
    box = Box(halter)
    script = "halter run -d --name inner sleep 99; halter exec inner sh -c 'setsid sleep 99 &'"

    box.sh("--timeout 1s --grace 0", f"{script}; sleep 99").expect("timeout", 124)

    assert box.names() == ["sleep"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_client_that_is_ended_takes_its_command_along(halter, number):
    box = Box(halter, "--grace 100ms")
    client = box.start("", "sh", "-c", f"{DAEMONS} echo ready; sleep 99; true")

    client.process.send_signal(number)

    assert client.finish().status == (-9 if number == signal.SIGKILL else 143)
    processes.wait_for(lambda: box.names() == ["sleep"], "the command to end")


@main_drivers
def test_a_timeout_or_a_signal_returns_while_the_job_is_frozen(halter):
    box = Box(halter)
    timed, signalled = (box.start(options, "signals") for options in ("--timeout 2s", ""))
    halter.output("freeze", box.id)

    signalled.process.terminate()

    signalled.finish().expect("killed", 137)
    timed.finish().expect("timeout", 124)
    halter.output("thaw", box.id)
    processes.wait_for(lambda: box.names() == ["sleep"], "the commands to end")


@pytest.mark.parametrize(
    "request_, verdict, status",
    [("kill", "killed", 137), ("set --timeout 1ms", "timeout", 124)],
)
def test_a_command_shares_the_end_of_its_job(halter, request_, verdict, status):
    box = Box(halter, "--grace 100ms")
    client = box.start("", "signals")

    halter.output(*request_.split(), box.id)

    ended = client.finish().expect(verdict, status)
    assert "The job was" in ended.stderr and not ended["job_alive"]
    halter.assert_nothing_left(box.id)


def test_a_rule_on_the_whole_job_ends_it(halter):
    box = Box(halter, rules("kill if rss > 40M"))

    assert not box.run("", "hog", "80").expect("rule", 137)["job_alive"]
    assert halter.wait_until_finished(box.id)["verdict"] == "rule"


@pytest.mark.parametrize("leftovers", ["kill", "keep", "wait"])
def test_the_jobs_own_command_ends_first(halter, leftovers):
    running = halter.start_idle(f"--leftovers {leftovers}")
    client = halter.spawn("exec", running.id, "sh", "-c", "echo ready; read _")
    assert client.stdout.readline() == "ready\n"

    running.front.stdin.close()

    if leftovers == "wait":
        processes.wait_for(lambda: not processes.describe(running.pid), "the job's command to end")
        assert client.communicate("\n") == ("", "") and client.returncode == 0
    else:
        assert client.wait() == 137 and "own command had ended" in client.stderr.read()
    running.finish().ok().assert_nothing_left()


def test_a_job_that_is_ending_refuses(halter):
    running = halter.start("--grace 1h", "signals")
    killer = halter.spawn("kill", running.id)
    assert running.read_line() == "SIGTERM"

    done = halter.call("exec", running.id, "witness")

    assert (done.returncode, done.stdout) == (125, "") and "about to" in done.stderr
    halter.output("kill", running.id)
    assert killer.wait() == 0


def test_the_death_of_the_supervisor_is_reported(halter):
    box = Box(halter)
    client = box.start("", "signals")

    processes.kill(halter.show(box.id)["supervisor_pid"])

    client.finish().expect("lost", 125)
    halter.assert_nothing_left(box.id)
