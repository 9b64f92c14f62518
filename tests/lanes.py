"""Runs the lanes named before `--` and totals them. What follows `--` goes to pytest."""

import atexit
import contextlib
import os
import queue
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from fuzz import run as fuzz
from vm import guest
from vm.guest import CHECKOUT

GUEST_TIMEOUT_SECONDS = 18 * 60
UNIT_TIMEOUT_SECONDS = 120
# Loading only the plugin in use saves seconds under emulation.
PYTEST = ["env", "PYTHONDONTWRITEBYTECODE=1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"]
PYTEST += ["/usr/bin/python3", "-m", "pytest", "-p", "pytest_timeout"]
PYTEST_NOTHING_SELECTED = 5
# Where pytest runs for each: the container lane has tests inside one, and tests that start them.
GUEST_LANES = {"guest": ["guest"], "container": ["container", "podman"]}
# What a run of every lane has time for under the sanitizers.
SANITIZED_SHARE = [
    f"tests/e2e/test_{name}.py"
    for name in "sanitizers secrets sandbox_homes tool_review trace_network".split()
]


class Outcome(NamedTuple):
    test: str
    state: Literal["passed", "failed", "skipped"]


Runner = Callable[[list[str]], Iterator[Outcome]]


class LaneError(Exception):
    """The lane did not get as far as a verdict on each of its tests."""


def build(command: str, niceness: int = 0) -> None:
    if subprocess.run(["nice", "-n", str(niceness), CHECKOUT / "dev", command]).returncode != 0:
        raise LaneError("the build failed")


class Lint:
    """Runs beside the other lanes, in the time that their tests spend waiting."""

    # A kernel with autogroups ranks sessions, and heeds `nice` only within one.
    YIELDING = 'echo 19 2>/dev/null >/proc/self/autogroup; exec nice -n 19 "$0" lint'

    def __init__(self) -> None:
        self.report = tempfile.TemporaryFile("w+", errors="replace")
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> "subprocess.Popen[bytes]":
        self.process = self.process or subprocess.Popen(
            ["sh", "-c", self.YIELDING, CHECKOUT / "dev"],
            stdin=subprocess.DEVNULL,
            stdout=self.report,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        atexit.register(self.stop)
        return self.process

    def stop(self) -> None:
        if self.process and self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGTERM)

    def outcomes(self, _: list[str]) -> Iterator[Outcome]:
        status = self.start().wait()
        self.report.seek(0)
        print(self.report.read(), end="")
        yield Outcome("lint", "passed" if status == 0 else "failed")


def cmocka_outcomes(program: Path) -> Iterator[Outcome]:
    name = str(program.relative_to(CHECKOUT))
    finished = subprocess.run(
        ["timeout", str(UNIT_TIMEOUT_SECONDS), program],
        env=os.environ
        | {
            "CMOCKA_MESSAGE_OUTPUT": "STDOUT",
            "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1",
        },
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )

    def cases(label: str) -> list[str]:
        return re.findall(rf"\[ *{label} *\] (\S+)$", finished.stdout, re.MULTILINE)

    started, passed, skipped = cases("RUN"), cases("OK"), cases("SKIPPED")
    failed = [case for case in started if case not in passed + skipped]
    # Leaks are reported at exit, after every case has passed.
    if not failed and (finished.returncode != 0 or not started):
        failed = [f"exit status {finished.returncode}"]
    print(finished.stdout if failed else f"{name}: {len(passed)} ok")
    yield from (Outcome(f"{name}::{case}", "passed") for case in passed)
    yield from (Outcome(f"{name}::{case}", "skipped") for case in set(skipped))
    yield from (Outcome(f"{name}::{case}", "failed") for case in failed)


def unit_lane(_: list[str]) -> Iterator[Outcome]:
    # The guest may still be at work, and its tests have deadlines.
    build("build-unit-tests", niceness=10)
    for folder in ("build", "build/sanitize"):
        for source in sorted(CHECKOUT.glob("tests/unit/test_*.c")):
            yield from cmocka_outcomes(CHECKOUT / folder / "tests/unit" / source.stem)


def fuzz_lane(_: list[str]) -> Iterator[Outcome]:
    build("build-fuzzers", niceness=10)
    for name in fuzz.NAMES:
        yield Outcome(f"fuzz_{name}", "passed" if fuzz.fuzz_briefly(name) else "failed")


def pytest_outcomes(report: Path, status: int) -> Iterator[Outcome]:
    try:
        cases = list(ElementTree.parse(report).iter("testcase"))
    except (OSError, ElementTree.ParseError):
        raise LaneError(f"pytest exited with {status} and no report") from None
    any_failed = False
    for case in cases:
        test = f"{case.get('classname', '').split('.')[-1]}::{case.get('name')}"
        if case.find("failure") is not None or case.find("error") is not None:
            any_failed = True
            yield Outcome(test, "failed")
        elif case.get("name"):
            yield Outcome(test, "passed" if case.find("skipped") is None else "skipped")
    if status not in (0, PYTEST_NOTHING_SELECTED) and not (status == 1 and any_failed):
        raise LaneError(f"pytest exited with {status}")


def fresh_file(name: str) -> Path:
    path = CHECKOUT / "build" / name
    path.unlink(missing_ok=True)
    return path


def host_lane(arguments: list[str], *variables: str) -> Iterator[Outcome]:
    build("build-programs")
    build("build-staged")
    report = fresh_file("host-report.xml")
    command = guest.as_root("env", *variables, *PYTEST, f"--junitxml={report}", *arguments)
    yield from pytest_outcomes(report, subprocess.run(command).returncode)


def package_lane(arguments: list[str]) -> Iterator[Outcome]:
    build("package")
    report = fresh_file("package-report.xml")
    paths = ["-o", "testpaths=tests/package", "-o", "pythonpath=tests tests/e2e"]
    command = guest.as_root(*PYTEST, *paths, f"--junitxml={report}", *arguments)
    yield from pytest_outcomes(report, subprocess.run(command).returncode)


def sanitize_lane(arguments: list[str]) -> Iterator[Outcome]:
    build("build-sanitized", niceness=10)
    yield from host_lane(arguments, "HALTER_TEST_SANITIZED=1")


class Guest:
    """The lanes that share one boot. They can start early, and hold their output until asked."""

    def __init__(self, lanes: list[str], arguments: list[str]) -> None:
        self.places = [place for lane in lanes for place in GUEST_LANES[lane]]
        self.arguments = arguments
        self.output: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.error: Exception | None = None
        self.thread = threading.Thread(target=self._run, daemon=True)

    def _command(self, place: str) -> str:
        reports = guest.REPORTS_IN_GUEST
        words = [*PYTEST, f"--junitxml={reports}/{place}-report.xml", *self.arguments]
        words = ["env", f"HALTER_TEST_LANE={place}", *words]
        if place == "container":
            options = [f"--volume={reports}:{reports}", f"--workdir={guest.CHECKOUT_IN_GUEST}"]
            words = ["in-container", *options, "--", *words]
        return f"{shlex.join(words)}; echo $? >{reports}/{place}-status"

    def _run(self) -> None:
        try:
            # Only these lanes have pytest installed for certain.
            from vm.bytecode import compile_tests

            build("build-programs")
            for place in self.places:
                fresh_file(f"{place}-report.xml")
            files = compile_tests(CHECKOUT / "tests/e2e", guest.CHECKOUT_IN_GUEST / "tests/e2e")
            script = "\n".join(["uname -sr", *map(self._command, self.places)])
            guest.run(script, dict(files), self.output.put, GUEST_TIMEOUT_SECONDS)
        except Exception as error:
            self.error = error
        finally:
            self.output.put(b"")

    def start(self) -> None:
        if self.thread.ident is None:
            self.thread.start()

    def outcomes(self, _: list[str]) -> Iterator[Outcome]:
        self.start()
        for chunk in iter(self.output.get, b""):
            guest.print_bytes(chunk)
        if self.error:
            raise LaneError(self.error)
        for place in self.places:
            status = int((CHECKOUT / f"build/{place}-status").read_text())
            yield from pytest_outcomes(CHECKOUT / f"build/{place}-report.xml", status)


def never_run(outcomes: list[Outcome]) -> list[str]:
    """Lanes have different drivers, so a test counts as run if any of its variants ran."""
    names = [(outcome.test.partition("[")[0], outcome.state) for outcome in outcomes]
    return sorted({name for name, _ in names} - {n for n, state in names if state != "skipped"})


def plan(lanes: list[str], arguments: list[str], serial: bool) -> dict[str, Runner]:
    """Starts what can run beside the host lane, which mostly waits."""
    in_guest = [lane for lane in lanes if lane in GUEST_LANES]
    runners: dict[str, Runner] = {
        "host": host_lane,
        "unit": unit_lane,
        "fuzz": fuzz_lane,
        "sanitize": (lambda _: sanitize_lane(SANITIZED_SHARE)) if lanes[1:] else sanitize_lane,
        "package": package_lane,
    }
    runners = {lane: runner for lane, runner in runners.items() if lane in lanes}
    early: list[Guest | Lint] = []
    if in_guest:
        early.append(Guest(in_guest, arguments))
        runners[" and ".join(in_guest)] = early[-1].outcomes
    if "lint" in lanes:
        early.append(Lint())
        runners["lint"] = early[-1].outcomes
    if not serial and len(runners) > 1:
        # Else the lint might be the one to build, at its low priority. Each lane reports a failure.
        with contextlib.suppress(LaneError):
            build("build-programs")
            for lane in early:
                lane.start()
    return runners


def main(lanes: list[str], arguments: list[str]) -> int:
    outcomes: list[Outcome] = []
    failures: list[str] = []
    started = time.monotonic()
    for lane, runner in plan(lanes, arguments, serial="--serial" in lanes).items():
        print(f"--- {lane}", flush=True)
        try:
            for outcome in runner(arguments):
                outcomes.append(outcome)
                if outcome.state == "failed":
                    failures.append(f"{lane}: {outcome.test}")
        except (LaneError, OSError) as error:
            failures.append(f"{lane}: {error}")
        print(f"--- {lane} was over after {time.monotonic() - started:.0f} s", flush=True)

    if set(lanes) >= {"unit", "host", *GUEST_LANES}:
        failures += [f"{test} was skipped in every lane" for test in never_run(outcomes)]
    if not outcomes and not failures:
        failures.append("no test was selected")
    for failure in failures:
        print(f"FAILED {failure}")
    print(f"{sum(o.state == 'passed' for o in outcomes)} passed, {len(failures)} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    separator = sys.argv.index("--")
    sys.exit(main(sys.argv[1:separator], sys.argv[separator + 1 :]))
