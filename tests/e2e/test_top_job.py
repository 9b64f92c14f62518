"""The dashboard's view of one job."""

import contextlib
import json
import os
import re
import signal
import socket
import sqlite3

import pytest

from harness.dashboard import Dashboard

LONG_AGO = "2020-01-01T00:00:00.000000Z"


@pytest.fixture
def top(terminal):
    return Dashboard(terminal)


def test_the_tree_has_command_lines_and_processes_too_short_for_any_sample(halter, top):
    script = "env true brief; sh -c 'exit 3'; sh -c 'hog -f 1 20; :' inner; :"
    job = halter.start_sh("--interval 100ms", script)

    top.open(f"top {job.id}", (120, 40))

    top.expect_order(
        rf"{job.pid} .* sh -c 'env true",
        r"├ sh -c 'hog -f 1 20; :' inner",
        r"% +2[\d.]+M .*│ └ hog -f 1 20",
        "│   └ hog -f 1 20",
    )
    top.expect(r"exit 3 +[├└] sh -c 'exit 3'")
    top.expect(r"exit 0 +[├└] true brief")
    top.type("/inner\rn\r")
    top.expect(rf"PARENT +{job.pid}")


def test_the_feed_folds_noise_until_it_is_asked_for(halter, top):
    job = halter.start_sh("", "cat /etc/passwd >/dev/null; echo up; read _")
    top.open(f"top {job.id}", (120, 50))

    top.type("2m")

    assert "libc.so" not in top.expect(r"cat /etc/passwd +\+\d+ folded(.*\n)+.*open +/etc/passwd")
    top.type("u")
    top.expect(r"open +/.*libc\.so")
    top.type("u\\libc")
    assert "passwd" not in top.expect(r"filter: libc .*\n.*\n(.*libc.*\n)+\n").split("Events")[1]


def test_files_and_destinations_are_counted(halter, top, work):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        call = f"connect stream 127.0.0.1 {port}"
        script = f": >a; : >a; : >b; rm b; rm -f c; : >d; mv d e; netcall {call} {call}; read _"
        job = halter.start_sh("", script)
        top.open(f"top {job.id}", (120, 30))

        top.type("3")
        screen = top.expect_order(
            f"moved in +{work}/e", f" 2 rm +deleted +{work}/b", f" 2 sh +written +{work}/a"
        )
        assert f"{work}/c" not in screen
        top.press("Tab")
        top.expect(rf" 2 netcall +ok +tcp 127\.0\.0\.1:{port}")


def test_each_rule_says_how_near_it_is(halter, top):
    rules = [
        "kill process if rss > 100M",
        "kill if rss > 10M for 1h",
        "freeze if write ./w* over 10/1h",
        "deny if exec true over 8/1h",
        "deny if exec rm",
    ]
    options = " ".join(f"--rule '{rule}'" for rule in rules)
    script = ": >w1; : >w2; : >w3; /bin/true; /bin/true; rm w1; rm w2; exec hog 50"
    job = halter.start_sh(f"--pids 10 --interval 100ms {options}", script)

    top.open(f"top {job.id}", (200, 60))

    top.expect(r"--pids 10 +0 \[█+·+ 1/10\]")
    top.expect(rf"rss > 100M +0 \[█+[· ]*5[\d.]+M/100M\] pid {job.pid}")
    top.expect(r"for 1h +0 \[█+5[\d.]+M/10M\] [\d.]+m?s of 1h")
    top.expect(r"over 10/1h +0 \[█+·+ 3/10\]")
    top.expect(r"over 8/1h +0 \[█+·+ 2/8\]")
    top.expect("deny if exec rm +2 ")


def test_of_many_rules_a_sample_keeps_the_nearest(halter):
    rules = " ".join(f"--rule 'warn if processes > {count}'" for count in range(200, 1, -1))
    job = halter.start_idle(rules)
    halter.wait_for_result(job.id, lambda result: result["processes"])
    job.finish().ok()

    with contextlib.closing(sqlite3.connect(halter.state / f"{job.id}.db")) as record:
        [[text]] = record.execute("SELECT detail FROM sample_rows WHERE processes = 1 LIMIT 1")

    detail = json.loads(text)
    assert (detail["rules"], len(detail["gauges"]), detail["omitted"]) == (199, 32, 167)
    assert detail["gauges"][0] == [198, "processes", 1, 2]


def test_the_charts_have_the_limits_and_the_actions(halter, top):
    options = "--memory 100M --cpu 70% --interval 100ms --rule 'warn if rss > 50M'"
    job = halter.start(options, "hog", "60")

    top.open(f"top {job.id}", (80, 24))

    top.expect(r"CPU .*limit 70% .* RSS 6[\d.]+M +limit 100M +rule 50M")
    top.expect(r"^ +70% .*─{9} +100M ─{20}")
    top.expect(r" 50M .*[▁-█].*╌")
    top.expect(r"0s ·*W·+\S+ +0s ·*W·")


def test_an_untraced_job_says_so_and_still_has_its_processes(halter, top):
    job = halter.start_idle("--trace none")

    top.open(f"top {job.id}")

    assert re.search(rf"{job.pid} .*filecalls", top.expect("1 live"))
    top.expect("This job is not traced")


def test_a_record_with_gaps_does_not_pass_for_whole(halter):
    script = "i=0; while [ $i -lt 40000 ]; do : >f$((i % 9)); i=$((i + 1)); done"
    whole, cut = halter.sh("", ": >f").ok(), halter.sh("--max-record 1M", script).ok()

    screen = halter.output("replay", cut["id"])

    assert re.findall(r"(\w+) +incomplete", screen) == ["Events", "Files", "Network"]
    assert " weakened " in screen
    assert "incomplete" not in halter.output("replay", whole["id"])


def test_a_live_jobs_clock_does_not_run_while_the_host_sleeps(halter):
    job = halter.start_idle("--timeout 1h")
    halter.wait_for_result(job.id, lambda result: result["processes"])
    with contextlib.closing(sqlite3.connect(halter.state / f"{job.id}.db")) as record:
        # With the lock held, the supervisor is not stopped in the middle of a write.
        record.execute("UPDATE job SET summary = json_set(summary, '$.started', ?)", [LONG_AGO])
        os.kill(job.supervisor_pid, signal.SIGSTOP)
        record.commit()

    screen = halter.output("top", job.id)
    os.kill(job.supervisor_pid, signal.SIGCONT)

    assert re.search(r"left 59m\d+s", screen)


def test_a_path_that_loses_its_start_does_not_look_like_one_in_the_home(halter):
    job = halter.sh("", f"mkdir {'d' * 99}; : >{'d' * 99}/key").ok()

    assert re.search("written +…d+/key", halter.output("replay", job["id"]))
