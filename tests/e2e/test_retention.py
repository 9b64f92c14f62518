"""--max-record, gc, and the index of a store."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

from harness import processes
from harness.halter import MIB, pick
from harness.records import execute, stored_bytes

DAY_SECONDS = 86400


def age(record, days):
    os.utime(record, (time.time() - days * DAY_SECONDS,) * 2)


def gc(halter, *options):
    return pick(json.loads(halter.output("gc", "--json", *options))["removed"], "id", "reason")


def test_a_full_record_counts_what_it_leaves_out_and_keeps_what_matters(halter):
    script = "for i in 1 2 3 4 5 6; do filecalls flood /etc/passwd 10000; done; cat /etc/group"
    whole = halter.sh("", script).ok()

    job = halter.sh("--max-record 256K --rule 'warn if open /etc/group'", script).ok()

    assert os.path.getsize(job["record"]) < 0.35 * MIB
    counts, gaps = job["events"], job.events("gap")
    assert counts["open"] == len(job.events("open")) > 1000
    assert counts["open"] + counts["lost"] == whole["events"]["open"] + whole["events"]["lost"]
    assert (sum(pick(gaps, "lost")), len(gaps)) == (counts["lost"], counts["gaps"])
    assert gaps[0]["seq"] > job.events("open")[-1]["seq"] and "--max-record" in job.degraded
    assert pick(job.events("exec"), "comm") == pick(whole.events("exec"), "comm")
    assert pick(job.events("action"), "action") == ["warn"]
    halter.output("verify", job["id"], "--digest", job["digest"])


def test_a_lost_job_still_counts_what_its_full_record_left_out(halter):
    script = "echo ready; filecalls flood /etc/passwd 9000; read _"
    running = halter.start("--max-record 1K --interval 50ms", "sh", "-c", script)
    halter.wait_for_result(running.id, lambda result: result["events"]["lost"] > 5000)

    processes.kill(running.supervisor_pid)

    assert running.finish().expect("lost", 125)["events"]["lost"] > 5000


def test_gc_prunes_by_age_and_then_by_size_but_never_a_live_job(halter):
    jobs = [halter.run("", "true", f"word-{days}") for days in (40, 20, 10, 0)]
    for job, days in zip(jobs, (40, 20, 10, 0)):
        age(job["record"], days)
    live = halter.start_idle()
    age(halter.state / f"{live.id}.db", 99)
    ids = [job["id"] for job in jobs]

    assert gc(halter, "--dry-run", "--max-age", "15d") == [(ids[0], "age"), (ids[1], "age")]
    assert gc(halter) == [(ids[0], "age")]
    assert b"word-40" not in stored_bytes(halter.state)
    assert gc(halter, "--max-size", "0") == [(job_id, "size") for job_id in ids[1:]]
    assert halter.job_ids() == {live.id}

    live.finish().ok()
    sizes = [os.path.getsize(halter.run("", "true")["record"]) for _ in range(2)]
    assert gc(halter, "--max-size", sum(sizes)) == [(live.id, "size")]
    assert "soon" in halter.call("gc", "--max-age", "soon").stderr


def test_gc_spares_a_live_job_whose_marker_was_removed(halter):
    live = halter.start_idle()
    halter.wait_for_result(live.id, lambda result: result["supervisor_pid"])
    os.unlink(halter.state / "live" / live.id)

    assert gc(halter, "--max-size", "0") == []
    assert live.finish().ok().events("exit")


def test_gc_leaves_alone_what_it_cannot_read(halter):
    newer = halter.run("", "true")["record"]
    execute(newer, "PRAGMA user_version = 99")
    (halter.state / "notes.db").write_text("mine")

    done = halter.call("gc", "--max-age", "0")

    assert done.returncode == 0 and "not removed" in done.stderr
    assert Path(newer).exists() and (halter.state / "notes.db").exists()


def test_the_index_is_only_a_cache(halter, make_halter, driver):
    first, second, third = (halter.run("", "true", f"word-{n}").result for n in range(3))
    index = halter.state / "index"
    assert index.read_text().count("\n") == 3 and halter.ls("--all") == [first, second, third]

    os.unlink(second["record"])
    assert halter.ls("--all") == [first, third] and "word-1" not in index.read_text()

    foreign = make_halter(driver).run("--name foreign", "true")
    shutil.copy(foreign["record"], halter.state)
    assert halter.show("last")["id"] == halter.show("foreign")["id"] == foreign["id"]

    execute(first["record"], "UPDATE job SET summary = json_set(summary, '$.name', 'renamed')")
    expected = halter.ls("--all")
    assert pick(expected, "name") == ["renamed", "true", "foreign"]
    text = index.read_text()
    for damaged in (text.replace("renamed", "altered"), text[:-50], "\0\n" * 99, ""):
        index.write_text(damaged)
        assert halter.ls("--all") == expected


def test_jobs_that_end_while_others_list_are_all_listed(halter):
    done = halter.shell("for i in $(seq 20); do halter run -- true & halter ls --all & done; wait")

    assert done.stderr == ""
    assert pick(halter.ls("--all"), "verdict") == ["ok"] * 20


@pytest.mark.guest_only
def test_the_timer_runs_gc(halter):
    del halter.environment["HALTER_STATE_DIR"]
    old, new = (Path(halter.run("", "true")["record"]) for _ in range(2))
    age(old, 31)
    checked = processes.call(["systemd-analyze", "verify", "--man=no", "halter-gc.timer"])

    processes.output("systemctl", "start", "halter-gc.service")

    assert checked.returncode == 0 and "halter-gc" not in checked.stderr
    assert (old.exists(), new.exists()) == (False, True)
