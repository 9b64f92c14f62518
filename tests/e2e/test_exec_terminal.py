"""`halter exec` under a real shell on a real terminal."""

import os
import re

import pytest

from harness import processes
from harness.box import Box


@pytest.fixture
def box(halter):
    return Box(halter)


def command_state(halter, box, name):
    below = processes.descendants(halter.show(box.id)["supervisor_pid"])
    return [process.state for process in below if process.comm == name]


def test_an_interactive_shell_has_a_terminal_of_its_own_and_job_control(box, terminal):
    terminal.enter("before=$(stty -g); tty; halter exec box --env PS1='inner> ' bash --norc")
    terminal.expect(r"^inner>\Z")
    terminal.enter("tty; stty size </dev/tty; signals")
    outer, inner = re.findall(r"/dev/pts/\d+", terminal.expect(r"^50 160\nready$"))
    terminal.resize(100, 40)
    terminal.expect("SIGWINCH.*100")
    terminal.press("C-z")
    terminal.expect("Stopped")

    terminal.enter("kill -9 %1; disown; exit 7")
    terminal.expect_prompt()
    terminal.enter('echo "status $? $(stty -g | grep -cx $before)"')

    terminal.expect("^status 7 1$")
    assert outer != inner


@pytest.mark.parametrize("ending", ["", "| (trap '' INT; cat)"])
def test_ctrl_c_ctrl_z_and_fg_work(halter, box, terminal, ending):
    terminal.enter(f"halter exec box signals {ending}")
    terminal.expect("^ready")

    terminal.press("C-z")
    terminal.expect("Stopped")
    processes.wait_for(lambda: command_state(halter, box, "signals") == ["T"], "the stop")
    terminal.enter("fg")
    processes.wait_for(lambda: command_state(halter, box, "signals") == ["S"], "it to go on")
    terminal.press("C-c")

    assert terminal.expect("SIGINT").count("SIGINT") == 1


def test_ctrl_z_and_ctrl_c_reach_the_script_around_it_too(halter, box, terminal):
    terminal.enter("bash -c 'while :; do halter exec box filecalls wait; echo again; done'")
    terminal.expect("^ready")

    terminal.press("C-z")
    terminal.expect("Stopped")
    terminal.enter("fg")
    processes.wait_for(lambda: command_state(halter, box, "filecalls") == ["S"], "it to go on")
    terminal.press("C-c")

    assert "\nagain" not in terminal.expect_prompt()


def test_what_was_typed_ahead_arrives_with_its_end_of_file(box):
    master, slave = os.openpty()
    os.write(master, b"early\n\x04")

    done = box.call("", "sh", "-c", "cat >typed", stdin=slave, stdout=slave, input=None)

    os.close(master)
    os.close(slave)
    assert (done.returncode, box.says("cat typed")) == (0, "early\n")


def test_typed_lines_reach_a_command_whose_output_is_captured(box, terminal):
    terminal.enter("halter exec box --json tr a-z A-Z | grep -o 'stdout.*stderr'")
    processes.wait_for(lambda: "tr" in box.names(), "the command")

    terminal.enter("word")
    terminal.press("C-d")

    terminal.expect(r'"WORD \\n"')


def test_a_background_process_outlives_the_command_and_gets_no_keys(box, terminal):
    terminal.enter("halter exec box sh -c 'seq 20000; exec 3<&0; signals & cat <&3 >stolen 2>&- &'")
    terminal.expect(r"^20000\n(ready\n)?prompt>\Z")

    terminal.enter("echo typed $((6 * 7))")

    terminal.expect("^typed 42$")
    assert "signals" in box.names() and box.says("cat stolen") == ""


def test_a_timeout_gives_the_terminal_back(box, terminal):
    terminal.enter("halter exec box --timeout 500ms --grace 0 sh -c 'stty raw; sleep 99'; echo =$?")

    terminal.expect("^halter: .* --timeout 500ms.\n=124$")
    assert box.names() == ["sleep"]


def test_a_command_in_the_background_leaves_the_terminal_alone(box, terminal):
    terminal.enter("halter exec box sh -c 'echo asking; read word; echo got $word' &")
    terminal.expect("asking$")
    terminal.enter("echo mine $((6 * 7))")
    terminal.expect("^mine 42$")

    terminal.enter("fg")
    terminal.expect(r"got \$word'\Z")
    terminal.enter("this")

    terminal.expect("^got this$")
