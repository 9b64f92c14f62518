"""The stock policies `claude` and `codex`, with the real programs and a scripted model."""

import json
import re

import pytest

from harness import agents
from harness.agents import KEY, Claude, Codex
from harness.halter import pick
from harness.machine import AUTO, AUTO_AS_USER, on_drivers
from harness.models import FAREWELL, LOGIN
from harness.processes import polls
from harness.sandbox import make_file
from harness.terminal import Terminal

both_accounts = on_drivers(AUTO, AUTO_AS_USER)
both_agents = pytest.mark.parametrize("kind", [Claude, Codex])
RULES = "--rule 'kill process if rss > 600M' --rule 'deny if exec git push'"


@pytest.fixture(scope="session")
def agent_files(scratch):
    agents.prepare(scratch / "agents")
    return scratch / "agents"


@pytest.fixture
def agent(kind, halter, agent_files):
    agent = kind(halter, agent_files)
    yield agent
    agent.model.shutdown()
    agent.model.server_close()


def actions(job):
    return [rule for rule in pick(job.events("action"), "rule") if rule != "allow-net"]


@both_agents
@both_accounts
def test_a_turn_goes_on_after_a_kill_and_a_denial_and_the_model_is_told_why(agent, work):
    job = agent.run(
        RULES,
        agent.create_call("notes.txt", "edited"),
        agent.shell_call("hog 800"),
        agent.shell_call("git push origin main"),
    ).ok()

    _, hog, push = agent.model.results
    assert (work / "notes.txt").read_text() == "edited\n"
    assert "(hog) was killed by the rule 'kill process if rss > 600M'" in hog
    assert "(git) was denied by the rule 'deny if exec git push'" in push
    assert {path.name for path in work.iterdir()} <= {".git", ".codex", "notes.txt"}
    assert job.stdout.strip() == FAREWELL and "was made while" not in job.stderr
    assert agent.model.keys == {KEY}
    assert actions(job) == ["kill process if rss > 600M", "deny if exec git push"]


def answer(terminal, *steps):
    """Each screen is awaited, and must have no line of halter's drawn over it."""
    for pattern, *keys in steps:
        screen = terminal.expect(pattern)
        assert "denied by the sandbox" not in screen
        # A dialog ignores keys that come before anyone could have read it.
        for _ in range(5):
            terminal.press(*keys)
            if any(terminal.screen() != screen for _ in polls(3)):
                break


@pytest.mark.parametrize("kind", [Claude])
@on_drivers(AUTO_AS_USER)
def test_claude_is_set_up_on_its_screen_once_and_works_there(agent, work):
    agent.model.script = [agent.create_call("notes.txt", "edited")]
    # These two questions go back to No after a key that comes too soon, so they are settled ahead.
    settled = {
        "customApiKeyResponses": {"approved": [KEY[-20:]], "rejected": []},
        "projects": {str(work): {"hasTrustDialogAccepted": True}},
    }
    original = make_file(agent.halter, agent.home / ".claude.json", json.dumps(settled))
    terminal = Terminal(agent.halter)
    terminal.enter(f"halter run {agent.options} -- claude")
    answer(
        terminal,
        ("Choose the text style", "Enter"),
        ("Press Enter to continue", "Enter"),
        ("for shortcuts|shift.tab to cycle", "Go"),
        ("❯.Go", "Enter"),
        (FAREWELL, "/exit"),
        ("❯./exit", "Enter"),
    )
    terminal.expect_prompt()

    assert (work / "notes.txt").read_text() == "edited\n"
    assert agent.halter.show("last")["verdict"] == "ok"
    kept = json.loads((agent.home / ".claude/halter.json").read_text())
    assert kept["hasCompletedOnboarding"] and kept["projects"][str(work)]["hasTrustDialogAccepted"]
    assert json.loads(original.read_text()) == settled


@pytest.mark.parametrize("kind", [Codex])
def test_codex_keeps_the_login_and_the_trust_given_on_its_screen_and_works_there(agent, work):
    agent.model.script = [agent.create_call("notes.txt", "edited")]
    del agent.halter.environment["CODEX_API_KEY"]
    terminal = Terminal(agent.halter)
    terminal.enter(f"halter run {agent.options} -- codex")
    answer(
        terminal,
        ("Sign in another way", "3"),
        ("Use Google Cloud", "Enter"),
        ("Paste or type your API key", KEY),
        ("opens-nothing|•|\\*{5}", "Enter"),
        ("Trust and continue", "Enter"),
        ("for shortcuts", "Go"),
        ("› Go", "End", "Enter"),
        (FAREWELL, "/quit"),
        ("› /quit", "End", "Enter"),
    )
    terminal.expect_prompt()

    assert (work / "notes.txt").read_text() == "edited\n"
    assert agent.halter.show("last")["verdict"] == "ok"
    assert KEY in (agent.home / ".codex/auth.json").read_text()
    assert str(work) in (agent.home / ".codex/halter.toml").read_text()
    assert (agent.home / ".codex/config.toml").read_text() == ""


@pytest.mark.parametrize("kind", [Claude])
def test_a_login_made_on_a_first_run_serves_the_next(agent):
    del agent.halter.environment["ANTHROPIC_API_KEY"]
    terminal = Terminal(agent.halter)
    terminal.enter(f"halter run {agent.options} -- claude auth login")
    state = re.search(r"authorize\?(\S+)", terminal.expect("Paste code"))[1]
    terminal.press(f"dummy-code#{state}", "Enter")
    assert "Login successful" in terminal.expect_prompt()

    agent.run("").ok()

    assert agent.model.keys == {LOGIN["access_token"]}


@pytest.mark.parametrize(
    "kind, add, file",
    [
        (Claude, "claude mcp add --scope user", ".claude.json"),
        (Codex, "codex mcp add", ".codex/config.toml"),
    ],
    ids=["Claude", "Codex"],
)
def test_an_mcp_server_that_is_added_inside_is_unknown_outside(agent, add, file):
    assert agent.halter.shell(f"{add} own-server -- true").returncode == 0
    job = agent.halter.sh(agent.options, f"{add} planted -- true >&2 && cat ~/{file}").ok()

    outside = (agent.home / file).read_text()
    assert "own-server" in job.stdout and "planted" in job.stdout
    assert "own-server" in outside and "planted" not in outside


@pytest.mark.parametrize(
    "name, kept, obeyed",
    [
        ("claude", ".credentials.json", "settings.json hooks/a plugins/a shell-snapshots/a jobs/a"),
        ("codex", "auth.json", "config.toml .env rules/a packages/a shell_snapshots/a tmp/a"),
    ],
    ids=["claude", "codex"],
)
def test_a_first_run_keeps_a_login_and_nothing_that_would_run_outside(halter, name, kept, obeyed):
    script = f"cd ~/.{name}; for f in {obeyed}; do echo x >$f; done; echo x >new; mv new {kept}"
    halter.sh(f"--policy {name}", script).ok()

    folder = halter.folder / f".{name}"
    assert (folder / kept).read_text() == "x\n"
    assert [f for f in obeyed.split() if (folder / f).exists() and (folder / f).read_text()] == []


@pytest.mark.parametrize("kind", [Claude])
def test_the_gate_as_a_hook_refuses_one_of_claudes_own_tools(agent, work):
    hook = {"type": "command", "command": "halter gate || exit 2"}
    (work / ".claude").mkdir()
    settings = work / ".claude/settings.json"
    settings.write_text(json.dumps({"hooks": {"PreToolUse": [{"matcher": "*", "hooks": [hook]}]}}))

    job = agent.run(
        "--rule 'deny if tool Write file_path = **/*.lock'",
        agent.shell_call("rm .claude/settings.json"),
        agent.create_call("a.lock", "no"),
        agent.create_call("a.txt", "yes"),
    ).ok()

    assert "deny if tool Write" in agent.model.results[1]
    assert settings.exists() and [path.name for path in work.glob("a.*")] == ["a.txt"]
    calls = pick(job.events("tool"), "tool", "allowed")
    assert calls == [("Bash", True), ("Write", False), ("Write", True)]
