"""`./dev run`, the first command that a new user types."""

import shlex
from pathlib import Path

DEV = shlex.quote(str(Path(__file__).resolve().parents[2] / "dev"))


def test_dev_run_is_as_transparent_as_halter_itself(halter, work):
    script = "pwd -P; cat; exit 3"

    done = halter.shell(f"echo typed | {DEV} run --timeout 30s -- sh -c '{script}'")

    assert (done.returncode, done.stdout, done.stderr) == (3, f"{work}\ntyped\n", "")
    assert halter.show("last")["command"] == ["sh", "-c", script]
