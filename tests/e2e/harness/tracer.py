import socket
import subprocess
from pathlib import Path

from harness import processes
from harness.halter import Halter


def answers(path: Path) -> bool:
    for kind in (socket.SOCK_SEQPACKET, socket.SOCK_STREAM):
        with socket.socket(socket.AF_UNIX, kind) as client:
            if client.connect_ex(str(path)) == 0:
                return True
    return False


def start_tracer(path: Path, environment: dict[str, str], *options: str) -> "subprocess.Popen[str]":
    log = path.with_suffix(".log")
    with log.open("w") as errors:
        tracer = processes.spawn(
            ["halter", "tracer", "--socket", path, *options],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=errors,
            stderr=errors,
        )
    processes.wait_for(lambda: answers(path) or tracer.poll() is not None, "the tracer to listen")
    assert tracer.poll() is None, f"the tracer did not start: {log.read_text()}"
    return tracer


class OwnTracer:
    """A tracer that serves one test's jobs alone, and that the test may kill and start again."""

    def __init__(self, halter: Halter) -> None:
        self.path = halter.folder / "tracer.sock"
        halter.environment["HALTER_TRACER_SOCKET"] = str(self.path)
        self.environment = halter.environment
        self.start()

    def start(self) -> None:
        self.process = start_tracer(self.path, self.environment)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
