"""connect events, against sockets that each test opens on loopback."""

import contextlib
import socket

import pytest

from harness.halter import pick

pytestmark = pytest.mark.both_lanes

KEYS = ("protocol", "address", "port", "call", "errno")
SOCKET_TYPES = {"stream": socket.SOCK_STREAM, "datagram": socket.SOCK_DGRAM}


@pytest.fixture
def bind():
    """Opens a socket and returns its port, or None for a Unix socket."""
    with contextlib.ExitStack() as stack:

        def open_socket(kind, address, listening=True):
            local = address[0] in "/@"
            family = socket.AF_INET6 if ":" in address else socket.AF_INET
            server = socket.socket(socket.AF_UNIX if local else family, SOCKET_TYPES[kind])
            stack.enter_context(server)
            try:
                server.bind(address.replace("@", "\0") if local else (address, 0))
            except OSError as error:
                if family != socket.AF_INET6:
                    raise
                pytest.skip(f"no IPv6 loopback: {error}")
            if kind == "stream" and listening:
                server.listen()
            return None if local else server.getsockname()[1]

        yield open_socket


def reach(halter, program, calls):
    return halter.run("", program, *(word or 0 for call in calls for word in call)).ok()


@pytest.mark.parametrize(
    "program, via",
    [("netcall", "connect"), ("netcall32", "connect"), ("netcall32", "socketcall-connect")],
)
def test_connects_are_recorded_for_every_family_and_protocol(halter, bind, work, program, via):
    targets = [
        ("tcp", "stream", "127.0.0.1"),
        ("tcp", "stream", "::1"),
        ("udp", "datagram", "127.0.0.1"),
        ("udp", "datagram", "::1"),
        ("unix", "stream", f"{work}/stream.sock"),
        ("unix", "datagram", f"{work}/datagram.sock"),
        ("unix", "stream", f"@{work}"),
    ]
    targets = [
        (protocol, kind, address, bind(kind, address)) for protocol, kind, address in targets
    ]

    job = reach(halter, program, [(via, *target[1:]) for target in targets])

    assert pick(job.events("connect"), *KEYS) == [
        (protocol, address, port, "connect", None) for protocol, _, address, port in targets
    ]
    assert job["events"]["connect"] == len(targets)


@pytest.mark.parametrize(
    "program, prefix", [("netcall", ""), ("netcall32", ""), ("netcall32", "socketcall-")]
)
def test_datagrams_are_recorded_once_a_socket_and_destination(halter, bind, work, program, prefix):
    targets = [("udp", "127.0.0.1"), ("udp", "::1"), ("unix", f"{work}/datagram.sock")]
    targets = [(protocol, address, bind("datagram", address)) for protocol, address in targets]
    vias = [prefix + name for name in ("sendto", "sendmsg", "sendmmsg")]

    job = reach(halter, program, [(via, "datagram", *to[1:]) for via in vias for to in targets])

    assert pick(job.events("connect"), *KEYS) == [(*to, "send", None) for to in targets] * len(vias)


def test_one_socket_sending_to_two_places_gives_two_events(halter, bind):
    ports = [bind("datagram", "127.0.0.1") for _ in range(2)]
    script = f"""if True:
        import socket
        client = socket.socket(type=socket.SOCK_DGRAM)
        for port in {ports * 3}:
            client.sendto(b"x", ("127.0.0.1", port))
    """

    assert pick(halter.run("", "python3", "-c", script).ok().events("connect"), "port") == ports


def test_failed_connects_carry_their_error(halter, bind, work):
    port = bind("stream", "127.0.0.1", listening=False)
    calls = [("connect", "stream", "127.0.0.1", port), ("connect", "stream", "missing.sock", 0)]

    assert pick(reach(halter, "netcall", calls).events("connect"), *KEYS) == [
        ("tcp", "127.0.0.1", port, "connect", "ECONNREFUSED"),
        ("unix", f"{work}/missing.sock", None, "connect", "ENOENT"),
    ]


def test_a_non_blocking_connect_is_not_a_failure(halter, bind):
    port = bind("stream", "127.0.0.1")

    job = reach(halter, "netcall", [("nonblocking", "stream", "127.0.0.1", port)])

    assert job.stdout == "EINPROGRESS\n"
    assert pick(job.events("connect"), *KEYS) == [("tcp", "127.0.0.1", port, "connect", None)]
    assert halter.output("events", job["id"], "--failed", "--json") == ""


def test_tcp_fast_open_is_a_connect(halter, bind):
    port = bind("stream", "127.0.0.1")

    job = reach(halter, "netcall", [("fastopen", "stream", "127.0.0.1", port)])
    if job.stdout == "EOPNOTSUPP\n":
        pytest.skip("TCP fast open is switched off")

    assert pick(job.events("connect"), *KEYS) == [("tcp", "127.0.0.1", port, "send", None)]


def test_other_address_families_are_not_recorded(halter):
    job = reach(halter, "netcall", [("connect", "datagram", "netlink", 0)])

    assert (job.stdout, job.events("connect")) == ("ok\n", [])
