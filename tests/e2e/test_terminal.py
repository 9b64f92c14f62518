"""Job control and interactive programs, under a real shell on a real terminal."""

import re
import signal

import pytest

from harness import processes
from harness.machine import AUTO_AS_USER, on_drivers
from harness.sandbox import both_callers


@pytest.fixture(params=["", "--sandbox "], ids=["plain", "sandboxed"])
def run(request):
    return f"halter run {request.param}--"


def start_reporter(halter, terminal, run):
    terminal.enter(f"{run} signals")
    terminal.expect("^ready")
    return halter.wait_for_result("last", lambda result: result["pid"])


def signals_reported(terminal, job):
    keeper = processes.live(job["supervisor_pid"]).ppid
    processes.kill(processes.live(keeper).ppid, number=signal.SIGUSR2)
    return re.findall(r"SIG\w+.*", terminal.expect_prompt())


def test_the_job_owns_the_terminal(terminal, run):
    script = "test -t 0 -a -t 1 -a -t 2 && echo asking && read name </dev/tty && echo hello $name"
    terminal.enter(f"{run} sh -c '{script}'")
    terminal.expect("^asking$")

    terminal.enter("world")

    terminal.expect("^hello world$")


@pytest.mark.parametrize("key, name", [("C-c", "SIGINT"), ("C-\\", "SIGQUIT")])
def test_a_keyboard_signal_arrives_exactly_once(halter, terminal, key, name, run):
    job = start_reporter(halter, terminal, run)

    terminal.press(key)
    terminal.expect(name)

    assert signals_reported(terminal, job) == [name]


def test_a_resize_arrives_exactly_once_with_the_new_size(halter, terminal, run):
    job = start_reporter(halter, terminal, run)

    terminal.resize(101, 33)
    terminal.expect("SIGWINCH")

    assert signals_reported(terminal, job) == ["SIGWINCH 101x33"]


def test_ctrl_c_breaks_a_shell_loop(halter, terminal, run):
    loop = f'for i in 1 2; do {run} sh -c "echo round $i; exec sleep 99"; done'
    terminal.enter(f"bash -c '{loop}'")
    terminal.expect("^round 1$")

    terminal.press("C-c")

    assert "round 2" not in terminal.expect_prompt()
    assert [(job["verdict"], job["signal"]) for job in halter.ls("--all")] == [("signaled", 2)]


@pytest.mark.both_lanes
@on_drivers(AUTO_AS_USER)
def test_ctrl_z_then_fg_resumes_an_interactive_job(halter, terminal, run):
    terminal.enter(f"{run} sh -c 'echo ready; exec sed s/^/got-/'")
    terminal.expect("^ready$")

    for word in ("one", "two"):
        terminal.press("C-z")
        terminal.expect(r"Stopped.*\nprompt>\Z")
        pid = halter.show("last")["pid"]
        assert processes.live(pid).state == "T"

        terminal.enter("fg")
        processes.wait_for(lambda: processes.live(pid).state != "T", "the command to continue")
        terminal.enter(word)
        terminal.expect(f"^got-{word}$")

    terminal.press("C-d")
    terminal.expect_prompt()
    assert halter.show("last")["verdict"] == "ok"


def test_a_background_job_that_reads_the_terminal_stops_until_fg(terminal, run):
    terminal.enter(f"set -b; {run} sed s/^/got-/ &")
    terminal.expect("Stopped")

    terminal.enter("fg")
    terminal.expect(f"^{run} sed")
    terminal.enter("line")

    terminal.expect("^got-line$")


def test_an_interactive_shell_has_job_control_of_its_own(halter, terminal, run):
    terminal.enter(f"{run} env PS1='inner> ' bash --norc")
    terminal.expect("^inner>$")
    terminal.enter("signals")
    terminal.expect("^ready$")

    terminal.press("C-z")
    terminal.expect(r"Stopped +signals\ninner>\Z")
    terminal.enter("kill -9 %1; wait; exit 5; exit 5")

    assert "no job control" not in terminal.expect_prompt()
    assert halter.show("last")["exit_code"] == 5


def test_closing_the_terminal_hangs_the_job_up(halter, terminal, run):
    terminal.enter(f"{run} sh -c 'echo ready; exec sleep 99'")
    terminal.expect("^ready$")

    terminal.close()

    job = halter.wait_until_finished("last")
    assert (job["verdict"], job["signal"]) == ("signaled", signal.SIGHUP)
    halter.assert_nothing_left(job["id"])


@both_callers
@pytest.mark.parametrize("shell", ["sh", "bash --norc"])
def test_a_shell_under_agent_starts_and_ends_without_complaint(halter, terminal, shell):
    terminal.enter(f"halter run --quiet --policy agent --env 'PS1=inner> ' -- {shell}")
    terminal.expect("^inner>$")

    # The terminal is root's, so a user could not open it again even without halter.
    again = "" if halter.driver.account.uid else ">/dev/stderr"
    terminal.enter(f"tty {again} && echo made >file; exit 5")

    printed = terminal.expect_prompt().split("exit 5")[1].split()
    assert printed[0].startswith("/dev/") and set(printed[1:]) <= {"exit", "prompt>"}
    assert halter.show("last")["exit_code"] == 5 and (halter.work / "file").exists()


def test_a_pipeline_shares_the_terminal_with_the_job(terminal, run):
    terminal.enter(
        f"{run} sh -c 'echo ready; exec sleep 99' | sh -c 'head -1; sed s/^/got-/ </dev/tty'"
    )
    terminal.expect("^ready$")

    terminal.enter("line")
    terminal.expect("^got-line$")
    terminal.press("C-c")

    terminal.expect_prompt()


@pytest.mark.both_lanes
@on_drivers(AUTO_AS_USER)
def test_a_sandboxed_job_cannot_signal_the_script_whose_terminal_it_shares(terminal):
    job = "halter run --quiet --sandbox -- sh -c 'kill -9 0; renice -n 5 -g 0' 2>/dev/null"

    terminal.enter(f'sh -c "{job}; echo niceness \\$(nice)"')

    terminal.expect("^niceness 0$")


def test_ctrl_c_breaks_a_loop_that_was_typed(halter, terminal, run):
    terminal.enter(f'for i in 1 2; do {run} sh -c "echo round $i; exec sleep 99"; done')
    terminal.expect("^round 1$")

    terminal.press("C-c")

    assert "round 2" not in terminal.expect_prompt()


def test_a_job_that_runs_in_the_background_gets_the_terminal_at_fg(halter, terminal, run):
    terminal.enter(f"{run} sh -c 'trap \"exec sed s/^/got-/\" USR1; echo ready; sleep 99 & wait' &")
    terminal.expect("ready$")
    terminal.enter("fg")
    terminal.expect("^halter run")

    processes.kill(halter.show("last")["pid"], number=signal.SIGUSR1)
    terminal.enter("line")

    terminal.expect("^got-line$")


def test_ctrl_c_ends_a_frozen_job(halter, terminal, run):
    job = start_reporter(halter, terminal, run)
    halter.output("freeze", job["id"])

    terminal.press("C-c")

    terminal.expect_prompt()
    assert halter.show("last")["verdict"] == "killed"
