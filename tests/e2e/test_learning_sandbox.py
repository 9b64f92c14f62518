"""The sandbox that `learn` proposes: it must run the job, and open little else."""

import json
import os
import shutil
import socket
import tempfile
import time
from pathlib import Path

import pytest

from harness import processes
from harness.machine import AUTO, AUTO_AS_USER, on_drivers
from harness.processes import wait_for
from harness.tools import ask
from harness.world import PRIVATE, PUBLIC

CLOCK_REALTIME_COARSE = 5


@pytest.fixture
def halter(make_halter, driver, world):
    return world.admit(make_halter(driver))


def prepare(halter, script):
    """Returns a tick later, from when the files count as having been there before."""
    assert halter.shell(f"set -e; {script}").returncode == 0
    for _ in range(2):
        before = time.clock_gettime(CLOCK_REALTIME_COARSE)
        wait_for(lambda: time.clock_gettime(CLOCK_REALTIME_COARSE) > before, "a tick")


def learn(halter, options, script):
    first = halter.sh(options, script).ok()
    (halter.work / "learned.conf").write_text(halter.output("learn", first["id"]))
    return first, json.loads(halter.output("learn", first["id"], "--json"))


def rerun(halter, first, script):
    again = halter.sh("--policy learned.conf --quiet", script).ok()
    assert (again.stdout, again.stderr) == (first.stdout, "")
    assert again["enforced"]["isolation"] == "namespace"


@on_drivers(AUTO, AUTO_AS_USER)
def test_it_grants_what_was_written_and_what_was_read_in_hidden_places(halter, work):
    prepare(
        halter,
        """mkdir -p out src ~/.cache/tool/a ~/.tools/v1/bin ~/.ssh ~/'odd/a #b'; echo key >~/.ssh/id
        cp /bin/echo ~/.tools/v1/bin/say; ln -s .tools/v1/bin/say ~/say; echo on >~/.toolrc""",
    )
    script = """set -e; cat ~/.toolrc; ~/say hi; mkdir -p out/deep; echo 1 >out/deep/a
        ls ~ >/dev/null
        : >~/.cache/tool/a/b; : >~/'odd/a #b/c'; t=$(mktemp); echo 2 >$t; cat $t; rm $t"""

    first, learned = learn(halter, "", script)

    assert learned["write"] == ["./out", "~/.cache/tool", "~/odd"]
    assert [path for path in learned["read"] if "~" in path] == [
        "-~/.toolrc",
        "-~/.tools/v1",
        "-~/say",
    ]
    shutil.rmtree(work / "out/deep")
    rerun(halter, first, script)
    assert (work / "out/deep/a").read_text() == "1\n"
    assert halter.sh("--policy learned.conf", "cat ~/.ssh/id; echo >src/x").stdout == ""
    assert os.listdir(work / "src") == []


@pytest.mark.parametrize(
    "script", ["mkdir new; : >new/a", "mkdir new", ": >a/f; mv a/f b/f", "echo >top"]
)
def test_what_needs_the_working_folder_itself_gets_it(halter, script):
    prepare(halter, "mkdir a b")

    first, learned = learn(halter, "", script)

    assert learned["write"] == ["."]
    halter.shell("rm -rf new")
    rerun(halter, first, script)


def test_a_file_of_the_hosts_in_tmp_is_shown_and_output_there_is_kept(halter):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        prepare(halter, f"chmod 755 {folder}; mkdir {folder}/out; echo 1 >{folder}/input")
        script = f"cat {folder}/input; echo 2 >>{folder}/out/log"

        first, learned = learn(halter, "", script)
        rerun(halter, first, script)

        assert learned["write"] == [f"{folder}/out"]
        assert Path(folder, "out/log").read_text() == "2\n2\n"


def test_a_run_through_the_proxy_gives_the_names(halter, world):
    script = "curl -s example.test/hello inner.example.test/hello localhost/hello"
    options = f"--allow-net '*:80' --allow-net {PRIVATE} --allow-net localhost:80"

    with world.serve(world.web, 80):
        first, learned = learn(halter, options, f"curl -s other.test:81 >/dev/null; {script}")
        rerun(halter, first, script)

    assert learned["allow-net"] == [
        f"{PRIVATE}:80",
        "example.test:80",
        "inner.example.test:80",
        "localhost:80",
    ]
    assert "other.test:81 was refused" in learned["notes"][0] and "net" not in learned


def test_a_run_without_the_proxy_gives_loopback_ports_or_else_the_hosts_network(halter, world):
    own = (
        "import socket as s; server = s.create_server(('', 8005)); s.create_connection(('', 8005))"
    )
    local = f'curl -s 127.0.0.1/hello && /usr/bin/python3 -c "{own}"'.replace("''", "'127.0.0.1'")

    with world.serve(world.web, 80):
        first, learned = learn(halter, "", local)
        assert learned["allow-net"] == ["127.0.0.1:80"]
        rerun(halter, first, local)

        first, learned = learn(halter, "", far := "curl -s example.test/hello")
        assert learned["net"] == "host" and "--allow-net '*'" in learned["notes"][0]
        assert f"# allow-net = {PUBLIC}:80" in (halter.work / "learned.conf").read_text()
        rerun(halter, first, far)


def test_a_socket_of_the_hosts_is_granted_with_a_note(halter):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(path := str(halter.folder / "socket"))
        server.listen()
        prepare(halter, f"chmod 777 {path}")

        first, learned = learn(halter, "", script := f"netcall connect stream {path} 0")
        rerun(halter, first, script)

    assert learned["write"] == ["~/socket"] and "is a socket" in learned["notes"][0]


def test_no_sandbox_is_proposed_where_none_could_work_or_is_wanted(halter, work):
    shutil.copy("/bin/true", work / "setuid")
    (work / "setuid").chmod(0o4755)

    for options, script, cause in [("", "./setuid", "setuid"), ("--trace none", ":", "not traced")]:
        _, learned = learn(halter, options, script)
        assert "sandbox" not in learned and cause in learned["notes"][-1]
    halter.sh("", ": >file").ok()
    assert "write" not in halter.output("learn", "last", "--no-sandbox").replace("written", "")


def test_a_device_that_was_read_is_granted_whole_with_a_note(halter):
    script = """set -e; mkdir dev; mount -t tmpfs none dev; cp -a /dev/null /dev/urandom dev
        mknod dev/sensor c 1 5; mount --bind dev /dev
        halter run -- head -c 1 /dev/sensor >/dev/null; halter learn last"""

    done = processes.call(["unshare", "--mount", "sh", "-c", script], **halter.spawn_options())

    assert "write = /dev/sensor" in done.stdout and "no device can be made read-only" in done.stdout


def test_a_tool_that_is_named_like_a_path_gets_no_grant(halter):
    _, learned = learn(halter, "", ask("/etc/hostname"))

    assert learned["allow-tool"] == ["/etc/hostname"]
    assert not [path for path in learned.get("write", []) if path.startswith("/etc")]
