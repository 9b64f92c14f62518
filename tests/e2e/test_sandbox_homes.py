"""A sandboxed job that starts in a home, and homes that are not the caller's."""

import os

import pytest

from harness import processes
from harness.machine import USER
from harness.sandbox import both_callers, make_file, make_folder, make_outside


@both_callers
def test_a_dot_file_is_hidden_again_after_the_host_replaces_it(halter):
    secret = make_file(halter, halter.folder / ".netrc")
    job = halter.start_sh(f"--chdir {halter.folder} --sandbox", "echo ready; read go; cat .netrc")

    processes.output("sed", "-i", "s/secret/changed/", secret)
    seen = f"/proc/{job.pid}/root{secret}"
    processes.wait_for(lambda: os.path.getsize(seen) == 0, "a cover")

    assert job.finish().ok().stdout == ""


@pytest.mark.parametrize("option", ["--private", "--hide"])
def test_a_home_that_an_option_covers_is_not_shown_as_the_working_folder(halter, option):
    make_file(halter, halter.folder / "notes")

    job = halter.sh(f"--chdir {halter.folder} {option} '~'", "ls -A").ok()

    assert job.stdout == "" and "sees all of it" not in job.stderr


def test_scratch_does_not_open_the_dot_files_of_the_home_that_it_is_started_in(halter):
    make_file(halter, halter.folder / ".netrc")
    make_file(halter, halter.folder / "notes", "plain\n")
    script = "cd; halter run --scratch --write . -- sh -c 'cat ~/.netrc ~/notes'"

    assert processes.call(["sh", "-c", script], **halter.spawn_options()).stdout == "plain\n"


def test_starting_in_anothers_home_does_not_show_its_dot_files(halter):
    home = make_outside(halter)
    make_file(halter, home / ".netrc")
    make_file(halter, home / "notes", "plain\n")
    accounts = make_file(halter, halter.folder / "passwd", f"a:x:4321:4321::{home}:/bin/sh\n")
    script = f"mount --bind {accounts} /etc/passwd && cd {home} && "
    script += "halter run --write . -- cat .netrc notes"

    done = processes.call(["unshare", "--mount", "sh", "-c", script], **halter.spawn_options())

    assert done.stdout == "plain\n" and "the working folder is a home" in done.stderr


def test_a_users_symlink_does_not_lead_their_job_into_roots_private_folder(halter):
    outside = make_outside(halter)
    secret = make_file(halter, outside / "private/file")
    secret.parent.chmod(0o700)
    link = outside / "link"
    link.symlink_to(secret)
    os.chown(link, USER.uid, USER.uid, follow_symlinks=False)

    job = halter.run(f"--user {USER.uid} --read {link}", "cat", link).expect("error", 125)

    assert job.stdout == "" and f"{link} is a symlink" in job.stderr


def test_a_settings_file_may_be_a_link_to_dev_null(halter):
    make_folder(halter, halter.folder).joinpath(".gitconfig").symlink_to("/dev/null")

    assert halter.sh("--policy agent", "readlink ~/.gitconfig").ok().stdout == "/dev/null\n"
