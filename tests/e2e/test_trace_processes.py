"""exec and exit events."""

import shutil
import signal

import pytest

from harness.halter import pick
from harness.machine import Driver, every_driver, on_drivers

pytestmark = pytest.mark.both_lanes

both_widths = pytest.mark.parametrize("program", ["filecalls", "filecalls32"])
ARGV_OF_FILECALLS = ["renamed", "two words", ""]

# The shell stays as the namespace's init, so that halter is an ordinary process in it.
IN_PID_NAMESPACE = Driver(
    "pid-namespace",
    None,
    None,
    prefix=("unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", '"$@"; exit $?', "sh"),
)


@every_driver
def test_the_trace_holds_the_job_from_its_first_instruction_and_nothing_else(halter, programs):
    job = halter.run("", "filecalls", "open", "/etc/passwd").ok()

    assert pick(job.events(), "kind", "pid", "comm") == [
        (kind, job["pid"], "filecalls") for kind in ("exec", "open", "exit")
    ]
    assert job.events("exec")[0]["path"] == f"{programs}/filecalls"
    assert [job["events"][key] for key in ("exec", "open", "connect", "lost")] == [1, 1, 0, 0]


def test_exec_gives_the_name_called_the_file_run_the_arguments_and_the_folder(halter, work):
    (work / "inner").mkdir()
    (work / "alias").symlink_to("/usr/bin/true")

    job = halter.sh("", "cd inner; ../alias 'two words' '' é; true").ok()
    shell, alias = job.events("exec")

    assert (alias["path"], alias["exe"]) == (f"{work}/alias", "/usr/bin/true")
    assert alias["argv"] == ["../alias", "two words", "", "é"]
    assert (alias["cwd"], alias["errno"], alias["truncated"]) == (f"{work}/inner", None, False)
    assert alias["ppid"] == shell["pid"] == job["pid"]


def test_a_script_is_recorded_under_its_own_path(halter, work):
    (work / "script").write_text("#!/bin/sh\n")
    (work / "script").chmod(0o755)

    [event] = halter.run("", "./script", "argument").ok().events("exec")

    assert event["path"] == f"{work}/script"
    assert event["argv"][-2:] == ["./script", "argument"]


@both_widths
def test_failed_execs_are_recorded_with_their_errors(halter, work, program):
    (work / "data").touch()

    job = halter.sh(
        "", f"exec {program} execve missing execve data execveat 3 absent execve /bin/true 3</usr"
    ).ok()
    events = job.events("exec")[2:]

    assert pick(events, "path", "errno") == [
        (f"{work}/missing", "ENOENT"),
        (f"{work}/data", "EACCES"),
        ("/usr/absent", "ENOENT"),
        ("/bin/true", None),
    ]
    assert pick(events, "argv") == [ARGV_OF_FILECALLS] * 4


@both_widths
def test_execveat_names_the_file_and_not_the_descriptor(halter, program):
    script = f"{program} execveat 3 true 3</usr/bin; {program} execveat 3 '' 3</usr/bin/true"

    events = halter.sh("", script).ok().events("exec", argv=ARGV_OF_FILECALLS)

    assert pick(events, "path", "exe", "errno") == [("/usr/bin/true", "/usr/bin/true", None)] * 2


@pytest.mark.parametrize(
    "arguments", [["x" * 60000], [f"{n:09}" for n in range(6000)]], ids=["one-long", "many"]
)
def test_long_arguments_are_kept_whole(halter, arguments):
    [event] = halter.run("", "true", *arguments).ok().events("exec")

    assert (event["argv"] == ["true", *arguments], event["truncated"]) == (True, False)


def test_arguments_beyond_the_bound_are_cut_and_flagged(halter):
    command = ["true", "x" * 50000, "y" * 50000, "z"]

    [event] = halter.run("", *command).ok().events("exec")
    kept = " ".join(event["argv"])

    assert event["truncated"] is True
    assert 65000 < len(kept) <= 65536
    assert " ".join(command).startswith(kept)


def test_exit_gives_the_status_or_the_signal_and_the_cpu_time(halter):
    job = halter.sh("", "spin 300; sh -c 'kill -TERM $$'; exit 7")
    exits = job.events("exit")

    assert pick(exits, "exit_code", "signal") == [(0, None), (None, signal.SIGTERM), (7, None)]
    assert 0.25 <= exits[0]["cpu_seconds"] < 2
    assert exits[0]["peak_rss_bytes"] > 0


def test_threads_are_part_of_their_process(halter):
    script = """if True:
        import os, threading
        reader = threading.Thread(target=lambda: open("/etc/group").close())
        reader.start()
        reader.join()
        threading.Thread(target=lambda: os.execv("/usr/bin/cat", ["cat", "/etc/passwd"])).start()
    """
    job = halter.run("", "python3", "-c", script).ok()
    events = job.events()

    assert set(pick(events, "pid")) == {job["pid"]}
    assert {"/etc/group", "/usr/bin/cat", "/etc/passwd"} <= {event.get("path") for event in events}
    assert pick([e for e in events if e["kind"] == "exit"], "comm", "exit_code") == [("cat", 0)]


def test_an_orphan_in_a_new_session_is_still_traced(halter):
    job = halter.sh("--leftovers wait", "(setsid filecalls open /etc/passwd &)").ok()

    assert job.events("open", comm="filecalls", path="/etc/passwd")


@on_drivers(IN_PID_NAMESPACE)
def test_pids_are_those_of_halters_own_namespace(halter):
    job = halter.sh("--memory 256M", "ps -C ps -o pid= -o ppid=; true").ok()
    pid, ppid = map(int, job.stdout.split())

    assert pick(job.events("exec", comm="ps"), "pid", "ppid") == [(pid, ppid)]
    assert job["pid"] == ppid < 20


def test_pids_stay_halters_when_the_job_makes_a_namespace(halter):
    job = halter.run("", "unshare", "--pid", "--fork", "readlink", "/proc/self").ok()

    assert pick(job.events("exec", comm="readlink"), "pid") == [int(job.stdout)]


def test_a_program_that_deletes_itself_is_still_named(halter, programs, work):
    shutil.copy(programs / "filecalls", work / "brief")

    [event] = halter.run("", "./brief", "unlink", "brief").ok().events("exec")

    assert (event["path"], event["exe"]) == (f"{work}/brief", f"{work}/brief")
