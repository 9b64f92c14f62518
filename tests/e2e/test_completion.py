"""Tab, in the real shells, with the scripts where `meson install` puts them."""

import json
import re
import shlex

import pytest

from harness import processes
from harness.terminal import Terminal

ODD_NAME = "odd one;$(touch ran)"

# What is typed, and what Tab adds to it.
COMPLETIONS = [
    ("halter simu", "late"),
    ("halter help simu", "late"),
    ("halter --ver", "sion"),
    ("halter run --addr", "ess-space"),
    ("halter run --trace sec", "comp"),
    ("halter run --trace=sec", "comp"),
    ("halter run --require cgroup,t", "race"),
    ("halter export last --format per", "fetto"),
    ("halter run --policy stri", "ct"),
    ("halter policy hom", "emade"),
    ("halter run --policy ./not", "es.txt"),
    ("halter run --result=not", "es.txt"),
    ("halter run --chdir n", "ook/"),
    ("halter run --user nobo", "dy"),
    ("halter show --json nightly-o", "ver"),
    ("halter kill nigh", "tly-live"),
    ("halter run --env=A=b:c --memory 1G -- filecal", "ls"),
    ("halter exec nightly-live --quiet cat not", "es.txt"),
    ("halter run -d -- halter simu", "late"),
]


def start_shell(terminal, shell, share, home):
    if shell == "bash":
        loader = "/usr/share/bash-completion/bash_completion"
        terminal.enter(f"XDG_DATA_DIRS={share}; . {loader}; PS1='bash> '")
    elif shell == "zsh":
        [script] = share.glob("zsh/*/_halter")
        (home / ".zshrc").write_text(
            f"PS1='zsh> '; fpath=({script.parent} $fpath); bindkey -e\n"
            "autoload -U compinit; compinit -u -D\n"
        )
        terminal.enter("exec zsh -d")
    else:
        # Without this folder, fish would set about reading every man page of the machine.
        (home / ".local/share/fish/generated_completions").mkdir(parents=True)
        setup = "set fish_autosuggestion_enabled 0; function fish_prompt; echo 'fish> '; end"
        terminal.enter(f"XDG_DATA_DIRS={share} exec fish -C {shlex.quote(setup)}")
    terminal.expect(rf"^{shell}>\Z")


def after_tab(terminal, typed):
    """The line as Tab leaves it. The key that follows shows that the shell has got that far."""
    terminal.press("-l", typed)
    terminal.press("Tab", "@")
    line = re.findall(r"(?m)> (halter .*)@$", terminal.expect(r"@$"))[-1]
    terminal.press("C-u")
    processes.wait_for(lambda: "@" not in terminal.screen(), "an empty line")
    return line.rstrip()


def offered(halter, *words):
    lines = halter.output("--complete", *words).splitlines()[1:]
    return [line.partition("\t")[0] for line in lines]


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_tab_completes(halter, work, installed, shell):
    (work / "nook").mkdir()
    (work / "notes.txt").touch()
    (halter.folder / ".config/halter").mkdir(parents=True)
    (halter.folder / ".config/halter/homemade.conf").write_text("quiet\n")
    halter.run("--name nightly-over", "true").ok()
    halter.run(f"--name {shlex.quote(ODD_NAME)}", "true").ok()
    live = halter.start_idle("--name nightly-live")
    terminal = Terminal(halter)
    start_shell(terminal, shell, installed / "share", halter.folder)

    completed = [after_tab(terminal, typed) for typed, _ in COMPLETIONS]
    terminal.enter(after_tab(terminal, "halter show --json odd") + " >shown; echo status-$HOME")
    terminal.expect("^status-/")

    assert completed == [typed + added for typed, added in COMPLETIONS]
    assert json.loads((work / "shown").read_text())["name"] == ODD_NAME
    assert not (work / "ran").exists()
    live.finish().ok()


def test_every_command_and_option_is_offered(halter):
    commands = json.loads(halter.output("help", "--json"))["commands"]

    assert offered(halter, "") == [command["name"] for command in commands] + ["help"]
    for command in commands:
        flags = [f"--{option['name']}" for option in command["options"]]
        assert offered(halter, command["name"], "-") == [*flags, "--help"]


def test_the_choices_offered_are_those_that_the_command_takes(halter):
    job = halter.run("", "true").ok()["id"]

    for command, flag in (("events", "--kind"), ("export", "--format"), ("export", "--view")):
        taken = halter.call(command, job, flag, "nonsense").stderr.strip().split(" one of ")[1]
        assert offered(halter, command, job, flag, "") == taken.split(", ")


def test_jobs_are_offered_by_name_and_by_id_but_never_as_controls(halter):
    job = halter.run("--name tidy", "true").ok()["id"]
    halter.run("--name 'two\nlines\x1b[2J'", "true").ok()

    assert offered(halter, "show", "") == ["last", "tidy"]
    assert offered(halter, "diff", "tidy", job[:6]) == [job]
    assert offered(halter, "freeze", "") == offered(halter, "query", "tidy", "") == []
    assert "\x1b" not in "".join(halter.output("--complete", "show", c) for c in "0123456789abcdef")
