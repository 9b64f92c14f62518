"""--isolation vm. A boot takes seconds, and more with the tracer, so each checks several things."""

import json
import os
import random
import signal
import subprocess
from pathlib import Path

import pytest

from harness import machine, processes
from harness.dashboard import Dashboard
from harness.halter import MIB, pick
from harness.rules import as_user
from harness.processes import wait_for

pytestmark = pytest.mark.timeout(300)

UNTRACED = "--trace none --memory 64M"


def find_qemu(job):
    [qemu] = processes.descendants(job.pid)
    return qemu.pid


def ask(job, line):
    """Has the job, which is a shell, run a line. Returns its output."""
    job.front.stdin.write(f"{line}; echo END\n")
    job.front.stdin.flush()
    return "\n".join(iter(job.read_line, "END"))


def test_a_job_is_traced_ruled_and_controlled_in_its_guest(
    halter, vm, work, guest_kernel, terminal
):
    (work / "secret").write_text("hidden")
    rules = "--rule 'deny if exec touch' --rule 'kill process if rss > 40M'"
    job = halter.start_sh(f"{vm} --memory 128M --write . --hide secret {rules}", "echo up; exec sh")

    assert f"vmlinuz-{ask(job, 'uname -r')}" == guest_kernel.name
    assert ask(job, "cat secret; echo new >made; mv made moved; mkdir -p a/b; rm -r a") == ""
    assert (work / "moved").read_text() == "new\n"
    (work / "moved").write_text("changed by the host\n")
    assert ask(job, "cat moved") == "changed by the host"
    assert ask(job, "ls /dev/vport* /dev/records 2>/dev/null") == ""
    assert "'deny if exec touch'" in ask(job, "touch denied 2>&1")
    assert "'kill process if rss > 40M'" in ask(job, "hog 60 2>&1")

    ask(job, "sleep 999 & true")
    pid = wait_for(lambda: pick(job.events("exec", argv=["sleep", "999"]), "pid"), "the event")
    top = Dashboard(terminal)
    top.open(f"top {job.id}")
    assert "qemu" not in top.expect(rf" {pid[0]} .*[├└] sleep 999")
    terminal.close()
    halter.output("kill", job.id, "--pid", *pid)
    assert ask(job, "wait $!; echo $?") == "137"
    # A pid of the host's means nothing in there.
    assert "has no process" in halter.call("kill", job.id, "--pid", job.pid).stderr

    halter.output("freeze", job.id)
    assert job.show()["state"] == "frozen"
    halter.output("thaw", job.id)
    assert "cannot go above 128M" in halter.call("set", job.id, "--memory", "1G").stderr
    assert "no further command" in halter.call("exec", job.id, "--", "true").stderr
    halter.output("set", job.id, "--pids", "50", "--rule", "kill if open /etc/passwd")
    assert job.show()["limits"] == {"memory": 128 * MIB, "pids": 50}
    job.front.stdin.write("cat /etc/passwd >/dev/null; sleep 999\n")
    done = job.finish().expect("rule", 137)

    assert pick([done["enforced"]], "isolation", "trace") == [("vm", "bpf")]
    actions = ["deny", "kill", "kill", "freeze", "thaw", "set", "kill"]
    assert pick(done.events("action"), "action") == actions
    assert pick(done.events("rename", errno=None), "path", "to") == [
        (f"{work}/made", f"{work}/moved")
    ]
    assert done.events("exec")[0]["argv"] == done["command"]
    assert done["events"]["lost"] == 0
    assert 40 * MIB < done["peak_rss_bytes"] < 70 * MIB
    seen = halter.output("tree", job.id) + halter.output("events", job.id)
    assert "sleep" in seen and "qemu" not in seen
    halter.output("verify", job.id)
    done.assert_nothing_left()


@as_user
def test_streams_pass_exactly_until_a_reader_goes(halter, vm, work):
    data = random.Random(1).randbytes(3 * MIB + 1)
    (work / "in").write_bytes(data)
    script = r"cat; printf '\0\377' >&2; printf %s $1 >&2; exec yes"
    options, result_file = halter.with_result(f"{vm} {UNTRACED} --quiet")
    argv = halter.run_argv(options, "sh", "-c", script, "sh", os.fsdecode(b"\xfe"))

    with (work / "in").open("rb") as source:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        front = subprocess.Popen(argv, stdin=source, **pipes, **halter.spawn_options())
    assert front.stdout.read(len(data) + 2) == data + b"y\n"
    front.stdout.close()

    assert front.stderr.read() == b"\0\xff\xfe"
    job = halter.finished(front.wait(), "", "", result_file)
    assert job.expect("signaled", 128 + signal.SIGPIPE)["signal"] == signal.SIGPIPE
    job.assert_nothing_left()


def test_signals_reach_the_command_and_the_host_holds_a_guest_that_stalls(halter, vm):
    job = halter.start(f"{vm} {UNTRACED} --cpu 150% --grace 0", "signals")
    job.front.send_signal(signal.SIGUSR1)
    assert job.read_line() == "SIGUSR1"
    os.killpg(job.front.pid, signal.SIGINT)
    assert job.read_line() == "SIGINT"

    qemu = find_qemu(job)
    files = {path.name: path for folder in machine.job_cgroups(job.id) for path in folder.iterdir()}
    memory = files.get("memory.max") or files["memory.limit_in_bytes"]
    cpu = files.get("cpu.max") or files["cpu.cfs_quota_us"]
    period = cpu if cpu.name == "cpu.max" else files["cpu.cfs_period_us"]
    assert int(memory.read_text()) == (64 + 2 + 224 + 256) * MIB
    assert int(cpu.read_text().split()[0]) == 2 * int(period.read_text().split()[-1])
    assert Path(f"/proc/{qemu}").stat().st_uid != 0

    # A guest that is stopped cannot end the job itself.
    halter.output("set", job.id, "--timeout", f"{job.show()['wall_seconds'] + 4:.0f}s")
    processes.stop(qemu)
    done = job.finish().expect("timeout", 124)
    assert "from outside its machine" in done["reason"]
    done.assert_nothing_left()


def test_a_detached_job_has_the_seccomp_trace_and_its_logs(halter, vm):
    script = "trap 'echo stopping; exit 5' TERM; echo up >&2; sleep 999 & wait"
    job = halter.detach(f"{vm} --memory 64M --trace seccomp", "sh", "-c", script)
    wait_for(lambda: halter.events(job, "exec", argv=["sleep", "999"]), "the exec")
    halter.output("kill", job, "--grace", "20s")

    result = halter.show(job)
    assert pick([result], "verdict", "exit_code") == [("killed", 5)]
    assert result["enforced"]["trace"] == "seccomp"
    logs = halter.call("logs", job)
    assert (logs.stdout, logs.stderr.split("\n")[0]) == ("stopping\n", "up")
    halter.assert_nothing_left(job)


def test_tool_calls_are_judged_on_the_host(halter, vm):
    def call(number, tool):
        message = {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": {"name": tool}}
        front.stdin.write(json.dumps(message) + "\n")
        front.stdin.flush()
        return front.stdout.readline()

    server = """
        echo '{"tool": "read"}' | halter gate; status=$?; read line
        echo '{"jsonrpc": "2.0", "id": 2, "result": {"gate": '$status'}}'; read line
    """
    options = f"{vm} {UNTRACED} --allow-tool read --grace 20s".split()
    front = halter.spawn("mcp", *options, "--", "sh", "-c", server)

    assert "--allow-tool" in call(1, "send")
    assert json.loads(call(2, "read"))["result"] == {"gate": 2}
    assert "only at its start" in halter.call("set", "last", "--allow-tool", "send").stderr
    front.communicate("")
    calls = halter.events("last", "tool")
    assert pick(calls, "tool", "allowed", "pid") == [("send", False, None), ("read", True, None)]


def test_halters_own_lines_stay_out_of_captured_output(halter, vm):
    job = halter.sh(f"{vm} {UNTRACED} --json", "echo said >&2; exec hog 200").expect("memory", 137)

    assert pick([json.loads(job.stdout)], "stdout", "stderr", "oom_kills") == [("", "said\n", 1)]
    assert "ran out of memory under --memory 64M" in job.stderr
    assert ("emulated" in job.stderr) == ("vm: emulated" in job.degraded)
    assert "emulated" in job.stderr or Path("/dev/kvm").exists()


def test_a_terminal_is_copied_into_the_guest(halter, vm, terminal):
    terminal.enter(f"stty -g >before; halter run {vm} {UNTRACED} --env 'PS1=guest> ' -- sh")
    qemu = wait_for(lambda: [p for p in processes.survivors() if "qemu" in p.comm], "QEMU")[0]
    terminal.press("C-z")
    terminal.expect("Stopped")
    wait_for(lambda: processes.live(qemu.pid).state == "T", "the machine to stop")
    terminal.enter("fg")
    wait_for(lambda: "\nguest>" in terminal.screen(), "the guest's prompt", 120)
    terminal.resize(100, 30)
    terminal.enter("until stty size | grep '30 100'; do :; done; sh -c 'echo $0; sleep 999' asleep")
    terminal.expect("^asleep$")
    terminal.press("C-c")
    terminal.expect(r"guest>\Z")
    terminal.enter("exit 7")
    terminal.expect_prompt()
    terminal.enter("echo status $? $(stty -g | cmp - before && echo restored)")
    terminal.expect("^status 7 restored$")


@pytest.mark.parametrize(("verdict", "status"), [("signaled", 143), ("killed", 137)])
def test_a_machine_can_be_ended_while_it_boots(halter, vm, verdict, status):
    options, result_file = halter.with_result(vm)
    front = processes.spawn(halter.run_argv(options, "true"), **halter.spawn_options())
    wait_for(lambda: any("qemu" in p.comm for p in processes.descendants(front.pid)), "QEMU")
    if verdict == "killed":
        halter.output("kill", "last")
    else:
        front.terminate()

    job = halter.finished(front.wait(), "", "", result_file).expect(verdict, status)
    assert job["cpu_seconds"] is None
    job.assert_nothing_left()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--net host", "no network"),
        ("--allow-net localhost:80", "no network"),
        ("--leftovers keep", "nothing outlives the machine"),
        ("--memory 64M --swap 64M", "no swap"),
        ("--rule 'kill if written > 1M'", "could never fire"),
        ("--rule 'freeze if tool send'", "judged outside the machine"),
        ("--write /dev/zero", "cannot be shared with a guest"),
        ("--kernel /etc/passwd", "is not an x86 kernel"),
        ("--kernel missing", "cannot find the kernel"),
        ("--isolation namespace", "--kernel is for --isolation vm"),
    ],
)
def test_what_a_machine_cannot_do_is_refused(halter, vm, options, said):
    assert said in halter.run(f"{vm} {options}", "true").expect("error", 125).stderr


def test_boot_files_are_built_once_and_pruned(halter, guest_kernel):
    # This is refused after the build and before the boot.
    argv = halter.run_argv(f"--isolation vm --kernel {guest_kernel} --write /dev/zero", "true")
    for front in [processes.spawn(argv, **halter.spawn_options()) for _ in range(3)]:
        assert "cannot be shared" in front.communicate()[1]
    initramfs, kernel = sorted((halter.state / "vm").iterdir())
    assert kernel.read_bytes().startswith(b"\x7fELF")

    os.utime(initramfs, (0, 0))
    size = initramfs.stat().st_size
    assert json.loads(halter.output("gc", "--json", "--dry-run"))["removed_vm_bytes"] == size
    assert "of what machines boot from" in halter.output("gc")
    assert list((halter.state / "vm").iterdir()) == [kernel]
