"""`deny if connect`, against sockets that each test opens on loopback."""

import contextlib
import select
import socket

import pytest

from harness.halter import pick
from harness.machine import AUTO, AUTO_AS_USER, NONE, on_drivers
from harness.rules import as_user, notices_of, rules, setuid_sudo


@pytest.fixture
def serve():
    with contextlib.ExitStack() as stack:

        def open_server(address="127.0.0.1", kind=socket.SOCK_STREAM):
            family = socket.AF_INET6 if ":" in address else socket.AF_INET
            server = stack.enter_context(socket.socket(family, kind))
            try:
                server.bind((address, 0))
            except OSError as error:
                if family != socket.AF_INET6:
                    raise
                pytest.skip(f"no IPv6 loopback: {error}")
            if kind == socket.SOCK_STREAM:
                server.listen()
            return server

        yield open_server


def port(server):
    return server.getsockname()[1]


def to(server, call="connect", address=None):
    kind = "stream" if server.type == socket.SOCK_STREAM else "datagram"
    return f"{call} {kind} {address or server.getsockname()[0]} {port(server)}"


def reached(server):
    return bool(select.select([server], [], [], 0)[0])


def answers(halter, rule, *calls, program="netcall"):
    return halter.run(rules(rule), program, *" ".join(calls).split()).ok().stdout.split()


@pytest.mark.both_lanes
@as_user
def test_a_denied_destination_gets_no_packet_and_others_are_reached(halter, serve):
    tcp, udp, allowed = serve(), serve(kind=socket.SOCK_DGRAM), serve("127.0.0.2")

    results = answers(halter, "deny if connect 127.0.0.1", to(tcp), to(udp, "sendto"), to(allowed))

    assert results == ["EPERM", "EPERM", "ok"]
    assert [reached(server) for server in (tcp, udp, allowed)] == [False, False, True]


@on_drivers(AUTO, AUTO_AS_USER, NONE)
def test_a_denial_is_recorded_and_explained_to_the_caller(halter, work, serve):
    server = serve()
    rule = f"deny if connect *:{port(server)}"
    # The caller stays until the line has come, as a process that has gone cannot be written to.
    program = f"""if True:
        import errno, os, socket, time
        print(errno.errorcode[socket.socket().connect_ex({server.getsockname()})])
        while not os.fstat(2).st_size:
            time.sleep(0.01)
    """

    job = halter.run(
        f"--timeout 20s {rules(rule)}", "sh", "-c", 'python3 -S -c "$0" 2>log', program
    ).ok()

    [connect] = job.events("connect", port=port(server))
    assert (job.stdout, connect["errno"]) == ("EPERM\n", "EPERM")
    assert pick(job.events("action"), "action", "rule", "pid") == [("deny", rule, connect["pid"])]
    [line] = notices_of(rule, (work / "log").read_text())
    assert f"127.0.0.1:{port(server)}" in line


@pytest.mark.parametrize(
    "pattern, denied",
    [
        ("*", "first second other six"),
        ("*:FIRST", "first"),
        ("127.0.0.1", "first second"),
        ("127.0.0.1:FIRST", "first"),
        ("127.0.0.0/8", "first second other"),
        ("127.0.1.0/24", "other"),
        ("127.0.0.0/8:SECOND", "second"),
        ("::1", "six"),
        ("[::1]:SIX", "six"),
        ("localhost:{FIRST,SIX}", "first six"),
        ("*:{FIRST,SECOND}", "first second"),
        ("127.0.0.1:1024-65535", "first second"),
        ("*:1-1023", ""),
        ("127.0.1.1 ::1", "other six"),
        ("* unless 127.0.0.1:FIRST", "second other six"),
    ],
)
def test_address_patterns(halter, serve, pattern, denied):
    servers = {
        "first": serve(),
        "second": serve(),
        "other": serve("127.0.1.1"),
        "six": serve("::1"),
    }
    for name, server in servers.items():
        pattern = pattern.replace(name.upper(), str(port(server)))

    results = answers(halter, f"deny if connect {pattern}", *map(to, servers.values()))

    assert results == ["EPERM" if name in denied.split() else "ok" for name in servers]


@pytest.mark.parametrize("program, via", [("netcall", ""), ("netcall32", "socketcall-")])
@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_every_way_to_send_is_denied(halter, serve, program, via, address):
    tcp, udp = serve(address), serve(address, socket.SOCK_DGRAM)
    calls = [to(udp, via + call) for call in ("connect", "sendto", "sendmsg", "sendmmsg")]
    calls += [to(tcp, call) for call in (f"{via}connect", "nonblocking", "fastopen")]

    results = answers(halter, f"deny if connect {address}", *calls, program=program)

    assert results[:-1] == ["EPERM"] * 6 and results[-1] in ("EPERM", "EOPNOTSUPP")
    assert not reached(tcp) and not reached(udp)


@pytest.mark.parametrize(
    "address, alias",
    [("127.0.0.1", "::ffff:127.0.0.1"), ("127.0.0.1", "0.0.0.0"), ("::1", "::")],
)
def test_an_alias_is_judged_as_what_it_reaches(halter, serve, address, alias):
    tcp, udp = serve(address), serve(address, socket.SOCK_DGRAM)
    calls = to(tcp, address=alias), to(udp, "sendto", alias)

    assert answers(halter, f"deny if connect {address}", *calls) == ["EPERM", "EPERM"]
    assert not reached(tcp) and not reached(udp)


def test_unix_sockets_are_not_denied(halter, work):
    with socket.create_server(str(work / "api.sock"), family=socket.AF_UNIX):
        assert answers(halter, "deny if connect *", "connect stream api.sock 0") == ["ok"]


def test_a_rate_lets_the_first_connects_through(halter, serve):
    calls = [to(serve())] * 4

    results = answers(halter, "deny if connect 127.0.0.1 over 2/60s", *calls)

    assert results == ["ok", "ok", "EPERM", "EPERM"]


@as_user
def test_the_rule_covers_setuid_children_and_nested_jobs_and_nobody_else(halter, serve):
    setuid_sudo(halter)
    call = f"netcall {to(serve())}"
    running = halter.start_sh(
        rules("deny if connect 127.0.0.1"), f"sudo {call}; halter run -- {call}; read _; true"
    )

    assert (running.first_line, running.read_line()) == ("EPERM", "EPERM")
    assert halter.shell(call).stdout == "ok\n"
    assert halter.sh("", call).ok().stdout == "ok\n"
    running.finish().ok()
