"""The record file, and ls and show."""

import contextlib
import re
import shutil
import sqlite3
import stat
from pathlib import Path

import pytest

from harness import processes
from harness.halter import MIB, pick
from harness.machine import AUTO_AS_USER, on_drivers
from harness.records import READERS, SAMPLES, altered


def connect(record):
    return contextlib.closing(sqlite3.connect(record))


def test_a_record_is_a_private_versioned_sqlite_file(halter):
    record = Path(halter.run("", "true", umask=0).ok()["record"])

    assert stat.S_IMODE(record.stat().st_mode) == 0o600
    with connect(record) as database:
        assert database.execute("PRAGMA user_version").fetchall() == [(2,)]
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_finished_record_is_whole_in_one_file_that_can_be_copied(halter, work):
    job = halter.sh("", "cat /etc/passwd").ok()
    events = job.events()

    shutil.copy(job["record"], work / "copy.db")
    shutil.rmtree(halter.state)

    assert halter.show("./copy.db") | {"record": job["record"]} == job.result
    assert halter.events(work / "copy.db") == events


def test_a_live_job_can_be_read_while_it_is_written(halter):
    job = halter.start_sh("--name live", "hog 40 & read _; true")

    processes.wait_for(lambda: job.events("exec", comm="hog"), "the exec to be readable")
    live = halter.wait_for_result("live", lambda result: (result["rss_bytes"] or 0) >= 40 * MIB)

    assert pick([live], "state", "verdict", "exit_code") == [("running", None, None)]
    assert live["processes"] == 2
    job.finish().ok()


def test_a_live_job_shows_its_cpu_use(halter):
    job = halter.start_sh("--cpu 30%", "echo ready; exec spin 60000")

    live = halter.wait_for_result(job.id, lambda result: 10 < (result["cpu_percent"] or 0) < 50)

    assert live["cpu_seconds"] > 0


def test_a_reader_holding_the_record_open_does_not_block_the_job(halter):
    running = halter.start("", "filecalls", "wait", "flood", "/etc/passwd", 1000)

    with connect(halter.state / f"{running.id}.db") as database:
        database.execute("BEGIN")
        database.execute("SELECT * FROM sqlite_master").fetchall()
        job = running.finish().ok()

    assert len(job.events("open")) == 1000


def test_ls_lists_live_jobs_and_all_adds_finished_ones(halter):
    assert halter.ls("--all") == []
    finished = halter.run("--name first", "false")
    running = halter.start_idle("--name second")

    assert pick(halter.ls(), "id", "state") == [(running.id, "running")]
    assert sorted(pick(halter.ls("--all"), "name")) == ["first", "second"]
    assert finished.result in halter.ls("--all")
    live, everything = halter.output("ls"), halter.output("ls", "--all")
    assert running.id in live and "second" in live and finished["id"] not in live
    assert finished["id"] in everything and "failed" in everything


def test_a_job_is_found_by_id_prefix_name_last_or_path(halter):
    older, newer = (halter.run("--name build", "true")["id"] for _ in range(2))
    newest = halter.run("", "true")["id"]

    references = [older, older[:7], f"{halter.state}/{older}.db", "build", "last"]

    assert [halter.show(job)["id"] for job in references] == [older, older, older, newer, newest]


def test_an_ambiguous_prefix_is_refused(halter):
    by_initial = {}
    while (job := halter.run("--trace none", "true")["id"])[0] not in by_initial:
        by_initial[job[0]] = job

    refused = halter.call("show", job[0])

    assert (refused.returncode, refused.stdout) == (125, "")


def test_show_tells_a_person_how_the_job_ended(halter):
    job = halter.run("--name nap --timeout 100ms", "sleep", "99")

    shown = halter.output("show", "nap")

    for fact in (job["id"], "sleep 99", "timeout", job["reason"]):
        assert fact in shown


@pytest.mark.parametrize("command", ["show", "events", "logs", "top"])
def test_an_unknown_job_is_an_error(halter, command):
    refused = halter.call(command, "no-such-job")

    assert (refused.returncode, refused.stdout) == (125, "")
    assert "no-such-job" in refused.stderr


def test_a_damaged_record_is_an_error_and_does_not_hide_the_others(halter):
    job = halter.run("", "true")
    (halter.state / "damaged0.db").write_text("not a database\n" * 100)

    refused = halter.call("show", "damaged0")

    assert refused.returncode == 125
    assert "damaged0" in refused.stderr
    assert job["id"] in halter.call("ls", "--all").stdout


def test_a_record_from_a_newer_halter_is_refused(halter):
    job = halter.run("", "true")
    with connect(job["record"]) as database:
        database.execute("PRAGMA user_version = 999")

    refused = halter.call("show", job["id"])

    assert refused.returncode == 125
    assert "999" in refused.stderr or "version" in refused.stderr


@on_drivers(AUTO_AS_USER)
def test_a_users_records_follow_the_xdg_convention(halter):
    del halter.environment["HALTER_STATE_DIR"]
    assert Path(halter.run("", "true")["record"]).parent == halter.folder / ".local/state/halter"

    halter.environment["XDG_STATE_HOME"] = f"{halter.folder}/xdg"
    assert Path(halter.run("", "true")["record"]).parent == halter.folder / "xdg/halter"


@pytest.mark.guest_only
def test_roots_records_are_in_var_lib(halter):
    del halter.environment["HALTER_STATE_DIR"]

    assert Path(halter.run("", "true")["record"]).parent == Path("/var/lib/halter")


def test_a_record_of_format_1_opens_whole(halter, work):
    record = shutil.copy(SAMPLES / "format-1.db", work)

    job, events = halter.show(record), halter.events(record)

    assert pick([job], "name", "verdict", "exit_code") == [("sample", "failed", 3)]
    assert (job["limits"], job["rules"]) == ({"memory": 64 * MIB}, ["deny if exec rm -rf"])
    assert len([event for event in events if event["kind"] == "open"]) == job["events"]["open"] > 0
    kinds = {"exec", "exit", "open", "delete", "rename", "connect", "action"}
    assert set(pick(events, "kind")) == kinds
    [rename] = halter.events(record, "rename")
    assert (rename["path"], rename["to"]) == ("/tmp/sample/a", "/tmp/sample/\uefff")
    assert pick(halter.events(record, "connect", port=9), "errno") == ["ECONNREFUSED"]
    assert halter.output("logs", record) == "hello\n"


@on_drivers(AUTO_AS_USER)
def test_a_record_that_was_read_as_it_finished_opens_in_a_read_only_folder(halter, work):
    job = halter.run("", "true").ok()
    (work / "shelf").mkdir(0o755)
    copy = Path(shutil.copy(job["record"], work / "shelf"))
    with connect(copy) as database:
        database.execute("PRAGMA journal_mode = WAL")
    copy.chmod(0o444)

    assert halter.show(copy)["id"] == job["id"]


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("*.db")), ids=lambda path: path.stem)
def test_every_command_reads_every_format(halter, work, sample):
    record = shutil.copy(sample, work)

    for name, *rest in READERS:
        assert "sh" in halter.output(name, record, *rest)
    assert Path(record).read_bytes() == sample.read_bytes()


def test_a_cut_corrupt_or_newer_record_is_named_as_such_and_left_untouched(halter, work):
    whole = (SAMPLES / "format-2.db").read_bytes()
    newer = altered(
        SAMPLES / "format-2.db", work / "bad.db", "PRAGMA user_version = 3"
    ).read_bytes()

    for content, cause, verify_status in [
        (whole[: len(whole) // 2], "cut off", 1),
        (whole[:-10], "cut off", 1),
        (whole[:4096] + b"\xaa" * (len(whole) - 4096), "damaged", 1),
        (b"", "empty", 1),
        (newer, "use a newer one", 125),
    ]:
        (work / "bad.db").write_bytes(content)
        for name, *rest in READERS:
            refused = halter.call(name, "./bad.db", *rest)
            assert (refused.returncode, refused.stdout) == (125, "") and cause in refused.stderr
        checked = halter.call("verify", "./bad.db")
        assert checked.returncode == verify_status and cause in checked.stdout + checked.stderr
        assert [path.read_bytes() for path in work.iterdir()] == [content]


def test_a_record_from_elsewhere_cannot_bring_its_own_sql(halter, work):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT i AS seq FROM n"
    sample = SAMPLES / "format-2.db"
    swapped = f"DROP TABLE event_rows; CREATE VIEW event_rows AS {endless}"
    added = altered(sample, work / "added.db", f"CREATE VIEW events AS {endless}")

    assert "damaged" in halter.call("show", altered(sample, work / "swapped.db", swapped)).stderr
    count = halter.output("query", added, "SELECT count(*) FROM events").split()[-1]
    assert int(count) == len(halter.events(sample))


def test_a_record_with_senseless_values_hangs_and_crashes_nothing(halter, work):
    script = """UPDATE actors SET ppid = pid, born_usec = -id, comm = x'ff1b';
        UPDATE event_rows SET seq = seq << 55, time_usec = -1 WHERE seq BETWEEN 100 AND 200;
        UPDATE event_rows SET kind = 77, actor = 'x', path = -1 WHERE seq % 7 = 0;
        UPDATE event_rows SET detail = '{"argv":[1,[]],"exe":2,"signal":-9}' WHERE kind < 3;
        UPDATE sample_rows SET time_usec = 1 << 62, cpu_usec = -2, rss_bytes = 'x';
        UPDATE job SET summary = '{"state":"finished","command":7,"wall_seconds":1e300}'"""
    record = altered(SAMPLES / "format-2.db", work / "odd.db", script)

    for name, *rest in [*READERS, ("diff", record), ("verify",)]:
        done = halter.call(name, record, *rest)
        assert done.returncode in (0, 1, 125) and "\x1b" not in done.stdout, done


@pytest.mark.parametrize(("options", "word"), [("", "exit_group"), ("--json", "write(1<")])
def test_a_record_is_on_the_disk_before_the_caller_hears_of_the_end(halter, options, word):
    calls = halter.work / "calls"
    strace = f"strace -f -y -o {calls} -e trace=fdatasync,write,exit_group"

    assert halter.shell(f"{strace} halter run --trace none {options} true").returncode == 0

    before, _, _ = calls.read_text().rpartition(word)
    [record] = halter.state.glob("*.db")
    assert re.search(rf"fdatasync\(\d+<{record}>", before)
    assert re.search(rf"fdatasync\(\d+<{halter.state}>", before)
