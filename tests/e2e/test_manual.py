"""The manual's examples do what it says, its links lead somewhere, and it has every option.

A `rule` block has one rule a line. An `ini` block is a policy file that starts with `# NAME.conf`.
A `console` block has `$ COMMAND` lines, each followed by its output, in which `...` stands for any
text within a line and a number for any number.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness import processes

DOCS = Path(__file__).parents[2] / "docs"
README = DOCS.parent / "README.md"
PAGES = [README, *sorted(DOCS.glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NUMBER = r"\d+(?:\.\d+)?"
SEPARATOR = "\x1e"


def output_pattern(expected):
    def literal(text):
        return NUMBER.join(map(re.escape, re.split(NUMBER, text)))

    return ".*".join(map(literal, expected.split("...")))


def check_rules(halter, block):
    for rule in filter(None, block.splitlines()):
        assert "rule = " in halter.output("policy", "--rule", rule)


def check_policy(halter, block):
    named = re.match(r"# ([\w-]+)\.conf\n", block)
    assert named, f"the first line must be '# NAME.conf':\n{block}"
    folder = halter.folder / ".config/halter"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{named[1]}.conf").write_text(block)
    assert halter.output("policy", named[1])


def check_console(halter, block):
    before, *parts = re.split(r"(?m)^\$ ((?:.*\\\n)*.*)\n", block)
    assert parts and not before, f"the first line must be a command:\n{block}"
    commands, outputs = parts[::2], parts[1::2]
    # One shell for the block keeps its variables, and the separator hands $? on unchanged.
    script = f"separate() {{ local status=$?; printf '{SEPARATOR}'; return $status; }}\n"
    script += "".join(f"{command}\nseparate\n" for command in commands)
    done = processes.call(
        ["bash", "-c", script],
        cwd=tempfile.mkdtemp(dir=halter.work),
        env=halter.environment,
        stderr=subprocess.STDOUT,
    )

    *printed, after = done.stdout.split(SEPARATOR)
    assert (len(printed), after) == (len(commands), ""), done.stdout
    for command, expected, actual in zip(commands, outputs, printed):
        matches = re.fullmatch(output_pattern(expected.rstrip("\n")), actual.rstrip("\n"))
        assert matches, f"$ {command}\nprinted:\n{actual}\nbut the page says:\n{expected}"


CHECKS = {"rule": check_rules, "ini": check_policy, "console": check_console}


@pytest.mark.parametrize(
    "page", "exec network rules running policies recipes sandbox tools".split()
)
def test_the_examples_work(halter, page):
    blocks = FENCE.findall((DOCS / f"{page}.md").read_text())
    examples = [(CHECKS[kind], block) for kind, block in blocks if kind in CHECKS]

    assert examples, f"{page} has no examples"
    for check, block in examples:
        check(halter, block)


def test_the_lines_to_paste_guard_a_loop_a_hook_and_a_server(halter):
    blocks = FENCE.findall((DOCS / "tools.md").read_text())
    check_policy(halter, dict(blocks)["ini"])
    servers, settings = (json.loads(block) for kind, block in blocks if kind == "json")
    [hook] = settings["hooks"]["PreToolUse"][0]["hooks"]
    words = servers["mcpServers"]["files"]["args"]
    uses = """
tools = {"send_email": lambda to: "sent"}
for to in ("a@example.com", "a@evil.test"):
    print(guarded(tools, "send_email", {"to": to}).strip())
"""

    loop = halter.run("--trace none", sys.executable, "-c", dict(blocks)["python"] + uses).ok()
    hooked = halter.sh("--policy office", hook["command"], input='{"tool_name": "Bash"}')
    served = halter.call(*words[: words.index("--")], "--", "cat")

    assert re.fullmatch(r"sent\nhalter: .* was denied .*a@evil.test.*\n", loop.stdout)
    assert hooked.status == 2 and "--allow-tool" in hooked.stderr
    assert served.returncode == 0 and halter.show("files")["allow_tool"]


def test_an_example_whose_output_differs_is_caught(halter):
    check_console(halter, "$ a=7; false\n$ echo $? pid $a.5 and so on >&2\n1 pid 12 ... on\n")

    for wrong in ("$ echo one\ntwo\n", "$ echo one\n", "$ echo a; echo b\n...\n", "$ exit\n"):
        with pytest.raises(AssertionError):
            check_console(halter, wrong)


def prose(page):
    return FENCE.sub("", page.read_text())


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_link_leads_to_a_file_and_a_heading():
    def leads(page, name, anchor):
        target = page.parent / name if name else page
        return target.is_file() and (not anchor or anchor in anchors(target))

    found = [(page, *link) for page in PAGES for link in links(page)]

    assert any(anchor for _, _, anchor in found)
    assert [link for link in found if not leads(*link)] == []


def test_the_readme_leads_to_every_page():
    linked = {README.parent / name for name, _ in links(README)}

    assert set(PAGES) - linked == {README}


def test_the_manual_has_every_option_with_its_present_choices(halter):
    commands = json.loads(halter.output("help", "--json"))["commands"]
    options = {(o["name"], o["value"]) for command in commands for o in command["options"]}
    text = "".join(page.read_text() for page in PAGES).replace("\\|", "|")
    named = set(re.findall(r"--([a-z-]+)", text))
    choices = set(re.findall(r"(?m)^\| `--([a-z-]+) (\w+(?:\|\w+)+)`", text))

    assert {name for name, _ in options} - named == set()
    assert choices and choices - options == set()
