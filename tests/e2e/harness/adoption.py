"""Processes that run before halter does, and attaching to them."""

import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import machine, processes
from harness.halter import Argument, Finished, Halter, Running
from harness.processes import wait_for


@dataclass
class Stray:
    """A process of the test's own that is in no job, and has printed a line."""

    process: "subprocess.Popen[str]"
    first_line: str

    @property
    def pid(self) -> int:
        return self.process.pid

    def send_line(self) -> None:
        assert self.process.stdin
        self.process.stdin.write("\n")
        self.process.stdin.flush()

    def read_line(self) -> str:
        assert self.process.stdout
        return self.process.stdout.readline().rstrip("\n")

    def step(self) -> str:
        """Lets it past a `read`, and returns what it says next."""
        self.send_line()
        return self.read_line()

    def child(self, comm: str) -> int:
        def find() -> list[int]:
            return [p.pid for p in processes.descendants(self.pid) if p.comm == comm]

        return wait_for(find, f"a child called {comm}")[0]

    def family(self) -> list[int]:
        return [self.pid, *(process.pid for process in processes.descendants(self.pid))]


def start(halter: Halter, *command: Argument) -> Stray:
    """On v2 the direct driver needs a cgroup that the process has to itself, as `run` does."""
    argv = halter.as_account(*halter.driver.run_prefix, *command)
    stray = Stray(processes.spawn(argv, **halter.spawn_options()), "")
    stray.first_line = stray.read_line()
    assert stray.first_line, f"it did not start: {stray.process.communicate()}"
    return stray


def start_sh(halter: Halter, script: str) -> Stray:
    return start(halter, "sh", "-c", script)


def attach_arguments(halter: Halter, options: str, *pids: int) -> list[Argument]:
    driver = ["--cgroup-driver", halter.driver.option] if halter.driver.option else []
    return ["attach", *driver, *shlex.split(options), *pids]


def attach(halter: Halter, options: str, *pids: int) -> str:
    """In the background. Returns the job's id."""
    return halter.output(*attach_arguments(halter, f"-d {options}", *pids)).strip()


def attach_until_end(halter: Halter, options: str, *pids: int) -> Finished:
    options, result_file = halter.with_result(options)
    done = halter.call(*attach_arguments(halter, options, *pids))
    return halter.finished(done.returncode, done.stdout, done.stderr, result_file)


def attach_in_front(halter: Halter, options: str, *pids: int) -> Running:
    options, result_file = halter.with_result(options)
    front = halter.spawn(*attach_arguments(halter, options, *pids))
    assert front.stderr
    lines = []
    while "Ctrl-C" not in (line := front.stderr.readline()):
        lines.append(line)
        assert line, f"it did not attach: {lines}"
    job = halter.show(line.split()[2])
    return Running(halter, front, result_file, line, job["id"], job["pid"], job["supervisor_pid"])


def refusal(halter: Halter, options: str, *pids: int) -> str:
    job = attach_until_end(halter, options, *pids).expect("error", 125)
    assert job["reason"] in job.stderr
    return job.stderr


def soft_and_hard(pid: int, name: str) -> tuple[str, str]:
    """From /proc, as prlimit on another user's process needs a capability that root may lack."""
    [line] = [x for x in Path(f"/proc/{pid}/limits").read_text().splitlines() if name in x]
    soft, hard = line[26:].split()[:2]
    return soft, hard


def condition(pid: int) -> tuple[object, ...]:
    """All that an adoption may change about a process."""
    limits = Path(f"/proc/{pid}/limits").read_text()
    return machine.cgroups_of(pid), limits, processes.live(pid).state == "T"


def assert_halter_is_gone(halter: Halter, job_id: str) -> None:
    def helpers() -> list[processes.Process]:
        return [process for process in processes.survivors() if process.comm.startswith("halter")]

    processes.wait_until_empty(helpers, "halter's processes")
    processes.wait_until_empty(lambda: machine.job_cgroups(job_id), "cgroups")
    assert list((halter.state / "live").iterdir()) == []
