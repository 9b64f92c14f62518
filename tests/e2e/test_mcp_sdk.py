"""`halter mcp` between the official SDK's client and real servers."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from harness import processes
from harness.halter import pick

SOURCES = Path(__file__).parent / "node"
MODULES = Path(__file__).resolve().parents[2] / "build/node/node_modules"
FILESYSTEM = "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"
NODE = Path(shutil.which("node") or "node").resolve()


@pytest.fixture
def converse(halter, work):
    (work / "node_modules").symlink_to(MODULES)
    for name in ("client.js", "server.js", "package.json"):
        shutil.copy(SOURCES / name, work)

    def converse(options, server, *steps):
        proxy = ["halter", "mcp", *shlex.split(options), "--", NODE, *server]
        done = processes.call(
            [NODE, "client.js", json.dumps(steps), *proxy], **halter.spawn_options()
        )
        assert done.returncode == 0 and "the client saw" not in done.stderr, done
        return json.loads(done.stdout)

    return converse


def step(name, **arguments):
    return {"name": name, "input": arguments}


def test_the_filesystem_server_is_held_to_the_policy_and_recorded(halter, work, converse):
    data = work / "data"
    (data / "system").mkdir(parents=True)
    (data / "link").symlink_to("system")
    (data / "big").write_text("x" * 3_000_000)
    options = (
        "--allow-tool 'read_*' --allow-tool write_file"
        " --rule 'deny if tool write_file path = ./data/system/**'"
    )
    detours = [f"{data}/a/../system/x", "system/x", f"{data}/link/x", "~/work/data/system/x"]

    [tools], written, read, big, moved, *refused = converse(
        options,
        [FILESYSTEM, data],
        "list",
        step("write_file", path=f"{data}/note", content="hello"),
        step("read_text_file", path="note"),
        step("read_text_file", path="big"),
        step("move_file", source="note", destination="gone"),
        *(step("write_file", path=path, content="no") for path in detours),
    )

    assert {"write_file", "read_text_file"} < set(tools)
    assert all(name == "write_file" or name.startswith("read_") for name in tools)
    assert (written["failed"], read["text"], len(big["text"])) == (False, "hello", 3_000_000)
    assert moved["failed"] and "only these tools may be called: read_*, write_file" in moved["text"]
    assert all(one["failed"] and "path = ./data/system/**" in one["text"] for one in refused)
    assert sorted(path.name for path in data.rglob("*")) == ["big", "link", "note", "system"]

    calls = halter.events("last", "tool")
    assert pick(calls, "allowed") == [True] * 3 + [False] * 5
    assert pick(calls[1:2], "arguments", "status", "result") == [({"path": "note"}, "ok", "hello")]
    assert calls[2]["result"] == "x" * 1024
    opened = halter.events("last", "open", path=f"{data}/note", access="write")[0]
    ended = calls[0]["elapsed_seconds"]
    assert ended - calls[0]["duration_seconds"] < opened["elapsed_seconds"] <= ended
    assert opened["pid"] == calls[0]["pid"]


def test_pages_progress_server_requests_cancellation_and_concurrency_pass(halter, converse):
    names = [f"n{number}" for number in range(50)]

    pages, asked, hung, cancelled, met = converse(
        "--allow-tool {ask,hang,meet,cancelled}",
        ["server.js"],
        "list",
        step("ask", question="why"),
        step("hang") | {"cancel": True},
        step("cancelled"),
        [step("meet", who=name, of=len(names)) for name in names],
    )

    assert pages == [["ask"], [], ["hang", "meet", "cancelled"]]
    assert asked == {"text": "re: why", "failed": False, "progress": [1]}
    assert "thrown" in hung and cancelled["text"] == "yes"
    assert pick(met, "text") == names
    calls = halter.events("last", "tool")
    assert pick(calls[:2], "tool", "status") == [("ask", "ok"), ("hang", "cancelled")]
    assert sorted((call["arguments"]["who"], call["result"]) for call in calls[3:]) == sorted(
        zip(names, names)
    )


def test_a_sandboxed_server_that_a_rule_kills_leaves_the_client_the_reason(halter, work, converse):
    (work / "plain").write_text("fine")
    (work / "key").write_text("secret")

    plain, key = converse(
        f"--sandbox --read {MODULES} --read {NODE} --rule 'kill if tool * path = key'",
        [MODULES.parent / FILESYSTEM, "."],
        step("read_text_file", path="plain"),
        step("read_text_file", path=f"{work}/key"),
    )

    assert plain["text"] == "fine"
    assert key["failed"] and "killed by the rule 'kill if tool * path = key'" in key["text"]
    result = halter.wait_until_finished("last")
    assert (result["verdict"], result["enforced"]["isolation"]) == ("rule", "namespace")
    assert halter.events("last", "open", path=f"{work}/key") == []
