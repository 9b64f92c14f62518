"""Drives the real binary, as a user would."""

import contextlib
import json
import os
import shlex
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness import machine, processes
from harness.machine import Driver
from harness.processes import wait_for, wait_until_empty

Json = dict[str, Any]
Argument = str | int | Path

MIB = 1 << 20


def json_lines(text: str) -> list[Json]:
    # Not splitlines(), which also breaks at characters that JSON leaves unescaped.
    return [json.loads(line) for line in text.split("\n") if line]


def pick(rows: list[Json], *keys: str) -> list[Any]:
    """The values of one key, or tuples of several, ready to compare with a literal."""
    return [tuple(row[key] for key in keys) if keys[1:] else row[keys[0]] for row in rows]


@dataclass
class Finished:
    """A job that has ended. Indexing it reads the result object."""

    halter: "Halter" = field(repr=False)
    status: int
    stdout: str
    stderr: str
    result: Json

    def __getitem__(self, key: str) -> Any:
        return self.result[key]

    @property
    def degraded(self) -> str:
        return "\n".join(self["enforced"]["degraded"])

    def expect(self, verdict: str, status: int) -> "Finished":
        assert (self["verdict"], self.status) == (verdict, status), (self.stderr, self.result)
        return self

    def ok(self) -> "Finished":
        return self.expect("ok", 0)

    def events(self, kind: str | None = None, **wanted: object) -> list[Json]:
        return self.halter.events(self["id"], kind, **wanted)

    def assert_nothing_left(self) -> None:
        self.halter.assert_nothing_left(self["id"])


@dataclass
class Running:
    """A job in progress. `front` is the halter that was invoked, and `pid` is the command."""

    halter: "Halter" = field(repr=False)
    front: "subprocess.Popen[str]"
    result_file: Path
    first_line: str
    id: str
    pid: int
    supervisor_pid: int

    @property
    def keeper_pid(self) -> int:
        keeper = processes.live(processes.live(self.supervisor_pid).ppid)
        assert keeper.ppid == self.front.pid
        return keeper.pid

    def read_line(self) -> str:
        assert self.front.stdout
        return self.front.stdout.readline().rstrip("\n")

    def send_line(self) -> None:
        assert self.front.stdin
        self.front.stdin.write("\n")
        self.front.stdin.flush()

    def show(self) -> Json:
        return self.halter.show(self.id)

    def events(self, kind: str | None = None, **wanted: object) -> list[Json]:
        return self.halter.events(self.id, kind, **wanted)

    def finish(self) -> Finished:
        """Closes the job's input and waits. The output returned is what had not been read."""
        assert self.front.stdin and self.front.stdout and self.front.stderr
        self.front.stdin.close()
        with self.front.stdout as stdout, self.front.stderr as stderr:
            streams = stdout.read(), stderr.read()
        return self.halter.finished(self.front.wait(), *streams, self.result_file)

    def terminate(self) -> Finished:
        self.front.terminate()
        return self.finish()


class Halter:
    """halter under one driver and account, with a working folder and records of its own."""

    def __init__(self, folder: Path, driver: Driver, environment: dict[str, str]) -> None:
        self.driver = driver
        self.folder = folder
        self.work = folder / "work"
        self.state = folder / "state"
        self.environment = environment | {"HALTER_STATE_DIR": str(self.state), "HOME": str(folder)}
        self._runs = 0
        self.work.mkdir()
        for owned in (folder, self.work):
            owned.chmod(0o755)
            os.chown(owned, driver.account.uid, driver.account.uid)

    def spawn_options(self) -> dict[str, Any]:
        return {"cwd": self.work, "env": self.environment}

    def as_account(self, *command: Argument) -> list[str]:
        return [*self.driver.prefix, *self.driver.account.prefix, *map(str, command)]

    def run_argv(self, options: str, *command: Argument) -> list[str]:
        driver = ["--cgroup-driver", self.driver.option] if self.driver.option else []
        arguments = [*driver, *shlex.split(options), "--", *command]
        return self.as_account(*self.driver.run_prefix, "halter", "run", *arguments)

    def call(self, *arguments: Argument) -> "subprocess.CompletedProcess[str]":
        return processes.call(self.as_account("halter", *arguments), **self.spawn_options())

    def output(self, *arguments: Argument) -> str:
        return processes.output(*self.as_account("halter", *arguments), **self.spawn_options())

    def spawn(self, *arguments: Argument) -> "subprocess.Popen[str]":
        return processes.spawn(self.as_account("halter", *arguments), **self.spawn_options())

    def shell(self, script: str) -> "subprocess.CompletedProcess[str]":
        """Runs a script around halter, rather than under it."""
        return processes.call(self.as_account("bash", "-c", script), **self.spawn_options())

    def with_result(self, options: str) -> tuple[str, Path]:
        self._runs += 1
        result_file = self.folder / f"result-{self._runs}.json"
        return f"--result {result_file} {options}", result_file

    def finished(self, status: int, stdout: str, stderr: str, result_file: Path) -> Finished:
        text = result_file.read_text() if result_file.exists() else ""
        return Finished(self, status, stdout, stderr, json.loads(text) if text else {})

    def run(self, options: str, *command: Argument, **spawn_options: Any) -> Finished:
        options, result_file = self.with_result(options)
        argv = self.run_argv(options, *command)
        done = processes.call(argv, **self.spawn_options() | spawn_options)
        job = self.finished(done.returncode, done.stdout, done.stderr, result_file)
        assert job.result, f"no result was written: {done}"
        return job

    def sh(self, options: str, script: str, **spawn_options: Any) -> Finished:
        return self.run(options, "sh", "-c", script, **spawn_options)

    def start(self, options: str, *command: Argument) -> Running:
        """Returns once the command has printed a line."""
        options, result_file = self.with_result(options)
        known = self.job_ids()
        front = processes.spawn(self.run_argv(options, *command), **self.spawn_options())
        assert front.stdout
        line = front.stdout.readline().rstrip("\n")
        assert line, f"the job did not start: {front.communicate()}"
        ids = wait_for(lambda: self.job_ids() - known, "the job's record")
        [job_id] = [i for i in ids if len(ids) == 1 or self.show(i)["parent"] is None]
        shown = self.wait_for_result(job_id, lambda result: result["pid"])
        return Running(
            self, front, result_file, line, job_id, shown["pid"], shown["supervisor_pid"]
        )

    def start_sh(self, options: str, script: str) -> Running:
        return self.start(options, "sh", "-c", script)

    def start_idle(self, options: str = "") -> Running:
        """Starts a job that ends well when `finish` closes its input."""
        return self.start(options, "filecalls", "wait")

    def detach(self, options: str, *command: Argument) -> str:
        argv = self.run_argv(f"-d {options}", *command)
        return processes.output(*argv, **self.spawn_options()).strip()

    def job_ids(self) -> set[str]:
        return {record.stem for record in self.state.glob("*.db")}

    def show(self, job: Argument) -> Json:
        result: Json = json.loads(self.output("show", job, "--json"))
        return result

    def ls(self, *options: str) -> list[Json]:
        return json_lines(self.output("ls", "--json", *options))

    def events(self, job: Argument, kind: str | None = None, **wanted: object) -> list[Json]:
        kind_option = ["--kind", kind] if kind else []
        events = json_lines(self.output("events", job, "--json", *kind_option))
        return [event for event in events if wanted.items() <= event.items()]

    def wait_for_result(self, job: str, accept: Callable[[Json], object]) -> Json:
        for _ in processes.polls():
            if accept(result := self.show(job)):
                return result
        raise AssertionError(f"the result stayed {result}")

    def wait_until_finished(self, job: str) -> Json:
        return self.wait_for_result(job, lambda result: result["state"] == "finished")

    def assert_nothing_left(self, job_id: str) -> None:
        wait_until_empty(processes.survivors, "processes")
        wait_until_empty(lambda: machine.job_cgroups(job_id), "cgroups")
        assert [path for path in self.state.rglob("*") if path.is_socket()] == []
        if self.driver.cgroup == "systemd":
            wait_until_empty(
                lambda: self.systemctl("list-units", "--all", f"halter-{job_id}.scope").split(),
                "units",
            )

    def systemctl(self, *arguments: str) -> str:
        manager = "--user" if self.driver.account.uid else "--system"
        return processes.output(*self.as_account("systemctl", manager, "--legend=no", *arguments))

    def remove_cgroups(self) -> None:
        """For after a failure, so that a faulty build does not litter the machine."""
        for job_id in self.job_ids():
            cgroups = machine.job_cgroups(job_id)
            # On v1, SIGKILL waits for a thaw.
            for state in (path for cgroup in cgroups for path in cgroup.rglob("freezer.state")):
                with contextlib.suppress(OSError):
                    state.write_text("THAWED")
            if cgroups:
                processes.end_survivors()
            for cgroup in cgroups:
                for folder, _, _ in os.walk(cgroup, topdown=False):
                    processes.call(["rmdir", folder])
