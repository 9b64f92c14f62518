"""halter loads its libraries when it first needs them."""

import re

import pytest

from harness import processes

CALL = '{"tool_name": "Read", "tool_input": {}}'


def spoil(halter, soname):
    """Puts a file that is no library ahead of the real one."""
    (halter.work / soname).write_text("not a library")
    halter.environment["LD_LIBRARY_PATH"] = str(halter.work)


def test_a_start_links_only_what_every_command_needs(halter):
    linked = processes.output("sh", "-c", "ldd $(command -v halter)", **halter.spawn_options())

    assert "libjansson" in linked
    assert not re.findall("lib(?:bpf|ncurses|pcre2|proc2|seccomp|sodium|sqlite3|systemd)", linked)


@pytest.mark.parametrize(
    "options",
    ["--rule 'kill if rss > 1G'", "--cpu-time 9s", "--cgroup-driver none --memory 64M"],
)
def test_a_job_whose_walls_lack_a_library_does_not_run(halter, options):
    spoil(halter, "libproc2.so.0")

    job = halter.run(options, "echo", "ran").expect("error", 125)

    assert job.stdout == ""
    assert "cannot load libproc2.so.0" in job.stderr
    assert not list(halter.state.glob("live/*"))


@pytest.mark.both_lanes
@pytest.mark.parametrize("soname", ["libproc2.so.0", "libsystemd.so.0"])
def test_a_job_that_is_sampled_only_for_its_record_runs_and_says_what_it_lacks(halter, soname):
    spoil(halter, soname)

    job = halter.start_idle()

    assert any("cannot sample" in line for line in job.front.stderr)
    for change in (["--cpu-time", "1s"], ["--rule", "kill if rss > 1G"]):
        refused = halter.call("set", job.id, *change)
        assert (refused.returncode, soname in refused.stderr) == (125, True)
    halter.output("set", job.id, "--timeout", "1h")
    assert re.search(f"samples failed: cannot load .*{soname}", job.finish().ok().degraded)


def test_a_sandboxed_job_cannot_plant_a_library_for_its_supervisor(halter):
    halter.environment["LD_LIBRARY_PATH"] = str(halter.work)
    plant = "echo junk | tee libproc2.so.0 >libpcre2-8.so.0; echo planted; read line"
    job = halter.start_sh("--write .", plant)
    del halter.environment["LD_LIBRARY_PATH"]

    halter.output("set", job.id, "--rule", "deny if tool Bash command ~ rm")
    job.send_line()

    assert "cannot load" not in job.finish().ok().degraded


def test_a_sandboxed_job_does_not_run_while_it_could_supply_a_missing_library(halter):
    spoil(halter, "libbpf.so.1")

    job = halter.run("--sandbox", "echo", "ran").expect("error", 125)

    assert (job.stdout, "cannot load libbpf.so.1" in job.stderr) == ("", True)


def test_a_job_keeps_its_limits_without_the_library_of_records(halter):
    spoil(halter, "libsqlite3.so.0")

    job = halter.run("--timeout 100ms", "sleep", 60).expect("timeout", 124)

    assert "cannot load libsqlite3.so.0" in job.degraded


def test_a_review_names_the_library_that_it_lacks(halter):
    job = halter.run("", "true").ok()
    spoil(halter, "libsqlite3.so.0")

    shown = halter.call("show", job["id"])

    assert (shown.returncode, shown.stdout) == (125, "")
    assert "cannot load libsqlite3.so.0" in shown.stderr


def test_a_gate_that_lacks_a_library_denies(halter):
    spoil(halter, "libpcre2-8.so.0")

    judged = halter.shell(f"echo '{CALL}' | halter gate --rule 'deny if tool Bash command ~ rm'")

    assert judged.returncode == 2
    assert "cannot load libpcre2-8.so.0" in judged.stderr
