"""Runs the lanes named before `--` and totals them. What follows `--` goes to pytest."""

import atexit
import contextlib
import os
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

from vm import guest
from vm.guest import CHECKOUT

GUEST_TIMEOUT_SECONDS = 18 * 60
UNIT_TIMEOUT_SECONDS = 120
# Loading only the plugin in use saves seconds under emulation.
PYTEST = ["env", "PYTHONDONTWRITEBYTECODE=1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"]
PYTEST += ["/usr/bin/python3", "-m", "pytest", "-p", "pytest_timeout"]
PYTEST_NOTHING_SELECTED = 5


class Outcome(NamedTuple):
    test: str
    state: Literal["passed", "failed", "skipped"]


class LaneError(Exception):
    """The lane did not get as far as a verdict on each of its tests."""


def build(command: str) -> None:
    if subprocess.run([CHECKOUT / "dev", command]).returncode != 0:
        raise LaneError("the build failed")


class Lint:
    """Runs on one core beside the end-to-end lanes, in the time that their tests spend waiting."""

    # A kernel with autogroups ranks sessions, and heeds `nice` only within one.
    YIELDING = 'echo 19 2>/dev/null >/proc/self/autogroup; exec nice -n 19 "$0" lint'

    def __init__(self) -> None:
        self.report = tempfile.TemporaryFile("w+", errors="replace")
        self.process = subprocess.Popen(
            ["sh", "-c", self.YIELDING, CHECKOUT / "dev"],
            env=os.environ | {"OMP_NUM_THREADS": "1"},  # What nproc then says.
            stdin=subprocess.DEVNULL,
            stdout=self.report,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        atexit.register(self.stop)

    def stop(self) -> None:
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGTERM)

    def outcomes(self, _: list[str]) -> Iterator[Outcome]:
        status = self.process.wait()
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
    build("build-unit-tests")
    for folder in ("build", "build/sanitize"):
        for source in sorted(CHECKOUT.glob("tests/unit/test_*.c")):
            yield from cmocka_outcomes(CHECKOUT / folder / "tests/unit" / source.stem)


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


def fresh_report(lane: str) -> Path:
    report = CHECKOUT / f"build/{lane}-report.xml"
    report.unlink(missing_ok=True)
    return report


def host_lane(arguments: list[str]) -> Iterator[Outcome]:
    build("build-programs")
    report = fresh_report("host")
    command = guest.as_root(*PYTEST, f"--junitxml={report}", *arguments)
    yield from pytest_outcomes(report, subprocess.run(command).returncode)


def guest_lane(arguments: list[str]) -> Iterator[Outcome]:
    build("build-programs")
    report = fresh_report("guest")
    command = [*PYTEST, f"--junitxml={guest.REPORT_IN_GUEST}"]
    status = guest.run(shlex.join(command + arguments), report, GUEST_TIMEOUT_SECONDS)
    yield from pytest_outcomes(report, status)


LANES: dict[str, Callable[[list[str]], Iterator[Outcome]]] = {
    "unit": unit_lane,
    "host": host_lane,
    "guest": guest_lane,
}


def never_run(outcomes: list[Outcome]) -> list[str]:
    """Lanes have different drivers, so a test counts as run if any of its variants ran."""
    names = [(outcome.test.partition("[")[0], outcome.state) for outcome in outcomes]
    return sorted({name for name, _ in names} - {n for n, state in names if state != "skipped"})


def prepare_guest() -> None:
    with contextlib.suppress(guest.GuestError, OSError):
        guest.cached_image()


def main(lanes: list[str], arguments: list[str]) -> int:
    outcomes: list[Outcome] = []
    failures: list[str] = []
    runners = dict(LANES)
    everything = set(lanes) == {"lint", *LANES}
    if everything:
        # The lane reports a failure to build it, when it tries again.
        threading.Thread(target=prepare_guest, daemon=True).start()
    for lane in sorted(lanes, key=lambda name: name == "lint"):
        # After the unit lane, whose builds it needs.
        if "lint" in lanes and lane != "unit" and "lint" not in runners:
            runners["lint"] = Lint().outcomes
        print(f"--- {lane}", flush=True)
        started = time.monotonic()
        try:
            for outcome in runners[lane](arguments):
                outcomes.append(outcome)
                if outcome.state == "failed":
                    failures.append(f"{lane}: {outcome.test}")
        except (LaneError, guest.GuestError, OSError) as error:
            failures.append(f"{lane}: {error}")
        print(f"--- {lane} took {time.monotonic() - started:.0f} s", flush=True)

    if everything:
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
