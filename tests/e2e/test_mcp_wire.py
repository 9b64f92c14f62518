"""`halter mcp`, byte by byte: what passes, what does not, and peers that misbehave."""

import json
import os
import signal
import threading

import pytest

from harness import processes
from harness.halter import MIB, json_lines, pick
from harness.rules import as_user
from harness.tools import Wire, answer, call, encode, refusal, request

DENY = "--rule 'deny if tool rm'"
RM = b'"method":"tools/call","params":{"name":"rm"}'


def test_what_is_not_refused_passes_to_the_byte(halter):
    wire = Wire(halter, "--allow-tool echo --max-output 1K")
    upward = [
        b'{ "id" : 1.0,\t"method":"tools\\u002fcall", "params":{"name":"echo",'
        b'"arguments":{"n":123456789012345678901234567890,"x":1.10,"z":"\\u0000\xc3\xa9"}}}\r\n',
        b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n',
        b'{"jsonrpc":"2.0","id":1,"result":{}}\n',
        b'[{"id":"a","method":"ping"} , {"id":"b","method":"x/y"}]\n',
    ]
    downward = [
        b"a banner that is not JSON \xff\n",
        b'{"id":1,"method":"roots/list"}\n',
        b'{"result":{"content":[{"text":"\\ud83d"}],"tools":[{"name":"x"}]},"id":1}\n',
        b'[{"id":"b","error":{"code":1,"message":"'
        + b"no" * 2000
        + b'"}},{"id":"a","result":{}}]\n',
    ]

    wire.client.send(*upward)
    assert [wire.server.line() for _ in upward] == upward
    wire.server.send(*downward)
    assert [wire.client.line() for _ in downward] == downward

    job = wire.finish().ok()
    assert job.stdout == ""
    assert pick(job.events("tool"), "tool", "status") == [("echo", "ok")]
    job.assert_nothing_left()


def test_a_list_loses_the_hidden_tools_and_nothing_else(halter):
    wire = Wire(halter, "--allow-tool 'a*'")
    kept = b'{"inputSchema":{"maximum":18446744073709551615,"name":"b"},"n\\u0061me":"\\u0061x"}'
    page = b'{"result":{"tools":[%s],"nextCursor":"]"},"id":%s}\n'

    wire.client.send(request(7, "tools/list"))
    wire.server.line()
    # The SDK's client takes "7" for 7.
    for spelling in (b'"7"', b"7"):
        wire.server.send(page % (b'{"name":"b\\"]"}, ' + kept + b',{},{"name":"c"}', spelling))
        assert wire.client.line() == page % (kept, spelling)
    assert wire.finish().ok().stdout == ""


def test_no_spelling_of_a_call_gets_past_the_judge(halter):
    wire = Wire(halter, DENY)
    call_of = b'{"id":1,"method":"tools/call","params":%s}'
    cases = [
        (
            b'{"id":1,"m\\u0065thod":"tools\\/call","params":{"n\\u0061me":"r\\u006d"}}',
            "by the rule",
        ),
        (call_of % b'{"name":"RM"}', "by the rule"),
        (b'{"id":1,"result":{},%s}' % RM, "by the rule"),
        (b'{"id":1,"method":"ping",%s}' % RM, "duplicate"),
        (call_of % b'{"name":"ls","na\\u006de":"rm"}', "duplicate"),
        (call_of % b'{"name":"ls","arguments":{"a":[{"b":1,"b":2}]}}', "duplicate"),
        (b'{"id":1,"method":"ping","Method":"tools/call"}', "could be taken for 'method'"),
        (b'{"id":1,"method":"ping","param\xc5\xbf":{}}', "could be taken for 'params'"),
        (call_of % b'{"name":"ls","NAME":"rm"}', "could be taken for 'name'"),
        (
            b'{"id":1,"method":"Tools/Call ","params":{"name":"rm"}}',
            "could be taken for tools/call",
        ),
        (b'{"id":1,"method":"tools/call\\u0000","params":{"name":"rm"}}', "not a plain text"),
        (b'{"id":1,"method":["tools/call"],"params":{"name":"rm"}}', "not a plain text"),
        (call_of % b'{"name":"rm\\u0000x"}', "a tool's name"),
        (call_of % b'{"name":" rm"}', "a tool's name"),
        (call_of % b'{"name":"%s"}' % (b"a" * 256), "1 to 255 bytes"),
        (call_of % b'{"name":["rm"]}', "no text for 'name'"),
        (call_of % b'["rm",{}]', "no text for 'name'"),
        (call_of % b'{"name":"ls","arguments":"{}"}', "not an object"),
        (call_of % b'{"name":"r\xffm"}', "not valid JSON"),
        (call_of % b'{"name":"r\\udc00m"}', "not valid JSON"),
        (call_of % b'{"name":"ls","arguments":{"n":1e999}}', "not valid JSON"),
        (call_of % b'{"name":"ls","arguments":{"n":NaN}}', "not valid JSON"),
        (b'{"id":1,"method":"ping","params":{"n":1\0}}', "not valid JSON"),
        (b'{"id":1,"method":"ping"}{"id":2,%s}' % RM, "not valid JSON"),
        (b'{"id":1,"method":"ping","params":\r{"id":2,%s}\r}' % RM, "carriage return"),
        (call_of % (b"[" * 200 + b"]" * 200), "deeper than 128"),
        (call_of % (b"[" + b"0," * 500_000 + b"0]"), "more than 500000 values"),
        (b'{"method":"ping","params":{"a":"' + b"}" * 32 * MIB + b'"},"id":1}', "larger than 32M"),
    ]

    for line, reason in cases:
        wire.client.send(line + b"\n")
        response = wire.client.receive()
        assert response["id"] == 1 and reason in json.dumps(response), (line[:200], response)
    for line in (b"\xef\xbb\xbf{%s}" % RM, b"[[{%s}]]" % RM, b'{"id":null,%s}' % RM, b"{", b"7"):
        wire.client.send(line + b"\n")
        assert wire.client.receive()["id"] is None, line
    wire.client.send(b'{"id":"%s","method":"ping"}\n' % (b"a" * 1023))
    assert "a short text" in wire.client.receive()["error"]["message"]
    wire.client.send(b"{%s}\n" % RM, b"\n")

    wire.expect_nothing_passed()
    job = wire.finish().ok()
    assert job.stdout == ""
    assert len(job.events("action", action="deny")) == len(cases) + 7


def test_a_request_past_the_limit_of_those_in_flight_is_refused(halter):
    wire = Wire(halter, DENY)
    pings = [{"id": number, "method": "ping"} for number in range(10_001)]

    wire.client.send(pings)

    assert wire.server.receive() == pings[:-1]
    [refused] = wire.client.receive()
    assert refused["id"] == 10_000 and "10000 requests" in refused["error"]["message"]
    wire.server.send([answer(number, "") for number in range(10_000)])
    assert len(wire.client.receive()) == 10_000
    wire.finish().ok()


def test_each_call_of_a_batch_is_judged(halter):
    wire = Wire(halter, DENY)
    unnumbered = {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "ls"}}

    wire.client.send([call(1, "rm"), call(2, "ls"), call(2, "cat"), unnumbered])

    assert wire.server.receive() == [call(2, "ls"), unnumbered]
    denied, reused = wire.client.receive()
    assert "deny if tool rm" in refusal(denied) and "still under way" in reused["error"]["message"]
    wire.server.send([answer(2, "a b")])
    assert wire.client.receive() == [answer(2, "a b")]
    assert pick(wire.finish().ok().events("tool"), "tool", "allowed", "result") == [
        ("rm", False, None),
        ("ls", True, None),
        ("ls", True, "a b"),
    ]


def test_a_refusal_has_the_form_that_the_request_calls_for(halter):
    wire = Wire(halter, DENY)
    revision = {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}

    wire.client.send(
        call("é", "rm"),
        request(2, "tools/call", name="rm", _meta=revision),
        request(3, "tools/call", name="rm", task={}),
    )

    plain, typed, task = (wire.client.receive() for _ in range(3))
    assert (plain["id"], set(plain["result"])) == ("é", {"content", "isError"})
    assert typed["result"]["resultType"] == "complete"
    assert task["error"]["message"] == refusal(plain)
    wire.finish().ok()


def test_whoever_waits_for_a_refused_answer_gets_an_error(halter):
    wire = Wire(halter)

    wire.client.send(b'{"id":5,"result":{"a":1,"a":2}}\n', call(6, "cat"))
    assert "duplicate" in wire.server.receive()["error"]["message"]
    assert wire.server.receive() == call(6, "cat")
    wire.server.send(b'{"result":{"text":"' + b"x" * 32 * MIB + b'"},"id":6}\n')

    response = wire.client.receive()
    assert response["id"] == 6 and "larger than 32M" in response["error"]["message"]
    assert pick(wire.finish().ok().events("tool"), "status") == ["error"]


def test_large_messages_cross_both_ways_at_once(halter):
    wire = Wire(halter, "--rule 'deny if tool * text ~ rm\\s+-rf'")
    up, down = encode(call(1, "put", text="u" * 20 * MIB)), encode(answer(1, "d" * 20 * MIB))
    senders = [
        threading.Thread(target=end.send, args=(line,))
        for end, line in ((wire.client, up), (wire.server, down.replace(b'"id": 1', b'"id": 0')))
    ]

    for sender in senders:
        sender.start()
    assert wire.server.line() == up and len(wire.client.line()) == len(down)
    for sender in senders:
        sender.join()

    [event] = wire.finish().ok().events("tool")
    assert (event["arguments"], event["truncated"]) == ({"text": "u" * 4096}, True)


@pytest.mark.parametrize("how, reason", [("signal", "SIGKILL"), ("command", "`halter kill`")])
def test_requests_in_flight_learn_why_the_server_is_gone(halter, how, reason):
    wire = Wire(halter, "--grace 0")
    wire.client.send(call("a", "slow"), request(2, "resources/read"))
    wire.server.line(), wire.server.line()
    wire.server.send(b'{"id":0,"result":{}}\n{"id":"a","result":{"cut')
    wire.client.line()

    if how == "signal":
        os.kill(halter.wait_for_result("last", lambda job: job["pid"])["pid"], signal.SIGKILL)
    else:
        halter.output("kill", "last")

    job = wire.wait()
    errors = json_lines(job.stdout.split("\n", 1)[1])
    assert job.status == 137 and pick(errors, "id") == ["a", 2]
    assert all(reason in error["error"]["message"] for error in errors)
    [event] = job.events("tool")
    assert event["status"] == "unanswered" and reason in event["result"]


def test_a_call_in_flight_is_shown_and_outlasts_the_supervisor(halter):
    wire = Wire(halter, "--interval 20ms")
    wire.client.send(call(1, "quick"), call(2, "slow", token="hunter2"))
    wire.server.line(), wire.server.line()
    wire.server.send(answer(1, "done"))
    live = halter.wait_for_result("last", lambda job: job["events"]["tool"])

    os.kill(live["supervisor_pid"], signal.SIGKILL)

    job = wire.wait().expect("lost", 125)
    assert pick(job["calls_in_flight"], "tool", "arguments") == [("slow", {"token": "***"})]
    assert 'on: slow {"token":"***"}' in halter.output("show", "last")
    job.assert_nothing_left()


def test_a_server_that_only_closes_its_output_leaves_no_call_hanging(halter):
    wire = Wire(halter)
    wire.client.send(call(1, "slow"))
    wire.server.line()

    wire.server.writer.close()

    assert "closed its standard output" in wire.client.receive()["error"]["message"]
    wire.finish().ok()


def test_peers_that_read_nothing_do_not_delay_a_timeout(halter):
    flood = "yes " + repr(json.dumps({"method": "notifications/x", "params": {"x": "y" * 999}}))

    done = halter.shell(
        f"mkfifo out; exec 3<>out; {flood} | halter mcp --timeout 300ms -- {flood} >out; echo $?"
    )

    assert done.stdout == "124\n" and "stopped reading" in done.stderr
    assert halter.show("last")["verdict"] == "timeout"


def test_a_client_that_leaves_ends_the_server_as_it_would_without_halter(halter):
    done = halter.shell("halter mcp -- yes </dev/null | head -1; echo ${PIPESTATUS[0]}")

    assert done.stdout == f"y\n{128 + signal.SIGPIPE}\n"


@as_user
def test_files_serve_as_the_client(halter, work):
    lines = encode(call(1, "rm")) + b'{"method":"notifications/last"}'
    (work / "in").write_bytes(lines)

    done = halter.shell(f"halter mcp {DENY} -- sh -c 'cat >seen' <in >out")

    assert done.returncode == 0, done
    assert "deny if tool rm" in refusal(json.loads((work / "out").read_text()))
    assert (work / "seen").read_text() == '{"method":"notifications/last"}'


def test_a_server_that_cannot_start_is_an_error_to_the_client_too(halter, work):
    (work / "in").write_bytes(encode(request(0, "initialize")))

    done = halter.shell("halter mcp -- no-such-server <in")
    refused = halter.call("mcp", "--json", "--", "cat")

    assert done.returncode == 127
    assert "command not found" in json.loads(done.stdout)["error"]["message"]
    assert (refused.returncode, refused.stdout) == (125, "") and "--result" in refused.stderr


def test_the_rules_of_a_job_around_the_proxy_hold_too(halter):
    wire = Wire(halter, "--rule 'deny if tool * over 2/1h'", f"--name outer {DENY}")

    wire.client.send([call(1, "rm"), call(2, "ls")], call(3, "ls"), call(4, "ls"))

    assert [wire.server.receive(), wire.server.receive()] == [[call(2, "ls")], call(3, "ls")]
    assert "deny if tool rm" in refusal(wire.client.receive()[0])
    assert "Try again in" in refusal(wire.client.receive())
    wire.finish().ok()
    assert pick(halter.events("outer", "tool"), "allowed") == [False, True, True]


def test_a_relative_path_may_start_from_a_root_of_the_client(halter):
    wire = Wire(halter, "--rule 'deny if tool * path = \"/my data/keys/**\"'")

    wire.client.send({"id": 0, "result": {"roots": [{"uri": "file:///my%20data"}]}})
    wire.client.send(call(1, "cat", path="keys/a"))

    assert "a relative path" in refusal(wire.client.receive())
    wire.finish().ok()


def test_a_frozen_server_gets_the_call_after_the_thaw_under_rules_set_meanwhile(halter):
    wire = Wire(halter, "--rule 'freeze if tool rm' --rule 'warn if tool *'")

    wire.client.send(call(1, "rm"))
    job = processes.wait_for(lambda: halter.job_ids(), "the job").pop()
    halter.wait_for_result(job, lambda result: result["state"] == "frozen")
    halter.output("set", job, "--allow-tool", "ls")
    halter.output("thaw", job)

    assert wire.server.receive() == call(1, "rm")
    wire.client.send(call(2, "cat"))
    assert "--allow-tool" in refusal(wire.client.receive())
    actions = pick(wire.finish().ok().events("action"), "action")
    assert actions[:6] == ["freeze", "warn", "set", "thaw", "deny", "warn"]
