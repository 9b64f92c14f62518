"""Tool calls: through `halter gate`, and through `halter mcp` with the test at both of its ends."""

import json
import os
import shlex
import subprocess
from typing import Any

from harness import processes
from harness.halter import Finished, Halter, Json


def hook(tool: str, **arguments: object) -> str:
    return json.dumps({"tool_name": tool, "tool_input": arguments})


def gate(halter: Halter, options: str, call: str) -> "subprocess.CompletedProcess[str]":
    argv = halter.as_account("halter", "gate", *shlex.split(options))
    return processes.call(argv, call, **halter.spawn_options())


def ask(tool: str, options: str = "", **arguments: object) -> str:
    """A line of shell that asks the gate, and prints its status."""
    return f"echo {shlex.quote(hook(tool, **arguments))} | halter gate {options}; echo $?\n"


def request(number: object, method: str, **params: object) -> Json:
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": params}


def call(number: object, tool: str, **arguments: object) -> Json:
    return request(number, "tools/call", name=tool, arguments=arguments)


def answer(number: object, text: str) -> Json:
    return {"jsonrpc": "2.0", "id": number, "result": {"content": [{"type": "text", "text": text}]}}


def encode(message: object) -> bytes:
    return message if isinstance(message, bytes) else json.dumps(message).encode() + b"\n"


def refusal(response: Json) -> str:
    assert response["result"]["isError"] is True
    text: str = response["result"]["content"][0]["text"]
    return text


class End:
    def __init__(self, reader: Any, writer: Any) -> None:
        self.reader, self.writer = reader, writer

    def send(self, *messages: object) -> None:
        self.writer.write(b"".join(map(encode, messages)))
        self.writer.flush()

    def line(self) -> bytes:
        line: bytes = self.reader.readline()
        return line

    def receive(self) -> Any:
        return json.loads(self.line())


class Wire:
    """The job is two `cat`s, which hand the server's end of the protocol to the test."""

    SERVER = "cat down & exec cat >up"

    def __init__(self, halter: Halter, options: str = "", outer_options: str | None = None) -> None:
        self.halter = halter
        options, self.result_file = halter.with_result(options)
        for name in ("up", "down"):
            os.mkfifo(halter.work / name)
            os.chmod(halter.work / name, 0o666)
        argv = ["halter", "mcp", *shlex.split(options), "--", "sh", "-c", self.SERVER]
        if outer_options is not None:
            argv = halter.run_argv(outer_options, *argv)
        self.front: Any = processes.spawn(halter.as_account(*argv), **halter.spawn_options())
        self.client = End(self.front.stdout.buffer, self.front.stdin.buffer)
        self.server = End(open(halter.work / "up", "rb"), open(halter.work / "down", "wb"))

    def expect_nothing_passed(self) -> None:
        """Messages keep their order, so the server's next being this one shows that."""
        marker = {"jsonrpc": "2.0", "method": "notifications/marker"}
        self.client.send(marker)
        assert self.server.receive() == marker

    def wait(self) -> Finished:
        streams = self.client.reader.read().decode(), self.front.stderr.read()
        for stream in (
            self.server.reader,
            self.server.writer,
            self.front.stdout,
            self.front.stderr,
        ):
            stream.close()
        self.front.stdin.close()
        return self.halter.finished(self.front.wait(), *streams, self.result_file)

    def finish(self) -> Finished:
        self.server.writer.close()
        self.front.stdin.close()
        return self.wait()
