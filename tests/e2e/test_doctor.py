"""`halter doctor` agrees with what jobs really get."""

import json
import os
from pathlib import Path

import pytest

from harness import machine, processes
from harness.machine import AUTO, AUTO_AS_USER, AUTO_WITHOUT_CPU_CONTROLLER, on_drivers

CHECKS = "records systemd cgroup memory swap cpu pids io sandbox trace seccomp".split()
# These rest on programs that the guest does not have.
OPTIONAL = ["gvisor", "images", "vm"]


def examine(halter):
    checks = json.loads(halter.output("doctor", "--json"))["checks"]
    for check in checks:
        assert check["detail"]
        assert check["remedy"] is None if check["ok"] else check["remedy"], check
    return {check["name"]: check for check in checks}


@pytest.mark.both_lanes
@on_drivers(AUTO, AUTO_AS_USER)
def test_doctor_predicts_what_a_job_can_require(halter):
    checks = examine(halter)
    options = {"memory": "--memory 64M", "cpu": "--cpu 90%", "pids": "--pids 9", "trace": ""}

    assert sorted(checks) == sorted(CHECKS + OPTIONAL)
    for name in ("gvisor", "images"):
        assert "apt install" in checks[name]["remedy"] if machine.IN_GUEST else checks[name]["ok"]
    assert checks["records"]["ok"]
    assert checks["systemd"]["ok"] == (halter.run("", "true")["enforced"]["cgroup"] == "systemd")
    for name, limit in options.items():
        job = halter.run(f"{limit} --require {'cgroup' if limit else 'trace'}", "true")
        assert checks[name]["ok"] == (job.status == 0), name


@pytest.mark.guest_only
def test_root_under_systemd_can_enforce_everything(halter):
    assert [name for name, check in examine(halter).items() if not check["ok"]] == OPTIONAL


@pytest.mark.guest_only
@on_drivers(AUTO_WITHOUT_CPU_CONTROLLER)
def test_a_controller_that_is_not_delegated_has_its_remedy(halter):
    checks = examine(halter)

    assert (checks["memory"]["ok"], checks["cpu"]["ok"]) == (True, False)
    assert "Delegate" in checks["cpu"]["remedy"]


@on_drivers(AUTO_AS_USER)
def test_each_shortfall_is_printed_with_its_remedy(halter):
    halter.environment["HALTER_TRACER_SOCKET"] = f"{halter.folder}/absent.sock"
    halter.environment["HALTER_STATE_DIR"] = "/proc/unwritable"

    checks = examine(halter)
    text = " ".join(halter.output("doctor").split())

    assert "tracer" in checks["trace"]["remedy"]
    for name in ("records", "cgroup", "memory", "trace"):
        assert not checks[name]["ok"]
        assert " ".join(checks[name]["remedy"].split()) in text
    # Access to /dev/kvm is no remedy where it would not help.
    virtualises = {"vmx", "svm"} & set(Path("/proc/cpuinfo").read_text().split())
    assert ("no virtualisation" in checks["vm"]["detail"]) == (not virtualises)


@pytest.mark.both_lanes
def test_doctor_leaves_nothing_behind(halter):
    def cgroups():
        # Unlike rglob, walk passes over a cgroup that another job removes meanwhile.
        paths = (Path(folder) for folder, _, _ in os.walk(machine.CGROUP_ROOT))
        return {path for path in paths if path.match("halter-*") and "tracer" not in path.name}

    before = cgroups()

    examine(halter)

    processes.wait_until_empty(processes.survivors, "processes")
    processes.wait_until_empty(lambda: sorted(cgroups() - before), "cgroups")
    assert halter.ls("--all") == []
