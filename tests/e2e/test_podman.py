"""halter as the command of a container, and what the flags that `doctor` names really give."""

import os
import shlex
import signal

import pytest

from harness import processes
from harness.halter import json_lines, pick
from harness.rules import rules

PROGRAMS = "/opt/halter/build/programs"

pytestmark = pytest.mark.timeout(300)


class Container:
    """One container at a time, whose records and working folder are the test's own."""

    def __init__(self, halter):
        self.halter = halter
        self.name = f"box{halter.folder.name}"

    def argv(self, flags, *command):
        folder, state, work = self.halter.folder, self.halter.state, self.halter.work
        shared = f"--volume={folder}:{folder} --workdir={work} --env=HALTER_STATE_DIR={state}"
        options = f"--name={self.name} --env=PATH={PROGRAMS}:/usr/bin {shared} {flags}"
        return ["/usr/local/bin/in-container", "--rm", *shlex.split(options), "--", *command]

    def run(self, flags, *command, **options):
        return processes.call(self.argv(flags, *command), env=self.halter.environment, **options)

    def start(self, flags, *command):
        podman = processes.spawn(self.argv(flags, *command), env=self.halter.environment)
        assert podman.stdout.readline() == "ready\n", podman.communicate()
        return podman

    def first_pid(self):
        """The container descends from us, and parents are listed first."""
        return next(process.pid for process in processes.survivors() if process.comm == "halter")

    def podman(self, *arguments):
        return processes.output("podman", *arguments, env=self.halter.environment)

    def sh(self, script):
        return self.podman("exec", self.name, "sh", "-ec", script)


@pytest.fixture
def container(halter, request):
    container = Container(halter)
    failures = request.session.testsfailed
    yield container
    if request.session.testsfailed > failures:
        container.podman("rm", "--force", "--ignore", "--time=0", container.name)


def test_as_pid_1_it_reaps_takes_commands_passes_signals_on_and_stops(halter, container):
    script = "trap 'echo usr1' USR1; trap 'echo term; exit 7' TERM; (true &); echo ready;"
    script += "sleep 999 & while :; do wait; done"
    podman = container.start("", "halter", "run", "--name=main", "--", "sh", "-c", script)

    # The orphan of a `podman exec` is no part of the job, and falls to PID 1 itself.
    reaped = "pid=$(true & echo $!); while [ -e /proc/$pid ]; do sleep 0.1; done"
    control = "halter freeze main; halter ls --json; halter thaw main; ps -e -o stat= >states"
    [listed] = json_lines(container.sh(f"{{ {reaped}; {control}; }} | grep '^{{'"))
    assert (listed["name"], listed["state"]) == ("main", "frozen")
    assert "Z" not in (halter.work / "states").read_text()

    os.kill(container.first_pid(), signal.SIGUSR1)
    assert podman.stdout.readline() == "usr1\n"
    # The pids in a record mean nothing out here, and the job must not be taken for lost.
    assert halter.show("main")["state"] == "running"

    container.podman("stop", "--time=60", container.name)
    assert (podman.communicate()[0], podman.returncode) == ("term\n", 7)
    assert pick([halter.show("main")], "verdict", "exit_code") == [("failed", 7)]


def test_as_pid_1_on_a_terminal_the_keys_reach_the_job(halter, container, terminal):
    script = (
        "trap 'echo got INT; trap - INT' INT; echo rows $(stty size); read line; echo $line-$$;"
    )
    script += "sleep 99; echo last; exec sleep 99"
    argv = container.argv("--interactive --tty", "halter", "run", "--", "sh", "-c", script)
    (halter.work / "start").write_text(shlex.join(argv))

    terminal.enter("sh start; echo status $?")
    terminal.expect(r"^rows \d+ \d+$")
    # With no shell to resume it, the job must not stop.
    terminal.press("C-z")
    terminal.enter("typed")
    terminal.expect(r"^typed-\d+$")
    processes.wait_for(lambda: "sleep" in [p.comm for p in processes.survivors()], "the sleep")
    terminal.press("C-c")
    terminal.expect("got INT\nlast")
    terminal.press("C-c")

    terminal.expect("status 130$")
    assert pick([halter.show("last")], "verdict", "signal") == [("signaled", 2)]


def test_with_doctors_flags_the_kernel_holds_limits_and_the_hosts_tracer_serves(halter, container):
    flags = "--security-opt unmask=/sys/fs/cgroup --volume /run/halter:/run/halter"
    options = "--memory 32M --cpu 90% --pids 20 --io-write 9M --require cgroup,trace"
    options += " " + rules("deny if exec uname")
    script = "echo $$; cat; uname; echo $?; exec hog 100"

    done = container.run(
        f"--interactive {flags}",
        *shlex.split(f"halter run {options} -- sh -c '{script}'"),
        input="piped\n",
    )

    job = halter.show("last")
    assert (done.returncode, done.stdout.split()) == (137, [str(job["pid"]), "piped", "137"]), done
    assert job["verdict"] == "memory"
    assert pick([job["enforced"]], "cgroup", "trace", "degraded") == [("v2", "bpf", [])]
    assert pick(halter.events("last", "exec", comm="hog"), "pid") == [job["pid"]]


def test_a_command_that_moves_itself_aside_leaves_the_cgroup_to_later_jobs(halter, container):
    aside = "cd /sys/fs/cgroup && mkdir init && echo $$ >init/cgroup.procs"
    aside += " && sed 's/[a-z_]\\+/+&/g' cgroup.controllers >cgroup.subtree_control"
    flags = "--interactive --security-opt unmask=/sys/fs/cgroup"
    podman = container.start(flags, "sh", "-c", f"{aside} && echo ready && exec cat")
    job = "halter run --cgroup-parent / --require cgroup --memory 32M -- hog 100 || echo $?"

    assert container.sh(job) == "137\n"
    assert pick([halter.show("last")], "verdict", "oom_kills") == [("memory", 1)]
    podman.communicate()


def test_with_doctors_flags_an_ordinary_user_gets_a_sandbox(halter, container):
    flags = "--user=65534:65534 --security-opt unmask=/proc/* --security-opt apparmor=unconfined"
    for folder in (halter.folder, halter.work):
        os.chown(folder, 65534, 65534)
    script = "touch inside ../outside"

    done = container.run(flags, "halter", "run", "--sandbox", "--write=.", "--", "sh", "-c", script)

    assert not (halter.folder / "outside").exists(), done
    assert (halter.work / "inside").exists(), done
    assert pick([halter.show("last")["enforced"]], "isolation", "trace") == [
        ("namespace", "seccomp")
    ]
