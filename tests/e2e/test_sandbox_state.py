"""--private, --copy and the + of a path: what lets a program keep its state, and only that."""

import os
import stat

import pytest

from harness import processes
from harness.machine import AUTO, AUTO_AS_USER, NOBODY, on_drivers
from harness.sandbox import make_file, make_folder

both_accounts = on_drivers(AUTO, AUTO_AS_USER)
COPY = "--write +~/.tool/ --copy ~/.tool.json:~/.tool/own.json"


@both_accounts
def test_a_path_with_a_plus_is_made_for_its_owner_alone(halter):
    script = "echo kept >~/.tool/login && ! echo planted >~/.tool/in/settings"
    halter.sh("--write +~/.tool/ --read +~/.tool/in/settings", script).ok()

    tool = halter.folder / ".tool"
    made = [path.stat() for path in (tool, tool / "in", tool / "in/settings")]
    assert [stat.filemode(s.st_mode) for s in made] == ["drwx------", "drwx------", "-rw-------"]
    assert {s.st_uid for s in made} == {halter.driver.account.uid}
    assert ((tool / "login").read_text(), (tool / "in/settings").read_text()) == ("kept\n", "")


def test_root_makes_nothing_for_a_user_who_could_not(halter, work):
    done = halter.call("run", "--user", NOBODY.uid, "--write", "+made/", "--", "true")

    assert (done.returncode, os.listdir(work)) == (125, [])
    assert "--write +made/: it cannot be made: Permission denied" in done.stderr


@both_accounts
def test_a_private_folder_starts_empty_and_is_not_kept(halter, work):
    halter.shell("mkdir cache && touch cache/old")
    job = halter.sh("--write . --private cache", "touch cache/new kept && ls cache").ok()

    assert job.stdout == "new\n"
    assert (sorted(os.listdir(work)), os.listdir(work / "cache")) == (["cache", "kept"], ["old"])


@both_accounts
def test_a_copy_is_taken_once_and_the_original_never_changes(halter):
    halter.shell("echo first >~/.tool.json")
    halter.sh(COPY, "sed -i --follow-symlinks s/first/changed/ ~/.tool.json").ok()

    assert halter.sh(COPY, "cat ~/.tool.json").ok().stdout == "changed\n"
    assert (halter.folder / ".tool.json").read_text() == "first\n"


def test_a_copy_is_taken_again_when_the_original_has_changed(halter):
    halter.sh(COPY, "echo login >~/.tool.json").ok()
    halter.shell("echo newer >~/.tool.json")
    job = halter.sh(COPY, "cat ~/.tool.json").ok()

    assert job.stdout == "newer\n"
    assert f"the last one is {halter.folder}/.tool/own.json.old" in job.stderr
    assert (halter.folder / ".tool/own.json.old").read_text() == "login\n"


@pytest.mark.both_lanes
@both_accounts
def test_a_copy_stands_in_for_a_read_only_file_even_after_the_host_replaces_it(halter, work):
    halter.shell("echo first >rc")
    script = """sed -i --follow-symlinks s/first/changed/ rc && ! rm rc && echo ready && read _
        until [ -L rc ]; do :; done; cat rc"""
    job = halter.start_sh("--write . --read rc --copy rc:own", script)
    halter.shell("sed -i s/first/second/ rc")
    job.send_line()

    assert job.finish().ok().stdout == "changed\n"
    assert (work / "rc").read_text() == "second\n"


def test_a_copy_that_cannot_stand_in_is_reported(halter):
    job = halter.sh(f"{COPY} --read ~", "true").ok()

    assert f"does not stand in for {halter.folder}/.tool.json" in job.stderr


def test_a_read_only_path_that_the_job_makes_is_reported(halter, work):
    job = halter.sh("--write . --read=-hooks.json", "touch hooks.json").ok()

    assert f"{work}/hooks.json was made while the job ran" in job.stderr


def test_a_read_only_link_to_dotfiles_needs_them_named_and_cannot_be_replaced(halter):
    halter.shell("cd; mkdir .tool dots; echo mine >dots/rc; ln -s ../dots/rc .tool/rc")
    options = "--write ~/.tool --read +~/.tool/rc"

    refused = halter.call("run", *options.split(), "--", "true")
    job = halter.sh(f"{options} --read ~/dots", "! rm ~/.tool/rc && cat ~/.tool/rc").ok()

    assert f"if you mean {halter.folder}/dots/rc, name that with --read" in refused.stderr
    assert job.stdout == "mine\n"


def test_a_link_in_a_writable_folder_does_not_bring_back_what_is_hidden(halter):
    halter.shell("mkdir keys; echo secret >keys/one; ln -s keys/one rc")

    assert halter.sh("--write . --hide keys --read rc", "! cat rc keys/one").ok().stdout == ""


def test_a_flag_opens_what_a_policy_made_read_only(halter, work):
    halter.sh("--write . --read +skills/ --write +skills/", "touch skills/a").ok()
    halter.sh("--write . --read +skills/ --write skills", "touch skills/b").ok()


@pytest.mark.parametrize(
    "options, complaint",
    [
        ("--copy a", "'a' is not two paths, as in FILE:COPY"),
        ("--copy ~/a:b", "the job could not change"),
        ("--private /etc/passwd", "it is not a folder"),
        ("--private missing", "it cannot be found"),
    ],
)
def test_a_mistake_is_named(halter, options, complaint):
    done = halter.call("run", *options.split(), "--", "true")

    assert done.returncode == 125 and complaint in done.stderr


@both_accounts
def test_a_private_folder_stays_so_after_the_host_makes_it_anew(halter, work):
    folder = make_folder(halter, work / "tool/run")
    script = "echo ready; read go; mv tool moved 2>/dev/null; touch tool/run/own; ls tool/run"
    job = halter.start_sh("--write . --private tool/run", script)

    folder.rmdir()
    make_file(halter, folder / "hosts")
    seen = f"/proc/{job.pid}/root{folder}"
    processes.wait_for(lambda: not os.listdir(seen), "a new private folder")

    assert job.finish().ok().stdout == "own\n"
    assert os.listdir(folder) == ["hosts"]
