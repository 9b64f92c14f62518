"""The dashboard's overview, and finding one's way in it, on a real terminal."""

import os
import re

import pytest

from harness import processes
from harness.dashboard import WHEEL_DOWN, Dashboard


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


@pytest.mark.parametrize("size", [(80, 24), (200, 60)])
def test_the_overview_has_the_host_and_all_of_a_jobs_figures(halter, terminal, size):
    options = "--name full --memory 64M --cpu 50% --timeout 1h --rule 'warn if write ./x'"
    job = halter.start_sh(options, ": >x; hog 40")
    top = Dashboard(terminal)

    top.open("top", size)

    top.expect(r"CPU \[.*\d%\] MEM \[.*\d[MG]/[\d.]+[MGT]\] PRESSURE cpu \S+ mem \S+ io \S+")
    top.expect(rf"{job.id} full +running +\[.*%/50%\].*\[█+ ?4[\d.]+M/64M\].* 2 +\d+ .*59m\d+s")
    top.expect(r"[▁-▇] .* [▁-▇]+ .*warn \d+s ago")


def test_with_no_jobs_the_screen_says_how_to_start_one(terminal):
    top = Dashboard(terminal)

    top.open("top", (80, 24))

    top.expect(r"halter run .*-- COMMAND")
    top.type("x")
    top.expect("No job is selected")


def test_finished_jobs_stay_with_their_verdicts_however_short_they_were(halter, terminal):
    old = halter.run("--name old", "true")
    os.utime(old["record"], (0, 0))
    halter.run("--name before --timeout 10ms", "sleep", "9")
    job = halter.start_idle("--name watched")
    top = Dashboard(terminal)
    top.open("top")
    top.expect("watched +running")

    halter.run("--name brief", "false")
    job.finish().ok()

    screen = top.expect_order("brief +failed", "watched +ok", "before +timeout")
    assert old["id"] not in screen


def test_a_job_whose_supervisor_dies_is_shown_as_lost(halter, terminal):
    job = halter.start_idle("--name orphan")
    top = Dashboard(terminal)
    top.open("top")
    top.expect("orphan +running")

    processes.kill(job.supervisor_pid)

    top.expect("orphan +lost")


def test_a_damaged_record_is_named_and_hides_no_other(halter, terminal):
    job = halter.start_idle()
    (halter.state / "damaged0.db").write_text("not a database\n" * 100)
    top = Dashboard(terminal)

    top.open("top")

    top.expect(r"damaged0\.db")
    top.expect(job.id)


@pytest.fixture
def top_of_three(halter, terminal):
    for name, mebibytes in (("cherry", 20), ("apple", 10), ("berry", 30)):
        halter.start(f"--name {name} --interval 100ms", "hog", mebibytes)
    top = Dashboard(terminal)
    top.open("top")
    top.expect_order(r"cherry.* 2\d\S*M", r"apple.* 1\d\S*M", r"berry.* 3\d\S*M")
    return top


def test_jobs_can_be_sorted_searched_and_filtered(top_of_three):
    top = top_of_three

    top.type("ss")
    top.expect_order("by NAME", "apple", "berry", "cherry")
    top.type("r")
    top.expect_order("reversed", "cherry", "berry", "apple")
    top.type("/app")
    top.expect_selected("apple")
    top.type("\x15rry\r")
    top.expect_selected("cherry")
    top.type("n")
    top.expect_selected("berry")
    top.type("/zzz")
    top.expect("no match")
    top.type("\r\\ERR")
    assert "apple" not in top.expect_order("filter: ERR", "cherry", "berry")
    top.press("Escape")
    top.expect("apple +running")


def test_the_mouse_sorts_selects_scrolls_and_presses_the_footer(top_of_three):
    top = top_of_three

    top.mouse("RSS/LIMIT")
    top.expect_order("berry +running", "cherry +running", "apple +running")
    top.mouse("cherry")
    top.expect_selected("cherry")
    top.mouse("cherry", WHEEL_DOWN)
    top.expect_selected("apple")
    top.mouse("apple")
    top.expect(r"halter +apple")
    top.mouse("Back")
    top.expect("Jobs .*3 live")


def test_following_selects_each_new_job(halter, terminal):
    halter.start_idle("--name first")
    top = Dashboard(terminal)
    top.open("top")
    top.type("F")
    top.expect("following")

    halter.start_idle("--name second")

    top.expect_selected("second")


def test_a_pause_holds_the_overview_until_it_goes_live_again(halter, terminal):
    job = halter.start_idle("--name first")
    top = Dashboard(terminal)
    top.open("top")
    top.type(" ")
    top.expect("PAUSED")

    job.finish().ok()
    halter.start_idle("--name second")
    # The details are of the record as it is now, so the dashboard has seen the end.
    for _ in processes.polls():
        top.type("i")
        finished = "VERDICT" in top.expect("STARTED")
        top.type("i")
        screen = top.expect_gone("STARTED")
        if finished:
            break

    assert finished and re.search("first +running", screen) and "second" not in screen
    top.type("F")
    top.expect_order("LIVE", "second +running", "first +ok")


def test_the_help_has_every_key_of_the_footer(halter, terminal):
    halter.start_idle()
    top = Dashboard(terminal)
    top.open("top", (200, 60))
    footer = top.expect("x Kill").split("\n")[-1]
    keys = re.findall(r"(?:^ |  )(\S+) [A-Z]", footer)

    top.type("?")

    boxed = " ".join(re.findall("│(.*)│", top.expect("Esc closes"))).split()
    assert len(keys) > 8 and set(keys) <= set(boxed)


def test_without_a_terminal_it_prints_one_snapshot(halter, two_jobs):
    snapshot = halter.output("top")

    for name, job in two_jobs.items():
        assert re.search(f"{job.id}.*{name}", snapshot)
    assert "\x1b" not in snapshot
