"""Collects what a sanitized halter reports. tests/sanitize/reports.c is the other end."""

import contextlib
import ctypes
import functools
import mmap
import os
import re
import struct
import subprocess
from pathlib import Path

import pytest

ACTIVE = "HALTER_TEST_SANITIZED" in os.environ
BOARD_BYTES = 1 << 20
LENGTH = struct.Struct("=Q")
IN_OPEN = 0x20
FRAME = re.compile(r"\((/\S+/halter)\+(0x[0-9a-f]+)\)( \(BuildId: \w+\))?")


def unfit(reason: str) -> pytest.MarkDecorator:
    """Marks a test that cannot work with a sanitized halter."""
    return pytest.mark.skipif(ACTIVE, reason=f"under the sanitizers, {reason}")


class Reports:
    def __init__(self, program: Path) -> None:
        board, alarm = program.with_suffix(".reports"), program.with_suffix(".alarm")
        board.write_bytes(bytes(BOARD_BYTES))
        board.chmod(0o666)
        alarm.touch(0o444)
        with board.open("r+b") as file:
            self.board = mmap.mmap(file.fileno(), 0)
        libc = ctypes.CDLL(None, use_errno=True)
        self.alarm_fd = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if libc.inotify_add_watch(self.alarm_fd, bytes(alarm), IN_OPEN) < 0:
            raise OSError(ctypes.get_errno(), f"cannot watch {alarm}")

    def take(self) -> str:
        """What has been reported since the last call."""
        [length] = LENGTH.unpack_from(self.board)
        text = self.board[LENGTH.size :][:length].decode(errors="replace")
        LENGTH.pack_into(self.board, 0, 0)
        with contextlib.suppress(BlockingIOError):
            os.read(self.alarm_fd, BOARD_BYTES)
            text += "A halter that was started in a sandbox made a report on its standard error."
        return FRAME.sub(lambda frame: name_frame(frame[1], frame[2]), text)

    def assert_none(self) -> None:
        if text := self.take():
            pytest.fail(text, pytrace=False)


@functools.cache
def name_frame(program: str, offset: str) -> str:
    lookup = ["llvm-symbolizer", "--pretty-print", "--basenames", f"--obj={program}", offset]
    return subprocess.run(lookup, capture_output=True, text=True).stdout.strip() or offset
