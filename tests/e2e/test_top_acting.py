"""Acting on jobs from the dashboard."""

import pytest

from harness import processes
from harness.dashboard import Dashboard
from harness.halter import MIB


@pytest.fixture
def top(terminal):
    return Dashboard(terminal)


def test_a_kill_needs_a_yes(halter, top):
    job = halter.start_idle("--name victim")
    top.open("top")
    top.expect_selected("victim")

    for refusal in ("n", "Enter", "Escape"):
        top.type("x")
        top.expect(f"Kill the job {job.id}")
        top.press(refusal)
        top.expect("q Quit")
    assert job.events("action") == []
    top.confirm("x")

    top.expect("Killed the job victim")
    top.expect("victim +killed")
    job.finish().expect("killed", 137)


def test_a_question_stays_with_its_job_when_the_selection_moves(halter, top):
    asked = halter.start_idle("--name asked")
    top.open("top")
    top.expect_selected("asked")
    top.type("Fx")
    top.expect(f"Kill the job {asked.id}")

    other = halter.start_idle("--name other")
    top.expect_selected("other")
    top.type("y")

    top.expect("asked +killed")
    other.finish().ok()


def test_a_command_that_fails_says_why(halter, top):
    job = halter.start_idle()
    top.open("top")
    top.expect_selected(job.id)
    top.type("x")
    top.expect("Kill the job")

    job.finish().ok()
    top.type("y")

    top.expect(f"halter: job {job.id} has finished")


def test_the_screen_goes_on_while_a_kill_waits_out_its_grace(halter, top):
    job = halter.start_sh("--grace 1h", "trap '' TERM; echo up; read _")
    top.open("top")
    top.expect_selected(job.id)

    top.confirm("x")
    top.expect(r"kill \d+s ago")
    top.type("?")

    top.expect("Esc closes")
    assert job.show()["state"] == "running"


def test_one_process_is_killed_and_the_job_goes_on(halter, top):
    job = halter.start_sh("--interval 100ms", 'echo up; sleep 99; echo "after $?"; read _')
    top.open(f"top {job.id}")
    top.expect(r"0% .* └ sleep 99")

    top.type("jx")
    top.expect(r"Kill process \d+ and its descendants\?.*\n.*sleep 99")
    top.type("y")

    assert job.read_line() == "after 137"
    top.expect("SIGKILL +└ sleep 99")
    job.send_line()
    job.finish().ok()


def test_freeze_and_thaw(halter, top):
    job = halter.start_idle("--name cold")
    top.open("top")
    top.expect_selected("cold")

    top.type("f")
    top.expect(r"cold +frozen(.*\n)+.*t Thaw")
    assert job.show()["state"] == "frozen"
    top.type("t")

    top.expect("cold +running")
    job.finish().ok()


def test_limits_and_rules_are_changed_and_a_mistake_is_named(halter, top):
    job = halter.start_idle("--memory 64M")
    top.open("top")
    top.expect("/64M")

    top.answer("e", "memory 1G")
    top.expect("'memory' is not an option")
    top.answer("\x15", "--memory lots")
    top.expect("halter: .*'lots' is not a size")
    top.answer("e", "--memory 128M --rule 'kill if idle > 1h'")

    top.expect("/128M")
    shown = job.show()
    assert (shown["limits"], shown["rules"]) == ({"memory": 128 * MIB}, ["kill if idle > 1h"])


@pytest.fixture
def picked(halter, top):
    """A process of the test's own, at the question whether to attach to it."""
    name = f"own{halter.folder.name}"
    process = processes.spawn([name, "99"], executable="/bin/sleep")
    top.open("top")
    top.type("a")
    top.expect("Attach to a process")
    top.answer("\\", name)
    top.expect_selected(rf"\b{process.pid} root .*{name} 99")
    top.press("Enter")
    top.expect(f"Adopt process {process.pid} ")
    return process


def test_a_process_of_the_host_is_attached_and_detached(halter, top, picked):
    top.type("--name adoptee --timeout 1h\r")

    top.expect_selected("adoptee +running")
    assert halter.show("adoptee")["adopted"] == f"pid {picked.pid}"
    top.confirm("d")
    top.expect("adoptee +detached")
    top.expect(f"{picked.pid} .* let go ")
    assert picked.poll() is None


def test_a_process_that_has_ended_since_it_was_picked_is_not_attached(halter, top, picked):
    picked.kill()
    picked.wait()

    top.press("Enter")

    top.expect(f"process {picked.pid} has ended")
    assert halter.job_ids() == set()


def test_a_stray_word_among_the_options_adopts_no_other_process(halter, top, picked):
    other = processes.spawn(["sleep", "99"])

    for typed in ("--name worker", "--name=worker", "--best-effort"):
        top.answer("\x15", f"{typed} {other.pid}")
        top.expect(f"(?s){typed} {other.pid}.*'{other.pid}' is not an option")
    top.answer("\x15", "--help")

    top.expect("'--help' is not an option")
    assert halter.job_ids() == set()


def test_a_paste_is_text_and_never_keys(halter, terminal, top):
    job = halter.start_idle()
    top.open("top")
    top.expect_selected(job.id)
    top.press("C-z")
    terminal.expect("Stopped")
    terminal.enter("fg")
    top.expect_selected(job.id)
    top.type("?")
    top.expect("Esc closes")
    top.type("?")
    top.expect_gone("Esc closes")

    terminal.paste("fq")
    top.expect("Pasted text is ignored")
    top.type("e")
    terminal.paste("--pids 77\n--cpu 5%\n")

    top.expect("> --pids 77 --cpu 5%")
    assert (job.show()["state"], job.show()["limits"]) == ("running", {})
    job.finish().ok()


def test_the_list_of_the_hosts_processes_keeps_up(halter, top):
    name = f"own{halter.folder.name}"
    first = processes.spawn([name, "98"], executable="/bin/sleep")
    top.open("top")
    top.type("a")
    top.answer("\\", name)
    top.expect_selected(f"{name} 98")

    processes.spawn([name, "99"], executable="/bin/sleep")
    top.expect(f"{name} 99")
    top.expect_selected(f"{name} 98")
    first.kill()

    top.expect_gone(f"{name} 98")


def test_typing_ahead_does_not_answer_the_question_that_it_raises(halter, top):
    job = halter.start_idle()
    top.open("top")
    top.expect_selected(job.id)

    top.type("proxy")

    top.expect(f"Kill the job {job.id}")
    top.type("n?")
    top.expect("Esc closes")
    job.finish().ok()


def test_the_key_for_a_process_never_offers_the_whole_job(halter, top):
    job = halter.start_idle()
    top.open(f"top {job.id}")
    top.answer("\\", "gone")
    top.expect("Nothing matches")

    top.type("x")

    top.expect("No process is selected")


def test_what_an_action_writes_to_the_same_terminal_is_cleared_away(halter, terminal, top):
    terminal.enter("sleep 99 & halter attach -d --name near $!")
    top.open("top near")
    top.expect_selected("% .* sleep 99")

    top.confirm("x")

    top.expect(r"\A halter +near (.*\n)+ Killed process .*\n.*q Quit\Z")
