"""A job that only waits, and the commands that `halter exec` runs in it."""

import json
import shlex
import subprocess
from typing import Any

from harness import processes
from harness.halter import Argument, Finished, Halter


class Box:
    def __init__(self, halter: Halter, options: str = "", *command: str) -> None:
        self.halter = halter
        self.id = halter.detach(f"--name box {options}", *command or ("sleep", "9999"))

    def argv(self, options: str, *command: Argument) -> list[str]:
        words = [*shlex.split(options), "--", *command]
        return self.halter.as_account("halter", "exec", self.id, *words)

    def call(
        self, options: str, *command: Argument, **spawn_options: Any
    ) -> "subprocess.CompletedProcess[str]":
        argv = self.argv(options, *command)
        return processes.call(argv, **self.halter.spawn_options() | spawn_options)

    def run(self, options: str, *command: Argument, **spawn_options: Any) -> Finished:
        """With --json, so the command's output is in the result."""
        done = self.call(f"--json {options}", *command, **spawn_options)
        return Finished(
            self.halter, done.returncode, done.stdout, done.stderr, json.loads(done.stdout)
        )

    def sh(self, options: str, script: str, **spawn_options: Any) -> Finished:
        return self.run(options, "sh", "-c", script, **spawn_options)

    def says(self, script: str) -> str:
        return str(self.sh("", script).ok()["stdout"])

    def start(self, options: str, *command: Argument) -> "Client":
        return Client(self, options, *command)

    def names(self) -> list[str]:
        """Of the job's living processes, as seen from outside."""
        found = processes.descendants(self.halter.show(self.id)["supervisor_pid"])
        return sorted(process.comm for process in found if not process.comm.startswith("halter"))


class Client:
    """A `halter exec` whose command has printed a line."""

    def __init__(self, box: Box, options: str, *command: Argument) -> None:
        self.halter = box.halter
        options, self.result_file = self.halter.with_result(options)
        self.process = processes.spawn(box.argv(options, *command), **self.halter.spawn_options())
        assert self.read_line(), f"the command did not start: {self.process.communicate()}"

    def read_line(self) -> str:
        assert self.process.stdout
        return self.process.stdout.readline().rstrip("\n")

    def finish(self) -> Finished:
        """Closes the command's input and waits."""
        stdout, stderr = self.process.communicate(timeout=processes.PATIENCE_SECONDS)
        return self.halter.finished(self.process.returncode, stdout, stderr, self.result_file)
