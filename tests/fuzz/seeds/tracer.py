"""The layouts are those of include/halter/trace_abi.h."""

import socket
import struct

FORK, EXEC, EXIT, OPEN, DELETE, RENAME, CONNECT, IO_URING, WITHHELD, MOVED = range(1, 11)


def record(kind: int, *parts: bytes, flags: int = 0) -> bytes:
    lengths = [len(part) for part in parts] + [0] * (6 - len(parts))
    fields = (2 * 10**6, 10**6, 7, 1, 0, *lengths, 0, socket.IPPROTO_TCP, kind, flags, b"sh")
    return struct.pack("=QQ III 6I HHHH 16s 4x", *fields) + b"".join(parts)


SEEDS = [
    record(FORK),
    record(EXEC, b"work\0", b"", b"/bin/git\0", b"git\0bin\0usr\0", b"a.sh\0", b"git\0push\0"),
    record(EXIT, struct.pack("=QQI4x", 1000, 10, 256)),
    record(OPEN, b"passwd\0etc\0", b".\0", flags=1),
    record(DELETE, b"src\0work\0", b"../.git//a/\0"),
    record(RENAME, b"work\0", b"a\0", b"", b"/tmp/b\0"),
    record(CONNECT, struct.pack("=H", socket.AF_INET) + b"\0\x16" + bytes([10, 0, 0, 1])),
    record(CONNECT, struct.pack("=H", socket.AF_INET6) + b"\0\x50" + bytes(19) + b"\1"),
    record(CONNECT, struct.pack("=H", socket.AF_UNIX) + b"a.sock\0", b"run\0"),
    record(CONNECT, struct.pack("=H", socket.AF_UNIX) + b"\0bus"),
    record(MOVED, b"/user.slice\0"),
    # A version and a type, which start each request and reply.
    *(struct.pack("=II", 0, kind) for kind in range(1, 10)),
]
WORDS = [b"..\0", b"/../", b"//", b"ld.so\0", b"--token=", b".ssh\0me\0home\0"]
RUNS = 10000
