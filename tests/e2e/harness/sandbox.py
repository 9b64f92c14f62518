"""What the sandbox's tests share: both kinds of caller, and files for a job to leave alone."""

import os
import socket
import tempfile
from pathlib import Path

from harness.halter import Halter
from harness.machine import AUTO, AUTO_AS_USER, on_drivers

# Root's sandbox and an ordinary user's are built in different ways.
both_callers = on_drivers(AUTO, AUTO_AS_USER)


def own(halter: Halter, path: Path) -> Path:
    os.chown(path, halter.driver.account.uid, halter.driver.account.uid, follow_symlinks=False)
    return path


def make_folder(halter: Halter, path: Path) -> Path:
    if not path.parent.exists():
        make_folder(halter, path.parent)
    path.mkdir(exist_ok=True)
    return own(halter, path)


def make_file(halter: Halter, path: Path, text: str = "secret\n", mode: int = 0o644) -> Path:
    if not path.parent.exists():
        make_folder(halter, path.parent)
    path.write_text(text)
    path.chmod(mode)
    return own(halter, path)


def make_outside(halter: Halter) -> Path:
    """A folder that the job can see, and that anyone could write to but for the sandbox."""
    folder = Path(tempfile.mkdtemp(prefix="o", dir=halter.folder.parent))
    folder.chmod(0o777)
    return own(halter, folder)


def snapshot(folder: Path) -> dict[Path, tuple[int, int, bytes]]:
    def describe(path: Path) -> tuple[int, int, bytes]:
        status = path.lstat()
        return status.st_mode, status.st_mtime_ns, path.read_bytes() if path.is_file() else b""

    return {path: describe(path) for path in (folder, *folder.rglob("*"))}


def listen_at(path: Path | str) -> socket.socket:
    """A server of the test's that anyone may connect to. A leading @ is the abstract namespace."""
    server = socket.socket(socket.AF_UNIX)
    server.bind(str(path).replace("@", "\0", 1) if isinstance(path, str) else str(path))
    if isinstance(path, Path):
        path.chmod(0o777)
    server.listen()
    server.setblocking(False)
    return server


def was_reached(server: socket.socket) -> bool:
    try:
        server.accept()[0].close()
    except BlockingIOError:
        return False
    return True
