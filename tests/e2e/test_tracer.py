"""The tracer service: whom it serves, and what jobs do without it."""

import os
import re
import shutil
import signal
import socket
from pathlib import Path

import pytest

from harness import processes
from harness.halter import pick
from harness.machine import AUTO, AUTO_AS_USER, on_drivers
from harness.tracer import answers, start_tracer
from harness.tracer_client import Answer, Client

as_user = on_drivers(AUTO_AS_USER)
CAP_SYS_ADMIN = 21
EXPOSURE_TENTHS = 15
UNITS = ["halter-tracer.socket", "halter-tracer.service", "halter.slice"]


@pytest.fixture
def private_socket(halter):
    """Points this test's jobs at a socket where nothing listens yet."""
    path = halter.folder / "tracer.sock"
    halter.environment["HALTER_TRACER_SOCKET"] = str(path)
    return path


@pytest.mark.both_lanes
@as_user
def test_a_user_gets_a_full_trace_of_their_job_and_of_nothing_else(halter, make_halter):
    mine = halter.start("", "filecalls", "wait", "open", "/etc/passwd")

    roots = make_halter(AUTO).run("", "filecalls", "open", "/etc/group").ok()
    my_other = halter.run("", "filecalls", "open", "/dev/null").ok()
    assert halter.shell("filecalls open /dev/zero").returncode == 0
    job = mine.finish().ok()

    assert (job["enforced"]["trace"], job.stderr) == ("bpf", "")
    assert pick(job.events(), "kind", "pid") == [(k, job["pid"]) for k in ("exec", "open", "exit")]
    assert [pick(each.events("open"), "path") for each in (job, roots, my_other)] == [
        ["/etc/passwd"],
        ["/etc/group"],
        ["/dev/null"],
    ]


@pytest.mark.both_lanes
@as_user
def test_a_setuid_childs_details_are_withheld_from_a_user(halter, programs, work):
    if os.statvfs(work).f_flag & os.ST_NOSUID:
        pytest.skip("the scratch folder is mounted nosuid")
    shutil.copy(programs / "filecalls", work / "setuid")
    shutil.chown(work / "setuid", "daemon")
    (work / "setuid").chmod(0o4755)

    job = halter.sh("", "./setuid open /etc/group; filecalls open /etc/passwd").ok()
    opened = pick(job.events("open"), "path")

    assert job.events("exec", path=f"{work}/setuid")
    assert "withheld" in job.events("gap")[0]["reason"]
    assert "/etc/passwd" in opened and "/etc/group" not in opened


@as_user
def test_without_a_tracer_a_users_job_runs_under_its_limits_with_one_hint(halter, private_socket):
    job = halter.run("", "true").ok()

    assert re.fullmatch(r"halter: .*tracer.*\n", job.stderr)
    assert job["enforced"]["trace"] == "none"
    assert [job["events"][key] for key in ("exec", "open", "connect", "lost")] == [None] * 4
    halter.run("--memory 64M", "hog", 200).expect("memory", 137)


@as_user
@pytest.mark.parametrize("options", ["--trace bpf", "--require trace"])
def test_a_trace_that_was_demanded_and_is_missing_is_an_error(halter, private_socket, options):
    job = halter.run(options, "echo", "ran").expect("error", 125)

    assert job.stdout == ""
    assert "trace" in job.stderr


def test_trace_none_is_silent_and_starts_no_tracer(halter, private_socket):
    job = halter.run("--trace none", "true").ok()

    assert (job.stderr, job["enforced"]["trace"], job["events"]["open"]) == ("", "none", None)
    assert not private_socket.exists()


@pytest.mark.parametrize("stale", [False, True], ids=["no-socket", "stale-socket"])
def test_roots_first_job_starts_a_tracer_that_later_jobs_share(halter, private_socket, stale):
    if stale:
        with socket.socket(socket.AF_UNIX) as dead:
            dead.bind(str(private_socket))

    traced = [halter.run("", "true").ok()["events"]["exec"] for _ in range(2)]

    assert traced == [1, 1]
    assert answers(private_socket)
    processes.wait_for(lambda: len(processes.survivors()) == 1, "only the tracer to remain")
    processes.kill(processes.survivors()[0].pid)


def test_jobs_that_start_together_all_get_a_trace(halter, private_socket):
    halter.shell("for i in 1 2 3 4 5 6; do halter run -- true & done; wait")

    assert [(job["verdict"], job["events"]["exec"]) for job in halter.ls("--all")] == [
        ("ok", 1)
    ] * 6
    processes.kill(*(process.pid for process in processes.survivors()))


def test_a_tracer_leaves_when_idle_but_not_under_a_job(halter, private_socket):
    tracer = start_tracer(private_socket, halter.environment, "--idle-exit", "2s")

    job = halter.sh("", "sleep 3; filecalls open /etc/group").ok()

    assert job.events("open", path="/etc/group") and not job.events("gap")
    assert tracer.wait(processes.PATIENCE_SECONDS) == 0
    assert not private_socket.exists()


def test_sigterm_ends_the_tracer_and_removes_its_socket(halter, private_socket):
    tracer = start_tracer(private_socket, halter.environment)

    tracer.terminate()

    assert tracer.wait(processes.PATIENCE_SECONDS) == 0
    assert not private_socket.exists()


def test_a_silent_or_garbled_client_does_not_hold_up_the_others(halter, private_socket):
    tracer = start_tracer(private_socket, halter.environment)
    silent, garbled = (socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) for _ in range(2))
    with silent, garbled:
        silent.connect(str(private_socket))
        garbled.connect(str(private_socket))
        garbled.send(b"not a request")

        assert halter.run("--require trace", "true").ok()["events"]["exec"] == 1

    assert tracer.poll() is None
    tracer.terminate()


def test_sighup_ends_the_tracer_once_it_has_no_job(halter, private_socket):
    tracer = start_tracer(private_socket, halter.environment)
    running = halter.start_idle()

    tracer.send_signal(signal.SIGHUP)

    assert halter.run("", "true").ok()["events"]["exec"] == 1
    assert running.finish().ok()["events"]["gaps"] == 0
    assert tracer.wait(processes.PATIENCE_SECONDS) == 0


def test_the_programs_are_attached_only_around_jobs(halter, private_socket):
    tracer = start_tracer(private_socket, halter.environment)

    def links():
        listing = processes.call(["ls", "-l", f"/proc/{tracer.pid}/fd"]).stdout
        return [line for line in listing.splitlines() if re.search("bpf.link", line)]

    running = halter.start_idle()
    assert links()
    running.finish().ok()
    processes.wait_until_empty(links, "links")
    tracer.terminate()


def test_a_tracer_that_is_slow_to_load_says_so_and_is_waited_for(halter, private_socket):
    slow = ["strace", "-f", "-o", "/dev/null", "-e", "inject=fsopen:delay_enter=3s"]
    activate = "LISTEN_PID=$$ LISTEN_FDS=1 exec halter tracer --idle-exit 0 3<&0"
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener, Client() as client:
        listener.bind(str(private_socket))
        listener.listen()
        client.connect(str(private_socket))
        processes.spawn([*slow, "sh", "-c", activate], stdin=listener, env=halter.environment)

        assert halter.run("--require trace", "true").ok()["events"]["exec"] == 1
        assert client.hear().type == Answer.LOADING


@as_user
def test_an_ordinary_user_is_told_that_the_tracer_needs_privilege(halter, private_socket):
    refused = halter.call("tracer", "--socket", private_socket)

    assert refused.returncode == 125
    assert re.search("root|CAP_|privilege", refused.stderr)


@pytest.mark.guest_only
def test_the_units_are_valid():
    verified = processes.call(["systemd-analyze", "verify", "--man=no", *UNITS])

    assert (verified.returncode, verified.stdout, verified.stderr) == (0, "", "")


@pytest.mark.guest_only
def test_the_service_stays_hardened_and_gives_up_what_it_no_longer_needs(halter):
    halter.run("--require trace", "true").ok()
    unit = "halter-tracer.service"
    pid = processes.output("systemctl", "show", "--value", "--property=MainPID", unit).strip()
    status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())

    assert "0" not in status["Uid"].split()
    assert not int(status["CapPrm"], 16) & 1 << CAP_SYS_ADMIN
    processes.output("systemd-analyze", "security", f"--threshold={EXPOSURE_TENTHS}", unit)


@pytest.mark.guest_only
@as_user
def test_a_users_job_starts_the_service_through_its_socket(halter):
    processes.output("systemctl", "stop", "halter-tracer.service")

    assert halter.run("--require trace", "true").ok()["events"]["exec"] == 1
    assert processes.output("systemctl", "is-active", "halter-tracer.service") == "active\n"
