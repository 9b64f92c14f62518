import contextlib
import os
import shutil
import signal
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from harness import machine, processes, sanitizer, selection
from harness.halter import Halter
from harness.machine import Driver
from harness.terminal import Terminal
from harness.tracer import start_tracer
from harness.world import World

BUILD = Path(__file__).resolve().parents[2] / "build"


# Not pytest_sessionstart, which pytest skips in a conftest.py that it finds through testpaths.
@pytest.fixture(scope="session", autouse=True)
def prepared_process() -> None:
    if os.geteuid() != 0:
        pytest.exit("these tests need root: run them with ./dev test")
    processes.adopt_orphans()
    os.umask(0o022)
    # Jobs would inherit a signal that nohup or a background shell left ignored. A handler is reset.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    if not collection_path.name.startswith("test_"):
        return None
    return not selection.lane_has_file(collection_path.name)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    for item in filter(selection.is_repeat, items):
        item.add_marker(pytest.mark.repeat)
    config.hook.pytest_deselected(items=[i for i in items if not selection.lane_has_test(i)])
    items[:] = filter(selection.lane_has_test, items)


@pytest.fixture(scope="session")
def scratch() -> Iterator[Path]:
    """On a disk, for the IO tests; open to ordinary users; short enough to hold Unix sockets."""
    with tempfile.TemporaryDirectory(prefix="e2e-", dir="/var/tmp") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder).resolve()


@pytest.fixture(scope="session")
def programs(scratch: Path) -> Path:
    """Copies of halter and the workloads, as an ordinary user may be unable to reach the build."""
    folder = scratch / "bin"
    shutil.copytree(BUILD / "programs", folder)
    shutil.copy(BUILD / ("sanitize/tests/sanitize" if sanitizer.ACTIVE else "") / "halter", folder)
    for path in (folder, *folder.iterdir()):
        path.chmod(0o755)
    return folder


@pytest.fixture(scope="session", autouse=sanitizer.ACTIVE)
def sanitizer_reports(programs: Path) -> Iterator[sanitizer.Reports]:
    """Outlasts the tracer, which may report as it exits."""
    reports = sanitizer.Reports(programs / "halter")
    yield reports
    reports.assert_none()


@pytest.fixture(autouse=sanitizer.ACTIVE)
def no_sanitizer_report(sanitizer_reports: sanitizer.Reports) -> Iterator[None]:
    yield
    sanitizer_reports.assert_none()


@pytest.fixture(scope="session")
def environment(scratch: Path, programs: Path) -> Iterator[dict[str, str]]:
    """The guest uses the installed tracer socket. The host gets a private one, a container none."""
    variables = {"PATH": f"{programs}:/usr/bin:/usr/sbin", "LANG": "C.UTF-8", "TERM": "xterm"}
    if machine.EMULATED:
        yield variables
        return
    socket = scratch / "tracer.sock"
    tracer = start_tracer(socket, variables)
    processes.services.add(tracer.pid)
    yield variables | {"HALTER_TRACER_SOCKET": str(socket)}
    tracer.terminate()
    try:
        tracer.wait(processes.PATIENCE_SECONDS)
    finally:
        tracer.kill()


@pytest.fixture(scope="session")
def installed(scratch: Path) -> Path:
    """A copy of the prefix that `meson install` fills, from `./dev build-staged`."""
    [program] = (BUILD / "staged").rglob("bin/halter")
    return Path(shutil.copytree(program.parents[1], scratch / "prefix"))


@pytest.fixture(scope="session")
def guest_kernel(scratch: Path) -> Path:
    """Debian's, for --isolation vm, where an ordinary user can read it."""
    [kernel] = Path(shutil.copytree(BUILD / "kernel", scratch / "kernel")).glob("boot/vmlinuz-*")
    return kernel


@pytest.fixture
def vm(halter: Halter, guest_kernel: Path) -> str:
    """The options for a machine. An account's tests share what it boots from, which saves 2 s."""
    uid = halter.driver.account.uid
    shared = guest_kernel.parents[2] / f"vm-{uid}"
    for folder in (shared, halter.state):
        folder.mkdir(0o700, exist_ok=True)
        os.chown(folder, uid, uid)
    (halter.state / "vm").symlink_to(shared)
    return f"--isolation vm --kernel {guest_kernel}"


@pytest.fixture
def isolation(request: pytest.FixtureRequest, tier: str) -> str:
    """The options for a tier. A machine boots faster with no tracer."""
    if tier == "vm":
        return f"{request.getfixturevalue('vm')} --trace none"
    return f"--isolation {tier}"


@pytest.fixture
def driver() -> Driver:
    """Replaced by the marks in harness.machine."""
    return machine.AUTO


@pytest.fixture
def make_halter(scratch: Path, environment: dict[str, str]) -> Iterator[Callable[[Driver], Halter]]:
    made: list[Halter] = []

    def make(driver: Driver) -> Halter:
        made.append(Halter(Path(tempfile.mkdtemp(prefix="", dir=scratch)), driver, environment))
        return made[-1]

    yield make
    processes.end_survivors()
    for halter in made:
        # systemd removes a scope's cgroups by itself.
        if not machine.EMULATED:
            halter.remove_cgroups()
        with contextlib.suppress(OSError):
            shutil.rmtree(halter.folder)


@pytest.fixture
def halter(make_halter: Callable[[Driver], Halter], driver: Driver) -> Halter:
    return make_halter(driver)


@pytest.fixture
def work(halter: Halter) -> Path:
    return halter.work


@pytest.fixture
def terminal(halter: Halter) -> Terminal:
    return Terminal(halter)


@pytest.fixture(scope="session")
def world(scratch: Path) -> Iterator[World]:
    with contextlib.closing(World(scratch / "world")) as made:
        yield made
