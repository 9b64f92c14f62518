"""The dashboard, on a real terminal."""

import re

import pytest

from harness import processes


@pytest.fixture
def two_jobs(halter):
    """Each opens a file that appears nowhere in its command line, and so only in its events."""
    jobs = {}
    for name in ("alpha", "beta"):
        jobs[name] = halter.start_sh(f"--name {name} --env N={name}", ": >$N.txt; echo up; read _")
    return jobs


def shown_file(terminal, other_than=None):
    for _ in processes.polls():
        shown = set(re.findall(r"(alpha|beta)\.txt", terminal.screen()))
        if len(shown) == 1 and shown != {other_than}:
            return shown.pop()
    raise AssertionError(terminal.screen())


def test_a_job_has_a_row_with_its_use_against_its_limits(halter, terminal):
    job = halter.start_sh("--name busy --memory 256M --cpu 40%", "hog 100 & spin 60000")

    terminal.enter("halter top")

    row = rf"{job.id}.*busy"
    terminal.expect(rf"{row}.*\b[1-4]\d(\.\d)?%.*\b40(\.0)?%")
    terminal.expect(rf"{row}.*\b10\d(\.\d+)? ?M.*\b256(\.0+)? ?M")
    [hog] = [process for process in processes.descendants(job.pid) if process.comm == "hog"]
    terminal.expect(rf"\b{hog.pid}\b.*hog")


def test_new_jobs_and_their_events_appear_live(halter, terminal):
    terminal.enter("halter top")
    terminal.expect(r"(?i)no .*jobs")

    job = halter.start_sh("--env N=later", "echo up; read _; : >$N.txt; read _")
    terminal.expect(job.id)
    job.send_line()

    terminal.expect(r"later\.txt")


@pytest.mark.parametrize("down, up", [("Down", "Up"), ("j", "k")])
def test_keys_select_whose_events_are_shown(terminal, two_jobs, down, up):
    terminal.enter("halter top")
    first = shown_file(terminal)

    terminal.press(down)
    second = shown_file(terminal, other_than=first)
    terminal.press(up)

    assert shown_file(terminal, other_than=second) == first


@pytest.mark.parametrize("name", ["alpha", "beta"])
def test_a_named_job_starts_selected(terminal, two_jobs, name):
    terminal.enter(f"halter top {name}")

    assert shown_file(terminal) == name


def test_q_quits_and_restores_the_terminal(halter, terminal):
    job = halter.start_idle()
    terminal.enter('before=$(stty -g); halter top; echo "status $?"; [ $before = $(stty -g) ]')
    terminal.expect(job.id)

    terminal.press("q")

    assert job.id not in terminal.expect("^status 0$")
    terminal.enter('echo "restored $?"')
    terminal.expect("^restored 0$")
    job.finish().ok()


def test_the_dashboard_survives_a_tiny_terminal(halter, terminal):
    job = halter.start_idle()
    terminal.enter("halter top")
    terminal.expect(job.id)

    terminal.resize(6, 2)
    processes.wait_for(lambda: job.id not in terminal.screen(), "the small screen")
    terminal.resize(120, 40)

    terminal.expect(job.id)


def test_a_job_cannot_write_escape_sequences_to_the_dashboard(halter, terminal):
    halter.start_sh("", r": >$(printf 'x\033[2Jy'); echo up; read _")

    terminal.enter("halter top")

    terminal.expect(r"x\\x1b\[2Jy")


def test_without_a_terminal_it_prints_one_snapshot(halter, two_jobs):
    snapshot = halter.output("top")

    for name, job in two_jobs.items():
        assert re.search(f"{job.id}.*{name}", snapshot)
    assert "\x1b" not in snapshot
