"""Cgroups on v1 that are not halter's: supervised where they are, or left and gone back to."""

import os
import signal

import pytest

from harness import machine, processes
from harness.adoption import attach, attach_in_front, attach_until_end, condition, refusal, start
from harness.cgroups import Cgroup
from harness.halter import MIB, pick
from harness.rules import rules, script, wait_until_busy, wait_until_slowed, wait_until_still

LIMIT = "memory.limit_in_bytes"


@pytest.fixture
def cgroup(halter):
    if not machine.HAS_V1:
        pytest.skip("needs cgroup v1; test_attach_systemd.py covers v2")
    made = Cgroup(f"docker-{os.urandom(32).hex()}")
    yield made
    made.remove()


def inside(halter, cgroup, *command):
    return start(halter, *cgroup.entering(), *command)


def test_a_cgroups_limits_are_changed_in_place_and_put_back(halter, cgroup):
    cgroup.file(LIMIT).write_text("300M")
    tree = inside(halter, cgroup, "filecalls", "wait")
    files = [cgroup.file(name) for name in (LIMIT, "memory.memsw.limit_in_bytes")]
    before = condition(tree.pid), [file.read_text() for file in files]

    job_id = attach(halter, f"--memory 100M --cgroup {cgroup.folders['memory']}")

    assert (cgroup.read(LIMIT), condition(tree.pid)) == (100 * MIB, before[0])
    halter.output("set", job_id, "--memory", "1G")
    assert cgroup.read(LIMIT) == 300 * MIB, "the cgroup's own limit stays in force"
    halter.output("detach", job_id)
    assert (condition(tree.pid), [file.read_text() for file in files]) == before


def test_a_limit_that_the_owner_raises_is_set_again_and_theirs_is_restored(halter, cgroup):
    inside(halter, cgroup, "filecalls", "wait")
    job_id = attach(halter, f"--pids 20 --cgroup {cgroup.folders['pids']}")

    cgroup.file("pids.max").write_text("70")

    processes.wait_for(lambda: cgroup.read("pids.max") == 20, "the limit to hold again")
    halter.output("detach", job_id)
    assert cgroup.read("pids.max") == 70


def test_a_dead_supervisors_limits_and_freeze_are_taken_off_the_cgroup(halter, cgroup):
    tree = inside(halter, cgroup, "sh", "-c", "echo up; exec spin 600000")
    job = attach_in_front(halter, f"--cpu 10% --cgroup {cgroup.folders['cpu']}")
    wait_until_slowed(tree.pid, 0.14)
    halter.output("freeze", job.id)
    wait_until_still(tree.pid)

    processes.kill(job.supervisor_pid)

    job.finish().expect("lost", 125)
    assert cgroup.read("cpu.cfs_quota_us") == -1
    wait_until_busy(tree.pid)


def test_a_cgroup_that_is_over_the_limit_already_is_killed(halter, cgroup):
    inside(halter, cgroup, "hog", 120)

    attach_until_end(halter, f"--memory 40M --cgroup {cgroup.folders['memory']}").expect(
        "memory", 137
    )

    assert cgroup.read(LIMIT) > 1 << 40


def test_what_enters_the_cgroup_is_in_the_job_and_what_leaves_is_not(halter, cgroup):
    folder = cgroup.folders["pids"]
    leave = f"echo $$ >{folder.parent}/cgroup.procs"
    first = inside(halter, cgroup, "filecalls", "wait")
    job = attach_in_front(halter, f"--cgroup {folder} {rules('deny if exec witness')}")

    visitor = inside(halter, cgroup, "sh", "-c", f"witness; echo $?; {leave}; witness; read _")

    assert (visitor.first_line, visitor.read_line()) == ("137", "ran")
    halter.output("kill", job.id, "--grace", 0)
    result = job.finish().expect("killed", 137)
    assert pick(result.events("gap"), "pid") == [visitor.pid]
    assert processes.live(visitor.pid) and not processes.describe(first.pid)
    assert cgroup.file("pids.max").read_text() == "max\n"


def test_a_process_and_its_cgroup_are_not_adopted_twice(halter, cgroup):
    tree = inside(halter, cgroup, "filecalls", "wait")
    whole = f"--cgroup {cgroup.folders['memory']}"

    for first, second in ((whole, str(tree.pid)), (str(tree.pid), whole), (whole, whole)):
        job_id = attach(halter, first)
        assert f"is already in job {job_id}" in refusal(halter, second)
        halter.output("detach", job_id)


def test_a_cgroup_that_is_missing_or_empty_is_refused(halter, cgroup):
    assert "holds no process" in refusal(halter, f"--cgroup {cgroup.folders['memory']}")
    assert "there is no cgroup" in refusal(halter, f"--cgroup {cgroup.folders['memory']}/none")


def test_an_adopted_process_stays_under_the_limits_that_it_had(halter, cgroup):
    cgroup.file(LIMIT).write_text("40M")
    tree = inside(halter, cgroup, "sh", "-c", "echo up; read _; hog 100; echo $?")
    attach(halter, "--memory 1G", tree.pid)

    assert tree.step() == "137"


def test_docker_is_asked_through_its_own_command(halter, cgroup):
    """Only the command is a stand-in. The guest lane has a real engine, Podman."""
    tree = inside(halter, cgroup, "filecalls", "wait")
    container_id = cgroup.folders["pids"].name.removeprefix("docker-")
    script(
        halter,
        "docker",
        f"""#!/bin/sh
        case $6 in
        web) echo {tree.pid} {container_id} ;;
        old) echo 0 {container_id} ;;
        *) echo "Error: No such container: $6" >&2; exit 1 ;;
        esac""",
    )

    assert "No such container: db" in refusal(halter, "--container docker:db")
    assert "it is not running" in refusal(halter, "--container docker:old")
    job = attach_until_end(halter, "--container docker:web --timeout 50ms").expect("timeout", 124)
    assert (job["adopted"], job["pid"]) == ("container docker:web", tree.pid)


@pytest.mark.parametrize("limited_first", [True, False])
@pytest.mark.parametrize("difference", ["not in the same container", "under different limits"])
def test_processes_that_are_held_differently_cannot_share_a_job(halter, limited_first, difference):
    if not machine.HAS_V1:
        pytest.skip("needs cgroup v1")
    cgroup = Cgroup(f"{'docker' if 'container' in difference else 'plain'}-{os.urandom(8).hex()}")
    try:
        if "limits" in difference:
            cgroup.file(LIMIT).write_text("40M")
        pids = [inside(halter, cgroup, "filecalls", "wait").pid]
        pids.insert(limited_first, start(halter, "filecalls", "wait").pid)
        before = [condition(pid) for pid in pids]

        assert difference in refusal(halter, "--pids 100", *pids)

        assert [condition(pid) for pid in pids] == before
    finally:
        cgroup.remove()


def test_killing_a_process_spares_its_descendants_outside_the_cgroup(halter, cgroup):
    enter = f"echo $$ >{cgroup.folders['pids']}/cgroup.procs"
    tree = start(halter, "sh", "-c", f"sleep 99 & a=$!; {enter}; sleep 99 & echo $a $!; wait")
    outside, within = map(int, tree.first_line.split())
    job_id = attach(halter, f"--cgroup {cgroup.folders['pids']}")

    halter.output("kill", job_id, "--pid", tree.pid)

    halter.wait_until_finished(job_id)
    assert not processes.describe(within) and processes.live(outside).state == "S"


def test_a_job_ends_though_its_cgroup_was_removed_first(halter, cgroup):
    tree = inside(halter, cgroup, "filecalls", "wait")
    job = attach_in_front(halter, "--memory 100M", tree.pid)
    helpers = (job.keeper_pid, job.supervisor_pid)
    processes.stop(helpers[0])
    processes.stop(helpers[1])
    tree.process.communicate("")
    for folder in machine.job_cgroups(job.id):
        folder.rmdir()

    processes.kill(*helpers, number=signal.SIGCONT)

    job.finish().ok()
