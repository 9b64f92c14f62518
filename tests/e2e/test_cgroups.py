"""Where each driver puts a job, and how jobs nest."""

import dataclasses
import re
from pathlib import Path

import pytest

from harness import machine, processes
from harness.halter import MIB, pick
from harness.machine import (
    AUTO,
    AUTO_AS_USER,
    SYSTEMD,
    SYSTEMD_AS_USER,
    every_driver,
    kernel_drivers,
    on_drivers,
)

systemd_drivers = on_drivers(SYSTEMD, SYSTEMD_AS_USER)


def is_inside(pid, job_id):
    return any(f"halter-{job_id}" in path.split("/") for path in machine.cgroups_of(pid).values())


def v2_cgroup(pid):
    return Path(f"{machine.CGROUP_ROOT}{machine.cgroups_of(pid)['']}")


def inner_run(driver):
    return "halter run --name inner" + (" --cgroup-driver none" if driver.sampled else "")


@pytest.mark.both_lanes
@every_driver
def test_children_forked_at_once_are_all_inside_the_job(halter, driver):
    running = halter.start("--memory 256M --pids 100", "forks", "sleepers", 50)
    children = [child.pid for child in processes.descendants(running.pid)]

    assert len(children) == 50
    if not driver.sampled:
        assert all(is_inside(pid, running.id) for pid in [running.pid, *children])
        assert not is_inside(running.supervisor_pid, running.id)
    job = running.terminate()
    assert sorted(pick(job.events("exit"), "pid")) == sorted([running.pid, *children])
    job.assert_nothing_left()


@pytest.mark.both_lanes
@on_drivers(AUTO, AUTO_AS_USER)
def test_auto_picks_the_best_driver_within_reach(halter, driver):
    if driver.account is machine.NOBODY:
        expected = "none"
    elif machine.HAS_SYSTEMD:
        expected = "systemd"
    elif machine.HAS_V1:
        expected = "v1"
    else:
        pytest.skip("without systemd, cgroup v2 depends on who shares this cgroup")

    assert halter.run("--memory 64M", "true").ok()["enforced"]["cgroup"] == expected


@pytest.mark.both_lanes
@on_drivers(*[driver for driver in machine.KERNEL_DRIVERS if driver.option == "direct"])
def test_direct_nests_beneath_the_callers_cgroups(halter, driver):
    run = halter.run_argv("--memory 64M --cpu 90% --pids 100", "cat", "/proc/self/cgroup")
    at = run.index("halter")
    argv = [*run[:at], *machine.after("cat /proc/self/cgroup >before"), *run[at:]]

    inside = machine.parse_cgroups(processes.output(*argv, **halter.spawn_options()))
    before = machine.parse_cgroups((halter.work / "before").read_text())

    moved = {name for name in before if before[name] != inside[name]}
    assert moved >= ({"memory", "cpu", "pids"} if driver.cgroup == "v1" else {""})
    leaf = f"halter-{halter.show('last')['id']}" + ("/main" if driver.cgroup == "v2" else "")
    assert {Path(inside[name]).relative_to(before[name]) for name in moved} == {Path(leaf)}


@on_drivers(machine.NONE)
def test_none_touches_no_cgroup(halter):
    job = halter.run("--memory 64M", "cat", "/proc/self/cgroup").ok()

    assert job.stdout == Path("/proc/self/cgroup").read_text()


def test_require_refuses_a_limit_that_only_the_sampler_would_hold(halter):
    job = halter.run("--cgroup-driver none --require cgroup --memory 64M", "echo", "ran")

    assert job.expect("error", 125).stdout == ""
    assert "memory" in job.stderr or "cgroup" in job.stderr


@on_drivers(AUTO_AS_USER)
@pytest.mark.parametrize("name", ["systemd", "direct"])
def test_a_driver_that_was_asked_for_and_is_out_of_reach_is_an_error(halter, name):
    job = halter.run(f"--cgroup-driver {name} --memory 64M", "echo", "ran")

    assert job.expect("error", 125).stdout == ""
    assert re.search(f"{name}|cgroup", job.stderr)


@pytest.mark.guest_only
@systemd_drivers
def test_the_job_is_a_scope_whose_limits_survive_a_reload(halter):
    running = halter.start_sh(
        "--memory 64M --cpu 90% --pids 50", "echo ready; read _; exec hog 200"
    )
    scope, cgroup = f"halter-{running.id}.scope", v2_cgroup(running.pid).parent

    def limits():
        names = ("memory.max", "memory.swap.max", "pids.max", "cpu.max")
        *plain, quota, period = "".join((cgroup / name).read_text() for name in names).split()
        return (*map(int, plain), int(quota) / int(period))

    assert cgroup.parts[-3:] == ("halter.slice", scope, f"halter-{running.id}")
    assert str(running.pid) in halter.systemctl("status", scope)
    assert limits() == (64 * MIB, 0, 50, 0.9)

    halter.systemctl("daemon-reload")

    assert limits() == (64 * MIB, 0, 50, 0.9)
    running.finish().expect("memory", 137).assert_nothing_left()


@pytest.mark.guest_only
@on_drivers(SYSTEMD)
def test_stopping_the_scope_ends_the_job(halter):
    job = halter.start_sh("", "echo ready; exec sleep 99")

    halter.systemctl("stop", f"halter-{job.id}.scope")

    job.finish().expect("signaled", 143).assert_nothing_left()


@pytest.mark.guest_only
@on_drivers(machine.AUTO_WITHOUT_CPU_CONTROLLER)
def test_a_user_manager_without_the_cpu_controller_is_named_as_the_cause(halter):
    job = halter.run("--cpu 25% --memory 64M", "spin", 800).ok()

    assert job["enforced"]["cgroup"] == "systemd"
    assert re.fullmatch(r"halter: .*(cpu controller|[Dd]elegat).*\n", job.stderr)
    assert "cpu" in job.degraded and len(job["enforced"]["degraded"]) == 1
    assert job["cpu_seconds"] / job["wall_seconds"] < 0.5
    assert "cpu" in halter.run("--cpu 25% --require cgroup", "true").expect("error", 125).stderr


@pytest.mark.guest_only
def test_direct_samples_when_it_shares_its_v2_cgroup(halter):
    before = machine.cgroups_of("self")

    job = halter.run("--cgroup-driver direct --memory 64M", "hog", 100).expect("memory", 137)

    assert "memory" in job.degraded
    assert machine.cgroups_of("self") == before
    job.assert_nothing_left()


@pytest.mark.guest_only
def test_direct_gets_controllers_from_an_empty_parent(halter):
    parent = machine.CGROUP_ROOT / f"parent-{halter.folder.name}"
    parent.mkdir()
    options = f"--cgroup-driver direct --cgroup-parent {parent} --memory 64M --require cgroup"
    running = halter.start_sh(options, "echo ready; read _; exec hog 200")

    assert v2_cgroup(running.pid).parent == parent / f"halter-{running.id}"
    job = running.finish().expect("memory", 137)
    assert (job["enforced"]["cgroup"], job.degraded) == ("v2", "")
    job.assert_nothing_left()
    parent.rmdir()


@pytest.mark.both_lanes
@every_driver
def test_an_inner_job_is_within_the_outer_limit_and_trace(halter, driver):
    outer = halter.sh("--memory 100M", f"{inner_run(driver)} --memory 1G -- hog 300; echo $?").ok()
    inner = halter.show("inner")

    # Before the hog's memory is back, the kernel may kill again, and then takes the inner halter.
    lost = inner["verdict"] == "lost"
    assert outer["oom_kills"] >= (2 if lost else 1)
    assert outer.stdout.split()[-1] in (("125", "137") if lost else ("137",))
    assert inner["parent"] == outer["id"]
    assert inner["enforced"]["cgroup"] == ("v2" if driver.cgroup == "systemd" else driver.cgroup)
    for job in [outer["id"]] if lost else [outer["id"], inner["id"]]:
        assert pick(halter.events(job, "exec", argv=["hog", "300"]), "pid") == [inner["pid"]]
    outer.assert_nothing_left()


@pytest.mark.both_lanes
@every_driver
def test_killing_the_outer_job_kills_the_inner(halter, driver):
    script = "trap '' TERM; echo $$; exec sleep 99"
    outer = halter.start("--grace 200ms", *inner_run(driver).split(), "--", "sh", "-c", script)
    inner = halter.show("inner")
    if not driver.sampled:
        assert is_inside(int(outer.first_line), outer.id)
        assert is_inside(int(outer.first_line), inner["id"])

    processes.kill(outer.supervisor_pid)

    halter.assert_nothing_left(outer.id)
    assert halter.ls() == []
    assert machine.job_cgroups(inner["id"]) == []


@kernel_drivers
def test_an_inner_limit_spares_the_outer_job(halter, driver):
    script = f"{inner_run(driver)} --memory 32M -- hog 100; echo $?"

    assert halter.sh("--memory 1G", script).ok().stdout.split()[-1] == "137"
    assert halter.show("inner")["verdict"] == "memory"


@pytest.mark.guest_only
@on_drivers(SYSTEMD_AS_USER)
def test_a_process_that_leaves_through_systemd_run_is_reported_traced_and_killed(halter):
    escape = "systemd-run --user --quiet --scope sh -c 'cat /etc/hostname; exec sleep 99'"
    running = halter.start_sh("--memory 256M", f"{escape} & read _; true")

    processes.wait_for(lambda: running.events("gap"), "the departure to be noticed")
    job = running.finish().ok()

    assert "left the job" in job.events("gap")[0]["reason"]
    assert job.degraded
    assert job.events("open", comm="cat", path="/etc/hostname")
    job.assert_nothing_left()


@kernel_drivers
def test_a_real_time_job_gets_its_cgroup_and_its_cpu_limit_is_sampled(halter, driver):
    if processes.call(halter.as_account("chrt", "--rr", 1, "true")).returncode != 0:
        pytest.skip("this account may not have real-time priority here")
    halter.driver = dataclasses.replace(driver, prefix=(*driver.prefix, "chrt", "--rr", "1"))

    job = halter.sh("--cpu 20% --memory 64M", "chrt -p $$; spin 300").ok()

    assert "SCHED_RR" in job.stdout and job["enforced"]["cgroup"] == driver.cgroup
    assert re.fullmatch(r"cpu: held by sampling.*real-time.*chrt.*", job.degraded)
    assert job["cpu_seconds"] / job["wall_seconds"] < 0.6
    job.assert_nothing_left()
