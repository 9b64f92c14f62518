"""Inside a default container: no writable cgroup, no eBPF, few capabilities, a seccomp profile."""

import json
from pathlib import Path

import pytest

from harness.halter import pick
from harness.machine import AUTO, AUTO_AS_USER, on_drivers
from harness.rules import rules

pytest.register_assert_rewrite(
    *(f"test_{name}" for name in "control detached killing limits memory terminal".split()),
    *(f"test_{name}" for name in "rules_holding rules_metrics top_acting transparency".split()),
)

# Importing a test runs it here too. With a mark for drivers, it gets the one that halter picks.
# flake8: noqa: E402, F401
from test_control import test_set_adds_a_memory_limit
from test_detached import test_detaching_returns_the_id_while_the_job_runs_on
from test_killing import (
    test_a_daemon_left_behind_is_ended_and_the_record_says_so,
    test_a_fork_loop_is_ended,
    test_a_process_that_keeps_changing_its_pid_is_caught,
    test_killing_the_supervisor_kills_the_job,
    test_sigkill_follows_for_a_tree_that_ignores_sigterm,
)
from test_limits import (
    test_cpu_throttles_the_whole_job_and_does_not_kill,
    test_cpu_time_counts_children_that_have_exited,
    test_without_a_cgroup_pids_kills_the_newest_processes,
)
from test_memory import (
    test_a_job_over_its_memory_is_killed_and_its_name_is_free_again,
    test_pages_shared_between_forks_count_once,
)
from test_rules_holding import test_freezing_a_process_leaves_its_parent_running
from test_rules_metrics import test_an_agent_outlives_a_hog_a_spinner_and_a_forced_push
from test_top_acting import test_a_kill_needs_a_yes, top

both_accounts = on_drivers(AUTO, AUTO_AS_USER)


def test_this_container_has_no_privilege(halter):
    status = Path("/proc/self/status").read_text()
    job = halter.run("", "true").ok()

    assert "CapEff:\t00000000800405fb\n" in status and "Seccomp:\t2\n" in status
    assert pick([job["enforced"]], "cgroup", "trace") == [("none", "none")]


@on_drivers(AUTO_AS_USER)
def test_doctor_names_the_containers_flags(halter):
    report = json.loads(halter.output("doctor", "--json"))
    remedies = {check["name"]: check["remedy"] for check in report["checks"]}

    assert report["container"] == "podman"
    for name in ("cgroup", "memory", "cpu", "pids", "io"):
        assert "--security-opt unmask=/sys/fs/cgroup" in remedies[name]
    assert "--volume /run/halter:/run/halter" in remedies["trace"]


@both_accounts
def test_a_sandbox_is_refused_with_the_flags_that_allow_it(halter):
    job = halter.run("--sandbox", "echo", "ran").expect("error", 125)

    assert job.stdout == "" and "--security-opt 'unmask=/proc/*'" in job.stderr


@both_accounts
def test_a_rule_on_events_gets_a_trace_through_seccomp(halter, work):
    script = "echo >a; mv a b; rm b; bash -c ': >/dev/tcp/127.0.0.1/9'; : >trap; sleep 99"

    job = halter.sh(rules("kill if write ./trap"), script).expect("rule", 137)

    events = job.events()
    paths = {(event["kind"], event.get("path")) for event in events}
    assert job["enforced"]["trace"] == "seccomp"
    assert paths >= {("exec", "/usr/bin/mv"), ("open", f"{work}/a"), ("rename", f"{work}/a")}
    assert ("delete", f"{work}/b") in paths
    assert ("127.0.0.1", 9) in [(event.get("address"), event.get("port")) for event in events]
    job.assert_nothing_left()


def test_a_filter_that_could_not_see_another_users_calls_is_refused(halter):
    job = halter.run(f"--user nobody {rules('deny if exec uname')}", "true").expect("error", 125)

    assert "--cap-add SYS_PTRACE" in job.stderr


def test_io_is_held_by_the_sampler(halter):
    job = halter.run("--io-write 4M --interval 100ms", "disk", "write", "data", 16).ok()

    assert job["wall_seconds"] > 2
    assert "sampling:" not in job.degraded


def test_io_that_root_may_not_see_is_said_to_be_missed(halter, work):
    work.chmod(0o777)

    job = halter.run("--user nobody --io-write 4M", "disk", "write", "data", 16).ok()

    assert "CAP_SYS_PTRACE" in job.degraded and "CAP_SYS_PTRACE" in job.stderr


def test_memory_is_held_for_another_user(halter):
    halter.run("--user nobody --memory 32M", "hog", 100).expect("memory", 137)
