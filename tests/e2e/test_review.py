"""show, tree and diff: what a job did, who did it, and what was new."""

import json
import re

import pytest

from harness import processes
from harness.halter import MIB, json_lines, pick
from harness.records import SAMPLES
from harness.rules import rules
from test_manual import DOCS, FENCE, check_console


def overview(halter, job):
    return json.loads(halter.output("show", job, "--json", "--overview"))["overview"]


def paths(section):
    return pick(section["items"], "path")


def tree(halter, job, *options):
    return json_lines(halter.output("tree", job, "--json", *options))


def differences(halter, a, b):
    return pick(json_lines(halter.output("diff", a, b, "--json")), "only", "kind", "subject")


def test_show_answers_first(halter, work):
    (halter.folder / ".ssh").mkdir()
    for name in ("id_ed25519", "id_ed25519.pub"):
        (halter.folder / ".ssh" / name).touch()
    script = """cat ~/.ssh/*; echo x >>~/.bashrc; cp /bin/true a; mv a tool; ./tool; rm tool
        netcall connect stream 127.0.0.1 9; spin 300; sleep push; filecalls io_uring_setup"""
    (work / "job.sh").write_text(script)
    job = halter.run(rules("deny if exec sleep push"), "sh", "job.sh").ok()

    found, shown = overview(halter, job["id"]), halter.output("show", job["id"])

    assert paths(found["credentials"]) == [f"{halter.folder}/.ssh/id_ed25519"]
    assert paths(found["startup_files"]) == [f"{halter.folder}/.bashrc"]
    assert paths(found["written_and_run"]) == paths(found["deleted"]) == [f"{work}/tool"]
    assert paths(found["written"]) == [f"{halter.folder}/.bashrc", f"{work}/a", f"{work}/tool"]
    assert found["costliest"]["items"][0]["process"]["argv"] == ["spin", "300"]
    for line in (
        r"Verdict +ok\. ",
        r"Look at +cat .*id_ed25519  \[event \d+",
        r"Denied .*sleep push",
        r"Gaps .*io_uring",
        r"Reached +tcp 127\.0\.0\.1:9.*ECONNREFUSED",
        r"Costliest .*spin 300",
        r"CPU +[▁-█]{10}",
    ):
        assert re.search(f"^{line}", shown, re.MULTILINE), (line, shown)


def test_a_program_counts_as_written_and_run_only_in_that_order(halter, work):
    halter.shell("cp /bin/true old; cp /bin/true new")

    job = halter.sh("", "./old; ./new; ./new; cp /bin/true old; cp /bin/true new; ./new").ok()

    assert paths(overview(halter, job["id"])["written_and_run"]) == [f"{work}/new"]


def test_scripts_and_programs_in_a_moved_folder_count_as_written_and_run(halter, work):
    script = """echo : >x.sh; sh -c x.sh; sh /dev/null; sh -e ./x.sh
        mkdir a; cp /bin/true a/t; mv a b; b/t"""

    found = overview(halter, halter.sh("", script).ok()["id"])["written_and_run"]

    assert paths(found) == [f"{work}/x.sh", f"{work}/b/t"]


def test_many_files_are_counted_by_folder_and_hide_no_lone_one(halter, work):
    (work / "out/deep").mkdir(parents=True)
    job = halter.sh("", "for i in $(seq 300); do : >out/deep/$i; : >out/deep/$i; done; : >../odd")

    written = overview(halter, job.ok()["id"])["written"]

    assert written["count"] == 301
    assert pick(written["items"], "path", "files") == [
        (f"{work}/out", 300),
        (f"{halter.folder}/odd", 1),
    ]


def test_tree_shows_who_ran_what_and_what_it_cost(halter):
    script = "(spin 200; exit 3); env hog -s 0 40; sh -c 'kill -9 $$'; true"
    job = halter.sh("", script).ok()

    top, subshell, spin, hog, killed = tree(halter, job["id"])

    assert pick([top, subshell, spin, hog, killed], "depth") == [0, 1, 2, 1, 1]
    assert (subshell["argv"], subshell["exit_code"]) == (None, 3)
    assert spin["parent"] == subshell["id"] and spin["wall_seconds"] >= spin["cpu_seconds"] > 0.15
    assert hog["earlier"] == [["env", "hog", "-s", "0", "40"]] and hog["peak_rss_bytes"] > 40 * MIB
    assert (killed["exit_code"], killed["signal"]) == (None, 9)
    assert re.search(r"SIGKILL +sh -c 'kill -9 \$\$'", halter.output("tree", job["id"]))
    assert pick(tree(halter, job["id"], "--pid", subshell["pid"]), "id") == [1, 2, 3]


def test_the_chain_behind_an_event_has_each_process_as_it_was_then(halter):
    job = halter.sh("", "ls; sh -c 'cat /etc/passwd; true'; exec sleep 0").ok()
    [event] = job.events("open", path="/etc/passwd")

    chain = tree(halter, job["id"], "--event", event["seq"])

    assert pick(chain, "comm") == ["sh", "sh", "cat"] and chain[-1]["pid"] == event["pid"]
    assert re.search(rf"^ *{event['seq']} .*/etc/passwd$", halter.output("events", "last"), re.M)
    for option, value in [("--event", "99999"), ("--event", "x"), ("--pid", "1")]:
        refused = halter.call("tree", job["id"], option, value)
        assert (refused.returncode, refused.stdout) == (125, "") and value in refused.stderr


def test_an_untraced_job_has_a_tree_from_its_samples(halter):
    running = halter.start_sh("--trace none --interval 50ms", "hog 20 & read _; true")
    halter.wait_for_result(running.id, lambda result: (result["rss_bytes"] or 0) > 20 * MIB)
    running.finish().ok()

    assert pick(tree(halter, running.id), "comm", "depth") == [("sh", 0), ("hog", 1)]
    assert "not traced" in halter.call("tree", running.id).stderr
    assert halter.call("diff", running.id, running.id).returncode == 125


def test_what_an_adoption_found_is_reviewed_but_breaks_no_rule(halter):
    shell = processes.spawn(["sh", "-c", "hog 1; true"], **halter.spawn_options())
    assert shell.stdout.readline() == "ready\n"
    job_id = halter.output("attach", "-d", shell.pid).strip()
    halter.output("detach", job_id)

    assert pick(tree(halter, job_id), "comm", "depth", "found") == [
        ("sh", 0, True),
        ("hog", 1, True),
    ]
    assert re.search("^allow-exec = .*/hog$", halter.output("learn", job_id), re.MULTILINE)
    assert halter.call("simulate", job_id, "--rule", "kill if exec hog").returncode == 0
    assert halter.call("verify", job_id).returncode == 0


def test_diff_sees_through_temporary_names_and_pids_and_nothing_else(halter, work):
    usual = """export TMPDIR=$PWD; t=$(mktemp); d=$(mktemp -d); echo a >$d/x; sed -i s/a/b/ $d/x
        cat /proc/self/stat /proc/$$/task/$$/stat >$t; : >lock.$$; rm -r $t $d; """
    halter.sh("--name a", usual + ": >report-a.txt").ok()
    halter.sh("--name same", usual + ": >report-a.txt").ok()
    halter.sh("--name b", usual + ": >report-b.txt; netcall connect stream 127.0.0.1 9").ok()

    assert differences(halter, "a", "same") == []
    found = differences(halter, "a", "b")
    assert [(only, kind, subject.rpartition("/")[2]) for only, kind, subject in found] == [
        ("b", "exec", "netcall"),
        ("b", "connect", "tcp 127.0.0.1:9"),
        ("a", "write", "report-a.txt"),
        ("b", "write", "report-b.txt"),
    ]
    assert f"+ write   {work}/report-b.txt\n" in halter.output("diff", "a", "b")
    assert [halter.call("diff", "a", b, "--exit-code").returncode for b in ("same", "b")] == [0, 1]


def test_diff_compares_two_checkouts_by_their_own_folders(halter, work):
    for name in ("one", "two"):
        (work / name).mkdir()
        halter.sh(f"--name {name} --chdir {name}", ": >out").ok()

    assert differences(halter, "one", "two") == []


def test_the_two_sample_formats_can_be_compared(halter):
    assert differences(halter, SAMPLES / "format-1.db", SAMPLES / "format-1.db") == []
    assert differences(halter, SAMPLES / "format-1.db", SAMPLES / "format-2.db")


@pytest.mark.parametrize("page", ["investigation.md", "learning.md"])
def test_the_examples_work(halter, page):
    blocks = [text for kind, text in FENCE.findall((DOCS / page).read_text()) if kind == "console"]

    assert blocks
    check_console(halter, "".join(blocks))


def test_a_written_script_is_seen_behind_an_option_with_a_value(halter, work):
    job = ": >a.sh; bash -euo pipefail a.sh; : >b.py; /usr/bin/python3 -W error b.py"
    halter.sh("", job).ok()

    overview = json.loads(halter.output("show", "last", "--json", "--overview"))["overview"]

    assert pick(overview["written_and_run"]["items"], "path") == [f"{work}/a.sh", f"{work}/b.py"]
