"""What this lane's machine offers: its cgroup layout, its accounts and the drivers to test."""

import contextlib
import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.processes import output

LANE = os.environ.get("HALTER_TEST_LANE", "host")
# The container lane has two parts: tests inside a container, and tests in the guest around podman.
IN_GUEST = LANE in ("guest", "podman")
IN_CONTAINER = LANE == "container"
EMULATED = LANE != "host"
CGROUP_ROOT = Path("/sys/fs/cgroup")
HAS_SYSTEMD = Path("/run/systemd/system").is_dir()
HAS_V1 = (CGROUP_ROOT / "memory/cgroup.procs").exists()
IS_HYBRID = HAS_V1 and (CGROUP_ROOT / "unified/cgroup.procs").exists()


def after(script: str) -> tuple[str, ...]:
    """A command prefix that runs `script` and then becomes the command, keeping its pid."""
    return ("sh", "-c", f'{script} && exec "$@"', "sh")


@dataclass(frozen=True)
class Account:
    uid: int
    login: str | None = None

    @functools.cached_property
    def prefix(self) -> tuple[str, ...]:
        if self.uid == 0:
            return ()
        become = ("setpriv", f"--reuid={self.uid}", f"--regid={self.uid}", "--clear-groups")
        if not self.login:
            return become
        output("systemctl", "start", f"login@{self.login}.service")
        [session] = CGROUP_ROOT.glob(f"user.slice/user-{self.uid}.slice/session-*.scope")
        join = f"echo $$ >{session}/cgroup.procs && export XDG_RUNTIME_DIR=/run/user/{self.uid}"
        return after(join) + become


ROOT = Account(0)
NOBODY = Account(65534)
USER = Account(1000, "tester") if IN_GUEST else NOBODY


@dataclass(frozen=True)
class Driver:
    """One way to start halter. `cgroup` is what `enforced.cgroup` should then say."""

    name: str
    option: str | None
    cgroup: str | None
    account: Account = ROOT
    prefix: tuple[str, ...] = ()
    run_prefix: tuple[str, ...] = ()

    @property
    def sampled(self) -> bool:
        return self.cgroup == "none"


AUTO = Driver("auto", None, None)
AUTO_AS_USER = Driver("user", None, None, USER)
AUTO_WITHOUT_CPU_CONTROLLER = Driver("no-cpu", None, None, Account(1001, "nocpu"))
NONE = Driver("none", None if IN_CONTAINER else "none", "none")
SYSTEMD = Driver("systemd", "systemd", "systemd")
SYSTEMD_AS_USER = Driver("systemd-user", "systemd", "systemd", USER)
DIRECT_V1 = Driver("direct", "direct", "v1")
PURE_V1 = Driver(
    "pure-v1",
    "direct",
    "v1",
    prefix=("unshare", "--mount", "--propagation=private", *after(f"umount {CGROUP_ROOT}/unified")),
)
DIRECT_V2 = Driver(
    "direct-v2",
    "direct",
    "v2",
    run_prefix=("systemd-run", "--quiet", "--collect", "--scope", "--property=Delegate=yes"),
)


def _kernel_drivers() -> list[Driver]:
    if IN_GUEST:
        return [SYSTEMD, SYSTEMD_AS_USER, DIRECT_V2]
    if HAS_V1:
        return [DIRECT_V1, PURE_V1] if IS_HYBRID else [DIRECT_V1]
    return [DIRECT_V2] if HAS_SYSTEMD else []


KERNEL_DRIVERS = _kernel_drivers()


def on_drivers(*drivers: Driver) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("driver", drivers, ids=[driver.name for driver in drivers])


every_driver = on_drivers(*KERNEL_DRIVERS, NONE)
kernel_drivers = on_drivers(*KERNEL_DRIVERS)
# For slow tests: one driver for each of cgroup v1, cgroup v2 and the sampler, over the two lanes.
main_drivers = on_drivers(*KERNEL_DRIVERS[:1], *([] if IN_GUEST else [NONE]))


def _folders(top: str) -> Iterator[str]:
    """A cgroup holds dozens of files, so it is listed only if its link count shows a child."""
    yield top
    with contextlib.suppress(FileNotFoundError):
        if os.stat(top).st_nlink != 2:
            for entry in list(os.scandir(top)):
                if entry.is_dir(follow_symlinks=False):
                    yield from _folders(entry.path)


def job_cgroups(job_id: str) -> list[Path]:
    names = (f"halter-{job_id}", f"halter-{job_id}.scope")
    return [Path(path) for path in _folders(str(CGROUP_ROOT)) if os.path.basename(path) in names]


def parse_cgroups(text: str) -> dict[str, str]:
    """Maps each v1 controller, and "" for the v2 tree, to the process's path there."""
    lines = (line.split(":", 2) for line in text.splitlines())
    return {name: path for _, names, path in lines for name in names.split(",")}


def cgroups_of(pid: int | str) -> dict[str, str]:
    return parse_cgroups(Path(f"/proc/{pid}/cgroup").read_text())
