"""What the benchmarks of tracing share: a tracer of their own, traced jobs, and the peers."""

import contextlib
import json
import os
import signal
import sqlite3
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from bench.compare import Command
from bench.measure import CHECKOUT, HALTER, scratch_store

CHURN = CHECKOUT / "build/programs/churn"
PATIENCE_SECONDS = 60
EXEC, EXIT, OPEN, DELETE = 1, 2, 3, 4


def wait_for(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise RuntimeError(f"gave up waiting for {what}")
        time.sleep(0.02)


@contextlib.contextmanager
def running(command: Command, **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


class Job(NamedTuple):
    seconds: float
    output: str
    result: dict[str, Any]
    record: Path

    def query(self, sql: str, *values: object) -> Any:
        with contextlib.closing(sqlite3.connect(self.record)) as record:
            return record.execute(sql, values).fetchone()[0]

    def count(self, kind: int, path_pattern: str = "*") -> int:
        """From the record's rows, not from the supervisor's counters."""
        paths = "SELECT id FROM strings WHERE text GLOB ?"
        sql = f"SELECT count(*) FROM event_rows WHERE kind = ? AND path IN ({paths})"
        return int(self.query(sql, kind, path_pattern))

    def expect(self, kind: int, path_pattern: str, count: int) -> None:
        found, events = self.count(kind, path_pattern), self.result["events"]
        if (found, events["lost"], events["gaps"]) != (count, 0, 0):
            raise RuntimeError(f"the record has {found} of {count} events: {self.result}")


class Bench(NamedTuple):
    folder: Path
    tracer_pid: int

    def is_attached(self) -> bool:
        for fd in Path(f"/proc/{self.tracer_pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                if "bpf_link" in os.readlink(fd):
                    return True
        return False

    def rest(self) -> None:
        """The programs stay attached for a moment after a job, and would slow what runs bare."""
        wait_for(lambda: not self.is_attached(), "the tracer to detach its programs")

    @contextlib.contextmanager
    def job(self, options: Command, command: Command, verdict: str = "ok") -> Iterator[Job]:
        """Timed from the start of `halter run` to its exit. The record lasts for the block."""
        file = self.folder / "result.json"
        run: Command = [HALTER, "run", "--quiet", "--result", file, *options, "--", *command]
        started = time.perf_counter()
        output = subprocess.run(run, stdout=subprocess.PIPE, text=True).stdout
        seconds = time.perf_counter() - started
        result = json.loads(file.read_text())
        if (result["verdict"], result["enforced"]["trace"]) != (verdict, "bpf"):
            raise RuntimeError(f"{run} went wrong: {result}")
        record = self.folder / f"state/{result['id']}.db"
        yield Job(seconds, output, result, record)
        record.unlink()


@contextlib.contextmanager
def own_tracer() -> Iterator[Bench]:
    with scratch_store() as folder:
        socket = folder / "tracer.sock"
        os.environ["HALTER_TRACER_SOCKET"] = str(socket)
        try:
            with running([HALTER, "tracer"]) as tracer:
                wait_for(socket.exists, "the tracer to listen")
                yield Bench(folder, tracer.pid)
        finally:
            del os.environ["HALTER_TRACER_SOCKET"]


def opensnoop(pid: int) -> Command:
    return ["opensnoop", "-p", str(pid)]


def bpftrace(pid: int) -> Command:
    """It too tells the name and the result of each open."""
    program = f"""
        tracepoint:syscalls:sys_enter_openat /pid == {pid}/ {{
            @name[tid] = (uint64)args->filename;
        }}
        tracepoint:syscalls:sys_exit_openat /pid == {pid} && @name[tid] != 0/ {{
            printf("%d %s %d %s\\n", pid, comm, args->ret, str(@name[tid]));
            delete(@name[tid]);
        }}"""
    return ["bpftrace", "-e", program]


@contextlib.contextmanager
def watched_by(
    peer: Callable[[int], Command], command: Command, log: Path
) -> Iterator[Callable[[], float]]:
    """Holds the command until the peer is seen to trace it. Gives what runs and times it."""
    hold = 'while read _; do : </dev/zero; done; exec "$@"'
    mount = 'mountpoint -q "$0" || mount -t tracefs tracefs "$0"; exec "$@"'
    with_tracefs = ["unshare", "--mount", "sh", "-c", mount, "/sys/kernel/tracing"]
    with (
        log.open("w") as lines,
        running(
            ["sh", "-c", hold, "sh", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
        ) as held,
        running([*with_tracefs, *peer(held.pid)], stdout=lines, stderr=lines) as watcher,
    ):

        def is_seen() -> bool:
            if watcher.poll() is not None or not held.stdin:
                raise RuntimeError(f"{peer.__name__} failed: {log.read_text()}")
            held.stdin.write(b"\n" * 100)
            return b"/dev/zero" in log.read_bytes()

        def release() -> float:
            started = time.perf_counter()
            held.communicate()
            if held.returncode != 0:
                raise RuntimeError(f"{command} ended with {held.returncode}")
            return time.perf_counter() - started

        wait_for(is_seen, f"{peer.__name__} to start")
        yield release
        watcher.send_signal(signal.SIGINT)
        watcher.wait()
