"""A cgroup of the test's own, beneath the one that the tests are in."""

import contextlib
from pathlib import Path

from harness import machine, processes

V1_CONTROLLERS = ("memory", "cpu", "pids")


class Cgroup:
    """On v1 it has the same name in each hierarchy, below wherever the tests are in that one."""

    def __init__(self, name: str) -> None:
        own = machine.cgroups_of("self")
        root = machine.CGROUP_ROOT
        self.folders = {key: root / key / own[key][1:] / name for key in V1_CONTROLLERS}
        if machine.IS_HYBRID:
            self.folders[""] = root / "unified" / own[""][1:] / name
        for folder in self.folders.values():
            folder.mkdir()

    def entering(self) -> tuple[str, ...]:
        """A command prefix."""
        return machine.after(
            " && ".join(f"echo $$ >{f}/cgroup.procs" for f in self.folders.values())
        )

    def file(self, name: str) -> Path:
        return self.folders[name.partition(".")[0]] / name

    def read(self, name: str) -> int:
        return int(self.file(name).read_text())

    def remove(self) -> None:
        processes.end_survivors()
        for folder in self.folders.values():
            for _ in processes.polls(5):
                with contextlib.suppress(OSError):
                    folder.rmdir()
                    break
