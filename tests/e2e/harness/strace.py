"""Reads the output of `strace -ff`, into the form in which halter reports the same calls."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

CALLS = "execve,execveat,open,openat,openat2,creat,connect"
# -xx writes every string in hex, so no path can be mistaken for syntax; -y names descriptors.
OPTIONS = ["-ff", "-qq", "-xx", "-y", "-s", "65536", "-e", "signal=none", "-e", f"trace={CALLS}"]

Call = tuple[object, ...]

_HEX = r"((?:\\x[0-9a-f]{2})*)"
_LINE = re.compile(rf"(\w+)\((.*)\) += (?:-1 (\w+) .*|\d+(?:<{_HEX}>)?)")


def _decode(text: str) -> str:
    return os.fsdecode(bytes.fromhex(text.replace("\\x", "")))


def _connect(arguments: str, strings: list[str], cwd: Path, errno: str | None) -> Call | None:
    errno = None if errno == "EINPROGRESS" else errno
    if "AF_UNIX" in arguments:
        name = "@" + strings[0] if "sun_path=@" in arguments else str(cwd / strings[0])
        return ("connect", name, None, errno)
    if port := re.search(r"_port=htons\((\d+)\)", arguments):
        return ("connect", strings[0], int(port[1]), errno)
    return None


def _parse(line: str, cwd: Path) -> Call | None:
    match = _LINE.fullmatch(line)
    assert match, f"strace wrote an unexpected line: {line}"
    name, arguments, errno, opened = match.groups()
    strings = [_decode(text) for text in re.findall(f'"{_HEX}"', arguments)]
    if name == "connect":
        return _connect(arguments, strings, cwd, errno)

    folder = re.match(rf"\w+<{_HEX}>", arguments)
    asked = os.path.normpath(os.path.join(_decode(folder[1]) if folder else cwd, strings[0]))
    if name.startswith("exec"):
        return ("exec", asked, None if errno else strings[1:], errno)
    writes = name == "creat" or re.search("O_WRONLY|O_RDWR|O_CREAT|O_TRUNC", arguments)
    return ("open", asked if errno else _decode(opened), "write" if writes else "read", errno)


def calls_by_pid(prefix: Path, cwd: Path) -> Iterator[tuple[int, list[Call]]]:
    """For single-threaded programs that stay in `cwd`."""
    for log in prefix.parent.glob(f"{prefix.name}.*"):
        calls = (_parse(line, cwd) for line in log.read_text().splitlines())
        yield int(log.suffix[1:]), [call for call in calls if call]
