"""Rules on what a job or a process uses."""

import pytest

from harness import processes
from harness.halter import pick
from harness.machine import every_driver
from harness.rules import actions, host_drivers, notices, rules, stand_in, wait_for_action

# The rule's condition, and a command that meets it and then holds on.
EXCESSES = {
    "rss": ("rss > 32M", "hog 64"),
    "memory": ("memory > 32M", "hog 64"),
    "processes": ("processes > 5", "forks sleepers 10"),
    "threads": ("threads > 10", "hold threads 20"),
    "files": ("files > 40", "hold files 60"),
    "written": ("written > 4M", "disk write data 300"),
    "cpu": ("cpu > 10%", "spin 60000"),
    "idle": ("idle > 500ms", "sleep 60"),
}


@every_driver
def test_an_agent_outlives_a_hog_a_spinner_and_a_forced_push(halter, work):
    stand_in(halter, "git")
    steps = {
        "hog": ("kill process if rss > 32M", "hog 64"),
        "spin": ("kill process if cpu > 8% for 2s", "spin 60000"),
        "git": ("deny if exec git push {-f,--force*,+*}", "git push --force"),
    }
    texts = [rule for rule, _ in steps.values()]
    agent = "".join(f"{run} >/dev/null 2>{name}; echo $?; " for name, (_, run) in steps.items())

    job = halter.sh(rules(*texts), agent + "git push").ok()

    assert job.stdout == "137\n137\n137\nran push\n"
    events = job.events("action")
    assert pick(events, "action", "rule") == list(zip(["kill", "kill", "deny"], texts))
    assert pick(events[:2], "comm") == ["hog", "spin"]
    for (name, (rule, _)), event in zip(steps.items(), events):
        [line] = notices((work / name).read_text())
        assert rule in line and event["reason"] in line
        assert rule not in job.stderr
    job.assert_nothing_left()


@pytest.mark.parametrize("metric", EXCESSES)
def test_each_metric_can_end_the_job(halter, metric):
    condition, command = EXCESSES[metric]
    rule = f"kill if {condition}"

    job = halter.run(f"--timeout 20s {rules(rule)}", *command.split()).expect("rule", 137)

    assert pick(job.events("action"), "action", "rule", "pid", "comm") == [
        ("kill", rule, None, None)
    ]
    assert rule in job.stderr and rule in job["reason"]
    assert (job["signal"], job["actions"], job["rules"]) == (9, 1, [rule])


@pytest.mark.parametrize("metric", ["rss", "processes", "threads", "files", "written", "cpu"])
def test_each_metric_can_end_one_process(halter, metric):
    condition, command = EXCESSES[metric]
    rule = f"kill process if {condition}"

    job = halter.sh(f"--timeout 20s {rules(rule)}", f"{command} >/dev/null; echo $?").ok()

    assert job.stdout == "137\n"
    assert pick(job.events("action"), "rule", "comm") == [(rule, command.split()[0])]


def test_a_job_under_every_threshold_is_left_alone(halter):
    texts = [f"kill if {EXCESSES[name][0]}" for name in EXCESSES if name not in ("cpu", "idle")]

    job = halter.sh(rules(*texts, "kill if cpu > 80%", "kill if idle > 10s"), "hog -s 1 8").ok()

    assert (job["actions"], job.stderr) == (0, "")


@pytest.mark.guest_only
def test_a_job_that_stalls_on_swap_shows_pressure(halter):
    options = "--memory 16M --swap 512M --timeout 60s " + rules("kill if pressure > 1%")

    job = halter.sh(options, "while :; do hog -s 0 64; done").expect("rule", 137)

    assert pick(job.events("action"), "rule") == ["kill if pressure > 1%"]


def test_written_leaves_out_pipes(halter):
    job = halter.sh(rules("kill if written > 4M"), "head -c 32M /dev/zero | wc -c; sleep 1").ok()

    assert (job.stdout, job["actions"]) == (f"{32 << 20}\n", 0)


def test_a_jobs_writes_include_those_of_children_that_have_gone(halter):
    loop = "for i in $(seq 200); do disk write $i 1; done"

    halter.sh(rules("kill if written > 6M"), loop).expect("rule", 137)


def test_a_parent_is_not_charged_with_its_childrens_writes(halter):
    loop = "for i in 1 2 3 4 5; do disk write $i 2; done; sleep 1"

    assert halter.sh(rules("kill process if written > 6M"), loop).ok()["actions"] == 0


def test_a_process_rule_does_not_add_processes_up(halter):
    job = halter.sh(
        rules("kill process if rss > 32M", "warn if rss > 32M"), "hog -s 1 24 & hog -s 1 24; wait"
    )

    assert actions(job.ok()) == ["warn"]


def test_activity_keeps_a_job_from_being_idle(halter):
    loop = "for i in 1 2 3 4 5 6 7 8; do sleep 0.2; done"

    assert halter.sh(rules("kill if idle > 1s"), loop).ok()["actions"] == 0


@host_drivers
def test_killing_a_process_takes_its_descendants_and_spares_its_siblings(halter):
    offender = "sh -c 'setsid sleep 99 & exec hog 64' >/dev/null"
    running = halter.start_sh(
        rules("kill process if rss > 32M"), f"hog 1 >/dev/null & {offender}; echo $?; read _; true"
    )

    def names():
        return sorted(p.comm for p in processes.survivors() if "halter" not in p.comm)

    assert running.first_line == "137"
    processes.wait_for(lambda: names() == ["hog", "sh"], "only the shell and the sibling to remain")
    running.finish().ok()


@pytest.mark.parametrize("command", ["exec hog 64", "hog 64; exit $?"], ids=["itself", "passed-on"])
def test_a_process_kill_that_ends_the_command_is_the_verdict(halter, command):
    rule = "kill process if rss > 32M"

    assert rule in halter.sh(rules(rule), command).expect("rule", 137)["reason"]


def test_the_command_keeps_its_own_status_after_a_child_was_killed(halter):
    job = halter.sh(rules("kill process if rss > 32M"), "hog 64; exit 3").expect("failed", 3)

    assert actions(job) == ["kill"]


def test_a_rule_kill_gives_no_grace(halter):
    options = "--grace 60s " + rules("kill if idle > 500ms")

    job = halter.run(options, "signals").expect("rule", 137)

    assert (job.stdout, job["signal"]) == ("ready\n", 9)


def test_a_rule_fires_once_and_again_only_after_the_value_has_fallen(halter):
    steps = "hog -s 1 64; sleep 1.5; hog -s 1 64"

    job = halter.sh(rules("warn if rss > 32M"), steps).ok()

    assert actions(job) == ["warn", "warn"]
    assert len(notices(job.stderr)) == 2


def test_rules_stack_into_an_escalation(halter):
    running = halter.start(
        rules(
            "warn if rss > 16M",
            "throttle if rss > 16M for 400ms",
            "freeze if rss > 16M for 800ms",
            "kill if rss > 16M for 2s",
        ),
        "hog",
        32,
    )

    wait_for_action(running, "kill")
    job = running.finish().expect("rule", 137)

    assert actions(job) == ["warn", "throttle", "freeze", "kill"]
    assert job["actions"] == 4
    job.assert_nothing_left()


def test_a_process_that_waits_for_its_child_is_not_the_idle_one(halter):
    job = halter.sh(rules("kill process if idle > 300ms"), "sleep 60; echo $?").ok()

    assert job.stdout == "137\n"
