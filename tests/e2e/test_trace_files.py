"""open, delete and rename events."""

import os

import pytest

from harness.halter import pick
from harness.machine import AUTO_AS_USER, on_drivers

pytestmark = pytest.mark.both_lanes

both_widths = pytest.mark.parametrize("program", ["filecalls", "filecalls32"])
AT_FDCWD = -100
PATH_MAX = 4096


@pytest.fixture
def inner(work):
    (work / "inner").mkdir()
    return work / "inner"


def trace(halter, program, calls):
    """The events of `calls`, made with the folder `inner` open as descriptor 3."""
    job = halter.sh("", f"exec {program} {calls} 3<inner").ok()
    return [e for e in job.events(comm=program) if e["kind"] not in ("exec", "exit")]


def test_names_are_whole_whether_or_not_they_fit_in_their_dentry(halter, work):
    paths = [work / ("d" * length) / ("f" * length) for length in (*range(1, 50), 255)]
    for path in paths:
        path.parent.mkdir()
        path.touch()

    job = halter.run("", "filecalls", *(word for path in paths for word in ("open", path))).ok()

    assert pick(job.events("open"), "path") == [str(path) for path in paths]


def test_a_call_that_a_seccomp_filter_refuses_is_recorded(halter, inner):
    """It never reaches the kernel's function for it, so a hook there would miss it."""
    job = halter.run("--sandbox", "filecalls", "open_by_handle_at", AT_FDCWD, inner)

    assert pick(job.events("open"), "errno") == ["EPERM"]


@both_widths
def test_every_call_that_opens_is_recorded(halter, work, inner, program):
    for name in "abcd":
        (inner / name).touch()
    calls = f"""open inner/a creat new openat 3 b {os.O_RDONLY} openat 3 b {os.O_RDWR}
        openat {AT_FDCWD} inner/b {os.O_WRONLY | os.O_APPEND} openat2 3 c {os.O_RDONLY}
        openat2 3 c {os.O_WRONLY} open_by_handle_at 3 inner/d"""

    assert pick(trace(halter, program, " ".join(calls.split())), "path", "access", "errno") == [
        (f"{inner}/a", "read", None),
        (f"{work}/new", "write", None),
        (f"{inner}/b", "read", None),
        (f"{inner}/b", "write", None),
        (f"{inner}/b", "write", None),
        (f"{inner}/c", "read", None),
        (f"{inner}/c", "write", None),
        (f"{inner}/d", "read", None),
    ]


@both_widths
def test_failed_opens_have_an_absolute_normal_path_and_an_error(halter, work, inner, program):
    calls = "open missing open ./inner//../x/./y openat 3 ../z 0 openat2 3 /no/such 0 creat inner"

    assert pick(trace(halter, program, calls), "path", "access", "errno") == [
        (f"{work}/missing", "read", "ENOENT"),
        (f"{work}/x/y", "read", "ENOENT"),
        (f"{work}/z", "read", "ENOENT"),
        ("/no/such", "read", "ENOENT"),
        (f"{inner}", "write", "EISDIR"),
    ]


@both_widths
def test_every_call_that_deletes_is_recorded(halter, work, inner, program):
    (work / "a").touch()
    (inner / "b").touch()
    calls = "unlink a unlink a rmdir inner unlinkat 3 b rmdir inner"

    assert pick(trace(halter, program, calls), "kind", "path", "errno") == [
        ("delete", f"{work}/a", None),
        ("delete", f"{work}/a", "ENOENT"),
        ("delete", f"{inner}", "ENOTEMPTY"),
        ("delete", f"{inner}/b", None),
        ("delete", f"{inner}", None),
    ]


@both_widths
def test_every_call_that_renames_is_recorded(halter, work, inner, program):
    (work / "a").touch()
    calls = f"rename a b renameat {AT_FDCWD} b 3 c renameat2 3 c {AT_FDCWD} d rename a e"

    assert pick(trace(halter, program, calls), "kind", "path", "to", "errno") == [
        ("rename", f"{work}/a", f"{work}/b", None),
        ("rename", f"{work}/b", f"{inner}/c", None),
        ("rename", f"{inner}/c", f"{work}/d", None),
        ("rename", f"{work}/a", f"{work}/e", "ENOENT"),
    ]


def test_an_open_gives_the_real_file_and_a_delete_gives_the_link(halter, work, inner):
    (inner / "secret").touch()
    (work / "link").symlink_to("inner/secret")
    (work / "folder-link").symlink_to("inner")
    calls = "open link open folder-link/secret open /proc/self/fd/3/secret unlink link"

    assert pick(trace(halter, "filecalls", calls), "path") == [
        *[f"{inner}/secret"] * 3,
        f"{work}/link",
    ]


def test_paths_cross_mount_points_and_pipes_keep_the_name_asked(halter, inner):
    paths = ["/", "/dev/null", "/proc/version", "/sys/fs/cgroup", "/dev/stdin"]
    calls = " ".join(f"open {path}" for path in paths)

    assert pick(trace(halter, "filecalls", calls), "path") == paths


def test_paths_are_whole_up_to_path_max(halter, work):
    folder = work
    while len(str(folder)) < PATH_MAX - 200:
        folder /= "d" * 60
    folder.mkdir(parents=True)
    first, second = (str(folder / letter).ljust(PATH_MAX - 1, letter) for letter in "ab")
    calls = ["creat", first, "rename", first, second, "unlink", second, "open", second]

    events = halter.run("", "filecalls", *calls).ok().events()[1:-1]

    assert pick(events, "path") == [first, first, second, second]
    assert events[1]["to"] == second


def test_a_path_of_many_components_is_whole(halter, work):
    folder = work.joinpath(*"d" * 300)
    folder.mkdir(parents=True)

    job = halter.run(f"--chdir {folder}", "filecalls", "creat", "file", "open", "missing").ok()

    assert pick(job.events("open"), "path") == [f"{folder}/file", f"{folder}/missing"]


@on_drivers(AUTO_AS_USER)
def test_an_ordinary_user_sees_the_opens_that_were_refused(halter):
    job = halter.run("", "filecalls", "creat", "/refused").ok()

    assert pick(job.events("open"), "path", "errno") == [("/refused", "EACCES")]


def test_odd_bytes_survive_in_json_and_are_escaped_for_a_terminal(halter, terminal, work):
    job = halter.run("", "filecalls", "creat", os.fsdecode(b'\xff\x1b[2J\n"\xc3\xa9')).ok()

    assert pick(job.events("open"), "path") == [f'{work}/\uefff\x1b[2J\n"é']
    terminal.enter("halter events last --kind open")
    terminal.expect(r"\\xff\\x1b\[2J\\(n|x0a)")


@both_widths
def test_io_uring_is_a_gap_of_unknown_size(halter, program):
    job = halter.run("", program, "io_uring_setup")
    if job["verdict"] == "failed":
        pytest.skip(f"this kernel refuses io_uring: {job.stderr}")

    [gap] = job.events("gap")
    assert (gap["lost"], job["events"]["gaps"]) == (None, 1)
    assert "io_uring" in gap["reason"]
