"""What judging and recording adds to a tool call."""

import contextlib
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator

from bench.measure import HALTER, report, scratch_store

SERVER = """
import json, sys
for line in sys.stdin:
    result = {"content": [{"type": "text", "text": "Sent. " * 50}]}
    response = {"jsonrpc": "2.0", "id": json.loads(line)["id"], "result": result}
    print(json.dumps(response), flush=True)
"""
POLICY = [
    "--allow-tool=send_email",
    "--rule=deny if tool send_email to != *@example.com",
    "--rule=deny if tool * attachment = ~/.ssh/**",
    "--rule=deny if tool * body ~ (?i)password",
]
ARGUMENTS = {"to": "team@example.com", "attachment": "/etc/hostname", "body": "A line. " * 50}
ROUNDS = 20
CALLS = 250
GATES = 200


@contextlib.contextmanager
def serve(*prefix: str) -> Iterator[Callable[[], float]]:
    """Gives a function that makes one call, and returns the milliseconds until its answer."""
    params = {"name": "send_email", "arguments": ARGUMENTS}
    line = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    argv = [*prefix, sys.executable, "-c", SERVER]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:

        def call() -> float:
            assert server.stdin and server.stdout
            started = time.perf_counter()
            print(line, file=server.stdin, flush=True)
            answer = server.stdout.readline()
            elapsed = time.perf_counter() - started
            if "Sent." not in answer:
                raise RuntimeError(f"the call failed: {answer}")
            return elapsed * 1000

        yield call


def measure_proxy() -> None:
    direct: list[float] = []
    proxied: list[float] = []
    with serve() as bare, serve(str(HALTER), "mcp", *POLICY, "--") as guarded:
        bare()
        guarded()
        for _ in range(ROUNDS):
            direct += (bare() for _ in range(CALLS))
            proxied += (guarded() for _ in range(CALLS))
    added = statistics.median(proxied) - statistics.median(direct)
    report("a call straight to the server", statistics.median(direct), "ms")
    report("what `halter mcp` adds to it", added, "ms", 0.3)
    report("the same, by the means", statistics.mean(proxied) - statistics.mean(direct), "ms")


def measure_gate(what: str, *prefix: str, options: str) -> None:
    call = json.dumps({"tool_name": "send_email", "tool_input": ARGUMENTS})
    loop = f'for i in $(seq {GATES}); do echo "$1" | "$0" gate {options} || exit; done'
    started = time.perf_counter()
    subprocess.run([*prefix, "sh", "-c", loop, str(HALTER), call], check=True)
    report(what, (time.perf_counter() - started) * 1000 / GATES, "ms")


def main() -> None:
    with scratch_store():
        measure_proxy()
        measure_gate("`halter gate` inside a job", str(HALTER), "run", *POLICY, "--", options="")
        measure_gate("`halter gate` on its own", options=" ".join(map(repr, POLICY)))
