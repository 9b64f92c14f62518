"""The encodings are those of supervisor/vm/report.c."""

import struct

EVENT, SAMPLE, STATE, LINE = 12, 13, 14, 16


def ints(*values: int) -> bytes:
    return struct.pack(f"={len(values)}i", *values)


def quantities(*values: int) -> bytes:
    return struct.pack(f"={len(values)}Q", *values)


def text(value: bytes) -> bytes:
    return ints(len(value)) + value + b"\0"


def frame(kind: int, contents: bytes) -> bytes:
    return struct.pack("=HHI", kind, 0, len(contents)) + contents


def process(pid: int) -> bytes:
    return ints(pid, 1) + b"sh".ljust(15, b"\0")


def event(kind: int, path: bytes, detail: bytes) -> bytes:
    head = ints(kind) + quantities(1000) + process(7) + quantities(10) + ints(0)
    return frame(EVENT, head + path + ints(0, 0) + detail)


def sample(*pids: int) -> bytes:
    rows = b"".join(process(pid) + quantities(*range(1, 11)) for pid in pids)
    return frame(SAMPLE, quantities(*range(12)) + ints(1) + text(b"{}") + ints(len(pids)) + rows)


ABSENT = ints(-1)
SEEDS = [
    event(0, ABSENT, b""),
    event(1, text(b"/bin/git"), text(b"git\0push\0") + text(b"/") + text(b"/bin/git") + ABSENT),
    event(2, ABSENT, ints(256) + quantities(5, 4096)),
    event(3, text(b"/etc/passwd"), ints(1)) + event(4, text(b"/work/.git/a"), b""),
    event(5, text(b"/a"), text(b"/b") + ints(0)),
    event(6, ABSENT, text(b"tcp") + text(b"10.0.0.1") + ints(22, 0) + ABSENT),
    event(8, ABSENT, text(b"kill") + text(b"timeout") + text(b"Time is up.")),
    event(9, ABSENT, quantities(3) + text(b"lost")),
    sample(7, 8) + sample(8, 9),
    frame(
        STATE,
        ints(1, 0, 1, 1, 0)
        + quantities(*range(6))
        + ints(1)
        + text(b"a")
        + ints(1, 0, 0)
        + text(b""),
    ),
    frame(LINE, b"halter: hello"),
]
WORDS = [ABSENT, quantities(2**64 - 1), quantities(2**56 - 1), text(b""), text(b"unix")]
RUNS = 10000
