"""Adoption where systemd owns the cgroups: login sessions, units and containers."""

import os
import shlex
from pathlib import Path

import pytest

from harness import machine, processes
from harness.adoption import attach, attach_in_front, attach_until_end, condition, refusal, start_sh
from harness.halter import MIB, pick
from harness.machine import AUTO, SYSTEMD_AS_USER, on_drivers
from harness.rules import cpu_share, rules

pytestmark = pytest.mark.guest_only
root_and_user = on_drivers(machine.SYSTEMD, SYSTEMD_AS_USER)


class Unit:
    def __init__(self, halter, name):
        self.halter, self.name = halter, name
        self.manager = "--user" if halter.driver.account.uid else "--system"

    def start(self, script, *properties):
        """The script gets a line on its input from each `poke`."""
        os.mkfifo(self.halter.work / "pokes")
        os.chmod(self.halter.work / "pokes", 0o666)
        options = [f"--property={each}" for each in properties]
        options += ["--same-dir", f"--setenv=PATH={self.halter.environment['PATH']}"]
        command = ["systemd-run", self.manager, "--quiet", "--unit", self.name, *options]
        command += ["sh", "-c", f"exec <>pokes; {script}".replace("$", "$$")]
        processes.output(*self.halter.as_account(*command), **self.halter.spawn_options())
        self.pid = int(self.show("MainPID")["MainPID"])
        self.cgroup = machine.CGROUP_ROOT / machine.cgroups_of(self.pid)[""][1:]

    def poke(self):
        (self.halter.work / "pokes").write_text("\n")

    def show(self, *names):
        text = self.halter.systemctl("show", self.name, f"--property={','.join(names)}")
        return dict(line.split("=", 1) for line in text.splitlines())


@pytest.fixture
def unit(halter):
    made = Unit(halter, f"test-{halter.folder.name.replace('_', '')}.service")
    yield made
    processes.call(halter.as_account("systemctl", made.manager, "stop", made.name))


@on_drivers(machine.AUTO_AS_USER)
def test_a_users_tree_from_a_login_shell_is_throttled_traced_and_let_go(halter, terminal, work):
    script = "spin 600000 & echo pid $$ $!; read _; : >traced; wait"
    terminal.enter(f"sh -c {shlex.quote(script)}")
    shell, spinner = map(int, terminal.expect(r"^pid \d+ \d+$").split()[-2:])
    assert "/session-" in machine.cgroups_of(shell)[""]

    job_id = attach(halter, "--cpu 20% --require cgroup,trace", shell)

    assert 0.15 < cpu_share(spinner, 3) < 0.23
    terminal.press("Enter")
    processes.wait_for(lambda: halter.events(job_id, "open", path=f"{work}/traced"), "the open")

    said = halter.call("detach", job_id).stderr

    assert f"stay in halter-{job_id}.scope, with no limits" in said
    processes.wait_for(lambda: cpu_share(spinner, 1) > 0.6, "full speed")
    assert "Stopped" not in terminal.screen()
    # From there it can be adopted again, and then it does have a way back.
    before = condition(spinner)
    assert halter.call("detach", attach(halter, "--cpu 50%", shell)).stderr == ""
    assert condition(spinner) == before
    terminal.close()
    processes.end_survivors()
    halter.assert_nothing_left(job_id)


@root_and_user
def test_a_scope_outlives_the_adoption_of_all_its_processes(halter, unit):
    unit.name = unit.name.replace(".service", ".scope")
    scope = f"systemd-run {unit.manager} --quiet --scope --unit {unit.name} -p MemoryMax=60M"
    tree = start_sh(halter, f"exec {scope} sh -c 'echo up; read _; hog 200; echo $?; read _'")
    before = condition(tree.pid)
    (machine.CGROUP_ROOT / before[0][""][1:] / "memory.swap.max").write_text("0")

    job_id = attach(halter, "--pids 30 --require cgroup", tree.pid)

    assert f"halter-{job_id}.scope" in machine.cgroups_of(tree.pid)[""]
    assert tree.step() == "137", "the scope's limit goes with it"
    assert halter.call("detach", job_id).stderr == ""
    assert condition(tree.pid) == before
    assert unit.show("ActiveState", "TasksCurrent") == {
        "ActiveState": "active",
        "TasksCurrent": "1",
    }


@on_drivers(AUTO)
def test_a_service_is_killed_by_a_rule(halter, unit, work):
    unit.start("read _; : >secret; sleep 99")
    job = attach_in_front(halter, f"--unit {unit.name} {rules(f'kill if write {work}/secret')}")
    assert machine.CGROUP_ROOT / machine.cgroups_of(unit.pid)[""][1:] == unit.cgroup

    unit.poke()

    result = job.finish().expect("rule", 137)
    assert (result["name"], result["pid"], result["signal"]) == (unit.name, unit.pid, 9)
    processes.wait_for(lambda: unit.show("Result") == {"Result": "signal"}, "systemd to see it")


@root_and_user
def test_a_units_limits_outlast_a_reload_and_leave_no_trace(halter, unit):
    unit.start("read _", "MemoryMax=400M", "ExecReload=/bin/sh -c '! uname'")
    names = ("MemoryMax", "MemorySwapMax", "CPUQuotaPerSecUSec", "DropInPaths", "NeedDaemonReload")
    before = unit.show("ActiveState", *names)
    options = f"--memory 100M --cpu 30% --require cgroup {rules('deny if exec uname')}"
    job_id = attach(halter, f"--unit {unit.name.removesuffix('.service')} {options}")

    halter.systemctl("daemon-reload")
    # The reload's process descends from systemd, and succeeds only if its uname is denied.
    halter.systemctl("reload", unit.name)

    assert (unit.cgroup / "memory.max").read_text() == f"{100 * MIB}\n"
    assert (unit.cgroup / "cpu.max").read_text() == "30000 100000\n"
    assert halter.call("detach", job_id).stderr == ""
    assert unit.show("ActiveState", *names) == before
    assert pick(halter.events(job_id, "action"), "action") == ["deny", "detach"]


@on_drivers(AUTO)
def test_a_service_that_is_over_the_limit_already_dies_of_memory(halter, unit):
    unit.start("exec hog 100")
    charge = unit.cgroup / "memory.current"
    processes.wait_for(lambda: int(charge.read_text()) > 100 * MIB, "the hog to fill")

    attach_until_end(halter, f"--unit {unit.name} --memory 30M").expect("memory", 137)

    assert "is running" in refusal(halter, f"--unit {unit.name}")


@on_drivers(AUTO)
def test_a_services_process_keeps_its_limits_and_its_owners_freeze(halter, unit):
    # A weight has systemd enable the cpu controller for the unit.
    properties = ("MemoryMax=64M", "MemorySwapMax=0", "CPUWeight=100")
    unit.start("hog 40 & hog 1 & read _; hog -p 5 35; read _", *properties)
    halter.systemctl("freeze", unit.name)
    assert "is frozen" in refusal(halter, "", unit.pid)
    job_id = attach(halter, f"--unit {unit.name}")
    for request in ("freeze", "detach"):
        halter.output(request, job_id)
    assert (unit.cgroup / "cgroup.freeze").read_text() == "1\n"
    halter.systemctl("thaw", unit.name)
    options = "--cgroup-driver direct --cpu 50% --require cgroup"
    assert "without Delegate=" in refusal(halter, options, unit.pid)
    charge = unit.cgroup / "memory.current"
    processes.wait_for(lambda: int(charge.read_text()) > 41 * MIB, "the hogs to fill")

    job_id = attach(halter, "", processes.descendants(unit.pid)[-1].pid, unit.pid)
    unit.poke()

    kills = processes.wait_for(lambda: halter.events(job_id, "action"), "a kill for memory")
    assert "the cgroup that it came from allows 64M" in kills[0]["reason"]
    halter.output("kill", job_id, "--grace", 0)


@pytest.fixture
def container(halter):
    """Its files are the guest's /usr and little else, since there is no registry to pull from."""
    root = halter.folder / "root"
    for name in ("bin", "lib", "lib64"):
        root.joinpath("usr").mkdir(parents=True, exist_ok=True)
        (root / name).symlink_to(f"usr/{name}")
    podman = ["podman", "--events-backend=none"]
    options = ["--detach", "--name=box", "--network=none", "--volume=/usr:/usr:ro", "--rootfs"]
    processes.output(*podman, "run", *options, root, "sleep", "999", env=halter.environment)
    yield lambda *words: processes.call([*podman, *words], env=halter.environment)
    processes.call([*podman, "rm", "--force", "--time=0", "box"], env=halter.environment)


@pytest.mark.timeout(240)
@on_drivers(AUTO)
def test_a_container_is_limited_policed_and_killed_by_a_rule(halter, container):
    policy = rules("deny if exec uname", "kill if write /inside")
    job = attach_in_front(halter, f"--container box --memory 80M --require cgroup,trace {policy}")
    cgroup = Path(machine.cgroups_of(job.pid)[""][1:])
    assert cgroup.parent.name.startswith("libpod-")
    assert (machine.CGROUP_ROOT / cgroup.parent / "memory.max").read_text() == f"{80 * MIB}\n"

    said = container("exec", "box", "sh", "-c", "uname; echo status $?; : >/inside; sleep 99")

    assert said.stdout == "status 137\n" and "deny if exec uname" in said.stderr
    result = job.finish().expect("rule", 137)
    assert result["command"] == ["sleep", "999"]
    assert container("wait", "box").stdout == "137\n"
