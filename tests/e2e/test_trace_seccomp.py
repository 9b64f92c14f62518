"""`--trace seccomp`, for an ordinary user with no tracer."""

import json
import os
import re
import shlex
import socket

import pytest

from harness import processes
from harness.dashboard import Dashboard
from harness.halter import json_lines, pick
from harness.machine import AUTO_AS_USER
from harness.rules import notices, notices_of, rules, script

SECCOMP = "--trace seccomp"
ABSENT = "absent"


@pytest.fixture
def halter(make_halter):
    made = make_halter(AUTO_AS_USER)
    made.environment["HALTER_TRACER_SOCKET"] = f"{made.folder}/absent.sock"
    return made


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        yield listening.getsockname()[1]


@pytest.fixture
def receiver():
    with socket.socket(type=socket.SOCK_DGRAM) as bound:
        bound.bind(("127.0.0.1", 0))
        bound.setblocking(False)
        yield bound


def calls(job, kind, folder):
    """What was named within the folder, relative to it, each with its errno."""
    found = [e for e in job.events(kind) if (e["path"] or "").startswith(f"{folder}/")]
    return [(os.path.relpath(e["path"], folder), e.get("errno", ABSENT)) for e in found]


def python(halter, options, code):
    return halter.run(options, "/usr/bin/python3", "-ISc", code)


@pytest.mark.both_lanes
@pytest.mark.parametrize("program", ["filecalls", "filecalls32"])
def test_every_form_of_a_call_on_files_is_seen_without_its_result(halter, work, program):
    job = halter.sh(
        SECCOMP,
        f"mkdir d e; exec {program} creat d/a open d/a openat 3 d/a 1 openat2 3 d/a 0 open nothing"
        " rename d/a d/b renameat 3 d/b 3 d/c renameat2 3 d/c 3 d/e unlink e rmdir e unlinkat 3 d/e"
        " execve nothing execveat 4 true 3<. 4</usr/bin",
    ).ok()

    assert job["enforced"]["trace"] == "seccomp"
    assert calls(job, "open", work) == [("d/a", ABSENT)] * 4 + [("nothing", "ENOENT")]
    opens = job.events("open", path=f"{work}/d/a")
    assert pick(opens, "access") == ["write", "read", "write", "read"]
    assert pick(job.events("rename"), "to") == [f"{work}/d/{name}" for name in "bce"]
    assert calls(job, "delete", work) == [("e", "EISDIR"), ("e", ABSENT), ("d/e", ABSENT)]
    failed, last = job.events("exec")[-2:]
    assert (failed["errno"], failed["exe"]) == ("ENOENT", None)
    assert (last["exe"], last["argv"]) == ("/usr/bin/true", ["renamed", "two words", ""])
    assert [event for event in job.events() if event.get("errno", ABSENT) is None] == []


@pytest.mark.parametrize(
    "program, prefix", [("netcall", ""), ("netcall32", ""), ("netcall32", "socketcall-")]
)
def test_connects_and_addressed_sends_are_seen(halter, work, server, receiver, program, prefix):
    port = receiver.getsockname()[1]
    words = [
        f"{prefix}connect stream 127.0.0.1 {server}",
        f"{prefix}connect stream {work}/no.sock 0",
    ]
    words += [f"{prefix}send{form} datagram 127.0.0.1 {port}" for form in ("to", "msg", "mmsg")]

    job = halter.run(SECCOMP, program, *" ".join(words).split()).ok()

    events = job.events("connect")
    assert pick(events, "protocol", "address", "port", "call") == [
        ("tcp", "127.0.0.1", server, "connect"),
        ("unix", f"{work}/no.sock", None, "connect"),
        *[("udp", "127.0.0.1", port, "send")] * 3,
    ]
    assert [event.get("errno", ABSENT) for event in events] == [ABSENT, "ENOENT", *[ABSENT] * 3]


@pytest.mark.parametrize("options", [SECCOMP, "--sandbox --write ."], ids=["bare", "sandboxed"])
def test_paths_are_the_real_files_as_the_job_sees_them(halter, work, options):
    job = halter.sh(
        options,
        'mkdir a a/b; : >a/f; ln -s a/b rel; ln -s "$PWD/a" abs; ln -s a/new dangling; cd rel;'
        " filecalls open ../f open ../../abs/f open ../../rel/../f open /dev/stdin"
        " open /proc/self/cwd/../f open /dev/fd/0 creat ../../dangling unlink ../../abs/new"
        " unlink ../../rel <../f; exec filecalls open /proc/self/status",
    ).ok()

    assert job["enforced"]["trace"] == "seccomp"
    assert calls(job, "open", work) == [("a/f", ABSENT)] * 8 + [("a/new", ABSENT)]
    assert calls(job, "delete", work) == [("a/new", ABSENT), ("rel", ABSENT)]
    status = job.events("open")[-1]
    assert status["path"].split("/")[1::2] == ["proc", "status"] and "errno" not in status


def test_no_review_shows_an_unknown_result_as_success_or_failure(halter, work):
    halter.run(f"{SECCOMP} --name idle", "true").ok()
    job = halter.run(SECCOMP, "filecalls", "creat", "made", "open", "nothing").ok()["id"]
    made = f"{work}/made"

    assert f"{made} (write) = ?" in halter.output("events", job)
    failed = json_lines(halter.output("events", job, "--failed", "--json"))
    assert pick(failed, "path") == [f"{work}/nothing"]
    rows = halter.output("query", job, "--json", f"SELECT errno FROM events WHERE path = '{made}'")
    assert json.loads(rows) == {"errno": "unknown"}
    assert f"{made} (result unknown)" in halter.output("show", job)
    assert f"{made} (result unknown)" in halter.output("export", job, "--format", "html")
    differences = json_lines(halter.call("diff", "idle", job, "--json").stdout)
    assert [row["failed"] for row in differences if row["subject"] == made] == [None]
    assert "may only have been tried" in halter.output("learn", job)
    halter.output("verify", job)


def test_the_dashboard_marks_what_may_not_have_happened(halter, terminal):
    job = halter.start(SECCOMP, "filecalls", "creat", "made", "wait")
    top = Dashboard(terminal)

    top.open(f"top {job.id}")

    top.expect(r"made \(write\) = \?")
    job.finish().ok()


@pytest.mark.both_lanes
def test_the_tree_has_subshells_scripts_and_exits(halter):
    path = script(halter, "tool", "#!/bin/sh -e\nexit 3\n")

    job = halter.sh(SECCOMP, "(tool one; true); exit 4").expect("failed", 4)

    shell, subshell, tool = json_lines(halter.output("tree", job["id"], "--json"))
    assert pick([subshell, tool], "parent") == [shell["id"], subshell["id"]]
    assert tool["argv"] == ["/bin/sh", "-e", str(path), "one"]
    assert (shell["exit_code"], len(job.events("exit"))) == (4, 3)
    # Before Linux 6.15, a status that the parent has collected is gone.
    assert tool["exit_code"] in (3, None)


def test_threads_are_reported_by_their_process(halter, work):
    code = "import threading as t; [t.Thread(target=open, args=('f', 'w')).start() for _ in 'abc']"

    job = python(halter, SECCOMP, code).ok()

    assert pick(job.events("open", path=f"{work}/f"), "pid") == [job["pid"]] * 3


def test_what_is_out_of_sight_is_a_gap(halter):
    hide = "import ctypes; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); open('f', 'w'); open('f')"

    hidden = python(halter, SECCOMP, hide).ok()
    ring = halter.run(SECCOMP, "filecalls", "io_uring_setup").ok()
    ruled = python(halter, f"{SECCOMP} {rules('kill if write ./f')}", hide)

    [gap] = hidden.events("gap")
    assert "could not be read" in gap["reason"] and gap["reason"] in hidden.degraded
    assert pick(hidden.events("open")[-2:], "path", "truncated") == [(None, True)] * 2
    assert "io_uring" in ring.events("gap")[0]["reason"]
    ruled.expect("rule", 137)


@pytest.mark.both_lanes
def test_a_rule_picks_seccomp_and_holds_through_a_symlink(halter):
    halter.shell("mkdir ~/.ssh; : >~/.ssh/id; ln -s ~/.ssh keys")
    rule = rules("kill if open ~/.ssh/**")

    halter.run(rule, "filecalls", "open", "keys/nothing").ok()
    job = halter.run(rule, "filecalls", "open", "keys/id").expect("rule", 137)

    assert f"tried to open {halter.folder}/.ssh/id" in job["reason"]
    assert notices_of("rest on seccomp", job.stderr)


def test_a_search_of_path_is_not_taken_for_programs_that_ran(halter, work):
    halter.shell("mkdir plain; : >plain/true")
    search = f"env PATH=/nowhere:{work}/plain:/usr/bin true"
    rule = rules("kill if exec true over 1/1h")

    job = halter.sh(f"{SECCOMP} {rule}", search).ok()

    assert [e.get("errno", ABSENT) for e in job.events("exec")[-3:]] == ["ENOENT", "EACCES", ABSENT]
    assert (
        halter.call("simulate", job["id"], "--rule", "kill if exec true over 1/1h").returncode == 0
    )
    assert halter.call("simulate", job["id"], "--rule", "kill if exec true").returncode != 0
    halter.sh(f"{SECCOMP} {rule}", f"{search}; {search}").expect("rule", 137)


def test_deny_if_connect_holds_and_states_its_race(halter, server, receiver):
    port = receiver.getsockname()[1]
    rule = f"deny if connect 127.0.0.1:{port}"
    sends = [f"{call} datagram 127.0.0.1 {port}" for call in ("connect", "sendto", "sendmmsg")]

    job = halter.sh(
        rules(rule),
        f"netcall {' '.join(sends)} connect stream 127.0.0.1 {server}; filecalls io_uring_setup",
    )

    assert job.stdout.splitlines() == ["EPERM"] * 3 + ["ok"]
    assert notices_of(rule, job.stderr) and "second thread" in job.degraded
    assert "io_uring_setup: Function not implemented" in job.stderr
    with pytest.raises(BlockingIOError):
        receiver.recv(1)


def test_a_plain_job_is_only_told_of_it(halter):
    job = halter.run("", "true").ok()
    required = halter.run("--require trace", "true").expect("error", 125)

    assert job["enforced"]["trace"] == "none"
    assert notices_of(SECCOMP, job.stderr) and SECCOMP in required.stderr
    assert notices(halter.run(f"{SECCOMP} --require trace", "true").ok().stderr) == []


@pytest.mark.both_lanes
def test_a_live_job_takes_new_rules_and_more_commands(halter, work, server):
    job = halter.start_idle(SECCOMP)
    threads = f"/proc/{job.supervisor_pid}/task"
    halter.output("set", job.id, "--rule", "deny if exec id", "--rule", "deny if connect *:*")
    before = len(os.listdir(threads))

    denied = halter.call("exec", job.id, "--", "id")
    refused = halter.output(
        "exec", job.id, "--", "netcall", "connect", "stream", "127.0.0.1", server
    )
    halter.output("exec", job.id, "--", "filecalls", "creat", "later")

    assert (denied.returncode, refused.strip()) == (137, "EPERM")
    processes.wait_for(lambda: len(os.listdir(threads)) == before, "the listeners' threads to end")
    assert calls(job.finish().ok(), "open", work) == [("later", ABSENT)]


def test_kept_leftovers_can_still_open_and_run(halter, work):
    halter.shell("mkfifo go")

    halter.sh(
        f"{SECCOMP} --leftovers keep", "(read _ <go; touch done) >/dev/null 2>&1 </dev/null &"
    ).ok()
    (work / "go").write_text("\n")

    processes.wait_for((work / "done").exists, "the leftover's file")


def test_a_nested_job_says_what_it_lacks_and_the_outer_one_sees_it(halter, work):
    outer = halter.sh(
        SECCOMP, f"halter run {rules('kill if open /x')} true; halter run filecalls creat inner"
    ).ok()

    assert f"the job around this one, {outer['id']}" in outer.stderr
    assert "could never fire" in outer.stderr
    assert ("inner", ABSENT) in calls(outer, "open", work)


def test_a_running_process_cannot_be_put_under_it(halter):
    sleeper = processes.spawn(halter.as_account("filecalls", "wait"), **halter.spawn_options())
    sleeper.stdout.readline()

    done = halter.call("attach", "--trace", "seccomp", sleeper.pid)

    assert done.returncode == 125 and "already running" in done.stderr
    assert sleeper.poll() is None


@pytest.mark.both_lanes
def test_signals_lose_and_repeat_no_call_that_is_restarted(halter):
    job = halter.run(SECCOMP, "ticking", "restart", 2000, 2000, "/dev/null").ok()

    interrupted, signals, _ = map(int, job.stdout.split())
    assert (interrupted, job["events"]["open"], job["events"]["gaps"]) == (0, 2000, 0)
    assert signals > 0


def test_signals_fail_no_listing_of_a_folder(halter, work):
    code = """
import os, signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
for _ in range(5000): os.listdir()
signal.setitimer(signal.ITIMER_REAL, 0)
os.open(".", os.O_TMPFILE | os.O_WRONLY)
try: os.open("new", os.O_CREAT | os.O_DIRECTORY)
except OSError: pass
"""

    job = python(halter, f"{SECCOMP} {rules('kill if open /nothing')}", code).ok()

    assert pick(job.events("open", path=str(work)), "access") == ["write"]
    assert calls(job, "open", work) == [("new", ABSENT)]
    assert "listing of a folder" in job.degraded


def test_a_program_that_only_the_job_can_reach_is_not_taken_to_have_failed(halter, work):
    halter.shell("mkdir shut; cp /usr/bin/true shut/tool; chmod 0 shut")
    options = f"{SECCOMP} {rules('kill if exec tool now')}"

    barred = halter.run(options, "env", "shut/tool", "now").expect("failed", 126)
    reached = halter.run(options, "unshare", "-r", "shut/tool", "now")
    denied = halter.run(rules("deny if exec id"), "unshare", "-r", "shut/tool")
    halter.shell("chmod 700 shut")

    assert calls(barred, "exec", work) == calls(denied, "exec", work) == [("shut/tool", "EACCES")]
    assert calls(reached.expect("rule", 137), "exec", work) == [("shut/tool", ABSENT)]
    assert "no right to look" in reached.events("gap")[0]["reason"]
    assert denied.status == 126


def test_doctor_sees_when_the_trace_would_be_blind(halter):
    halter.shell('cp "$(command -v halter)" unreadable; chmod 111 unreadable')

    checks = json.loads(halter.shell("./unreadable doctor --json").stdout)["checks"]

    [check] = [check for check in checks if check["name"] == "seccomp"]
    assert not check["ok"] and "ptrace" in check["remedy"]


def test_calls_that_signals_fail_are_counted(halter):
    job = halter.run(SECCOMP, "ticking", "interrupt", 500, 3000, "/dev/null").ok()

    failed = int(job.stdout.split()[0])
    counted = re.search(r"interrupted (\d+)", job.degraded)
    assert job["events"]["open"] == 3000 - failed
    # Those after the last call that was received leave no trace.
    assert failed - 10 <= (int(counted[1]) if counted else 0) <= failed


def test_names_that_lead_nowhere_have_the_kernels_own_error(halter):
    halter.shell(": >file; ln -s loop loop; mkdir folder")
    code = f"""
import errno, os
for name, flags, folder in [
    ("loop", 0, None), ("", 0, None), ("x" * 5000, 0, None), ("file", 0, 99), ("file/", 0, None),
    ("no/new", {os.O_CREAT}, None), ("file", {os.O_CREAT | os.O_EXCL}, None), ("folder", 1, None),
]:
    try: os.open(name, flags, dir_fd=folder)
    except OSError as error: print(errno.errorcode[error.errno])
"""

    job = python(halter, SECCOMP, code).ok()

    assert pick(job.events("open")[-8:], "errno") == job.stdout.split()


def test_exits_are_seen_when_descriptors_run_short(halter):
    crowd = "for i in $(seq 60); do sh -c 'echo; read _ <&3' & done"
    line = f"mkfifo go; exec 3<>go; {crowd} | {{ head -60 >/dev/null; seq 60 | tr -d 0-9 >&3; }}"

    done = halter.shell(f"ulimit -n 80; halter run {SECCOMP} -- sh -c {shlex.quote(line)}")

    assert done.returncode == 0, done.stderr
    assert set(pick(halter.events("last", "exec"), "pid")) <= set(
        pick(halter.events("last", "exit"), "pid")
    )


def test_the_sandboxs_proxy_knows_who_connected(halter, server):
    connect = ["netcall", "connect", "stream", "127.0.0.1", server]

    job = halter.run(f"--allow-net localhost:{server}", *connect).ok()

    assert job["enforced"]["trace"] == "seccomp"
    assert pick(job.events("connect"), "port", "pid") == [(server, job["pid"])]


def test_a_flood_is_whole_and_ends_at_its_timeout(halter):
    flood = "filecalls flood /dev/null"

    whole = halter.sh(SECCOMP, f"{flood} 5000 | {flood} 5000 | {flood} 5000").ok()
    endless = halter.sh(f"{SECCOMP} --timeout 300ms", f"{flood} 999999999 | {flood} 999999999")

    assert len(whole.events("open", comm="filecalls")) == 15000
    endless.expect("timeout", 124).assert_nothing_left()
