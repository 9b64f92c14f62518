"""The tracer takes requests from anyone: what a user cannot have, and cannot take from others."""

import contextlib
import json
import mmap
import os
import random
import re
import resource
import select
import signal
import socket
import struct
from pathlib import Path

import pytest

from harness import machine, processes, sanitizer
from harness.adoption import attach_in_front, start
from harness.cgroups import Cgroup
from harness.halter import MIB
from harness.machine import AUTO, Account, Driver
from harness.rules import as_user, rules, setuid_sudo, stand_in
from harness.tracer import OwnTracer
from harness.tracer_client import REQUEST, Answer, Ask, Client

pytestmark = as_user

RINGS, CONNECTIONS, PROCESSES = 256, 512, 16384
NEIGHBOUR = Driver("neighbour", None, None, Account(65533))
# The tracer knows a client by who made the connection. It may change its uid first.
CONNECTOR = """
import os, socket, sys
print(flush=True)
os.setuid(int(input() or os.getuid()))
for fd in sys.argv[2:]:
    socket.socket(fileno=int(fd)).connect(sys.argv[1])
print(flush=True)
input()
"""


@pytest.fixture
def tracer(halter):
    own = OwnTracer(halter)
    yield own
    own.kill()


@pytest.fixture
def neighbour(make_halter, tracer):
    other = make_halter(NEIGHBOUR)
    other.environment["HALTER_TRACER_SOCKET"] = str(tracer.path)
    return other


@pytest.fixture
def connect(halter, tracer):
    """Gives connections that are the test's user's, or with `subordinate` an id of theirs."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    with contextlib.ExitStack() as stack:

        def make(count=1, subordinate=False):
            clients = [stack.enter_context(Client()) for _ in range(count)]
            fds = [client.fileno() for client in clients]
            prefix = ["unshare", "--user", "--keep-caps"] * subordinate
            argv = halter.as_account(
                *prefix, "/usr/bin/python3", "-Sc", CONNECTOR, tracer.path, *fds
            )
            connector = processes.spawn(argv, pass_fds=fds)
            connector.stdout.readline()
            if subordinate:
                Path(f"/proc/{connector.pid}/uid_map").write_text("1 200000 1")
            print("1" * subordinate, file=connector.stdin, flush=True)
            assert connector.stdout.readline(), connector.communicate()
            return clients

        yield make
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.fixture
def job(connect):
    """A connection that has a ring, and no process yet."""
    [client] = connect()
    assert client.ask(Ask.RESUME).type == Answer.RING
    return client


def idler(halter, *prefix):
    return start(halter, *prefix, "filecalls", "wait", "open", "/etc/group")


def is_served(halter):
    return halter.run("--require trace", "true").ok()["events"]["exec"] == 1


def test_a_process_that_the_user_could_not_ptrace_is_refused(
    halter, neighbour, make_halter, connect, job
):
    setuid_sudo(halter)
    stand_in(halter, "unreadable", "filecalls").chmod(0o711)
    root = make_halter(AUTO)
    powerful = ["--inh-caps=+kill", "--ambient-caps=+kill"]
    strangers = [
        idler(root),
        idler(neighbour),
        idler(neighbour, "unshare", "--user"),
        idler(halter, "sudo"),
        start(halter, "env", "unreadable", "wait"),
        idler(root, *halter.driver.account.prefix, *powerful),
    ]

    for stranger, first in zip(strangers, connect(len(strangers))):
        for reply in first.ask_for(Ask.ENROL, stranger.pid), job.ask_for(Ask.ADD, stranger.pid):
            assert reply.fd is None and "only their own processes" in reply.reason
    assert job.ask_for(Ask.ADD, idler(halter).pid).type == Answer.ADDED


def test_the_pidfd_of_a_process_that_has_ended_is_refused(halter, job):
    gone = idler(halter)
    job.held.append(pidfd := os.pidfd_open(gone.pid))
    gone.process.kill()
    select.select([pidfd], [], [])

    assert job.ask(Ask.ADD, [pidfd]).type == Answer.REFUSED
    gone.process.wait()
    assert "gone" in job.ask(Ask.ADD, [pidfd]).reason


def test_a_cgroup_must_be_the_users_and_in_the_hierarchy_named(halter, tracer, job):
    if not machine.IS_HYBRID:
        pytest.skip("needs both versions of cgroups")
    cgroup = Cgroup(f"tracer-{os.urandom(4).hex()}")
    try:
        v1, v2 = (os.open(cgroup.folders[name], os.O_RDONLY) for name in ("pids", ""))
        job.held += [v1, v2]
        assert "only their own cgroups" in job.ask(Ask.ADD_CGROUP, [v2]).reason
        for fd in (v1, v2):
            os.chown(fd, halter.driver.account.uid, -1)

        assert "only root" in job.ask(Ask.ADD_CGROUP, [v1]).reason
        assert "only root" in job.ask(Ask.ADD_CGROUP, [v2], hierarchy=1).reason
        assert job.ask(Ask.ADD_CGROUP, [v2]).type != Answer.REFUSED
    finally:
        tracer.kill()
        cgroup.remove()


def test_a_user_cannot_keep_roots_job_out_of_their_process(halter, make_halter, tracer, connect):
    mine = idler(halter)
    replies = [client.ask_for(Ask.ENROL, mine.pid) for client in connect(8)]
    assert [reply.type for reply in replies[:7]] == [Answer.RING] * 7
    assert "nest at most 7 deep" in replies[7].reason
    root = make_halter(AUTO)
    root.environment["HALTER_TRACER_SOCKET"] = str(tracer.path)

    running = attach_in_front(root, "--require trace --cgroup-driver none", mine.pid)
    mine.send_line()

    assert running.finish().events("open", path="/etc/group")


def test_nonsense_in_the_shared_maps_touches_only_the_users_own_job(halter, neighbour, job):
    mine = start(halter, "sh", "-c", "echo up; while read _; do /bin/true; echo $?; done")
    assert job.ask_for(Ask.ADD, mine.pid).type == Answer.ADDED
    chance = random.Random(1)
    with mmap.mmap(job.held[0], 8) as ring, mmap.mmap(job.ask(Ask.GATE).fd, MIB) as table:
        for _ in range(10):
            ring[:], table[:] = chance.randbytes(8), chance.randbytes(MIB)
            mine.send_line()
            assert is_served(neighbour)


def test_a_ring_counts_for_as_long_as_it_is_held(halter, neighbour, connect):
    mappings = []
    for client in connect(RINGS):
        mappings.append(mmap.mmap(client.ask(Ask.RESUME).fd, 8))
        assert client.ask(Ask.FINISH).type == Answer.FINAL
        client.close()

    refused = halter.run("--require trace", "true").expect("error", 125)

    assert f"a user may have {RINGS} traced jobs at once" in refused.stderr
    assert is_served(neighbour)
    mappings.pop().close()
    assert is_served(halter)


def test_connections_have_a_quota_that_subordinate_ids_share(halter, neighbour, connect):
    held = connect(CONNECTIONS // 2) + connect(CONNECTIONS // 2, subordinate=True)

    refused = halter.run("--require trace", "true").expect("error", 125)

    assert f"a user may have {CONNECTIONS} connections" in refused.stderr
    assert is_served(neighbour)
    held[0].shutdown(socket.SHUT_WR)
    assert held[0].recv(1) == b""
    assert is_served(halter)


def test_processes_have_a_quota_and_none_escapes_a_deny_rule_by_it(halter, neighbour, tracer):
    script = "echo ready; while read _; do /bin/true; echo; done"
    running = halter.start_sh(rules("deny if exec git"), script)
    running.send_line()
    running.read_line()
    # By grep, which does not mind a descriptor that is closed as it reads.
    listing = processes.call(["grep", "-rhs", "", f"/proc/{tracer.process.pid}/fdinfo"]).stdout
    shape = r"(?s)value_size:\t8\nmax_entries:\t1024\n.*?map_id:\t(\d+)"
    [counts] = set(re.findall(shape, listing))
    entry = ["id", counts, "key", "1", "0", "0", "0"]
    found = json.loads(processes.output("/usr/sbin/bpftool", "-j", "map", "lookup", *entry))
    assert [int(byte, 16) for byte in found["value"]] == list(struct.pack("q", 1))

    full = map(str, struct.pack("q", PROCESSES))
    processes.output("/usr/sbin/bpftool", "map", "update", *entry, "value", *full)

    assert f"{PROCESSES} traced processes" in halter.run("--require trace", "true").stderr
    assert is_served(neighbour)
    running.send_line()
    running.front.wait(processes.PATIENCE_SECONDS)
    assert "more processes than" in running.finish().expect("error", 125)["reason"]


def test_a_client_that_reads_nothing_holds_up_only_itself_and_loses_no_answer(neighbour, job):
    sent = 0
    job.setblocking(False)
    while select.select([], [job], [], 0.2)[1]:
        job.say(Ask.GATE)
        sent += 1

    assert is_served(neighbour)
    job.settimeout(processes.PATIENCE_SECONDS)
    while sent > 0:
        sent -= job.hear().type == Answer.GATE
    assert len(job.held) == 3, "the ring, the anchor and the table are passed once"


def test_a_descriptor_that_blocks_when_it_is_closed_holds_up_nobody(neighbour, tracer, connect):
    clients = connect(4)
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        processes.stop(tracer.process.pid)
        for way, client in enumerate(clients):
            with socket.create_connection(server.getsockname()) as lingering:
                lingering.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("2i", 1, 999))
                with contextlib.suppress(BlockingIOError):
                    while lingering.send(bytes(MIB), socket.MSG_DONTWAIT):
                        continue
                client.held.append(pidfd := os.pidfd_open(os.getpid()))
                # In place of a pidfd, after one, with a long message, and behind a bad one.
                if way == 3:
                    client.send(b"nonsense")
                if way == 2:
                    socket.send_fds(client, [bytes(2 * REQUEST.size)], [lingering.fileno()])
                else:
                    client.say(Ask.ENROL, [pidfd] * way + [lingering.fileno()])
        tracer.process.send_signal(signal.SIGCONT)

        assert is_served(neighbour)
        assert "something else than a pidfd" in clients[0].hear().reason


@sanitizer.unfit("so many jobs cannot all end within the 5 s that each waits for the tracer")
def test_one_user_can_have_200_traced_jobs_at_once(halter, tracer):
    reader, writer = os.pipe()
    argv = halter.run_argv("--require trace", "filecalls", "wait", "open", "/etc/group")
    with open(reader) as shared, open(writer, "w"):
        options = halter.spawn_options() | {"stdin": shared, "stderr": None}
        fronts = [processes.spawn(argv, **options) for _ in range(200)]
        assert all(front.stdout.readline() for front in fronts)

    assert [front.wait() for front in fronts] == [0] * 200
    counts = [
        [job["events"][key] for key in ("exec", "open", "gaps")] for job in halter.ls("--all")
    ]
    assert counts == [[1, 1, 0]] * 200
