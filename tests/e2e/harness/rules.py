"""Setting rules, and observing what they did to a job."""

import os
import shlex
import shutil
import time
from pathlib import Path

import pytest

from harness import machine
from harness.halter import Finished, Halter, Json, Running
from harness.processes import wait_for

KERNEL_GATE = "--require trace"
SECCOMP_GATE = "--trace none"


def _gates(*kernel_marks: pytest.MarkDecorator) -> pytest.MarkDecorator:
    kernel = pytest.param(KERNEL_GATE, id="kernel", marks=kernel_marks)
    return pytest.mark.parametrize("gate", [kernel, pytest.param(SECCOMP_GATE, id="seccomp")])


both_gates = _gates()
both_gates_and_guest = _gates(pytest.mark.both_lanes)
as_user = machine.on_drivers(machine.AUTO_AS_USER)
# A cgroup and the sampler, for what the guest need not repeat.
host_drivers = machine.on_drivers(*machine.KERNEL_DRIVERS[:1], machine.NONE)


def rules(*texts: str) -> str:
    return " ".join(f"--rule {shlex.quote(text)}" for text in texts)


def notices(text: str) -> list[str]:
    """halter's own lines, without the shell's "Killed" and the like."""
    return [line for line in text.splitlines() if line.startswith("halter: ")]


def notices_of(rule: str, text: str) -> list[str]:
    return [line for line in notices(text) if rule in line]


def actions(job: Finished | Running) -> list[str]:
    return [event["action"] for event in job.events("action")]


def wait_for_action(job: Running, action: str, count: int = 1) -> Json:
    found = wait_for(lambda: job.events("action", action=action)[count - 1 :], f"a {action} action")
    return found[0]


def wait_for_state(job: Running, state: str) -> None:
    job.halter.wait_for_result(job.id, lambda result: result["state"] == state)


def own_programs(halter: Halter) -> Path:
    """A folder of this test's own, first on its PATH."""
    folder = halter.folder / "bin"
    if not folder.exists():
        folder.mkdir()
        halter.environment["PATH"] = f"{folder}:{halter.environment['PATH']}"
    return folder


def stand_in(halter: Halter, name: str, program: str = "witness") -> Path:
    source = shutil.which(program, path=halter.environment["PATH"])
    assert source, f"{program} is not on the tests' PATH"
    return Path(shutil.copy(source, own_programs(halter) / name))


def script(halter: Halter, name: str, text: str) -> Path:
    path = own_programs(halter) / name
    path.write_text(text)
    path.chmod(0o755)
    return path


def setuid_sudo(halter: Halter) -> None:
    """Only the test's account can run this sudo, as it asks for no password."""
    if os.statvfs(halter.folder).f_flag & os.ST_NOSUID:
        pytest.skip("the scratch folder is mounted nosuid")
    path = stand_in(halter, "sudo", "elevate")
    os.chown(path, 0, halter.driver.account.uid)
    path.chmod(0o4750)


def _cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def cpu_share(pid: int, window_seconds: float = 0.5) -> float:
    """The part of one core that a process uses, measured from outside the job."""
    started, used = time.monotonic(), _cpu_seconds(pid)
    time.sleep(window_seconds)
    return (_cpu_seconds(pid) - used) / (time.monotonic() - started)


def wait_until_still(pid: int) -> None:
    wait_for(lambda: cpu_share(pid, 0.3) == 0, f"process {pid} to stand still")


def wait_until_busy(pid: int, share: float = 0) -> None:
    wait_for(lambda: cpu_share(pid, 0.3) > share, f"process {pid} to use over {share} of a core")


def wait_until_slowed(pid: int, share: float) -> None:
    wait_for(lambda: 0 < cpu_share(pid, 1) < share, f"process {pid} to use under {share} of a core")
