"""The Debian package, and an installation from a clone. Each compiles halter afresh."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path, PurePath

import pytest

from harness.tracer import start_tracer
from vm import guest
from vm.guest import CHECKOUT

SCRIPT = Path(__file__).with_name("clean-guest.sh")
# The script's functions whose names are sentences.
STEPS = re.findall(r"(?m)^((?:[a-z]+_){3,}[a-z]+)\(\)", SCRIPT.read_text())
GUEST_TIMEOUT_SECONDS = 900

pytestmark = pytest.mark.timeout(3600)


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def package():
    """`./dev test package` has just built it."""
    [path] = CHECKOUT.glob("build/package/halter_*.deb")
    return path


@pytest.fixture(scope="module")
def guest_output(package):
    fields = [output("dpkg-deb", "--field", package, name) for name in ("Depends", "Recommends")]
    files = {
        PurePath("/srv/halter.deb"): package.read_bytes(),
        PurePath("/srv/steps"): SCRIPT.read_bytes(),
    }
    chunks = []
    guest.run(
        f"bash /srv/steps {' '.join(STEPS)}",
        files,
        chunks.append,
        GUEST_TIMEOUT_SECONDS,
        # Without the versions, a change of which would have the image built again.
        clean_with=re.sub(r" \(.*?\)", "", ", ".join(map(str.strip, fields))),
    )
    return b"".join(chunks).decode(errors="replace")


def test_lintian_has_no_error_or_warning(package):
    [changes] = package.parent.glob("*.changes")

    assert output("lintian", "--allow-root", "--fail-on", "none", changes) == ""


@pytest.mark.parametrize("step", STEPS)
def test_in_a_clean_guest(guest_output, step):
    assert f"passed {step}\n" in guest_output, guest_output


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory(prefix="clone-", dir="/var/tmp") as name:
        os.chmod(name, 0o755)
        yield Path(name)


def test_a_clone_builds_installs_and_runs_once_it_is_gone(folder):
    clone, prefix = folder / "clone", folder / "prefix"
    [kernel] = shutil.copytree(CHECKOUT / "build/kernel", folder / "kernel").glob("boot/vmlinuz-*")
    output("git", "-c", "safe.directory=*", "clone", "--quiet", CHECKOUT.as_uri(), clone)
    output("meson", "setup", "--prefix", prefix, "build", cwd=clone)
    output("meson", "install", "-C", "build", cwd=clone)
    shutil.rmtree(clone)
    environment = {
        "PATH": f"{prefix}/bin:/usr/bin:/usr/sbin",
        "HOME": str(folder),
        "HALTER_STATE_DIR": str(folder / "state"),
        "HALTER_TRACER_SOCKET": str(folder / "tracer.sock"),
    }
    (folder / "work").mkdir()
    policies = [f"--policy {path.stem}" for path in prefix.glob("share/halter/policies/*")]
    tiers = ["--isolation gvisor", f"--isolation vm --kernel {kernel}"]

    assert len(policies) >= 5
    with start_tracer(folder / "tracer.sock", environment) as tracer:
        try:
            for options in (*policies, *tiers, "--memory 64M --require trace"):
                command = ["halter", "run", "--json", *options.split(), "--", "echo", "ran"]
                result = json.loads(output(*command, env=environment, cwd=folder / "work"))

                assert (result["verdict"], result["stdout"]) == ("ok", "ran\n")
        finally:
            tracer.terminate()
    assert "halter-run" in output("man", "halter", env=environment)
