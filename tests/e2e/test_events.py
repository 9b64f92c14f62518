"""`halter events`: its format and its filters."""

import json
import re
from datetime import datetime

import pytest

from harness.halter import json_lines, pick
from harness.records import SAMPLES, altered

SCRIPT = "filecalls creat early.c creat src/deep.c; sleep 0.5; filecalls open late.h unlink early.c"
RFC_3339_MICROSECONDS = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}(Z|[+-]\d\d:\d\d)"


@pytest.fixture
def job(halter, work):
    (work / "src").mkdir()
    return halter.sh("", SCRIPT).ok()


def select(job, *filters):
    return json_lines(job.halter.output("events", job["id"], "--json", *filters))


def names(job, *filters):
    """What the job touched in its own folder."""
    paths = (event.get("path") or "" for event in select(job, *filters))
    folder = f"{job.halter.work}/"
    return [path.removeprefix(folder) for path in paths if path.startswith(folder)]


def test_events_are_numbered_and_in_time_order(job):
    events = job.events()
    started = datetime.fromisoformat(job["started"])

    assert pick(events, "seq") == sorted(set(pick(events, "seq")))
    assert pick(events, "elapsed_seconds") == sorted(pick(events, "elapsed_seconds"))
    for event in events:
        assert {"kind", "pid", "ppid", "comm"} <= set(event)
        assert re.fullmatch(RFC_3339_MICROSECONDS, event["time"])
        elapsed = (datetime.fromisoformat(event["time"]) - started).total_seconds()
        assert elapsed == pytest.approx(event["elapsed_seconds"], abs=0.01)


def test_events_of_parallel_processes_are_in_time_order(halter):
    flood = "filecalls flood /etc/passwd 20000"
    times = pick(halter.sh("", f"{flood} & {flood}; wait").ok().events(), "time")

    assert len(times) > 40000
    assert times == sorted(times)


def test_the_results_counts_match_the_events(job):
    for kind in ("exec", "open", "connect"):
        assert job["events"][kind] == len(job.events(kind))


def test_kind_pid_and_failed_select_events(job):
    everything = job.events()
    pid = job.events("delete")[0]["pid"]

    assert select(job, "--kind", "exec") == [e for e in everything if e["kind"] == "exec"]
    assert select(job, "--pid", pid) == [e for e in everything if e["pid"] == pid]
    assert select(job, "--failed") == [e for e in everything if e.get("errno")]
    assert names(job, "--failed", "--kind", "open", "--pid", pid) == ["late.h"]


def test_path_is_a_glob_whose_single_star_stops_at_a_slash(job, work):
    assert names(job, "--path", f"{work}/*.c") == ["early.c", "early.c"]
    assert names(job, "--path", f"{work}/**.c") == ["early.c", "src/deep.c", "early.c"]
    assert names(job, "--path", "**/{deep,late}.?") == ["src/deep.c", "late.h"]


@pytest.mark.parametrize("form", ["duration", "time"])
def test_since_and_until_split_the_run(job, form):
    [sleep] = job.events("exec", comm="sleep")
    moment = sleep["time"]
    if form == "duration":
        moment = f"{sleep['elapsed_seconds'] * 1000 + 250:.0f}ms"

    assert names(job, "--until", moment) == ["early.c", "src/deep.c"]
    assert names(job, "--since", moment) == ["late.h", "early.c"]


@pytest.mark.parametrize(
    "option, value", [("--kind", "opne"), ("--pid", "me"), ("--since", "noon")]
)
def test_a_bad_filter_is_refused(halter, option, value):
    halter.run("", "true")

    refused = halter.call("events", "last", option, value)

    assert (refused.returncode, refused.stdout) == (125, "")
    assert value in refused.stderr


def test_the_plain_form_has_a_line_for_each_event(halter, job, work):
    text = halter.output("events", "last")

    assert re.search(f"open.*{work}/late.h.*ENOENT", text)
    assert re.search(f"delete.*{work}/early.c", text)
    assert len(text.splitlines()) - len(job.events()) in (0, 1)


def test_follow_streams_events_and_ends_with_the_job(halter):
    running = halter.start("", "filecalls", "wait", "open", "/etc/passwd", "wait")
    follower = halter.spawn("events", running.id, "--json", "--follow")

    assert json.loads(follower.stdout.readline())["kind"] == "exec"
    running.send_line()
    assert json.loads(follower.stdout.readline())["path"] == "/etc/passwd"
    running.finish().ok()

    assert pick(json_lines(follower.stdout.read()), "kind") == ["exit"]
    assert follower.wait() == 0


def test_a_search_among_many_events_finds_a_path_wherever_it_is_kept(halter, work):
    (work / "a").touch()
    job = halter.sh("", "filecalls flood /etc/passwd 3000 rename a b open /etc/group").ok()

    for pattern, kinds in [("/etc/group", ["open"]), ("b", ["rename"]), ("/nowhere", [])]:
        found = json_lines(halter.output("events", job["id"], "--json", "--path", pattern))
        assert [event["kind"] for event in found] == kinds


def test_a_scripts_line_names_it_once(halter, work):
    for name, first_line in (("plain", "#!/bin/sh"), ("strict", "#!/bin/sh -e")):
        (work / name).write_text(f"{first_line}\n")
        (work / name).chmod(0o755)
    halter.sh("", "./plain plain b; ./strict a").ok()

    lines = halter.output("events", "last", "--kind", "exec").splitlines()

    described = [line.partition(" exec ")[2].strip() for line in lines[1:]]
    assert described == [f"{work}/plain plain b", f"{work}/strict a"]


def test_an_events_number_stays_apart_from_its_time_in_a_long_job(halter, work):
    two_days_in = "UPDATE event_rows SET time_usec = 172800000000"
    record = altered(SAMPLES / "format-2.db", work / "long.db", two_days_in)

    assert halter.output("events", record).split()[:2] == ["1", "172800.000"]
