"""Verdicts, exit statuses, the result object and the options that set a job up."""

import json
import re
import signal
from datetime import datetime, timezone

import pytest

from harness.halter import MIB
from harness.machine import AUTO_AS_USER, NOBODY, every_driver, on_drivers

RESULT_KEYS = """id name parent command state verdict reason exit_code signal started wall_seconds
    cpu_seconds peak_memory_bytes peak_rss_bytes oom_kills actions events enforced digest pid
    supervisor_pid record limits rules processes cpu_percent rss_bytes""".split()


def run_json(halter, *arguments):
    done = halter.call("run", "--json", *arguments)
    return done.returncode, json.loads(done.stdout)


@pytest.mark.both_lanes
@every_driver
def test_a_job_with_every_headline_option_runs_and_leaves_nothing(halter, driver):
    options = "--memory 256M --cpu 50% --pids 100 --timeout 30s --rule 'kill if rss > 200M'"
    job = halter.run(options, "echo", "hello").ok()

    assert job.stdout == "hello\n"
    assert job["enforced"]["cgroup"] == driver.cgroup
    assert job["enforced"]["trace"] == "bpf"
    if driver.sampled:
        assert job.degraded
        assert re.fullmatch(r"halter: [^\n]+\n", job.stderr)
    else:
        assert (job.degraded, job.stderr) == ("", "")
    job.assert_nothing_left()


def test_the_result_describes_the_job(halter):
    before = datetime.now(timezone.utc).timestamp()
    job = halter.sh("--name build", "echo $$; spin 200").ok()

    assert set(RESULT_KEYS) <= set(job.result)
    assert re.fullmatch("[0-9a-z]{8}", job["id"])
    assert (job["name"], job["parent"], job["state"]) == ("build", None, "finished")
    assert job["command"] == ["sh", "-c", "echo $$; spin 200"]
    assert (job["exit_code"], job["signal"], job["pid"]) == (0, None, int(job.stdout))
    assert (job["oom_kills"] or 0, job["actions"]) == (0, 0)
    assert re.fullmatch("[0-9a-f]{64}", job["digest"])
    assert job["record"] == f"{halter.state}/{job['id']}.db"
    assert job["enforced"]["isolation"] == "none"
    assert job["wall_seconds"] >= 0.2
    assert before - 1 <= datetime.fromisoformat(job["started"]).timestamp() <= before + 30
    assert job["reason"]


def test_show_gives_the_same_object_as_the_result_file(halter):
    job = halter.sh("--memory 1G --rule 'kill if rss > 1G'", "exit 3")

    assert halter.show(job["id"]) == job.result


@pytest.mark.parametrize("status", [1, 42, 124, 125, 127, 137, 255])
def test_a_failing_command_keeps_its_own_status(halter, status):
    job = halter.sh("", f"exit {status}").expect("failed", status)

    assert (job["exit_code"], job["signal"], job.stderr) == (status, None, "")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGSEGV, signal.SIGINT])
def test_a_signal_that_halter_did_not_send_is_signaled(halter, number):
    job = halter.sh("--memory 1G", f"ulimit -c 0; kill -{number:d} $$")

    job.expect("signaled", 128 + number)
    assert (job["exit_code"], job["signal"]) == (None, number)


@every_driver
def test_a_missing_command_is_127(halter):
    job = halter.run("", "no-such-program").expect("error", 127)

    assert re.search("^halter: .*no-such-program", job.stderr, re.MULTILINE)
    if job["id"]:
        job.assert_nothing_left()


@pytest.mark.parametrize("command", ["./data", "./folder"])
def test_a_command_that_cannot_be_executed_is_126(halter, work, command):
    (work / "data").write_text("echo no\n")
    (work / "folder").mkdir()

    assert command in halter.run("", command).expect("error", 126).stderr


def test_a_result_file_that_cannot_be_written_stops_the_job_from_starting(halter, work):
    refused = halter.call("run", "--result", "missing/result.json", "--", "touch", "ran")

    assert refused.returncode == 125
    assert "missing/result.json" in refused.stderr
    assert not (work / "ran").exists()


def test_json_captures_both_streams(halter):
    status, result = run_json(halter, "--", "sh", "-c", "echo out; echo err >&2; exit 4")

    assert (status, result["verdict"], result["exit_code"]) == (4, "failed", 4)
    assert (result["stdout"], result["stderr"], result["truncated"]) == ("out\n", "err\n", False)


def test_json_reports_a_missing_command(halter):
    status, result = run_json(halter, "--", "no-such-program")

    assert (status, result["verdict"]) == (127, "error")


def test_json_keeps_every_byte_of_the_output(halter):
    _, result = run_json(halter, "--", "printf", r"é\0\377\033")

    assert result["stdout"] == "é\0\uefff\x1b"


def test_max_output_keeps_the_start_of_each_stream(halter):
    script = "seq 1000000; seq 3 >&2"
    status, result = run_json(halter, "--max-output", "1K", "--", "sh", "-c", script)

    assert (status, result["truncated"], result["stderr"]) == (0, True, "1\n2\n3\n")
    assert result["stdout"] == "".join(f"{n}\n" for n in range(1, 1000))[:1024]


def test_captured_output_is_bounded_by_default(halter):
    status, result = run_json(halter, "--", "sh", "-c", "yes | head -c 20M")

    assert (status, len(result["stdout"]), result["truncated"]) == (0, 16 * MIB, True)


def test_max_output_also_cuts_output_that_passes_through(halter):
    assert halter.sh("--max-output 1K", "yes | head -c 1M").ok().stdout == "y\n" * 512


def test_quiet_silences_all_but_errors(halter):
    noisy = "--cgroup-driver none --memory 1G --timeout 200ms"

    assert halter.run(noisy, "sleep", "99").stderr.startswith("halter: ")
    assert halter.run(f"{noisy} --quiet", "sleep", "99").expect("timeout", 124).stderr == ""
    assert "no-such-program" in halter.run("--quiet", "no-such-program").stderr


def test_chdir_and_env_apply_to_the_command(halter, work):
    (work / "inner").mkdir()
    options = "--chdir inner --env 'A=x y' --env B=1=2 --env TERM=dumb --env EMPTY="
    job = halter.sh(options, 'pwd -P; echo "$A|$B|$TERM|${EMPTY-unset}"').ok()

    assert job.stdout == f"{work}/inner\nx y|1=2|dumb|\n"


@pytest.mark.parametrize("option, value", [("--chdir", "/no/such/folder"), ("--user", "no-one")])
def test_a_setting_that_cannot_be_applied_is_an_error(halter, option, value):
    job = halter.run(f"{option} {value}", "echo", "ran").expect("error", 125)

    assert job.stdout == ""
    assert value in job.stderr


@pytest.mark.both_lanes
def test_user_drops_every_id_and_is_still_traced(halter):
    job = halter.sh("--user nobody", "id -u; id -ru; id -G", extra_groups=[4]).ok()

    assert job.stdout.split() == [str(NOBODY.uid)] * 3
    assert len(job.events("exec", comm="id")) == 3


@on_drivers(AUTO_AS_USER)
def test_an_ordinary_user_cannot_run_as_another(halter):
    assert halter.run("--user root", "id").expect("error", 125).stdout == ""
