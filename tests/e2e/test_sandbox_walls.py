"""Namespaces, privileges, system calls, sockets and the environment of a sandboxed job."""

import json
import os
import shutil
import socket
from pathlib import Path

import pytest

from harness import processes
from harness.halter import pick
from harness.machine import AUTO_AS_USER, on_drivers
from harness.sandbox import both_callers, listen_at, make_file, make_outside, snapshot, was_reached

NAMESPACES = "user mnt pid ipc uts cgroup net".split()
REFUSALS = dict.fromkeys(
    "bpf keyctl perf_event_open userfaultfd mount setns unshare".split(), "EPERM"
)
REFUSALS |= dict.fromkeys("tiocsti tiocsti_wide tioclinux".split(), "EPERM")
REFUSALS |= {"io_uring": "ENOSYS", "clone3": "ENOSYS", "vsock": "EAFNOSUPPORT", "inet": "ok"}


@pytest.mark.both_lanes
@both_callers
def test_the_job_has_namespaces_of_its_own_and_no_privilege(halter):
    job = halter.start_sh("--sandbox", "echo /proc/[0-9]*; read go; cat /proc/1/environ")
    status = Path(f"/proc/{job.pid}/status").read_text().splitlines()
    fields = {key: value.split() for key, _, value in (line.partition(":") for line in status)}

    for name in NAMESPACES:
        assert os.readlink(f"/proc/{job.pid}/ns/{name}") != os.readlink(f"/proc/self/ns/{name}")
    assert {int(fields[f"Cap{kind}"][0], 16) for kind in "Inh Prm Eff Bnd Amb".split()} == {0}
    assert (fields["NoNewPrivs"], fields["Seccomp"]) == (["1"], ["2"])
    assert "0" not in fields["Uid"] + fields["Gid"] + fields["Groups"]
    assert job.first_line == "/proc/1 /proc/2"
    done = job.finish()
    assert done.stdout == "" and "Permission denied" in done.stderr
    assert done["enforced"]["isolation"] == "namespace" and done["enforced"]["landlock"] >= 2
    done.assert_nothing_left()


@pytest.mark.both_lanes
@pytest.mark.parametrize("program", ["powers", "powers32"])
def test_administration_injection_and_io_uring_are_refused(halter, program):
    def results(options):
        return dict(line.split("=") for line in halter.run(options, program).ok().stdout.split())

    assert results("--sandbox") == REFUSALS
    # Otherwise the arguments alone would explain the refusals.
    assert [name for name, _ in results("").items() & REFUSALS.items() if name != "vsock"] == [
        "inet"
    ]


@on_drivers(AUTO_AS_USER)
def test_a_setuid_program_gains_nothing(halter, programs):
    elevate = Path(shutil.copy(programs / "elevate", make_outside(halter)))
    elevate.chmod(0o4755)

    assert halter.run("", elevate, "id", "-u").stdout == "0\n"
    assert halter.run("--sandbox", elevate, "id", "-u").expect("failed", 1).stdout == ""


@pytest.mark.both_lanes
@both_callers
def test_the_caller_cannot_be_signalled(halter):
    script = (
        'sleep 99 & halter run --sandbox -- sh -c "kill -9 $! 0"; echo $?; kill $! && echo alive'
    )

    assert halter.shell(script).stdout == "137\nalive\n"


@pytest.mark.both_lanes
@both_callers
@pytest.mark.parametrize("walls", ["--sandbox", "--allow-nested"])
def test_the_hosts_unix_sockets_cannot_be_reached(halter, work, walls):
    addresses = [make_outside(halter) / "s", work / "s", halter.folder / "s", f"@{halter.folder}"]
    servers = [listen_at(address) for address in addresses]
    calls = [word for address in addresses for word in ("connect", "stream", address, 0)]

    job = halter.run(f"{walls} --write .", "netcall", *calls).ok()

    assert len(job.stdout.split()) == 4 and "ok" not in job.stdout
    assert not any(map(was_reached, servers))
    assert halter.run("", "netcall", *calls).stdout.split() == ["ok"] * 4


@pytest.mark.both_lanes
def test_a_socket_that_the_host_makes_later_cannot_be_reached(halter):
    path = make_outside(halter) / "s"
    job = halter.start_sh("--sandbox", f"echo ready; read go; netcall connect stream {path} 0")

    server = listen_at(path)
    if "Unix sockets" in "".join(job.show()["enforced"]["degraded"]):
        seen = Path(f"/proc/{job.pid}/root{path}")
        processes.wait_for(seen.is_file, "the socket to be masked")

    assert job.finish().stdout in ("EACCES\n", "EROFS\n", "ECONNREFUSED\n")
    assert not was_reached(server)


@pytest.mark.both_lanes
@both_callers
def test_a_socket_that_is_named_with_write_can_be_reached(halter):
    path = make_outside(halter) / "s"
    server = listen_at(path)

    assert halter.run(f"--write {path}", "netcall", "connect", "stream", path, 0).stdout == "ok\n"
    assert was_reached(server)


def test_a_socket_that_is_only_shown_cannot_be_reached(halter):
    path = halter.folder / "s"
    server = listen_at(path)

    assert halter.run(f"--read {path}", "netcall", "connect", "stream", path, 0).stdout != "ok\n"
    assert not was_reached(server)


@on_drivers(AUTO_AS_USER)
def test_the_limits_of_the_first_process_cannot_be_changed(halter):
    job = halter.sh("--sandbox", "prlimit --pid 1 --nofile=64 || prlimit --nofile=64 echo own")

    assert job.ok().stdout == "own\n"


@pytest.mark.both_lanes
def test_net_host_shares_the_network_and_says_if_abstract_sockets_come_with_it(halter):
    abstract = listen_at(f"@{halter.folder}")
    with socket.create_server(("127.0.0.1", 0)) as server:
        calls = ["connect", "stream", "127.0.0.1", server.getsockname()[1]]

        closed = halter.run("--sandbox", "netcall", *calls)
        job = halter.run(
            "--net host", "netcall", *calls, "connect", "stream", f"@{halter.folder}", 0
        )

    assert (closed.stdout, job.stdout.split()[0]) == ("ECONNREFUSED\n", "ok")
    # Landlock can refuse them from its sixth version, in Linux 6.12.
    unguarded = job["enforced"]["landlock"] < 6
    assert was_reached(abstract) == ("abstract" in job.degraded) == unguarded


@both_callers
def test_a_job_can_use_its_own_sockets_threads_and_terminals(halter):
    script = """import asyncio, multiprocessing, os, socket
for family, address in (socket.AF_UNIX, "own.sock"), (socket.AF_INET, ("127.0.0.1", 8080)):
    with socket.create_server(address, family=family):
        socket.socket(family).connect(address)
os.openpty()
with multiprocessing.Pool(2) as pool:
    print(pool.map(abs, [-1]), asyncio.run(asyncio.to_thread(abs, -2)))"""

    assert halter.run("--write .", "python3", "-c", script).ok().stdout == "[1] 2\n"


def test_the_environment_is_cut_down(halter):
    halter.environment |= {"API_TOKEN": "a", "KEPT": "b", "MY_ONE": "c", "SSH_AUTH_SOCK": "d"}

    job = halter.run("--keep-env KEPT --keep-env 'MY_*' --keep-env ABSENT --env SET=e", "env").ok()

    variables = dict(line.split("=", 1) for line in job.stdout.splitlines())
    assert variables.pop("PATH").startswith(halter.environment["PATH"])
    expected = {name: halter.environment[name] for name in ("HOME", "LANG", "TERM")}
    assert variables == expected | {"KEPT": "b", "MY_ONE": "c", "SET": "e"}


@pytest.mark.both_lanes
@both_callers
def test_allow_nested_lets_bubblewrap_run_and_keeps_the_promises(halter, work):
    outside = make_outside(halter)
    make_file(halter, outside / "file", mode=0o666)
    make_file(halter, work / "config/.env")
    before = snapshot(outside), snapshot(work / "config")
    nest = "bwrap --unshare-all --cap-add ALL --uid 0 --bind / / --proc /proc --dev /dev"
    with socket.create_server(("127.0.0.1", 0)) as server:
        inner = f"""id -u; touch made; exec 2>/dev/null
            mount -o remount,rw,bind /; umount config/.env ~; umount -l ~; mv config moved
            mkdir /tmp/view; mount --bind config /tmp/view
            echo x >{outside}/file; cat config/.env /tmp/view/.env; ls {halter.state}
            netcall connect stream 127.0.0.1 {server.getsockname()[1]}"""
        command = [*nest.split(), "--share-net", "sh", "-c", inner]

        job = halter.run("--allow-nested --write . --hide config/.env", *command).ok()

    assert job.stdout == "0\nECONNREFUSED\n" and (work / "made").exists()
    assert (snapshot(outside), snapshot(work / "config")) == before
    assert "--allow-nested" in job.degraded and job["enforced"]["landlock"] is None
    assert halter.run("--sandbox", *nest.split(), "true").status == 1


def test_a_sandbox_in_a_sandbox_needs_allow_nested(halter):
    inner = ["halter", "run", "--quiet", "--sandbox", "--", "echo", "ran"]

    refused = halter.run("--sandbox", *inner).expect("failed", 125)

    assert "the outer job needs --allow-nested" in refused.stderr
    outer = halter.run("--allow-nested", *inner[:2], "--json", *inner[2:]).ok()
    assert pick([json.loads(outer.stdout)], "stdout", "parent") == [("ran\n", outer["id"])]


def sandbox_check(printed):
    return {check["name"]: check for check in json.loads(printed)["checks"]}["sandbox"]


@on_drivers(AUTO_AS_USER)
def test_where_namespaces_are_forbidden_the_job_does_not_start(halter):
    forbid = "echo 0 >/proc/sys/user/max_user_namespaces"
    script = f"{forbid}; halter run --quiet --sandbox -- echo ran; echo $?; halter doctor --json"

    done = halter.shell(f"unshare --map-root-user sh -c '{script}'")

    status, report = done.stdout.split("\n", 1)
    check = sandbox_check(report)
    assert status == "125" and not check["ok"]
    assert "sysctl user.max_user_namespaces" in check["remedy"] and check["remedy"] in done.stderr


@pytest.mark.guest_only
@on_drivers(AUTO_AS_USER)
def test_debians_switch_for_user_namespaces_has_its_remedy(halter):
    switch = Path("/proc/sys/kernel/unprivileged_userns_clone")
    switch.write_text("0")
    try:
        job = halter.run("--sandbox", "echo", "ran").expect("error", 125)
    finally:
        switch.write_text("1")

    assert job.stdout == "" and "kernel.unprivileged_userns_clone=1" in job.stderr


@on_drivers(AUTO_AS_USER)
def test_apparmors_restriction_has_its_remedy(halter):
    """No kernel here has the restriction: its setting is faked, and a chroot does the refusing."""
    settings = "/mnt/proc/sys/kernel"
    run = " ".join(halter.as_account("halter run --quiet --sandbox --chdir / -- echo ran"))
    script = f"""mount --rbind / /mnt && mount -t tmpfs none {settings} &&
        echo 1 >{settings}/apparmor_restrict_unprivileged_userns && chroot /mnt {run}"""

    done = processes.call(["unshare", "--mount", "sh", "-c", script], **halter.spawn_options())

    assert (done.returncode, done.stdout) == (125, "")
    assert "apparmor_parser -r /etc/apparmor.d/halter" in done.stderr


@pytest.mark.guest_only
def test_the_apparmor_profile_parses_but_for_what_debians_parser_is_too_old_for():
    lines = Path("/usr/share/halter/halter.apparmor").read_text().splitlines()
    newer = ("abi <abi/4.0>,", "  userns,")
    older = "\n".join(line for line in lines if line not in newer)

    parsed = processes.call(["apparmor_parser", "--names"], older)

    assert set(newer) <= set(lines) and (parsed.returncode, parsed.stdout) == (0, "halter\n")


def test_roots_sandbox_in_a_chroot_is_refused_and_not_left_open(halter):
    script = "mount --rbind / /mnt && chroot /mnt halter run --sandbox -- echo ran"

    done = processes.call(["unshare", "--mount", "sh", "-c", script], **halter.spawn_options())

    assert (done.returncode, done.stdout) == (125, "") and "chroot" in done.stderr
