"""The hash chain, and what journald is told."""

import hashlib
import json
import shutil
import struct

import pytest

from harness import processes
from harness.halter import json_lines, pick
from harness.records import SAMPLES, altered, execute

TABLES = ["strings", "actors", "event_rows", "sample_rows", "output"]


@pytest.fixture
def job(halter):
    """Has rows in every table, and several links."""
    script = "echo out; filecalls flood /etc/passwd 6000; until [ -e go ]; do sleep 0.1; done"
    job_id = halter.detach("--interval 20ms", "sh", "-c", script)
    enough = "SELECT 'enough' FROM samples LIMIT 1 OFFSET 3"
    processes.wait_for(
        lambda: "enough\n" in halter.output("query", job_id, "--csv", enough), "samples"
    )
    (halter.work / "go").touch()
    halter.output("wait", job_id)
    processes.wait_for(lambda: not (halter.state / "live" / job_id).exists(), "the record to close")
    return halter.show(job_id)


def verify(halter, *arguments):
    done = halter.call("verify", *arguments)
    return done.returncode, done.stdout


def encode(values):
    encoded = b""
    for value in values:
        if value is None:
            encoded += b"\5"
        elif isinstance(value, int):
            encoded += b"\1" + struct.pack("<q", value)
        else:
            kind, data = (b"\3", value.encode()) if isinstance(value, str) else (b"\4", value)
            encoded += kind + struct.pack("<q", len(data)) + data
    return encoded


def blake2b(data):
    return hashlib.blake2b(data, digest_size=32).digest()


def rehash(record):
    """The hash of each link, by the manual's description alone."""
    hashes, before = [bytes(32)], [0] * len(TABLES)
    for link in execute(record, "SELECT * FROM chain ORDER BY id"):
        data = hashes[-1]
        for number, table in enumerate(TABLES):
            rows = f"SELECT * FROM {table} WHERE rowid > ? AND rowid <= ? ORDER BY rowid"
            for row in execute(record, rows, before[number], link[1 + number]):
                data += bytes([number]) + encode(row)
                if table == "sample_rows":
                    members = "SELECT * FROM process_rows WHERE sample = ? ORDER BY pid"
                    data += b"".join(b"\5" + encode(p) for p in execute(record, members, row[0]))
        hashes.append(blake2b(data + encode(link[:8])))
        before = link[1:6]
    return hashes[1:]


def test_the_digest_of_the_result_ends_the_chain_that_the_manual_describes(halter, job):
    [(summary,)] = execute(job["record"], "SELECT summary FROM job")
    links = execute(job["record"], "SELECT summary, hash FROM chain ORDER BY id")

    assert rehash(job["record"]) == [link[1] for link in links]
    assert links[-1] == (blake2b(summary.encode()), bytes.fromhex(job["digest"]))
    assert verify(halter, job["id"], "--digest", job["digest"].upper())[0] == 0
    found = json.loads(halter.output("verify", job["id"], "--json"))
    assert pick([found], "intact", "sealed", "digest") == [(True, True, job["digest"])]


TAMPERINGS = {
    "UPDATE event_rows SET time_usec = time_usec + 1 WHERE seq = 4000": "event 4000 was changed",
    "UPDATE event_rows SET novel = NULL WHERE seq = 1": "event 1 was changed",
    "UPDATE event_rows SET detail = CAST(detail AS BLOB) WHERE seq = 1": "event 1 was changed",
    "DELETE FROM event_rows WHERE seq = 17": "event 17 was removed",
    "DELETE FROM event_rows WHERE seq BETWEEN 5 AND 9": "rows 5 to 9 of event_rows were removed",
    "DELETE FROM event_rows WHERE seq > 6000": "of event_rows were removed",
    "INSERT INTO event_rows(seq, kind) VALUES(99999, 3)": "event 99999 was added",
    "INSERT INTO event_rows(seq, kind) VALUES(-1, 3)": "event -1 was added",
    "UPDATE strings SET text = '/x' WHERE id = 1": "changed; it is first used by event 1",
    "UPDATE actors SET comm = 'x' WHERE id = 1": "row 1 of actors was changed",
    "UPDATE sample_rows SET rss_bytes = 1 WHERE id = 2": "sample 2 was changed",
    "DELETE FROM sample_rows WHERE id = 1": "sample 1 was removed",
    "UPDATE process_rows SET rss_bytes = 1 WHERE sample = 1": "sample 1 was changed",
    "DELETE FROM process_rows WHERE sample = 1": "sample 1 was changed",
    "INSERT INTO process_rows(sample, pid) VALUES(9999, 1)": "sample 9999 was added",
    "UPDATE output SET data = 'x'": "output 1 was changed",
    "UPDATE job SET summary = json_set(summary, '$.verdict', 'rule')": "verdict was changed",
    "UPDATE job SET summary = json_set(summary, '$.state', 'running')": "verdict was changed",
    "INSERT INTO job SELECT * FROM job": "second description",
    "DELETE FROM job": "was removed",
    "DELETE FROM chain WHERE id = 2": "broken at link 2",
    "DELETE FROM chain WHERE id = (SELECT max(id) FROM chain)": "the end is cut off",
    "DELETE FROM chain": "the end is cut off",
    "UPDATE chain SET hash = zeroblob(32) WHERE id = 2": "link 2 of the chain does not match",
    "UPDATE chain SET marks = zeroblob(length(marks))": "of the chain was changed",
    "UPDATE chain SET event_rows = 1 << 50 WHERE id = 2": "broken at link 2",
    "DROP TABLE chain": "'chain' is missing",
    "CREATE TABLE notes(text)": "the table 'notes' was added",
    "PRAGMA user_version = 1": "damaged",
}


def test_any_change_is_found_and_placed(halter, job, work):
    for script, expected in TAMPERINGS.items():
        status, said = verify(halter, altered(job["record"], work / "copy.db", script))

        assert status == 1 and expected in said, (script, said)


def test_an_index_that_hides_events_is_found(halter, job, work):
    [(sql,)] = execute(job["record"], "SELECT sql FROM sqlite_master WHERE name = 'novel_events'")
    script = f"""DROP INDEX novel_events; {sql} AND kind != 1; PRAGMA writable_schema = ON;
        UPDATE sqlite_master SET sql = '{sql}' WHERE name = 'novel_events'"""

    status, said = verify(halter, altered(job["record"], work / "copy.db", script))

    assert status == 1 and "novel_events" in said


def test_only_the_digest_gives_away_a_chain_that_was_made_again(halter, job, work):
    copy = altered(job["record"], work / "copy.db", "UPDATE job SET summary = summary || ' '")
    [(summary,)] = execute(copy, "SELECT summary FROM job")
    execute(copy, "UPDATE chain SET summary = ? WHERE final", blake2b(summary.encode()))
    execute(copy, "UPDATE chain SET hash = ? WHERE final", rehash(copy)[-1])

    assert verify(halter, copy)[0] == 0
    status, said = verify(halter, copy, "--digest", job["digest"])
    assert status == 1 and "not in the digest given" in said
    assert verify(halter, copy, "--digest", "abc")[0] == 125


def test_a_live_job_and_a_lost_one_verify_as_far_as_they_go(halter, work):
    running = halter.start_idle()
    processes.wait_for(lambda: running.events("exec"), "the exec to be recorded")

    status, said = verify(halter, running.id)
    assert (status, running.show()["digest"]) == (0, None) and "still running" in said
    assert verify(halter, running.id, "--digest", "0" * 64)[0] == 1

    processes.kill(running.supervisor_pid)
    lost = running.finish().expect("lost", 125)
    status, said = verify(halter, running.id, "--digest", lost["digest"])
    assert status == 0 and "as far as it goes" in said
    copy = altered(lost["record"], work / "copy.db", "DELETE FROM event_rows WHERE seq = 1")
    assert verify(halter, copy)[0] == 1


def test_another_job_does_not_pass_for_one_whose_record_was_replaced_or_ruined(halter):
    older, newer = (halter.run("--name build", "true").ok() for _ in range(2))

    shutil.copy(older["record"], newer["record"])
    status, said = verify(halter, newer["id"])
    assert status == 1 and f"replaced by the record of job {older['id']}" in said

    with open(newer["record"], "r+b") as record:
        record.truncate(5000)
    status, said = verify(halter, "last")
    assert status == 1 and "cut off" in said
    assert halter.call("show", "last").returncode == 125
    assert newer["id"] in halter.call("verify", "build").stderr

    latest = halter.run("--name build", "true").ok()
    assert halter.show("last")["id"] == latest["id"]


def test_the_sample_records_verify_as_their_formats_allow(halter, work):
    old, new = (shutil.copy(SAMPLES / f"format-{number}.db", work) for number in (1, 2))

    status, said = verify(halter, old)
    assert status == 1 and "no hash chain" in said
    assert verify(halter, new)[0] == 0


@pytest.mark.guest_only
def test_journald_has_the_start_the_actions_and_the_verdict_with_its_digest(halter):
    rule = "warn if open /etc/passwd"
    command = ["sh", "-c", "filecalls flood /etc/passwd 500", "\nHALTER_JOB=x", "--token=hunter2"]
    job = halter.run(f"--quiet --rule '{rule}'", *command).ok()

    def entries():
        text = processes.output("journalctl", "--output=json", f"HALTER_JOB={job['id']}")
        return json_lines(text) if "HALTER_VERDICT" in text else None

    start, *actions, verdict = processes.wait_for(entries, "the verdict in the journal")

    assert start["HALTER_EVENT"] == "start"
    assert start["HALTER_COMMAND"].endswith(r"'\nHALTER_JOB=x' '--token=***'")
    assert set(pick(actions, "HALTER_ACTION", "HALTER_RULE")) == {("warn", rule)}
    assert 100 <= len(actions) < 200
    assert pick([verdict], "HALTER_VERDICT", "HALTER_DIGEST", "HALTER_ACTIONS") == [
        ("ok", job["digest"], "500")
    ]
