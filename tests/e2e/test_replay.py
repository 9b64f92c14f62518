"""Going back in time: in a record, and in a live job."""

import contextlib
import itertools
import re
import resource
import shutil
import sqlite3
from pathlib import Path

import pytest

from harness import processes
from harness.dashboard import Dashboard

MINUTE_USEC = 60_000_000


@pytest.fixture
def top(terminal):
    return Dashboard(terminal)


def edit(record, script):
    with contextlib.closing(sqlite3.connect(record)) as database:
        database.executescript(script)


@pytest.fixture
def record(halter, work):
    """A real job's record, taken out of its store, with its three steps moved to 10, 20 and 30m."""
    rules = "--rule 'warn if write ./one' --rule 'deny if exec rm'"
    job = halter.sh(
        f"--name past {rules}", "for n in one two; do : >$n; sleep 0.1; done; rm one; :"
    )
    starts = [event["seq"] for event in job.events("open", access="write")]
    starts += [event["seq"] for event in job.events("exec", errno="EPERM")]
    steps = " + ".join(f"(seq >= {seq})" for seq in starts)
    path = shutil.move(job["record"], work / "past.db")
    edit(
        path,
        f"UPDATE event_rows SET time_usec = ({steps}) * 10 * {MINUTE_USEC} + seq;"
        "UPDATE job SET summary = json_set(summary, '$.wall_seconds', 40 * 60)",
    )
    return path


def test_a_replay_plays_pauses_changes_speed_and_ends(top, record):
    top.open(f"replay {record}")
    top.expect(r"past \w+ +running .* PLAYING 1x")
    top.expect(r"^ +0:00\.[1-9]\d\d .* 40:00\.000")

    top.type(" -")
    top.expect("PAUSED 1/2x(.*\n)+.*No file written")
    top.answer(":", "39:50")
    top.type("+++++++ ")

    top.expect(r"past \w+ +ok .* END")
    top.type("------ ")
    top.expect(r"PLAYING 1x(.*\n)+ +0:0")


def test_it_steps_and_jumps_and_shows_only_what_had_happened(top, record):
    top.open(f"replay {record} --at 15m")
    assert "/work/two" not in top.expect(r"PAUSED(.*\n)+.*written +\S*/work/one")

    for keys, time in (("l", "15:01"), ("hh", "14:59"), ("L", "18:59"), (":+2m\r", "20:59")):
        top.type(keys)
        top.expect(rf"^ +{time}\.000 ━")
    top.expect(r"written +\S*/work/two")
    top.type("]")
    top.expect(r"^ 30:00\.000 Process \d+ \(rm\) was denied(.*\n)+ deny if exec rm +1 ")
    top.type("]")
    top.expect("There is no later action")
    top.type("[")
    screen = top.expect(r"^ 10:00\.000 The job was warned(.*\n)+ deny if exec rm +0 ")
    assert "/work/two" not in screen
    top.type("2,")
    top.expect_gone("action +The job was warned")
    top.type(".")
    top.expect_selected("action +The job was warned")
    top.answer(":", "soon")
    top.expect("'soon' is not a time")
    top.press("Escape")
    top.mouse(r"─ 40:00\.000")
    top.expect("END")
    top.type("3Go")
    top.expect(r"^ +10:00\.000 ━")
    top.type("x")
    top.expect("The job has finished")


def test_a_live_job_is_scrolled_back_and_followed_again(halter, top):
    job = halter.start_sh("--env N=late", "echo up; read _; : >$N; read _")
    top.open(f"top {job.id}")
    job.send_line()
    top.expect(r"written +\S*/work/late")

    top.type(",")

    assert "/work/late" not in top.expect("PAUSED(.*\n)+.*No file written")
    top.type("F")
    top.expect(r"LIVE(.*\n)+.*written +\S*/work/late")


def test_a_long_record_is_filtered_and_scrolled_beyond_what_is_held(halter, top):
    job = halter.sh("", "i=0; while [ $i -lt 3000 ]; do : >f$i.; i=$((i + 1)); done").ok()
    top.open(f"replay {job['id']} --at 100%", (120, 30))

    top.type("3")
    assert "f2999." in top.expect("2000, the latest only")
    top.answer("\\", "/f7.")
    top.expect(r"written .*/f7\.$")
    top.type("2gkgkgkgkgkg")

    top.expect(r"/f0\. \(write\)")


def test_the_living_are_told_from_many_that_have_ended(halter):
    loop = "i=0; while [ $i -lt 1200 ]; do /bin/true $i; i=$((i + 1)); done"
    job = halter.sh("", f"sleep 99 & sleep 0.2; {loop}; kill $!").ok()
    [moment] = [event["time"] for event in job.events("exec") if event["argv"][1:] == ["1100"]]
    [early] = job.events("exec", argv=["sleep", "0.2"])
    # So the last sample has a process that ended long ago, and none from after the moment.
    with contextlib.closing(sqlite3.connect(job["record"])) as record, record:
        last = "SELECT coalesce(min(sample), 0) FROM process_rows WHERE pid = ?"
        record.execute(f"DELETE FROM sample_rows WHERE id > ({last})", [early["pid"]])

    screen = halter.output("replay", job["id"], "--at", moment)

    assert "3 live, 50 ended, 450 folded" in screen, screen
    rows = re.findall(r"s +(exit 0)? +├ (sleep 99|/bin/true \d+)", screen)
    assert sorted(rows[:2]) == [("", "/bin/true 1100"), ("", "sleep 99")]
    assert rows[2:4] == [("exit 0", "/bin/true 1099"), ("exit 0", "/bin/true 1098")]


def test_without_a_terminal_it_prints_the_end_or_the_time_asked_for(halter, record):
    end = halter.output("replay", record)
    early = halter.output("replay", record, "--at", "25%")
    middle = halter.output("replay", record, "--at", "15:00")

    assert re.search(r"past \w+ +ok", end) and re.search("denied +. rm one", end)
    assert ["/work/one" in text for text in (early, middle, end)] == [False, True, True]
    assert ["/work/two" in text for text in (early, middle, end)] == [False, False, True]
    assert "\x1b" not in end


@pytest.fixture
def format_1(work):
    return shutil.copy(Path(__file__).parent / "records/format-1.db", work)


def test_a_record_of_format_1_replays(halter, format_1):
    screen = halter.output("replay", format_1)

    for fact in (
        r"sample \w+ +failed",
        "limit 64M",
        r"·D·",
        r"denied +. rm -rf \.",
        r"deleted +/tmp/sample/\\xff",
        r"ECONNREFUSED +tcp 127\.0\.0\.1:9",
        "deny if exec rm -rf +1 ",
    ):
        assert re.search(fact, screen), screen


def test_bad_input_is_an_error_that_names_it(halter, record, work):
    (work / "text.db").write_text("not a database\n" * 100)
    damaged = shutil.copy(record, work / "damaged.db")
    edit(damaged, "DROP TABLE process_rows")

    for arguments, cause in (
        (["no-such-job"], "no-such-job"),
        (["./text.db"], "text.db"),
        ([damaged], "damaged.db is damaged"),
        ([record, "--at", "soon"], "--at: 'soon' is not a time"),
    ):
        refused = halter.call("replay", *arguments)
        assert (refused.returncode, refused.stdout) == (125, "")
        assert cause in refused.stderr


@pytest.mark.parametrize(
    "nonsense",
    [
        "UPDATE actors SET ppid = pid; UPDATE process_rows SET ppid = pid",
        "UPDATE event_rows SET time_usec = random(), kind = random() % 12, errno = random()",
        "UPDATE event_rows SET seq = seq << 40, detail = '[1]', path = NULL",
        "UPDATE sample_rows SET time_usec = random(), cpu_rate = random(), rss_bytes = random(),"
        """ detail = '{"limits": {"cpu": 1e300, "memory": 0}, "gauges": [[0, "rss", -1]]}'""",
        """UPDATE job SET summary = '{"state": "finished", "rules": [7], "wall_seconds": 8e12}'""",
    ],
    ids=["parents", "events", "holes", "samples", "summary"],
)
def test_a_record_full_of_nonsense_is_shown_for_what_it_is(halter, record, format_1, nonsense):
    edit(record, nonsense)
    if "sample_rows" not in nonsense:
        edit(format_1, nonsense)

    for path, time in itertools.product((record, format_1), ("0", "50%", "100%")):
        assert "Processes" in halter.output("replay", path, "--at", time)


def test_a_fork_is_not_taken_for_an_ended_process_that_had_its_pid(halter):
    job = halter.start_sh("--interval 100ms", "/bin/true old; (echo up; read _); :")
    halter.wait_for_result(job.id, lambda result: result["processes"] == 2)
    [fork] = [process.pid for process in processes.descendants(job.pid) if process.pid != job.pid]
    path = job.finish()["record"]
    edit(
        path,
        f"DELETE FROM event_rows WHERE actor IN (SELECT id FROM actors WHERE pid = {fork})"
        f" OR kind = 2 AND actor IN (SELECT id FROM actors WHERE pid = {job.pid});"
        f"UPDATE actors SET pid = {fork} WHERE comm = 'true';"
        "DELETE FROM sample_rows WHERE id > (SELECT max(id) FROM sample_rows WHERE processes = 2);"
        f"UPDATE sample_rows SET time_usec = time_usec + {MINUTE_USEC};"
        "UPDATE job SET summary = json_set(summary, '$.wall_seconds', 180)",
    )

    screen = halter.output("replay", path, "--at", "2m")

    assert "2 live, 1 ended" in screen
    assert re.search(f"{fork} .* exit 0 +. /bin/true old", screen)


def test_dev_null_is_left_out_when_written_but_not_when_deleted(halter):
    job = halter.sh("", "rm $(mktemp ./gone.XXX) >/dev/null").ok()
    before = halter.output("replay", job["id"])
    edit(
        job["record"],
        "UPDATE event_rows SET path = (SELECT id FROM strings WHERE CAST(text AS TEXT) ="
        " '/dev/null') WHERE kind = 4",
    )

    assert not re.search("written +/dev/null", before)
    assert re.search("deleted +/dev/null", halter.output("replay", job["id"]))


def test_a_lost_record_opens_without_counting_its_events(halter, record):
    def replay():
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        halter.output("replay", record, "--at", "0")
        return resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before

    edit(
        record,
        "WITH RECURSIVE more(seq) AS (SELECT 9999 UNION ALL SELECT seq + 1 FROM more LIMIT 1e6)"
        " INSERT INTO event_rows(seq, time_usec, kind, write)"
        f" SELECT seq, 35 * {MINUTE_USEC}, 3, 0 FROM more",
    )
    finished_seconds = replay()
    edit(record, "UPDATE job SET summary = json_set(summary, '$.state', 'running')")

    lost_seconds = replay()

    assert lost_seconds < finished_seconds + 0.1
    assert re.search(r"past \w+ +lost", halter.output("replay", record))


def test_the_charts_put_cpu_where_it_was_used_and_have_the_results_peak(halter, record):
    edit(
        record,
        "DELETE FROM sample_rows WHERE id > 2;"
        f"UPDATE sample_rows SET time_usec = id * 10 * {MINUTE_USEC}, cpu_rate = (id = 1) * 5000;"
        "UPDATE job SET summary = json_set(summary, '$.peak_rss_bytes', 300 << 20)",
    )

    screen = halter.output("replay", record)

    assert re.search(r"^ +50% ▄{19} ", screen, re.MULTILINE)
    assert "RSS  peak 300M" in screen
