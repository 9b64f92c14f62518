"""`halter exec`: what the command inherits, its input and output, and its result."""

import json
import os
import signal

import pytest

from harness import adoption, processes
from harness.box import Box
from harness.halter import MIB, pick
from harness.machine import ROOT, USER
from harness.rules import as_user, both_gates, host_drivers, notices, rules, stand_in
from harness.tracer import start_tracer

PUSH = "deny if exec git push"


@pytest.fixture
def box(halter):
    return Box(halter)


def test_input_output_and_status_pass_through(box):
    done = box.call("", "sh", "-c", "cat; echo \udcff >/dev/stderr; exit 3", input="in\n")

    assert (done.returncode, done.stdout, done.stderr) == (3, "in\n", "\udcff\n")


def test_output_keeps_its_order_arrives_whole_and_can_be_cut_off(halter, box):
    done = halter.shell(
        "halter exec box sh -c 'for i in $(seq 200); do echo $i; echo $i >&2; done' 2>&1 | uniq"
        " | wc -l; halter exec box head -c 30000000 /dev/zero | wc -c;"
        " halter exec box yes | head -1; echo ${PIPESTATUS[0]}"
    )

    assert (done.stdout.split(), done.stderr) == (["200", "30000000", "y", "141"], "")


def test_output_that_cannot_be_written_is_an_error(halter, box):
    done = halter.shell(f"ulimit -f 1; halter exec {box.id} head -c 2000 /dev/zero >file")

    assert done.returncode == 125 and "cannot write the command's output" in done.stderr


def test_the_result_has_the_keys_of_a_run_whether_or_not_the_command_ran(halter, box):
    keys = set(json.loads(halter.output("run", "--json", "true"))) | {"job_alive"}
    script = "spin 50; echo out; echo err >&2; exit 4"

    ran = box.sh("", script).expect("failed", 4)
    refused = box.run("--timeout soon", "true").expect("error", 125)

    assert set(ran.result) == set(refused.result) == keys
    assert pick([ran.result], "stdout", "stderr", "truncated", "exit_code", "signal") == [
        ("out\n", "err\n", False, 4, None)
    ]
    assert (ran["id"], ran["command"], ran["job_alive"]) == (box.id, ["sh", "-c", script], True)
    assert ran["wall_seconds"] >= 0.05 <= ran["cpu_seconds"]
    assert "'soon'" in refused["reason"]


def test_max_output_cuts_each_stream_and_the_command_goes_on(box):
    script = "seq 99999; seq 99999 >&2; exit 5"

    captured = box.sh("--max-output 4", script).expect("failed", 5)
    relayed = box.call("--max-output 4", "seq", "99999")

    assert (captured["stdout"], captured["stderr"], captured["truncated"]) == (
        "1\n2\n",
        "1\n2\n",
        True,
    )
    assert relayed.stdout == "1\n2\n" and "--max-output" in relayed.stderr


def test_what_cannot_run_gets_the_status_that_run_gives(box, work):
    (work / "text").write_text("")

    assert "not found" in box.run("", "absent").expect("error", 127)["reason"]
    assert "Permission denied" in box.run("", "./text").expect("error", 126)["reason"]
    assert "cannot enter 'no'" in box.run("--chdir no", "true").expect("error", 125)["reason"]
    box.sh("", "kill -9 $$").expect("signaled", 137)


@pytest.mark.parametrize(
    "words, complaint",
    [
        ("", "needs a job"),
        ("box", "needs a command"),
        ("box --memory 1G true", "--memory is for a whole job"),
        ("box --timeuot 1 -- true", "did you mean --timeout"),
        ("box --env A true", "--env"),
        ("box true", "there is no job 'box'"),
    ],
)
def test_bad_usage_is_named(halter, words, complaint):
    done = halter.call("exec", *words.split())

    assert done.returncode == 125 and complaint in done.stderr


def test_the_environment_and_folder_are_the_jobs_and_not_the_callers(halter, work):
    (work / "a/b").mkdir(parents=True)
    program = stand_in(halter, "mine").rename(work / "mine")
    box = Box(halter, "--chdir a --env A=job --env B=job")
    halter.environment["C"] = "caller"
    script = 'echo "$A $B $C $PWD"'

    plain = box.sh("", script, cwd="/").ok()
    changed = box.sh("--env B=1 --env B=x,y=z --chdir b", script).ok()

    assert plain["stdout"] == f"job job  {work}/a\n"
    assert (changed["stdout"], changed["cwd"]) == (f"job x,y=z  {work}/a/b\n", f"{work}/a/b")
    assert box.run(f"--env PATH={work}", program.name).ok()["stdout"] == "ran\n"


def test_the_command_has_the_jobs_user_and_nothing_of_the_supervisors(halter):
    state = "id -u; nice; ulimit -Sn; ls /proc/self/fd; grep -E 'Sig(Blk|Ign)' /proc/self/status"
    start = f"ulimit -Sn 900; trap '' HUP; nice -n 3 halter run -d --name box --user {USER.uid}"
    halter.shell(f"{start} sleep 9999")

    done = halter.call("exec", "box", "sh", "-c", f"({state}) >/dev/stdout")

    niceness = str(min(os.nice(0) + 3, 19))
    assert done.stdout.split()[:7] == [str(USER.uid), niceness, "900", "0", "1", "2", "3"]
    assert [int(mask, 16) & 0xFFFF for mask in done.stdout.split()[8::2]] == [0, 0]


@host_drivers
def test_limits_hold_as_set_has_left_them_and_the_job_goes_on(halter):
    box = Box(halter, "--memory 1G --files 200")
    halter.output("set", box.id, "--memory", "48M", "--files", "100")

    direct = box.run("", "hog", "200").expect("memory", 137)
    box.sh("", "hog 200; exit $?").expect("memory", 137)

    assert direct["oom_kills"] == 1 and "48M" in direct["reason"]
    assert box.sh("", "ulimit -n; exit 137").expect("failed", 137)["stdout"] == "100\n"
    box.sh("", "kill -9 $$").expect("signaled", 137)
    assert halter.events(box.id, "gap") == []


def test_a_job_at_its_limit_of_pids_takes_no_more_commands(halter):
    box = Box(halter, "--pids 2")
    first = box.start("", "filecalls", "wait")

    assert "--pids 2" in box.run("", "true").expect("error", 125)["reason"]
    first.finish().ok()
    box.run("", "true").ok()


@pytest.mark.parametrize("trace", ["bpf", "seccomp"])
def test_the_command_is_in_the_jobs_record(halter, work, trace):
    traced, untraced = Box(halter, f"--trace {trace}"), Box(halter, "--trace none")

    pid = traced.sh("", "echo >made").ok()["pid"]
    untraced.run("", "true", "--password", "hunter2hunter2").ok()
    for box in (traced, untraced):
        halter.output("kill", box.id)

    assert pick(halter.events(traced.id, "exec", pid=pid), "argv") == [["sh", "-c", "echo >made"]]
    assert halter.events(traced.id, "open", pid=pid, path=f"{work}/made")
    [note] = halter.events(untraced.id, "action", action="exec")
    assert "true --password" in note["reason"] and "hunter2" not in note["reason"]


@as_user
@both_gates
def test_deny_rules_hold(halter, gate):
    stand_in(halter, "git")
    box = Box(halter, f"{gate} {rules(PUSH)}")
    halter.output("set", box.id, "--rule", "deny if exec git fetch")

    direct = box.run("", "git", "push").expect("rule", 137)
    below = box.sh("", "git pull; git fetch; exit $?").expect("rule", 137)

    assert PUSH in direct["reason"] and PUSH in direct["stderr"]
    assert (direct["stdout"], below["stdout"]) == ("", "ran pull\n")
    assert len(notices(box.call("", "git", "push").stderr)) == 1


def test_a_rule_on_each_process_ends_just_the_command(halter):
    box = Box(halter, rules("kill process if rss > 40M"))

    assert box.run("", "hog", "80").expect("rule", 137)["job_alive"]
    assert box.names() == ["sleep"]


@as_user
def test_no_command_starts_outside_the_trace_and_the_job_is_not_held_up(halter):
    path = halter.folder / "tracer.sock"
    halter.environment["HALTER_TRACER_SOCKET"] = str(path)
    tracer = start_tracer(path, halter.environment)
    box = Box(halter, rules(PUSH))
    supervisor = halter.show(box.id)["supervisor_pid"]
    processes.stop(tracer.pid)
    held = halter.spawn("exec", box.id, "witness")
    processes.wait_for(lambda: len(processes.descendants(supervisor)) == 2, "the fork")

    halter.output("set", box.id, "--timeout", "1h")
    tracer.kill()

    stdout, stderr = held.communicate()
    assert (held.returncode, stdout) == (125, "") and "the tracer went away" in stderr
    assert "tracer has gone away" in box.run("", "witness").expect("error", 125)["reason"]


def test_a_long_command_line_arrives_whole(box):
    words = [f"{n}\udcff" + "x" * 1000 for n in range(MIB // 1000)] + [""]

    done = box.call("", "printf", "%s\\n", *words)

    assert done.stdout.split("\n") == [*words, ""]


@both_gates
def test_many_commands_run_at_once_and_leave_nothing_in_the_supervisor(halter, gate):
    box = Box(halter, f"{gate} {rules(PUSH)}")
    supervisor = halter.show(box.id)["supervisor_pid"]
    box.says("true")
    before = len(os.listdir(f"/proc/{supervisor}/fd"))

    script = "echo ready; read _; echo $0"
    clients = [halter.spawn("exec", box.id, "sh", "-c", script, n) for n in range(80)]

    assert {client.stdout.readline() for client in clients} == {"ready\n"}
    assert [client.communicate("\n") for client in clients] == [(f"{n}\n", "") for n in range(80)]
    box.says("true")
    processes.wait_for(
        lambda: len(os.listdir(f"/proc/{supervisor}/fd")) < before + 10, "descriptors to close"
    )


@pytest.mark.parametrize("options", ["--json", ""])
def test_a_background_process_lives_on_and_may_go_on_printing(box, work, options):
    os.mkfifo(work / "ask")
    os.mkfifo(work / "answer")
    server = "while read word <ask; do seq 50000 && seq 9 >&2 && echo $word >answer; done &"

    assert box.call(options, "sh", "-c", server).returncode == 0

    assert box.sh("--timeout 20s", "echo hello >ask; cat answer").ok()["stdout"] == "hello\n"


def test_signals_reach_the_command(box):
    client = box.start("", "signals")

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1):
        client.process.send_signal(number)
        assert client.read_line() == number.name
    client.process.send_signal(signal.SIGUSR2)

    client.finish().ok()


def test_a_job_takes_no_command_from_inside_itself(box):
    inner = box.sh("", f"setsid halter exec {box.id} witness").expect("failed", 125)

    assert inner["stdout"] == "" and "inside itself" in inner["stderr"]


@as_user
def test_root_can_run_a_command_in_a_users_job_as_that_user(halter, box):
    argv = [*ROOT.prefix, "halter", "exec", box.id, "sh", "-c", "id -u >/dev/stdout"]

    assert processes.output(*argv, **halter.spawn_options()) == f"{USER.uid}\n"


@host_drivers
def test_a_frozen_or_finished_job_refuses_and_says_why(halter, box):
    halter.output("freeze", box.id)
    frozen = box.run("", "true").expect("error", 125)
    halter.output("thaw", box.id)
    box.run("", "true").ok()
    halter.output("kill", box.id)
    finished = box.run("", "true").expect("error", 125)

    assert "halter thaw" in frozen["reason"] and frozen["job_alive"]
    assert "has finished" in finished["reason"] and not finished["job_alive"]


def test_an_adopted_job_refuses(halter):
    job = adoption.attach(halter, "", adoption.start(halter, "filecalls", "wait").pid)

    done = halter.call("exec", job, "witness")

    assert (done.returncode, done.stdout) == (125, "") and "was adopted" in done.stderr
