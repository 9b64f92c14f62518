"""query and export, with text from the job that tries to be more than text."""

import csv
import io
import json
import os
import pty
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest

from harness import processes
from harness.halter import json_lines, pick
from harness.records import READERS, altered

MARKUP = "<img src=x onerror=document.title='owned'><script>document.title='owned'"
FORMULA = '=1+1,"x"'
CONTROLS = "\x1b]0;owned\x07\n\u202e"
NOT_UTF8 = os.fsdecode(b"\xff")


@pytest.fixture
def job(halter, work):
    shutil.copy("/bin/true", work / FORMULA)
    script = """for name; do : >"f$name"; done; ./=1*; mv "f$1" b; rm b; spin 60
        netcall connect stream 127.0.0.1 9"""
    options = "--name '<b>&' --rule 'warn if write f*'"
    return halter.run(options, "sh", "-c", script, "sh", MARKUP, CONTROLS, NOT_UTF8).ok()


def query(halter, sql):
    return json_lines(halter.output("query", "last", sql, "--json"))


def test_the_views_have_the_keys_and_values_of_the_json(halter, job):
    def present(rows):
        return [{key: value for key, value in row.items() if value is not None} for row in rows]

    members = json_lines(halter.output("tree", "last", "--json"))

    assert present(query(halter, "SELECT * FROM events")) == present(job.events())
    assert query(halter, "SELECT *, parent IS NOT NULL AS depth FROM processes") == members
    [peak] = query(halter, "SELECT max(cpu_seconds) AS cpu, max(rss_bytes) AS rss FROM samples")
    assert 0 < peak["cpu"] <= job["cpu_seconds"] and 0 < peak["rss"] <= job["peak_rss_bytes"]
    words = "SELECT value FROM processes, json_each(argv) WHERE comm = 'spin'"
    assert halter.output("query", "last", words) == "value\nspin\n60\n"
    assert query(halter, "SELECT 1 AS a, x'ff' AS a") == [{"a": 1, "a:2": "ff"}]


def test_a_query_can_only_read(halter, job, work):
    before = Path(job["record"]).read_bytes()

    for sql, cause in {
        "DELETE FROM event_rows": "only read",
        "UPDATE events SET pid = 1": "only read",
        "CREATE TEMP TABLE t(a)": "only read",
        "PRAGMA user_version = 7": "only read",
        "ATTACH 'made.db' AS other": "only read",
        "VACUUM INTO 'made.db'": "only read",
        "SELECT 1; DELETE FROM job": "one statement",
        "SELECT load_extension('x')": "load_extension",
        'SELECT "pdi" FROM events': "no such column: pdi",
        "SELECT * FROM event": "events, processes and samples",
        "SELEC": "syntax error",
        " ": "empty",
    }.items():
        refused = halter.call("query", "last", sql)
        assert (refused.returncode, refused.stdout) == (125, "") and cause in refused.stderr, sql

    assert Path(job["record"]).read_bytes() == before and not (work / "made.db").exists()


def test_jsonl_and_csv_have_every_event_and_no_formula(halter, job, work):
    halter.output("export", "last", "--format", "csv", "-o", "out.csv")
    rows = list(csv.DictReader(io.StringIO((work / "out.csv").read_bytes().decode(), newline="")))
    events = job.events()

    assert json_lines(halter.output("export", "last", "--format", "jsonl")) == events
    assert pick(rows, "path") == [event.get("path") or "" for event in events]
    assert {f"{work}/f\uefff", f"{work}/f{CONTROLS}"} <= set(pick(rows, "path"))
    assert f"'{FORMULA}" in pick(rows, "comm")
    assert not [cell for row in rows for cell in row.values() if cell.startswith(tuple("=+-@"))]
    assert "rss_bytes" in halter.output("export", "last", "--format", "csv", "--view", "samples")
    assert halter.call("export", "last", "-o", job["record"]).returncode == 125
    assert "perfetto" in halter.call("export", "last", "--format", "pdf").stderr


def test_perfetto_has_processes_as_slices_and_usage_as_counters(halter, job):
    trace = json.loads(halter.output("export", "last", "--format", "perfetto"))["traceEvents"]
    phases = {phase: [event for event in trace if event["ph"] == phase] for phase in "XCi"}
    [shell, *_], [spin] = phases["X"], [e for e in phases["X"] if e["name"] == "spin 60"]

    assert sorted(pick(phases["X"], "pid")) == sorted(pick(job.events("exit"), "pid"))
    assert shell["ts"] < spin["ts"] < spin["ts"] + 50_000 < spin["ts"] + spin["dur"] < shell["dur"]
    assert {"cpu_percent", "rss_bytes"} <= set(pick(phases["C"], "name"))
    assert set(pick(phases["i"], "cat")) == {"action", "connect"}


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_the_report_is_one_page_in_which_chromium_finds_charts_and_only_text(halter, job, work):
    halter.output("export", "last", "--format", "html", "-o", "report.html")
    flags = """--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom
        --disable-background-networking --disable-component-update""".split()
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []

    # With no network at all, the page has to be whole by itself.
    browser = ["unshare", "--net", "chromium", *flags, f"--user-data-dir={work}/profile"]
    page = Page(processes.output(*browser, f"file://{work}/report.html", **halter.spawn_options()))

    assert page.tags.count("svg") == page.tags.count("path") == 2
    assert not {"script", "img", "b", "link"} & set(page.tags)
    assert not {"src", "href", "onerror"} & page.attributes
    for text in ("<b>&: ok", f"{work}/f{MARKUP}", r"f\xff", r"\x1b]0;owned", job["digest"]):
        assert text in page.text


def on_terminal(halter, arguments, stream):
    ours, theirs = pty.openpty()
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, stream: theirs}
    process = processes.spawn(
        halter.as_account("halter", *arguments), **halter.spawn_options(), **streams
    )
    os.close(theirs)
    seen = b""
    with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):
        while True:
            seen += terminal.read(1 << 16)
    assert process.wait() == 0
    return seen.decode()


def test_no_command_lets_the_job_write_to_a_terminal(halter, job):
    halter.run("--name other", "true")
    commands = [(name, job["id"], *rest) for name, *rest in READERS]
    commands += [("diff", job["id"], "other"), ("query", job["id"], "SELECT path FROM events")]

    for command in commands:
        assert not re.search("[\x00-\x09\x0b\x0c\x0e-\x1f]", on_terminal(halter, command, "stdout"))


def test_a_long_export_shows_its_progress_on_a_terminal_only(halter, job, work):
    grow = """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 200000)
        INSERT INTO event_rows(time_usec, kind, actor, path) SELECT i, 3, 1, 1 FROM n"""
    export = ("export", altered(job["record"], work / "long.db", grow), "--format", "csv")

    assert re.search(r"exported \d+ of 200\d+ \(\d+%\)", on_terminal(halter, export, "stderr"))
    assert halter.call(*export, "-o", "/dev/null").stderr == ""
