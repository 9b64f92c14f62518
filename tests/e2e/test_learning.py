"""learn and simulate."""

import json
import re
import shutil

from harness.halter import json_lines, pick
from harness.records import SAMPLES
from harness.rules import host_drivers, rules, script


def simulate(halter, *options, job="last"):
    done = halter.call("simulate", job, "--json", *options)
    return done.returncode, json_lines(done.stdout), done.stderr


def with_rules(*texts):
    return [word for text in texts for word in ("--rule", text)]


@host_drivers
def test_a_run_passes_the_policy_learned_from_it_and_a_stranger_does_not(halter, work):
    script(halter, "tool", "#!/usr/bin/env sh\nls\n")
    for name in ("a b#c", "x,{y}*'\"", "new\nline = \udcff"):
        shutil.copy("/bin/true", work / f"odd {name}")
    job = """set -e; tool; hog -s 0 60; for odd in ./odd*; do "$odd"; done
        t=$(mktemp -p .); cp /bin/true $t; chmod +x $t; $t; rm $t
        for i in $(seq 40); do sleep 0.2 & done; wait; echo | sort | uniq | wc"""
    halter.sh("--name first", job).ok()

    (work / "learned.conf").write_text(policy := halter.output("learn", "first"))

    assert policy.startswith("#") and len(policy.splitlines()) < 25
    assert re.search(r"^memory = (96|112|128)M +# seen: ", policy, re.MULTILINE)
    note = "halter: what the sandbox would hide or keep read-only is not simulated\n"
    assert simulate(halter, "--policy", "learned.conf", job="first") == (0, [], note)
    assert halter.sh("--policy learned.conf", job).ok()["actions"] == 0
    assert "denied" in halter.sh("--policy learned.conf", "id").stderr
    halter.run("--policy learned.conf", "hog", "400").expect("memory", 137)


def test_a_learned_policy_allows_moved_and_linked_programs_and_a_burst_of_threads(halter, work):
    shutil.copy("/bin/true", work / "original")
    (work / "burst.py").write_text(
        "import threading\n"
        "everyone = threading.Barrier(401, timeout=5)\n"
        "for _ in range(400): threading.Thread(target=everyone.wait).start()\n"
        "everyone.wait()\n"
    )
    job = """set -e; d=$(mktemp -dp .); cp original $d/a; mv $d $d.new; $d.new/a
        d=$(mktemp -dp .); ln original $d/b; $d/b; rm -r $d; /usr/bin/python3 burst.py"""
    halter.sh("--interval 10s", job).ok()

    (work / "learned.conf").write_text(halter.output("learn", "last"))

    assert halter.sh("--policy learned.conf", job).ok()["actions"] == 0


def test_learning_from_several_runs_covers_them_all_but_not_what_was_denied(halter):
    halter.sh("--name a --rule 'deny if exec id'", "id; ls").ok()
    halter.run("--name b", "hog", "-s", "0", "100").ok()
    halter.run("--name blind --trace none", "true").ok()

    learned = json.loads(halter.output("learn", "a", "b", "--json"))

    assert {path.rpartition("/")[2] for path in learned["allow-exec"]} == {"dash", "ls", "hog"}
    assert int(learned["memory"].removesuffix("M")) >= 150
    assert "/id was refused" in learned["notes"][0]
    assert "allow-exec" not in halter.output("learn", "a", "blind")


def test_simulation_and_a_live_run_agree(halter):
    (halter.folder / "secret").touch()
    policy = (
        "warn if open ~/secret",
        "warn if delete ./* over 2/1m",
        "deny if exec sleep over 1/1m",
        "deny if connect *:9",
        "kill if write ./stop",
    )
    job = """cat ../secret; touch a b c; rm a b c; sleep 0; sleep 0
        netcall connect stream 127.0.0.1 9; : >stop; test -z "$1" || read _ <"$1"; cat ../secret"""
    halter.shell("mkfifo never")
    free = halter.sh("", job).ok()
    live = halter.run(rules(*policy), "sh", "-c", job, "sh", "never").expect("rule", 137)
    # The record, and not the reviewer, says what ~ and ./ were.
    halter.environment["HOME"] = "/nonexistent"

    for job_id in (free["id"], live["id"]):
        status, outcomes, _ = simulate(halter, *with_rules(*policy), job=job_id)
        assert status == 1
        assert pick(outcomes, "action", "rule") == pick(live.events("action"), "action", "rule")
        assert pick(outcomes, "rule") == list(policy)
    [stop] = [event for event in live.events("open") if event["path"].endswith("/stop")]
    assert pick(outcomes[-1:], "seq", "time") == [(stop["seq"], stop["time"])]


def test_usage_is_judged_from_samples_and_from_peaks_between_them(halter):
    halter.sh("--interval 50ms", "hog -s 0 80; spin 400; sleep 0.6; true").ok()

    for options, expected_status, expected in [
        (with_rules("kill process if rss > 70M"), 1, ["kill"]),
        (with_rules("freeze if rss > 79M"), 1, ["freeze"]),
        (with_rules("kill if rss > 200M", "kill if rss > 70M for 1m"), 0, []),
        (with_rules("warn if cpu > 1% for 100ms"), 0, ["warn"]),
        (with_rules("kill if idle > 300ms"), 1, ["kill"]),
        (["--memory", "50M"], 1, ["kill"]),
        (["--cpu-time", "200ms"], 1, ["kill"]),
        (["--timeout", "500ms"], 1, ["kill"]),
        (["--pids", "1"], 1, ["deny"]),
        (["--cpu", "1%"], 0, ["throttle"]),
        (["--memory", "200M", "--timeout", "5m", "--pids", "9"], 0, []),
    ]:
        status, outcomes, _ = simulate(halter, *options)
        assert (status, pick(outcomes, "action")) == (expected_status, expected), options


def test_what_a_killed_process_went_on_to_do_does_not_count(halter):
    halter.sh("", "sh -c ': >first; cat /etc/passwd; true'; : >last").ok()
    policy = ("kill process if write first", "warn if open /etc/passwd", "warn if write last")

    assert pick(simulate(halter, *with_rules(*policy))[1], "rule") == [policy[0], policy[2]]


def test_a_rule_that_the_record_cannot_judge_is_not_passed(halter):
    halter.run("--name plain", "sleep", "0.1").ok()
    halter.run("--name blind --trace none", "true").ok()
    halter.run("--name full --max-record 1K", "filecalls", "flood", "/etc/passwd", 9000).ok()

    for job, rule, cause in [
        ("plain", "kill if files > 9", "did not measure"),
        ("plain", "freeze process if idle > 1h", "did not measure"),
        ("blind", "deny if exec curl", "not traced"),
        ("full", "kill if open /etc/shadow", "--max-record"),
    ]:
        status, _, said = simulate(halter, "--rule", rule, job=job)
        assert status == 125 and rule in said and cause in said
        assert simulate(halter, "--rule", rule, "--best-effort", job=job)[0] == 0
    assert simulate(halter, "--rule", "deny if exec curl", job="full")[0] == 0
    assert "--file-size cannot be judged" in simulate(halter, "--file-size", "1M")[2]
    assert simulate(halter)[0] == 125


def test_a_run_that_measured_files_and_idleness_can_be_judged_on_them(halter):
    measured = ("warn if files > 9999", "warn process if idle > 1h")
    running = halter.start(f"--interval 50ms {rules(*measured)}", "hold", "files", 50)
    halter.wait_for_result(running.id, lambda result: result["wall_seconds"] > 1)
    running.terminate()

    for rule in ("kill if files > 40", "kill process if files > 40", "kill process if idle > 0.3s"):
        assert simulate(halter, "--rule", rule)[0] == 1
    assert simulate(halter, *with_rules("kill if files > 90", "kill process if idle > 1m"))[0] == 0


def test_a_record_of_format_1_can_be_learned_from_and_simulated(halter, work):
    record = shutil.copy(SAMPLES / "format-1.db", work)

    assert "allow-exec = " in halter.output("learn", record)
    status, outcomes, _ = simulate(halter, "--rule", "deny if exec rm -rf", job=record)
    assert (status, pick(outcomes, "action")) == (1, ["deny"])
