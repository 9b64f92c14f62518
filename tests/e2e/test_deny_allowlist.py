"""`--allow-exec`, judged by the kernel and by the seccomp gate."""

import pytest

from harness.halter import pick
from harness.rules import as_user, both_gates, notices_of, rules, script, stand_in

pytestmark = [as_user, both_gates]


@pytest.fixture
def allow(halter, gate):
    for name in ("git", "curl"):
        stand_in(halter, name)
    return lambda *programs: gate + "".join(f" --allow-exec '{program}'" for program in programs)


def test_only_the_listed_programs_run(halter, work, allow):
    job = halter.sh(allow("sh", "git", "env"), "git 1; env curl 2 2>log; echo $?").ok()

    assert job.stdout == "ran 1\n137\n"
    assert pick(job.events("action"), "action", "rule") == [("deny", "allow-exec")]
    [line] = notices_of("allow-exec", (work / "log").read_text())
    assert "curl" in line


def test_the_command_must_be_listed_too(halter, allow):
    job = halter.run(allow("git"), "curl").expect("rule", 137)

    assert job.stdout == ""
    assert notices_of("allow-exec", job.stderr)


def test_entries_can_be_globs_and_paths(halter, allow):
    options = allow("{sh,dash}", f"{halter.folder}/bin/g*")

    assert halter.sh(options, "git 1; curl 2; echo $?").ok().stdout == "ran 1\n137\n"


def test_the_list_rests_on_the_real_file(halter, work, allow):
    options = allow("sh", "bash", "git")
    (work / "git").symlink_to(halter.folder / "bin/curl")
    (work / "alias").symlink_to(halter.folder / "bin/git")

    job = halter.sh(options, "./git 1; bash -c 'exec -a git curl 2'; ./alias 3").ok()

    assert (job.stdout, job["actions"]) == ("ran 3\n", 2)


def test_a_name_that_is_a_symlink_on_the_path_allows_its_target(halter, allow):
    job = halter.sh(allow("sh", "python3"), "python3 -S -c 'print(6 * 7)'").ok()

    assert (job.stdout, job["actions"]) == ("42\n", 0)


@pytest.mark.parametrize("interpreter", ["/bin/bash", "/usr/bin/env bash"])
def test_an_allowed_scripts_interpreter_needs_no_entry_and_gains_none(halter, allow, interpreter):
    script(halter, "build", f"#!{interpreter}\necho built; curl; echo $?\n")
    script(halter, "other", f"#!{interpreter}\necho other\n")

    job = halter.sh(allow("sh", "build"), "build; bash -c 'echo direct'; other; echo $?").ok()

    assert (job.stdout, job["actions"]) == ("built\n137\n137\n", 3)


def test_the_loader_does_not_run_an_unlisted_program(halter, allow):
    job = halter.sh(allow("sh"), "/lib64/ld-linux-x86-64.so.2 /usr/bin/basename ran; echo $?")

    assert job.ok().stdout == "137\n"


def test_a_deny_rule_overrides_the_list(halter, allow):
    rule = "deny if exec git push"

    job = halter.sh(f"{allow('sh', 'git')} {rules(rule)}", "git push; git pull").ok()

    assert (job.stdout, pick(job.events("action"), "rule")) == ("ran pull\n", [rule])
