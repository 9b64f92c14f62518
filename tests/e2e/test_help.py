"""Every command explains itself, and a slip of the fingers is answered with what was meant."""

import json
import re
import shlex

import pytest

COMMANDS = """run attach watch exec kill freeze thaw set wait detach mcp gate ls top logs show tree
    events replay diff query export verify learn simulate policy doctor metrics gc tracer""".split()


@pytest.fixture
def commands(halter):
    described = json.loads(halter.output("help", "--json"))["commands"]
    assert [command["name"] for command in described] == COMMANDS
    return {command["name"]: command for command in described}


def options_in(text):
    return re.findall(r"(?m)^  (?:-\w, )?--([\w-]+)", text)


def with_last_letter_doubled(word):
    return word + word[-1]


def test_the_overview_lists_every_command(halter):
    overview = halter.output("--help")

    assert re.findall(r"(?m)^  (\w+)  +[A-Z]", overview) == COMMANDS
    assert overview == halter.output("help") == halter.output("-h")


def test_every_command_has_help_with_its_options_and_an_example(halter, commands):
    for name, command in commands.items():
        text = halter.output(name, "--help")
        body, example = text.split("\nExample:\n")

        assert body.startswith(f"Usage: halter {name} ")
        assert f"halter {name}" in example
        assert options_in(body) == [option["name"] for option in command["options"]]
        assert len(set(options_in(body))) == len(options_in(body))
        assert max(map(len, body.splitlines())) <= 80
        assert text == halter.output("help", name)


def test_every_example_is_good_usage(halter, commands):
    """The first mistake is the one reported, so one at the end shows that there is no other."""
    for name, command in commands.items():
        words = shlex.split(re.sub(r"^.*?halter | (--|>) .*", "", command["example"]))
        refused = halter.call(*words, "--no-such-thing")

        assert words[0] == name
        assert f"{name} has no option --no-such-thing" in refused.stderr + refused.stdout


def test_every_option_in_a_usage_line_is_one_of_the_commands(commands):
    for command in commands.values():
        names = {option["name"] for option in command["options"]}

        assert set(re.findall(r"--([\w-]+)", command["usage"])) <= names


@pytest.mark.parametrize(
    "command, says, does_not_say",
    [
        ("attach", "from the adoption on", "the command|start|--sandbox|--env|capture"),
        ("gate", "deny if tool", "rss|--memory|call the job"),
        ("mcp", "run the server", "rss|the command|--json"),
        ("set", "from the job's start", "--name|--sandbox|--trace"),
        ("simulate", "--allow-net", "--grace|start even"),
        ("exec", "end this command", "--memory|RULE"),
        ("run", "see halter-rules(7)", "JOB"),
    ],
)
def test_help_is_in_words_that_fit_the_command(halter, command, says, does_not_say):
    text = " ".join(halter.output(command, "--help").split())

    assert says in text
    assert not re.search(does_not_say, text)


def test_the_rule_in_each_help_is_a_rule(halter, commands):
    helps = {o["help"] for c in commands.values() for o in c["options"] if o["name"] == "rule"}

    for text in helps:
        assert "rule = " in halter.output("policy", "--rule", text.split("'")[1])
    assert len(helps) > 1


def test_a_mistyped_command_suggests_the_right_one(halter):
    slips = {with_last_letter_doubled(name): name for name in [*COMMANDS, "help"]}
    slips |= {"rnu": "run", "RUN": "run", "atach": "attach", "log": "logs", "sim": "simulate"}
    slips |= {"stop": "kill", "ps": "ls", "pause": "freeze", "status": "show"}
    slips |= {"--hlep": "--help", "-help": "--help", "version": "--version", "-V": "--version"}

    for typed, meant in slips.items():
        refused = halter.call(typed)

        assert (refused.returncode, refused.stdout) == (125, "")
        assert f"did you mean `halter {meant}`?" in refused.stderr
    assert "did you mean `halter events`?" in halter.call("help", "evnets").stderr
    assert "options follow one" in halter.call("--memory", "1G", "run").stderr
    assert "`halter --help` lists them" in halter.call("frobnicate").stderr


def test_a_mistyped_flag_suggests_the_right_one(halter, commands):
    for name, command in commands.items():
        for meant in [*(option["name"] for option in command["options"]), "help"]:
            refused = halter.call(name, f"--{with_last_letter_doubled(meant)}")

            assert refused.returncode == (2 if name == "gate" else 125)
            assert f"did you mean --{meant}?" in refused.stderr
    for typed in ("-memory", "--mem", "--Memory", "--memory-limit"):
        assert "did you mean --memory?" in halter.call("run", typed, "1G", "true").stderr
    assert halter.job_ids() == set()


def test_a_flag_that_the_command_would_refuse_is_not_suggested(halter):
    for words in (["attach", "--sandbxo"], ["set", "last", "--chdri"], ["gate", "--memroy"]):
        assert "--help` lists them" in halter.call(*words).stderr
