"""The tracer's protocol, for asking what halter itself never would."""

import enum
import os
import socket
import struct
from collections.abc import Sequence
from typing import NamedTuple

from harness import processes

VERSION = 3
REQUEST = struct.Struct("4I2Q")
REPLY = struct.Struct("2I48x256s")
INITIAL_PID_NAMESPACE = 0xEFFFFFFC

Ask = enum.IntEnum("Ask", "ENROL FINISH GATE GATE_WITH_CONNECT ADD ADD_CGROUP RESUME")
Answer = enum.IntEnum("Answer", "REFUSED RING STATUS FINAL ANCHOR GATE ADDED KNOWN LOADING")


class Reply(NamedTuple):
    type: Answer
    reason: str
    fd: int | None


class Client(socket.socket):
    """Descriptors that it is sent are closed with it, unless they are taken out of `held`."""

    def __init__(self) -> None:
        super().__init__(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.settimeout(processes.PATIENCE_SECONDS)
        self.held: list[int] = []

    def close(self) -> None:
        while self.held:
            os.close(self.held.pop())
        super().close()

    def say(self, ask: int, fds: Sequence[int] = (), hierarchy: int = 0) -> None:
        request = REQUEST.pack(VERSION, ask, INITIAL_PID_NAMESPACE, hierarchy, 0, 0)
        socket.send_fds(self, [request], fds)

    def hear(self) -> Reply:
        data, fds, _, _ = socket.recv_fds(self, REPLY.size, 1)
        self.held += fds
        _, kind, reason = REPLY.unpack(data)
        return Reply(Answer(kind), reason.rstrip(b"\0").decode(), fds[0] if fds else None)

    def ask(self, ask: int, fds: Sequence[int] = (), hierarchy: int = 0) -> Reply:
        self.say(ask, fds, hierarchy)
        while (reply := self.hear()).type in (Answer.STATUS, Answer.ANCHOR, Answer.LOADING):
            continue
        return reply

    def ask_for(self, ask: Ask, pid: int) -> Reply:
        self.held.append(pidfd := os.pidfd_open(pid))
        return self.ask(ask, [pidfd])
