"""--allow-net, in a network of the tests' own."""

import hashlib
import json
import select
import shlex
import shutil
import socket
import threading

import pytest

from harness import processes
from harness.halter import MIB, json_lines, pick
from harness.machine import AUTO, AUTO_AS_USER, on_drivers
from harness.rules import notices, rules
from harness.world import OWN, PRIVATE, PUBLIC, PUBLIC6

STATUS = "curl -s -o /dev/null -w '%{http_code} '"
TUNNEL = """
import os, socket, sys
def tunnel(place):
    client = socket.create_connection(("127.0.0.1", int(os.environ["http_proxy"].split(":")[2])))
    client.sendall(f"CONNECT {place} HTTP/1.1\\r\\n\\r\\n".encode())
    head = b""
    while not head.endswith(b"\\r\\n\\r\\n"):
        head += client.recv(1) or sys.exit(head)
    return client, int(head.split()[1])
"""

both_accounts = on_drivers(AUTO, AUTO_AS_USER)
every_trace = pytest.mark.parametrize("trace", ["bpf", "seccomp", "none"])


@pytest.fixture
def halter(make_halter, driver, world):
    return world.admit(make_halter(driver))


@pytest.fixture
def web(world):
    with world.serve(world.web, 80) as reached:
        yield reached


@pytest.fixture
def name_server(world):
    """It never answers."""
    with world.bind(socket.SOCK_DGRAM, "127.0.0.53", 53) as server:
        yield server


def allow(*destinations):
    return " ".join(f"--allow-net {shlex.quote(destination)}" for destination in destinations)


def python(halter, options, program):
    return halter.run(options, "/usr/bin/python3", "-c", TUNNEL + program)


def attempts(job, *keys):
    return pick([event for event in job.events("connect") if event["protocol"] == "tcp"], *keys)


@both_accounts
@every_trace
def test_each_protocol_reaches_a_listed_name_and_is_one_event(halter, web, trace):
    job = halter.sh(
        f"--trace {trace} {allow('*.example.test:80', 'Example.Test')}",
        """set -e; curl -sS http://EXAMPLE.test./hello; curl -sSp http://a.b.example.test/hello
        curl -sS -x socks5h${http_proxy#http} http://six.example.test/hello""",
    ).ok()

    assert (job.stdout, job.stderr) == ("hello\n" * 3, "")
    assert web == [PUBLIC, PUBLIC, PUBLIC6]
    assert attempts(job, "comm", "host", "address", "port", "errno") == [
        ("curl", "example.test", PUBLIC, 80, None),
        ("curl", "a.b.example.test", PUBLIC, 80, None),
        ("curl", "six.example.test", PUBLIC6, 80, None),
    ]
    assert len(set(attempts(job, "pid"))) == 3 and job["events"]["connect"] >= 3
    assert "tcp six.example.test:80, by curl" in halter.output("show", job["id"])
    assert f"tcp example.test:80 ({PUBLIC})" in halter.output("events", job["id"])
    if trace != "none":
        assert attempts(job, "pid") == pick(job.events("exec", comm="curl"), "pid")
        assert halter.output("tree", job["id"]).count("\n") == 5
    job.assert_nothing_left()


def test_git_python_and_npm_use_the_proxy_unasked(halter, world, work):
    shutil.copy(world.certificate, work)
    commit = "git -c user.name=t -c user.email=t@example.test commit -q --allow-empty -m first"
    processes.output(
        "sh", "-ec", f"git init -q repo; cd repo; {commit}; git update-server-info", cwd=world.site
    )
    package = {"name": "thing", "version": "1.2.3"}
    (world.site / "thing").write_text(
        json.dumps(package | {"dist-tags": {"latest": "1.2.3"}, "versions": {"1.2.3": package}})
    )
    fetch = "from urllib.request import *; print(urlopen('https://example.test/hello').read())"

    with world.serve(world.secure_web, 443):
        job = halter.sh(
            f"{allow('example.test:443')} --env SSL_CERT_FILE=cert",
            f"""set -e; curl -sS --cacert cert https://example.test/hello
            /usr/bin/python3 -c "{fetch}"
            GIT_SSL_CAINFO=$PWD/cert git clone -q https://example.test/repo/.git /tmp/clone
            git -C /tmp/clone log --format=%s
            export npm_config_update_notifier=false
            npm view --cafile cert --registry https://example.test thing version""",
        ).ok()

    assert job.stdout.splitlines() == ["hello", r"b'hello\n'", "first", "1.2.3"]
    assert set(attempts(job, "host", "port", "errno")) == {("example.test", 443, None)}


def test_what_is_not_listed_is_not_reached_nor_even_resolved(halter, web, name_server):
    job = halter.sh(
        allow("example.test:80"),
        f"""curl -s http://secret.test/; curl -sSp http://example.test:81/
        curl -sS -x socks5h${{http_proxy#http}} http://other.test/; {STATUS} http://{PUBLIC}/
        netcall connect stream {PUBLIC} 80 connect datagram {PUBLIC} 53; getent hosts leak.test""",
    )

    assert web == [] and not select.select([name_server], [], [], 0)[0]
    assert job.stdout.splitlines()[0].endswith("; --allow-net secret.test:80 would allow it.")
    assert job.stdout.count("403 ") == 1 and job.stdout.count("ENETUNREACH") == 2
    assert attempts(job, "host", "address", "port", "errno") == [
        ("secret.test", None, 80, "EACCES"),
        ("example.test", None, 81, "EACCES"),
        ("other.test", None, 80, "EACCES"),
        (PUBLIC, PUBLIC, 80, "EACCES"),
        (None, PUBLIC, 80, "ENETUNREACH"),
    ]
    assert "--allow-net other.test:80 would allow it" in job.stderr
    assert f"reach {PUBLIC}:80 by itself" in notices(job.stderr)[-1]
    assert pick(job.events("action"), "action", "rule") == [("deny", "allow-net")] * 4


def test_a_name_that_leads_inwards_needs_its_address_listed_too(halter, web):
    names = ("inner", "sly", "mapped", "self", "mixed")
    script = "; ".join(f"curl -s http://{name}.example.test/hello" for name in names)

    said = halter.sh(allow("*.example.test", "*"), script).stdout.splitlines()

    assert web == [PUBLIC] and said[4] == "hello"
    assert f"{PRIVATE}, a private address; --allow-net {PRIVATE}:80 would" in said[0]
    assert "a loopback address" in said[1] and "a loopback address" in said[2]
    assert f"{OWN}, an address of this machine" in said[3]
    listed = allow("*.example.test", "10.9.0.0/24", "127.0.0.1:80", OWN)
    assert halter.sh(listed, script).stdout == "hello\n" * 5


def test_an_address_is_judged_as_what_it_is_however_it_is_written(halter, web):
    hosts = ["0xcb007107", "203.0.28935", f"[::ffff:{PUBLIC}]", f"[{PUBLIC6}]"]
    others = ["203.0.113.8", "2130706433", "0", "[::]", "localhost", "[2001:db8::8]"]

    job = python(
        halter,
        allow("203.0.113.0/29:80", f"[{PUBLIC6}]:80"),
        f"print(*[tunnel(host + ':80')[1] for host in {hosts + others}])",
    )

    assert job.stdout.split() == ["200"] * len(hosts) + ["403"] * len(others)
    assert sorted(processes.wait_for(lambda: web[3:] and web, "all")) == [PUBLIC6, *[PUBLIC] * 3]


def test_a_kept_connection_does_not_carry_a_request_to_another_host(halter, web, work):
    (work / "body").write_text(body := "0123456789" * 200_000)

    job = halter.sh(
        allow("example.test", "six.example.test"),
        """curl -s http://example.test/hello http://six.example.test/hello http://other.test/hello
        curl -s --data-binary @body http://example.test/; echo
        curl -s -X POST -T - http://example.test/ <body""",
    ).ok()

    first, second, refusal, *echoes = job.stdout.splitlines()
    assert (first, second, echoes) == ("hello", "hello", [body, body])
    assert "was denied" in refusal and web == [PUBLIC, PUBLIC6, PUBLIC, PUBLIC]


@both_accounts
def test_a_listed_loopback_port_is_at_the_same_address_and_another_is_not(halter, world):
    with (
        world.serve(lambda client: client.sendall(b"hi"), 99, "127.0.0.1") as listed,
        world.serve(world.web, 8001) as unlisted,
    ):
        job = halter.sh(
            f"{allow('localhost:99')} {rules('deny if connect * unless *:99 *:8001')}",
            """bash -c 'cat </dev/tcp/127.0.0.1/99; cat </dev/tcp/::1/99; echo
            : </dev/tcp/127.0.0.1/8001'""",
        )

    assert job.stdout == "hihi\n" and (len(listed), unlisted) == (2, [])
    assert attempts(job, "host", "address", "port", "errno") == [
        *[("localhost", "127.0.0.1", 99, None)] * 2,
        (None, "127.0.0.1", 8001, "ECONNREFUSED"),
    ]


def test_curl_and_nodes_fetch_reach_a_listed_port_and_the_jobs_own_server(halter, world):
    program = """const own = require("http").createServer((_, reply) => reply.end("own\\n"))
        own.listen(8002, async () => {
            for (const port of [29128, 8002, 8001])
                await fetch(`http://localhost:${port}/hello`).then(reply => reply.text())
                    .then(text => process.stdout.write(text), () => console.log("refused"))
            process.exit(1)
        })"""

    with world.serve(world.web, 29128), world.serve(world.web, 8001) as unlisted:
        job = halter.sh(
            allow("localhost:29128"), f"curl -s localhost:29128/hello; node -e '{program}'"
        )

    assert job.stdout.split() == ["hello", "hello", "own", "refused"] and unlisted == []
    [hint] = notices(job.stderr)
    assert "--allow-net localhost:8001 would" in hint


def test_loopback_with_no_port_means_the_ports_that_the_host_serves(halter, web):
    for listed, host in (("localhost", "localhost"), ("127.0.0.0/8", "127.0.0.9")):
        assert halter.sh(allow(listed), f"curl -s {host}/hello").ok().stdout == "hello\n"
    assert web == ["127.0.0.1", "127.0.0.9"]


def test_what_a_job_sends_as_it_ends_arrives(halter, world):
    received = []

    with world.serve(lambda client: received.append(client.makefile("rb").read()), 8000):
        job = halter.run(allow("127.0.0.1:8000"), "bash", "-c", "echo bye >/dev/tcp/127.0.0.1/8000")
        processes.wait_for(lambda: received, "the data")

    assert received == [b"bye\n"] and attempts(job.ok(), "comm", "errno") == [("bash", None)]


def test_a_gibibyte_passes_intact_and_each_direction_closes_by_itself(halter, world):
    block = hashlib.shake_128().digest(MIB + 1)

    def count_good_blocks(client):
        stream = client.makefile("rb")
        good = sum(piece == block for piece in iter(lambda: stream.read(len(block)), b""))
        client.sendall(b"%d\n" % good + block * 64)

    with world.serve(count_good_blocks, 9000):
        job = python(
            halter,
            f"{allow('example.test')} --memory 256M",
            f"""import hashlib
block = hashlib.shake_128().digest({len(block)})
client, _ = tunnel("example.test:9000")
for _ in range(1024): client.sendall(block)
client.shutdown(socket.SHUT_WR)
stream = client.makefile("rb")
print(int(stream.readline()), stream.read() == block * 64)""",
        )

    assert job.ok().stdout == "1024 True\n"


def test_two_hundred_connections_are_open_at_once_under_a_low_soft_limit(halter, world, work):
    everyone = threading.Barrier(200, timeout=processes.PATIENCE_SECONDS)
    (work / "many.py").write_text(
        f"""{TUNNEL}
from concurrent.futures import ThreadPoolExecutor
def ask(number):
    client, _ = tunnel("example.test:9000")
    client.sendall(b"%03d" % number)
    return int(client.recv(3))
print(list(ThreadPoolExecutor(200).map(ask, range(200))) == list(range(200)))"""
    )

    with world.serve(lambda client: (everyone.wait(), client.sendall(client.recv(3))), 9000):
        done = halter.shell(
            "ulimit -Sn 256; halter run --allow-net example.test -- "
            "sh -c 'ulimit -Sn; exec /usr/bin/python3 many.py'"
        )

    assert (done.stdout, done.stderr) == ("256\nTrue\n", "")
    events = halter.events("last", "connect", protocol="tcp")
    assert pick(events, "comm", "errno") == [("python3", None)] * 200


def test_a_silent_name_server_and_a_flood_hold_nothing_up(halter, web, name_server):
    job = python(
        halter,
        f"{allow('*.test:80')} --timeout 2s --grace 0",
        """import threading
threading.Thread(target=tunnel, args=["slow.test:80"]).start()
print(tunnel("example.test:80")[1], flush=True)
while True: tunnel("refused.example:80")""",
    ).expect("timeout", 124)

    assert job.stdout == "200\n" and b"\4slow\4test" in name_server.recv(512)
    assert job["wall_seconds"] < 20
    assert pick(job.events("connect", host="slow.test"), "errno") == ["ECANCELED"]
    assert len(job.events("action", rule="allow-net")) > 20 > len(notices(job.stderr))


def test_a_failure_to_connect_is_passed_on_and_an_upstream_proxy_is_mentioned(halter):
    halter.environment["https_proxy"] = "http://other.test:3128"

    job = halter.sh(allow("*.test"), "curl -s http://example.test/ http://unknown.test/").ok()

    assert "cannot reach example.test:80: Connection refused" in job.stdout
    assert attempts(job, "host", "errno") == [
        ("example.test", "ECONNREFUSED"),
        ("unknown.test", "EHOSTUNREACH"),
    ]
    [notice] = notices(job.stderr)
    assert "does not use this host's https_proxy" in notice


@every_trace
def test_rules_judge_where_a_connection_leads_and_not_the_hop(halter, web, trace):
    policy = (
        f"deny if connect * unless {PUBLIC} {PUBLIC6}",
        "deny if connect *:80 over 2/1h",
        "kill if connect localhost",
        f"warn if connect {PUBLIC6}",
    )
    hosts = ("other.test", "example.test", "six.example.test", "example.test")

    job = halter.sh(
        f"--trace {trace} {allow('*.test')} {rules(*policy)}",
        "; ".join(f"{STATUS} http://{host}/hello" for host in hosts),
    ).ok()

    assert job.stdout.split() == ["403", "200", "200", "403"] and web == [PUBLIC, PUBLIC6]
    assert attempts(job, "errno") == ["EPERM", None, None, "EPERM"]
    assert pick(job.events("action"), "rule") == [policy[0], policy[3], policy[1]]
    assert "connect to other.test:80 (203.0.113.8)" in job.stderr


@every_trace
def test_a_rule_kills_just_the_process_that_tried(halter, trace):
    program = f'{TUNNEL}import signal; tunnel("other.test:22"); signal.pause()'

    job = halter.sh(
        f"--trace {trace} {allow('example.test')} {rules('kill process if connect *:22')}",
        f"/usr/bin/python3 -c '{program}'; echo $?",
    )

    assert job.ok().stdout == "137\n"


def test_diff_and_simulate_go_by_the_name(halter, web):
    for name, host in (("a", "example.test"), ("b", "a.b.example.test")):
        halter.run(f"--name {name} {allow('*.test')}", "curl", "-s", f"{host}/hello").ok()

    assert "tcp a.b.example.test:80" in halter.call("diff", "a", "b").stdout
    assert halter.call("simulate", "a", "--allow-net", "example.test").returncode == 0
    done = halter.call("simulate", "b", "--allow-net", "example.test", "--json")
    assert pick(json_lines(done.stdout), "action", "rule") == [("deny", "allow-net")]


def test_with_no_network_threads_work_and_a_failure_gets_a_hint(halter, web):
    program = "import asyncio; print(asyncio.run(asyncio.to_thread(len, 'abc')))"

    job = halter.sh("--sandbox", f'/usr/bin/python3 -c "{program}"; curl -s {PUBLIC}$http_proxy')

    assert job.stdout == "3\n" and web == []
    assert f"--allow-net {PUBLIC}:80 would allow it" in job.stderr


def test_a_bad_destination_is_an_error_that_names_its_line(halter, work):
    (work / "bad.conf").write_text(
        "allow-net = example.test\r\nallow-net = https://example.test\r\n"
    )

    done = halter.call("run", "--policy", "bad.conf", "--", "true")

    assert done.returncode == 125 and "bad.conf:2" in done.stderr and "is a URL" in done.stderr
