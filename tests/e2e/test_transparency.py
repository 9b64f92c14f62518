"""A job sees, and is seen by, its caller as it would be without halter."""

import os
import shlex
import signal

import pytest

from harness import processes
from harness.machine import every_driver

PROCESS_STATE = (
    "grep -E '^(SigIgn|SigBlk|Umask|NoNewPrivs|Seccomp|Cpus_allowed):' /proc/self/status"
)


def assert_same_under_halter(halter, setup, command):
    bare = halter.shell(f"{setup} {command}")
    supervised = halter.shell(f"{setup} halter run -- {command}")

    assert (bare.returncode, bare.stderr) == (0, "")
    assert (supervised.returncode, supervised.stdout, supervised.stderr) == (0, bare.stdout, "")


def test_the_three_streams_pass_through(halter):
    data = bytes(range(14, 256)).decode(errors="surrogateescape") * 5000
    job = halter.sh("", "cat; echo err >&2", input=data).ok()

    assert (job.stdout == data, job.stderr) == (True, "err\n")


def test_unread_input_is_left_for_the_next_reader(halter):
    assert halter.shell("seq 3 | { halter run -- true; cat; }").stdout == "1\n2\n3\n"


def test_a_closed_pipe_ends_the_writer_with_sigpipe(halter):
    done = halter.shell('halter run -- yes | head -1; echo "${PIPESTATUS[0]}"')

    assert done.stdout == "y\n141\n"


def test_the_reader_sees_the_end_as_soon_as_the_job_closes_its_output(halter):
    job = halter.start_sh("", "echo ready; exec >&-; cat >/dev/null")

    assert job.front.stdout.read() == ""
    assert job.front.poll() is None
    job.finish().ok()


def test_the_writer_learns_as_soon_as_the_job_closes_its_input(halter):
    job = halter.start_sh("", "exec <&-; echo ready; exec sleep 99")

    with pytest.raises(BrokenPipeError):
        for _ in processes.polls():
            os.write(job.front.stdin.fileno(), b"x")


def test_inherited_descriptors_pass_and_none_is_added(halter, work):
    assert_same_under_halter(halter, "exec 3</etc/passwd 9>nine 200</dev/null;", "ls /proc/self/fd")
    assert halter.shell("halter run -- sh -c 'echo hi >&9' 9>nine").returncode == 0
    assert (work / "nine").read_text() == "hi\n"


def test_closed_standard_streams_do_not_become_halters_own_files(halter):
    done = halter.shell("halter run -- sh -c 'echo a; echo b >&2; exit 7' <&- >&- 2>&-")

    assert done.returncode == 7
    assert halter.show("last")["exit_code"] == 7


def test_the_environment_is_unchanged(halter):
    assert_same_under_halter(halter, "env 'ODD=a\nb' EMPTY=", "env")


def test_resource_limits_are_unchanged(halter):
    assert_same_under_halter(halter, "ulimit -Sn 200; ulimit -Sl 64;", "cat /proc/self/limits")


def test_priorities_are_unchanged(halter):
    assert_same_under_halter(halter, "nice -n 3", "sh -c 'nice; cat /proc/self/oom_score_adj'")


@pytest.mark.both_lanes
def test_the_supervisors_session_ranks_ahead_and_no_other(halter):
    if os.geteuid() != 0 or not os.path.exists("/proc/self/autogroup"):
        pytest.skip("this needs root, and a kernel that shares the CPU out by session")
    ranks = "cat /proc/$PPID/autogroup /proc/self/autogroup"
    script = f"""
        halter run -- sh -c '{ranks}'
        halter run -d --name box sleep 9999 >/dev/null
        halter exec box sh -c '{ranks}'
        cat /proc/self/autogroup"""

    done = halter.shell(f"setsid --wait sh -c {shlex.quote(script)}")

    assert [line.split()[-1] for line in done.stdout.splitlines()] == ["-10", "0", "-10", "0", "0"]


@pytest.mark.parametrize(
    "setup",
    ["", "umask 027; env --ignore-signal=HUP,INT,PIPE,CHLD --block-signal=USR1,TERM"],
    ids=["default", "altered"],
)
def test_ignored_signals_and_the_mask_are_unchanged(halter, setup):
    assert_same_under_halter(halter, setup, PROCESS_STATE)


def test_the_command_stays_in_the_callers_group_and_the_supervisor_leaves_it(halter):
    job = halter.start_idle()
    command, supervisor = processes.live(job.pid), processes.live(job.supervisor_pid)

    assert (command.group, command.session) == (job.front.pid, os.getsid(0))
    assert command.ppid == supervisor.pid == supervisor.session
    assert supervisor.comm == f"halter:{job.id}"


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to-halter", "to-the-group"])
@pytest.mark.parametrize("name", ["SIGHUP", "SIGINT", "SIGQUIT", "SIGUSR1", "SIGTERM"])
def test_a_signal_arrives_exactly_once(halter, send, name):
    job = halter.start("", "signals")

    send(job.front.pid, signal.Signals[name])
    assert job.read_line() == name
    # This one takes the forwarding path, so it cannot overtake a duplicate.
    job.front.send_signal(signal.SIGUSR2)

    assert job.finish().ok().stdout == ""


@every_driver
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP], ids=["TERM", "HUP"])
def test_terminating_halter_ends_the_job_and_removes_its_cgroup(halter, number):
    running = halter.start_sh("", "sleep 99 & echo ready; exec sleep 99")

    running.front.send_signal(number)

    running.finish().expect("signaled", 128 + number).assert_nothing_left()


def test_a_forwarded_sigterm_is_not_escalated(halter):
    script = "trap 'sleep 1; echo tidied; exit 3' TERM; sleep 99 & echo ready; wait"
    job = halter.start_sh("--grace 50ms", script).terminate()

    assert job.expect("failed", 3).stdout == "tidied\n"


def test_halter_stops_and_continues_with_the_command(halter):
    job = halter.start_idle()

    os.killpg(job.front.pid, signal.SIGTSTP)
    processes.wait_for(lambda: processes.live(job.front.pid).state == "T", "halter to stop")
    processes.wait_for(lambda: processes.live(job.pid).state == "T", "the command to stop")
    os.killpg(job.front.pid, signal.SIGCONT)

    job.finish().ok()


def test_the_timeout_holds_while_the_job_is_stopped(halter):
    job = halter.start_sh("--timeout 2s", "echo ready; kill -STOP $$")

    processes.wait_for(lambda: processes.live(job.front.pid).state == "T", "halter to stop")
    assert halter.wait_until_finished(job.id)["verdict"] == "timeout"
    assert processes.describe(job.pid) is None
    job.front.send_signal(signal.SIGCONT)

    job.finish().expect("timeout", 124)


def test_a_job_outlives_the_thread_that_started_halter(halter):
    script = """if True:
        import os, subprocess, threading

        def start():
            global job
            command = ["halter", "run", "--", "sh", "-c", "echo ready; read _; echo alive"]
            job = subprocess.Popen(command, stdin=-1, stdout=-1, text=True)
            job.stdout.readline()

        thread = threading.Thread(target=start)
        thread.start()
        thread.join()
        while len(os.listdir("/proc/self/task")) > 1:
            os.sched_yield()
        print(job.communicate("\\n")[0], job.returncode)
    """

    assert halter.shell(shlex.join(["python3", "-c", script])).stdout == "alive\n 0\n"
