"""Adopting processes that already run: who is in the job, and how it ends."""

import json
import os
import signal
import socket
from pathlib import Path

import pytest

from harness import adoption, machine, processes
from harness.adoption import attach, attach_in_front, attach_until_end, refusal, start, start_sh
from harness.halter import MIB, pick
from harness.machine import every_driver, main_drivers
from harness.rules import as_user, cpu_share, host_drivers, rules, wait_until_slowed
from harness.tracer import start_tracer

traced_or_not = pytest.mark.parametrize("trace", ["--require trace", "--trace none"])


@every_driver
def test_memory_held_before_the_adoption_counts(halter, driver):
    hog = start(halter, "hog", 300)

    job = attach_until_end(halter, "--memory 100M", hog.pid).expect("memory", 137)

    assert hog.process.wait() == -signal.SIGKILL
    assert (job["oom_kills"], job["enforced"]["cgroup"]) == (1, driver.cgroup)
    assert job["peak_rss_bytes"] > 300 * MIB
    job.assert_nothing_left()


@host_drivers
def test_old_and_new_memory_add_up(halter):
    tree = start_sh(halter, "hog 70 & read _; hog -p 2 70; echo second $?; wait $!; echo first $?")
    job_id = attach(halter, "--memory 100M", tree.pid)
    first = tree.child("hog")
    assert halter.show(job_id)["actions"] == 0

    tree.send_line()

    processes.wait_for(lambda: not processes.describe(first), "the larger hog to die")
    assert pick(halter.events(job_id, "action"), "pid", "rule") == [(first, "memory")]


@main_drivers
def test_a_tree_is_throttled_and_comes_back_to_full_speed(halter):
    tree = start_sh(halter, "spin 600000 & echo up; wait")
    spinner = tree.child("spin")

    job_id = attach(halter, "--cpu 4%", tree.pid)
    wait_until_slowed(spinner, 0.08)
    halter.output("detach", job_id)

    processes.wait_for(lambda: cpu_share(spinner) > 0.12, "full speed")


@host_drivers
def test_what_was_used_before_the_adoption_breaks_no_rule(halter):
    tree = start_sh(halter, "spin 600; disk write old 8; exec filecalls wait")
    limits = rules("kill if cpu > 20%", "kill process if cpu > 20%", "kill if written > 2M")
    job = attach_in_front(halter, f"--cpu-time 300ms --interval 20ms {limits}", tree.pid)
    halter.wait_for_result(job.id, lambda result: result["wall_seconds"] > 0.1)

    tree.process.communicate("")

    assert job.finish().ok()["cpu_seconds"] < 0.1


@host_drivers
def test_cpu_time_counts_from_the_adoption(halter):
    tree = start_sh(halter, "spin 300; echo up; read _; exec spin 60000")
    job = attach_in_front(halter, "--cpu-time 200ms", tree.pid)

    tree.send_line()

    assert 0.2 <= job.finish().expect("cpu-time", 137)["cpu_seconds"] < 0.45


@main_drivers
def test_children_forked_during_the_adoption_are_in_the_job(halter, driver):
    forker = "while :; do sleep 99 & sleep 0.002; done"
    tree = start_sh(halter, f"({forker}) & ({forker}) & echo up; wait")

    job_id = attach(halter, "--files 77 --pids 2000", tree.pid)
    halter.output("freeze", job_id)

    family = [pid for pid in tree.family() if processes.describe(pid)]
    assert {adoption.soft_and_hard(pid, "open files")[0] for pid in family} == {"77"}
    if not driver.sampled:
        paths = [machine.cgroups_of(pid) for pid in family]
        assert all(job_id in path.get("pids", path.get("")) for path in paths)
    halter.output("kill", job_id)
    halter.assert_nothing_left(job_id)


@host_drivers
def test_a_daemon_that_forks_twice_stays_in_the_job(halter):
    tree = start_sh(halter, "echo up; read _; (setsid sleep 99 >/dev/null & echo $!); exit 3")
    job = attach_in_front(halter, "", tree.pid)

    daemon = int(tree.step())
    tree.process.wait()
    halter.wait_for_result(job.id, lambda r: r["processes"] == 1 and r["events"]["exec"] > 2)
    processes.kill(daemon)

    assert job.finish().expect("failed", 3)["exit_code"] == 3


@host_drivers
def test_a_timeout_ends_the_whole_tree_and_no_other(halter):
    tree = start_sh(halter, "setsid sleep 99 & sleep 99 & echo up; wait")
    bystander = start(halter, "filecalls", "wait")

    attach_until_end(halter, "--timeout 100ms", tree.pid).expect("timeout", 124)

    assert [process.pid for process in processes.survivors()] == [bystander.pid]


@host_drivers
def test_a_fork_loop_is_killed(halter):
    tree = start_sh(halter, "echo up; read _; exec forks loop 100")
    job_id = attach(halter, "--grace 0", tree.pid)
    tree.send_line()
    halter.wait_for_result(job_id, lambda result: result["processes"] > 20)

    halter.output("kill", job_id)

    halter.assert_nothing_left(job_id)


def test_a_process_that_hops_from_pid_to_pid_stays_in_the_cgroup(halter):
    tree = start_sh(halter, "echo up; read _; exec forks hop 0")
    job = attach_in_front(halter, "--timeout 1s --grace 0 --require cgroup", tree.pid)

    tree.send_line()

    job.finish().expect("timeout", 124).assert_nothing_left()


@pytest.mark.parametrize("policy, survives", [("kill", False), ("keep", True)])
def test_leftovers_can_be_killed_or_kept(halter, policy, survives):
    tree = start_sh(halter, "sleep 99 >/dev/null & echo $!; read _")
    before = adoption.condition(int(tree.first_line))
    job = attach_in_front(halter, f"--leftovers {policy} --files 50", tree.pid)

    tree.send_line()

    job.finish().ok()
    assert bool(processes.describe(int(tree.first_line))) == survives
    assert not survives or adoption.condition(int(tree.first_line)) == before


@traced_or_not
def test_of_several_processes_the_first_to_end_badly_gives_the_verdict(halter, trace):
    trees = [start_sh(halter, f"echo up; read _; exit {status}") for status in (0, 7, 9)]
    job = attach_in_front(halter, f"--interval 20ms {trace}", *(tree.pid for tree in trees))

    for left, tree in zip((2, 1), trees):
        tree.send_line()
        halter.wait_for_result(job.id, lambda result: result["processes"] == left)
    trees[2].send_line()

    result = job.finish()
    assert result["adopted"] == f"pid {trees[0].pid} {trees[1].pid} {trees[2].pid}"
    # With no trace, a kernel before 6.15 forgets the status of a process that has been reaped.
    assert (result.status, result["exit_code"]) in [(7, 7), *[(0, None)] * ("none" in trace)]


def test_the_record_starts_with_what_was_found(halter, work):
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(socket.AF_UNIX) as local:
        port = server.getsockname()[1]
        local.bind(str(work / "local.sock"))
        local.listen()
        (work / "in put").touch()
        script = f"""if True:
            import socket, sys
            kept = [open("in put"), open("log", "w"), socket.socket(socket.AF_UNIX)]
            kept[2].connect("local.sock")
            kept.append(socket.create_connection(("127.0.0.1", {port})))
            kept.append(socket.create_server(("::1", 0), family=socket.AF_INET6))
            print(kept[4].getsockname()[1], flush=True)
            sys.stdin.read()"""
        tree = start(halter, "sh", "-c", '/usr/bin/python3 -c "$0" "two words"; :', script)
        python = tree.child("python3")

        job_id = attach(halter, rules(f"kill if open {work}/log"), tree.pid)

    found = halter.events(job_id, found=True, pid=python)
    [program] = [event for event in found if event["kind"] == "exec"]
    assert (program["ppid"], program["argv"][-1]) == (tree.pid, "two words")
    assert (program["cwd"], program["exe"]) == (str(work), os.path.realpath("/usr/bin/python3"))
    files = pick([event for event in found if event["kind"] == "open"], "path", "access")
    assert files == [(f"{work}/in put", "read"), (f"{work}/log", "write")]
    sockets = [event for event in found if event["kind"] == "connect"]
    assert pick(sockets, "protocol", "address", "port", "call") == [
        ("unix", f"{work}/local.sock", None, "connect"),
        ("tcp", "127.0.0.1", port, "connect"),
        ("tcp", "::1", int(tree.first_line), "listen"),
    ]
    result = halter.show(job_id)
    assert (result["state"], result["name"], result["pid"]) == ("running", "sh", tree.pid)


@pytest.mark.both_lanes
@machine.on_drivers(machine.AUTO, machine.AUTO_AS_USER)
def test_a_forbidden_program_never_runs(halter, work):
    inner = "read _; witness push 2>err; echo denied $?; witness pull; : >written"
    tree = start_sh(halter, f"sh -c 'echo up; {inner}'; read _")
    job_id = attach(halter, rules("deny if exec witness push"), tree.pid)

    assert [tree.step(), tree.read_line()] == ["denied 137", "ran pull"]

    assert "deny if exec witness push" in (work / "err").read_text()
    processes.wait_for(lambda: halter.events(job_id, "open", path=f"{work}/written"), "the open")


def test_rules_take_their_folders_from_the_process(halter, work):
    (work / "sub/home").mkdir(parents=True)
    script = "echo up; read _; : >home/a; : >b; read _"
    tree = start(halter, "env", "-C", "sub", f"HOME={work}/sub/home", "sh", "-c", script)
    job = attach_in_front(halter, rules("warn if write ~/a", "kill if write ./b"), tree.pid)

    tree.send_line()

    assert pick(job.finish().expect("rule", 137).events("action"), "action") == ["warn", "kill"]


@host_drivers
def test_a_rule_kills_one_process_and_tells_it_why(halter):
    tree = start_sh(halter, "echo up; read _; hog 80 2>&1 >/dev/null; echo status $?; read _")
    job_id = attach(halter, rules("kill process if rss > 40M"), tree.pid)

    assert "kill process if rss > 40M" in tree.step()

    assert "status 137" in (tree.read_line(), tree.read_line())
    assert halter.show(job_id)["state"] == "running"


@host_drivers
def test_the_job_takes_no_request_from_its_own_processes(halter):
    tree = start_sh(halter, "echo up; read _; halter detach agent 2>&1; read _")
    attach(halter, "--name agent", tree.pid)

    assert "no request from inside itself" in tree.step()


@host_drivers
def test_a_job_started_inside_names_the_adopted_one(halter):
    tree = start_sh(halter, "echo up; read _; halter run --quiet --json -- true")
    job_id = attach(halter, "", tree.pid)

    assert json.loads(tree.step())["parent"] == job_id


def test_the_peak_of_a_short_lived_child_is_kept(halter):
    tree = start_sh(halter, "hog -s 0 90; read _; hog -s 0 30 >/dev/null")
    processes.wait_until_empty(lambda: processes.descendants(tree.pid), "the first hog")
    job = attach_in_front(halter, "--interval 10s", tree.pid)

    tree.send_line()

    assert 30 * MIB <= job.finish().ok()["peak_rss_bytes"] < 40 * MIB


def test_json_prints_the_result_with_no_output(halter):
    tree = start(halter, "filecalls", "wait")

    done = halter.call("attach", "--json", "--timeout", "50ms", tree.pid)

    result = json.loads(done.stdout)
    assert (done.returncode, result["stdout"], result["logs"]) == (124, None, None)
    assert result["command"] == ["filecalls", "wait"]


@pytest.mark.parametrize(
    "options, cause",
    [
        ("--sandbox", "a sandbox has to be built before"),
        ("--hide .env", "a sandbox has to be built before"),
        ("--user nobody", "were set when it started"),
        ("--policy ./launch.conf", "launch.conf:1: --env cannot apply"),
        ("--max-output 1M", "its output already goes"),
        ("--unit a.service", "not several"),
        ("firefox", "'firefox' is not a process id"),
        (f"--trace none {rules('deny if exec git')}", "not traced"),
        ("--trace none --allow-exec git", "only the tracer can deny"),
    ],
)
def test_what_cannot_apply_is_refused_with_the_reason(halter, work, options, cause):
    (work / "launch.conf").write_text("env = A=1\n")
    tree = start(halter, "filecalls", "wait")
    before = adoption.condition(tree.pid)

    assert cause in refusal(halter, options, tree.pid)

    assert adoption.condition(tree.pid) == before
    assert halter.job_ids() == set()


def test_a_process_that_is_gone_is_refused(halter):
    tree = start_sh(halter, "sleep 99 & echo $!; exec sleep 99")
    zombie = int(tree.first_line)
    # Until the shell is gone, it would reap the child.
    names = [Path(f"/proc/{pid}/comm") for pid in (tree.pid, zombie)]
    processes.wait_for(lambda: all(name.read_text() == "sleep\n" for name in names), "the execs")
    os.kill(zombie, signal.SIGKILL)
    processes.wait_for(lambda: not processes.describe(zombie), "the child to exit")
    reaped = start_sh(halter, "echo up")
    reaped.process.wait()

    assert f"process {zombie} (sleep) has exited" in refusal(halter, "", zombie)
    assert f"there is no process {reaped.pid}" in refusal(halter, "", reaped.pid)


def test_a_thread_is_refused_with_its_process(halter):
    tree = start(halter, "hold", "threads", 2)
    thread = max(map(int, os.listdir(f"/proc/{tree.pid}/task")), key=lambda t: t != tree.pid)

    assert f"its process is {tree.pid}" in refusal(halter, "", thread)


@pytest.mark.guest_only
def test_the_systems_own_processes_are_refused(halter):
    assert "is the init process" in refusal(halter, "", 1)
    assert "is a kernel thread" in refusal(halter, "", 2)
    assert "is the init process" in refusal(halter, "--cgroup /")


def test_a_tree_that_holds_halter_is_refused(halter):
    done = halter.shell("halter attach --timeout 1s $$; exit")

    assert done.returncode == 125 and "holds halter itself" in done.stderr


@as_user
def test_another_users_process_is_refused(halter, make_halter):
    own = start(halter, "filecalls", "wait")
    roots = start(make_halter(machine.AUTO), "filecalls", "wait")
    before = adoption.condition(own.pid)

    message = refusal(halter, "--files 20", own.pid, roots.pid)

    assert f"process {roots.pid} (filecalls) is another user's" in message
    assert adoption.condition(own.pid) == before


@host_drivers
def test_a_process_that_is_in_a_job_is_refused_from_any_store(halter, make_halter):
    other = make_halter(halter.driver)
    launched = other.start_idle()
    tree = start_sh(halter, "sh -c 'sleep 99 & echo up; wait'; :")
    middle, leaf = tree.child("sh"), tree.child("sleep")
    adopted = attach(other, "", middle)

    assert f"is already in job {launched.id}" in refusal(halter, "", launched.pid)
    assert f"supervisor of job {launched.id}" in refusal(halter, "", launched.front.pid)
    for pid in (tree.pid, middle, leaf):
        assert f"is already in job {adopted}" in refusal(halter, "", pid)


@host_drivers
def test_of_several_adoptions_at_once_no_two_succeed(halter):
    tree = start(halter, "filecalls", "wait")

    tries = [halter.spawn(*adoption.attach_arguments(halter, "-d", tree.pid)) for _ in range(6)]

    assert sorted(each.wait() for each in tries) == [0] + [125] * 5


@as_user
def test_pausing_a_shells_foreground_job_by_signals_needs_best_effort(halter, terminal):
    terminal.enter("sh -c 'echo pid $$; exec spin 60000'")
    pid = int(terminal.expect(r"^pid \d+$").split()[-1])

    for named in (pid, processes.live(pid).ppid):
        assert "would take that for a Ctrl-Z" in refusal(halter, "--cpu 20%", named)

    assert "Stopped" not in terminal.screen() and processes.live(pid).state != "T"


def test_kill_takes_one_process_of_a_job(halter):
    job = halter.start_sh("", "sh -c 'sleep 99 & echo $$ $!; wait'; echo status $?; read _")
    parent, child = map(int, job.first_line.split())
    outsider = start(halter, "filecalls", "wait")

    for wrong in ([outsider.pid], [parent, "--start-ticks", 1]):
        assert "has no process" in halter.call("kill", job.id, "--pid", *wrong).stderr
    halter.output("kill", job.id, "--pid", parent)

    assert job.read_line() == "status 137"
    processes.wait_for(lambda: not processes.describe(child), "its child to die")
    halter.output("kill", job.id, "--pid", job.pid)
    job.finish().expect("killed", 137)
    assert processes.live(outsider.pid)


def test_a_sampled_limit_on_pids_that_would_kill_at_once_is_refused(halter):
    tree = start(halter, "hold", "threads", 9)

    assert "10 processes and threads" in refusal(halter, "--cgroup-driver none --pids 5", tree.pid)

    assert processes.live(tree.pid)


@pytest.mark.parametrize("driver_option", ["direct", "none"])
def test_paths_and_links_are_those_under_the_processs_own_root(halter, work, driver_option):
    (work / "root/real").mkdir(parents=True)
    (work / "root/usr").mkdir()
    for link, target in {"link": "/real", "lib": "usr/lib", "lib64": "usr/lib64"}.items():
        (work / "root" / link).symlink_to(target)
    inner = "sh -c 'echo up; read _; : >/real/x; read _'; :"
    enter = machine.after("mount --bind -o ro /usr root/usr")
    tree = start(halter, "unshare", "--mount", *enter, "chroot", "root", "sh", "-c", inner)
    options = f"--cgroup-driver {driver_option} {rules('kill if write /link/**')}"
    job = attach_in_front(halter, options, tree.pid)

    tree.send_line()

    assert "wrote to /real/x" in job.finish().expect("rule", 137)["reason"]


@as_user
def test_orphans_are_looked_for_once_the_tracer_has_died(halter):
    socket_path = halter.folder / "tracer.sock"
    tracer = start_tracer(socket_path, halter.environment)
    halter.environment["HALTER_TRACER_SOCKET"] = str(socket_path)
    tree = start_sh(halter, "echo up; read _; (sleep 99 & echo $!; read _); echo orphaned; read _")
    job_id = attach(halter, "--cgroup-driver none --interval 20ms", tree.pid)
    tracer.kill()
    halter.wait_for_result(job_id, lambda r: "adoption: " in str(r["enforced"]["degraded"]))

    orphan = int(tree.step())
    halter.wait_for_result(job_id, lambda result: result["processes"] == 3)
    tree.step()
    halter.output("kill", job_id)

    assert not processes.describe(orphan)


@as_user
def test_a_user_cannot_trace_roots_process_in_a_namespace_of_theirs(halter, make_halter):
    owner = start(halter, "unshare", "--user", "filecalls", "wait")
    enter = f"ctypes.CDLL(None).setns(os.open('/proc/{owner.pid}/ns/user', 0), 0)"
    code = f"import ctypes, os; print({enter}, flush=True); input()"
    visitor = start(make_halter(machine.AUTO), "/usr/bin/python3", "-c", code)
    assert visitor.first_line == "0"

    options = "--cgroup-driver none --require trace"
    assert "may trace only their own" in refusal(halter, options, visitor.pid)

    assert halter.show(attach(halter, options, owner.pid))["enforced"]["trace"] == "bpf"
