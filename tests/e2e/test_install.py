"""What `meson install` lays down. tests/package/ has the tests of the Debian package."""

import json
import re
from pathlib import Path

import pytest

from harness import machine, processes

CHECKOUT = Path(__file__).resolve().parents[2]


def render(installed, halter, section, name):
    """The page as man shows it, on one line."""
    environment = halter.environment | {"MANPATH": str(installed / "share/man"), "MANWIDTH": "2000"}
    shown = processes.call(["man", "--warnings", section, name], env=environment)
    assert (shown.returncode, shown.stderr) == (0, "")
    return " ".join(shown.stdout.split())


def test_the_units_policies_and_manual_are_installed(installed):
    units = {path.name for path in CHECKOUT.glob("units/halter*.*")}
    policies = {path.name for path in CHECKOUT.glob("units/policies/*.conf")}
    program = "/" + str(next((CHECKOUT / "build/staged").rglob("bin/halter"))).split("/staged/")[1]

    assert {path.name for path in installed.glob("lib/systemd/system/*")} == units
    assert {path.name for path in installed.glob("share/halter/policies/*")} == policies
    assert (installed / "lib/systemd/user/halter.slice").is_file()
    assert f" {program} " in (installed / "share/halter/halter.apparmor").read_text()
    for service in installed.glob("lib/systemd/system/*.service"):
        assert f"ExecStart={program} " in service.read_text()
    for page in installed.glob("share/doc/halter/**/*.md"):
        for target in re.findall(r"\]\(([\w./-]+\.(?:md|png))[#)]", page.read_text()):
            assert (page.parent / target).is_file(), f"{page.name} links to {target}"


def test_every_command_and_option_is_in_the_man_pages(halter, installed):
    commands = json.loads(halter.output("help", "--json"))["commands"]
    overview = render(installed, halter, "1", "halter")

    for command in commands:
        page = render(installed, halter, "1", f"halter-{command['name']}")

        assert f"halter-{command['name']}(1)" in overview
        assert command["example"] in page
        assert (installed / f"share/doc/halter/docs/{command['page']}.md").is_file()
        for option in command["options"]:
            words = [f"--{option['name']}", option["value"], option["help"].replace("`", "")]
            assert " ".join(filter(None, words)) in page


@pytest.mark.parametrize(
    "section, name, source", [("5", "halter-policy", "policies"), ("7", "halter-rules", "rules")]
)
def test_a_man_page_keeps_each_literal_of_the_manuals(halter, installed, section, name, source):
    page = render(installed, halter, section, name)
    parts = re.split(r"(?m)^```.*\n", (CHECKOUT / f"docs/{source}.md").read_text())
    literals = parts[1::2] + re.findall(r"`([^`]+)`", "".join(parts[::2]))

    assert len(literals) > 20
    for literal in literals:
        assert " ".join(literal.replace("\\|", "|").split()) in page


def test_the_installed_tree_does_not_need_the_checkout(halter, installed):
    hidden = ["unshare", "--mount", *machine.after(f"mount -t tmpfs gone {CHECKOUT}")]
    program = installed / "bin/halter"

    def call(*arguments):
        return processes.output(*hidden, program, *arguments, **halter.spawn_options())

    for copy in installed.glob("share/halter/policies/*.conf"):
        assert call("policy", copy.stem) == call("policy", copy)
    for options in (["--policy", "strict"], ["--isolation", "gvisor"], ["--require", "trace"]):
        assert call("run", *options, "--", "echo", "ran") == "ran\n"
    for path in installed.rglob("*"):
        # The program's debugging information says where it was compiled.
        if path.is_file() and path != program:
            assert not re.search(
                re.escape(bytes(CHECKOUT)) + rb"/(build|docs|units)/", path.read_bytes()
            )


def test_the_package_has_the_programs_version_and_libraries(halter):
    script, control = ((CHECKOUT / name).read_text() for name in ("dev", "debian/control"))
    [needed] = re.findall(r"(?ms)^build_packages=\((.*?)\)", script)
    libraries = {name for name in needed.split() if name.endswith("-dev")} - {"libc6-dev"}
    version = halter.output("--version").split()[1]

    assert libraries and libraries <= set(re.findall(r"[\w-]+", control))
    assert (CHECKOUT / "debian/changelog").read_text().startswith(f"halter ({version}) ")
