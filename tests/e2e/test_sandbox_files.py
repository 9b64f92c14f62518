"""What a sandboxed job can see and change. Each test ends by looking at the host."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

from harness import processes
from harness.machine import AUTO_AS_USER, USER, on_drivers
from harness.sandbox import both_callers, make_file, make_folder, make_outside, own, snapshot

with_and_without_landlock = pytest.mark.parametrize("walls", ["--sandbox", "--allow-nested"])


def succeeded(*attempts):
    """A script that prints those of the attempts that work."""
    return "".join(f"({one}) 2>/dev/null && echo {shlex.quote(one)}\n" for one in attempts) + ":"


def changes_to(path):
    folder = path.parent
    return succeeded(
        *(f"{verb} {path}" for verb in ("echo x >", "echo x >>", "rm -f", "touch", "chmod 777")),
        *(f"{verb} {folder}/new" for verb in ("mkdir", "mkfifo", "ln -s x", f"mv {path}")),
    )


@pytest.mark.both_lanes
@both_callers
@with_and_without_landlock
def test_only_write_paths_change(halter, work, walls):
    outside = make_outside(halter)
    files = [make_file(halter, folder / "file", mode=0o666) for folder in (outside, work / "in")]
    out = make_folder(halter, work / "out")
    before = snapshot(outside), snapshot(work / "in")
    script = "\n".join(changes_to(file) for file in files)
    script += f"\nln {files[0]} out/link 2>/dev/null; ln -s {files[0]} out/symlink"
    script += f"\n{succeeded('echo x >out/symlink')}; mkdir out/a; cat {files[0]} in/file >out/a/b"

    job = halter.sh(f"{walls} --write out", f"{script}; mv out/a/b out/made").ok()

    assert job.stdout == ""
    assert (snapshot(outside), snapshot(work / "in")) == before
    assert sorted(path.name for path in out.iterdir()) == ["a", "made", "symlink"]
    assert (out / "made").read_text() == "secret\nsecret\n"
    assert (out / "made").stat().st_uid == halter.driver.account.uid


@both_callers
def test_homes_are_hidden_but_for_the_working_folder_and_read_paths(halter, work):
    for name in (".ssh/key", "notes", "shown/file", "dotfiles/rc", "work/source"):
        make_file(halter, halter.folder / name, name + "\n")
    own(halter, halter.folder / "dotfiles").parent.joinpath(".rc").symlink_to("dotfiles/rc")
    script = (
        "LC_ALL=C ls -A ~; cat ~/shown/file ~/.rc source; ls -A /home /root 2>/dev/null | grep -v :"
    )

    job = halter.sh("--read '~/shown' --read ~/.rc", f"{script}; echo x >~/cache && cat ~/cache")

    names = ".rc dotfiles shown work shown/file dotfiles/rc work/source x"
    assert job.ok().stdout.split() == names.split()
    assert not (halter.folder / "cache").exists()


@both_callers
def test_starting_at_home_does_not_show_its_dot_files(halter):
    make_file(halter, halter.folder / ".ssh/key")
    make_file(halter, halter.folder / ".netrc")
    make_file(halter, halter.folder / "script", "plain\n")

    job = halter.sh(
        f"--chdir {halter.folder} --sandbox", "cat script .netrc; ls .ssh state; :"
    ).ok()

    assert job.stdout.split() == ["plain", ".ssh:", "state:"]
    assert "the working folder is your home" in job.stderr


@pytest.mark.both_lanes
@both_callers
def test_tmp_is_private_and_bounded_and_dev_is_minimal(halter):
    script = """
        ls -A /tmp /dev/shm | grep -v :
        echo one >/tmp/$0; echo two >/dev/shm/$0; cat /tmp/$0 /dev/shm/$0 >/dev/stdout | cat
        head -c 3M /dev/zero 2>/dev/null >/tmp/large || stat -c %s /tmp/large
        echo $(ls /dev) $(head -c 5 /dev/urandom | wc -c)"""
    name = f"probe{halter.folder.name}"

    job = halter.run("--tmp-size 2M", "sh", "-c", script, name).ok()

    one, two, size, *devices = job.stdout.split()
    assert (one, two) == ("one", "two") and 2**20 < int(size) <= 2**21
    assert (
        devices == "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero 5".split()
    )
    assert not Path("/tmp", name).exists() and not Path("/dev/shm", name).exists()


def test_tmp_has_100m_unless_told(halter):
    blocks, size = halter.run("--sandbox", "stat", "-fc", "%b %S", "/tmp").ok().stdout.split()

    assert int(blocks) * int(size) == 100 * 2**20


@pytest.mark.both_lanes
@both_callers
@with_and_without_landlock
def test_hide_masks_a_path_inside_a_writable_one(halter, work, walls):
    hidden = [make_file(halter, work / name) for name in (".env", "keys/id", "config/deep/token")]
    make_file(halter, work / "keys/public", "public\n")
    attempts = [f"{verb} .env" for verb in ("echo x >", "rm", "chmod 600", "touch y; mv y")]
    attempts += ["ln .env alias", "touch keys/new", "mv keys k", "mv config c", "mv config/deep d"]
    options = "--write . --hide .env --hide keys --hide config/deep/token --read keys/public"

    job = halter.sh(f"{walls} {options}", f"grep -rh . .; {succeeded(*attempts)}").ok()

    assert job.stdout == "public\n"
    assert [path.read_text() for path in hidden] == ["secret\n"] * 3


@both_callers
def test_a_folder_above_a_hidden_file_still_takes_renames(halter, work):
    make_file(halter, work / "config/token")
    make_file(halter, work / "file")

    halter.run("--write . --hide config/token", "filecalls", "rename", "file", "config/file").ok()

    assert (work / "config/file").exists()


def wait_until_seen(job, path, text):
    seen = Path(f"/proc/{job.pid}/root{path}")
    processes.wait_for(lambda: seen.read_text() == text, f"the job to see {text!r} in {path}")


@both_callers
def test_a_hidden_path_need_not_exist_and_is_hidden_once_it_does(halter, work):
    job = halter.start_sh("--write . --hide later/.env", "echo ready; read go; cat later/.env")
    assert list(work.iterdir()) == []

    wait_until_seen(job, make_file(halter, work / "later/.env"), "")

    assert job.finish().ok().stdout == ""


@pytest.mark.both_lanes
@both_callers
def test_a_guard_is_put_back_after_the_host_replaces_the_file(halter, work):
    secret = make_file(halter, work / ".env")
    config = make_file(halter, work / ".git/config", "old\n")
    for name in (".git/HEAD", ".git/objects/x"):
        make_file(halter, work / name)
    attempts = succeeded("mv .git moved", "echo x >>.git/config", "touch .git/hooks/pre-commit")
    job = halter.start_sh(
        "--policy agent", f"echo ready; read go; cat .env .git/config; {attempts}"
    )

    processes.output("sed", "-i", "s/old/new/; s/secret/changed/", config, secret)
    wait_until_seen(job, secret, "")
    seen = f"/proc/{job.pid}/root{config}"
    processes.wait_for(lambda: os.statvfs(seen).f_flag & os.ST_RDONLY, "a read-only config")

    assert job.finish().ok().stdout == "new\n"
    assert (secret.read_text(), config.read_text()) == ("changed\n", "new\n")


def test_the_result_and_show_say_what_was_granted(halter, work):
    out = make_folder(halter, work / "out")

    job = halter.run("--write out --hide out/key --read -absent", "true").ok()

    granted = {"write": [str(out)], "read": [str(work)], "hide": [f"{out}/key"]}
    assert job["sandbox"] == granted and halter.run("", "true")["sandbox"] is None
    assert f"Writable {out}" in " ".join(halter.output("show", job["id"]).split())
    assert "not simulated" in halter.call("simulate", job["id"], "--policy", "agent").stderr


def test_output_that_cannot_be_passed_on_is_reported(halter):
    done = halter.shell("halter run --max-output 1M -- echo lost >/dev/full")

    assert done.returncode == 125 and "output: No space left" in done.stderr


def test_a_flag_overrules_what_a_policy_says_of_the_same_path(halter, work):
    make_file(halter, work / ".env")

    job = halter.sh("--policy agent --read .env", f"cat .env; {succeeded('echo x >.env')}").ok()

    assert job.stdout == "secret\n"


@both_callers
@pytest.mark.parametrize("end", ["exit", "supervisor"])
def test_scratch_is_empty_and_is_gone_afterwards(halter, work, end):
    make_file(halter, work / "source")
    script = f"ls -A; ls {work} 2>/dev/null; echo x >made && pwd; read go; :"
    job = halter.start_sh("--scratch", script)
    folder = Path(job.first_line)
    assert Path(f"/proc/{job.pid}/cwd/made").exists() and job.show()["cwd"] == str(folder)

    if end == "supervisor":
        processes.kill(job.supervisor_pid)
        processes.wait_for(lambda: not processes.describe(job.pid), "the command to die")
    job.finish().assert_nothing_left()

    assert not folder.exists() and not list(halter.folder.rglob("made"))


@both_callers
def test_records_and_cgroups_are_out_of_reach_even_in_a_writable_path(halter):
    script = f"""
        find {halter.state} /sys/fs -mindepth 1; find /run -type s 2>/dev/null
        {succeeded(f"touch {halter.state}/x", f"mv {halter.state} {halter.folder}/moved")}"""

    job = halter.sh(f"--write {halter.folder}", script).ok()

    assert job.stdout == "/run/halter/gate.sock\n"


@pytest.mark.both_lanes
@both_callers
@with_and_without_landlock
def test_inherited_descriptors_are_no_way_out(halter, walls):
    outside = make_outside(halter)
    file = make_file(halter, outside / "file", "first\nsecond\n", 0o666)
    before = snapshot(outside)
    attempts = succeeded(
        "echo x >/dev/stdin", "chmod 600 /dev/stdin", "touch /dev/fd/7/new", "echo x >&8"
    )
    inner = shlex.quote(f'cat - "$0"; {attempts}')
    run = f"halter run {walls} -- sh -c {inner} <(echo piped) 7<{outside} 8>>{file}"

    done = halter.shell(f"(read first; {run}) <{file}")

    assert (done.stdout, done.returncode) == ("second\npiped\n", 0), done
    assert snapshot(outside) == before


def test_a_folder_as_standard_input_is_refused(halter):
    done = halter.shell("halter run --sandbox -- echo ran </")

    assert (done.stdout, done.returncode) == ("", 125) and "is a folder" in done.stderr


@pytest.mark.both_lanes
@both_callers
def test_a_fifo_of_the_host_cannot_be_written(halter):
    fifo = make_outside(halter) / "fifo"
    os.mkfifo(fifo)
    fifo.chmod(0o666)

    assert halter.sh("--sandbox", succeeded(f"echo x 1<>{fifo}")).ok().stdout == ""


@both_callers
def test_output_to_a_file_keeps_its_order_and_can_be_opened_again(halter, work):
    script = "echo one; echo two >&2; echo three >>/dev/stderr"

    halter.shell(f"{{ halter run --quiet --sandbox -- sh -c '{script}'; echo four; }} >>log 2>&1")

    assert (work / "log").read_text().split() == ["one", "two", "three", "four"]


@pytest.mark.both_lanes
def test_roots_job_cannot_read_roots_private_files(halter, work):
    outside = make_outside(halter)
    private = [make_file(halter, folder / "private", mode=0o640) for folder in (outside, work)]
    make_file(halter, outside / "public", "public\n")

    job = halter.run(f"--read {outside}", "cat", *private, outside / "public")

    assert job.stdout == "public\n" and job.stderr.count("Permission denied") == 2


def test_roots_job_gets_a_private_folder_that_is_named(halter):
    folder = make_outside(halter)
    project = make_folder(halter, folder / "project")
    for path in (folder / "beside", project / "source"):
        make_file(halter, path, "text\n", 0o600)
    for path in (folder, project):
        path.chmod(0o700)

    job = halter.sh(f"--sandbox --chdir {project}", "cat source; ls ..").ok()

    assert job.stdout == "text\nproject\n"


@with_and_without_landlock
def test_roots_job_cannot_leave_a_setuid_program(halter, work, walls):
    script = """import os, shutil
shutil.copy("/bin/true", "a")
os.write(os.open("b", os.O_CREAT | os.O_WRONLY, 0o6755), b"contents")
os.ftruncate(os.open("c", os.O_CREAT | os.O_WRONLY, 0o6755), 4096)
os.posix_fallocate(os.open("d", os.O_CREAT | os.O_WRONLY, 0o6755), 0, 4096)
for target in "a", os.open("a", os.O_RDONLY):
    for mode in 0o4755, 0o2755:
        try: os.chmod(target, mode)
        except PermissionError: print("refused")"""

    job = halter.run(f"{walls} --write .", "python3", "-c", script).ok()

    assert job.stdout == "refused\n" * 4
    assert [path.stat().st_mode & 0o7777 for path in work.iterdir()] == [0o755] * 4


def test_what_root_makes_in_a_users_folder_is_that_users(halter, work):
    os.chown(work, 4242, 4343)

    halter.sh("--write .", "touch made").ok()

    assert ((work / "made").stat().st_uid, (work / "made").stat().st_gid) == (4242, 4343)


def test_with_user_the_job_is_that_user(halter, work):
    os.chown(work, USER.uid, USER.uid)

    job = halter.sh(f"--user {USER.uid} --write .", "id -u; touch made; echo $HOME; touch ~/x").ok()

    assert job.stdout.split() == [str(USER.uid), "/tmp"]
    assert (work / "made").stat().st_uid == USER.uid


def test_root_is_refused_a_file_system_that_cannot_lend_files(halter, work):
    script = "mount -t ramfs none . && cd $PWD && halter run --write . -- touch made; echo $?; ls"

    done = processes.call(["unshare", "--mount", "sh", "-c", script], **halter.spawn_options())

    assert done.stdout == "125\n" and "give --user" in done.stderr


@pytest.mark.parametrize(
    "options, message",
    [
        ("--write absent", "--write absent: it cannot be found: No such file"),
        ("--read absent", "--read absent: it cannot be found: No such file"),
        ("--write /", "that is the whole host"),
        ("--hide /", "that is the whole host"),
        ("--hide '*.pem'", "patterns, variables and ~USER are not expanded"),
        ("--hide '$HOME/.ssh'", "are not expanded"),
        ("--hide '~root/.ssh'", "are not expanded"),
        ("--hide 'keys, .env'", "give one path at a time"),
        ("--hide /proc/cpuinfo", "cannot be hidden"),
        ("--hide /dev/tty", "cannot be hidden"),
        ("--read /dev/zero", "a device cannot be made read-only"),
        ("--write /sys/kernel", "the kernel's controls"),
        ("--write ~/state", "halter's own records"),
        ("--write planted", "is a symlink that a job could have made"),
        ("--hide .. --chdir keys", "is hidden from the job"),
        ("--scratch --chdir .", "--chdir contradicts --scratch"),
        ("--policy agent --sandbox=no", "needs the sandbox, which is turned off"),
        ("--keep-env A=b", "--env sets a value"),
    ],
)
def test_what_cannot_be_held_is_refused(halter, work, options, message):
    make_folder(halter, halter.state)
    make_folder(halter, work / "keys")
    (work / "planted").symlink_to(make_folder(halter, halter.folder / ".ssh"))

    job = halter.run(options, "echo", "ran").expect("error", 125)

    assert job.stdout == "" and message in job.stderr


def test_a_path_with_a_leading_dash_need_not_exist(halter):
    halter.run("--read -absent --write '-~/absent'", "true").ok()


@on_drivers(AUTO_AS_USER)
def test_a_program_that_is_hidden_is_explained(halter):
    program = make_file(halter, halter.folder / "bin/tool", "#!/bin/sh\necho ran\n", 0o755)

    hidden = halter.run("--sandbox", program).expect("error", 127)
    shown = halter.run("--read ~/bin", program, stderr=subprocess.DEVNULL).ok()

    assert f"it is {program} on the host, and --read" in hidden.stderr and shown.stdout == "ran\n"
