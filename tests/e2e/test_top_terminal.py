"""The dashboard on any terminal, and the terminal after it."""

import os
import re
import signal
import unicodedata

import pytest

from harness import processes, sanitizer
from harness.dashboard import Dashboard

COLOUR = r"\x1b\[(\d+;)*[34][0-8]"


@pytest.fixture
def top(terminal):
    return Dashboard(terminal)


def dashboard_pid():
    [pid] = [process.pid for process in processes.survivors() if process.comm == "halter"]
    return pid


@pytest.mark.parametrize(
    "way, status",
    [("q", 0), ("C-c", 130), (signal.SIGTERM, 143), (signal.SIGHUP, 129)]
    + [pytest.param(signal.SIGSEGV, 139, marks=sanitizer.unfit("SIGSEGV is theirs to handle"))],
)
def test_every_way_out_restores_the_terminal(terminal, way, status):
    modes = terminal.modes()
    terminal.enter("ulimit -c 0; before=$(stty -g); halter top")
    terminal.expect("q Quit")
    assert terminal.modes() != modes

    if isinstance(way, str):
        terminal.press(way)
    else:
        os.kill(dashboard_pid(), way)
    terminal.expect_prompt()
    terminal.enter('echo "status $?" $([ $before = $(stty -g) ] && echo restored)')

    assert "Quit" not in terminal.expect(f"^status {status} restored$")
    assert terminal.modes() == modes


def test_a_stop_gives_the_terminal_back_until_fg(terminal, top):
    modes = terminal.modes()
    top.open("top")

    top.press("C-z")
    terminal.expect("Stopped")
    assert terminal.modes() == modes
    terminal.enter("fg")

    top.expect("q Quit")
    top.type("?")
    top.expect("Esc closes")


def test_it_leaves_when_the_terminal_goes_even_if_it_ignores_sighup(terminal):
    terminal.enter("(trap '' HUP; exec halter top)")
    terminal.expect("q Quit")
    pid = dashboard_pid()

    terminal.close()

    processes.wait_for(lambda: not processes.describe(pid), "the dashboard to end")


def test_a_terminal_that_cannot_be_drawn_on_is_an_error(terminal):
    terminal.enter('for type in dumb nonesuch; do TERM=$type halter top; echo "status $?"; done')

    terminal.expect(r"halter: .*'dumb'.*\nstatus 125\nhalter: .*'nonesuch'.*\nstatus 125")


def test_every_screen_survives_any_size(halter, terminal, top):
    job = halter.start_sh("--memory 64M --rule 'warn if write ./x'", ": >x; echo up; read _")
    top.open("top")

    for keys in ("", "\r", "3h", "?", "?e"):
        top.type(keys)
        for size in ((1, 1), (40, 10), (41, 37), (300, 11), (151, 40)):
            terminal.resize(*size)
            top.expect(r"\AN\Z" if size == (1, 1) else "halter|Keys|Limits")
    terminal.resize(39, 9)
    top.expect("Needs 40x10, has 39x9")
    terminal.resize(80, 24)

    top.expect(f"Change the job {job.id}")


def test_no_color_leaves_no_colour_and_the_background_is_never_painted(halter, terminal, top):
    job = halter.start_idle("--memory 64M")
    top.open("top")
    top.expect_selected(job.id)
    coloured = terminal.styled_screen()
    top.type("q")
    terminal.expect_prompt()

    top.open("top", variables="NO_COLOR=1")

    top.expect_selected(job.id)
    assert not re.search(COLOUR, terminal.styled_screen())
    assert re.search(COLOUR, coloured)
    assert len(re.findall(r"\x1b\[(?:\d+;)*4[0-8]", coloured)) == 2, "the title and the selection"


def test_the_c_locale_gets_only_ascii(halter, top):
    job = halter.start_sh("--name café --memory 32M --interval 100ms", ": >日本; hog 20; :")
    top.open("top", variables="LANG=C")

    screens = [top.expect(rf"{job.id} caf\? .*\[\|+ *2")]
    top.type("\rh?")
    screens.append(top.expect("Esc closes"))
    top.type("?F")
    screens.append(top.expect("` hog 20"))

    assert all(screen.isascii() for screen in screens)


def test_wide_and_combining_characters_line_up(halter, top):
    def columns(text):
        marks = sum(unicodedata.combining(character) > 0 for character in text)
        return len(text) - marks + sum(unicodedata.east_asian_width(c) == "W" for c in text)

    for name in ("plain", "日本語", "x日本語日本語日本語", "cafe\u0301"):
        halter.start_idle(f"--name {name}")

    top.open("top", (80, 24))

    rows = re.findall("(.*)running", top.expect("(running(.*\n)+.*){4}"))
    assert "日本語" in rows[1] and "cafe\u0301" in rows[3]
    assert len({columns(row) for row in rows}) == 1


def test_text_from_a_job_is_shown_escaped_everywhere(halter, top):
    job = halter.start("--name 'n\x1b[2J'", "sh", "-c", ': >"$0"; echo up; read _', "x\x1b[2J\ny")
    escaped = r"x\\x1b\[2J\\ny"

    top.open("top")

    top.expect(rf"{job.id} n\\x1b\[2J ")
    top.expect(rf"open .*{escaped} \(write\)")
    top.type("3\r")
    top.expect(f"PATH .*{escaped}")
    top.type("\rX")
    top.expect(rf"Kill the job .*n\\x1b\[2J.*\n.*{escaped}")
