"""Mistakes on the command line are refused before anything starts."""

import json
import re

import pytest

SIZE = r"\d[KMG]"
DURATION = r"\d(ms|s|m|h)\b"
RULE = r"kill if|ACTION"


@pytest.mark.parametrize(
    "option, value, valid_form",
    [
        ("--memory", "lots", SIZE),
        ("--memory", "12X", SIZE),
        ("--memory", "-5", SIZE),
        ("--memory", "99999999999999999999T", SIZE),
        ("--swap", "1..5", SIZE),
        ("--file-size", "big", SIZE),
        ("--io-write", "fast", SIZE),
        ("--max-output", "nan", SIZE),
        ("--max-record", "huge", SIZE),
        ("--timeout", "soon", DURATION),
        ("--timeout", "5parsecs", DURATION),
        ("--grace", "inf", DURATION),
        ("--cpu-time", "1x", DURATION),
        ("--cpu", "half", r"\d%"),
        ("--pids", "many", r"\d"),
        ("--leftovers", "ignore", "keep"),
        ("--cgroup-driver", "docker", "direct"),
        ("--trace", "ptrace", "bpf"),
        ("--require", "luck", "cgroup"),
        ("--env", "NOVALUE", "="),
        ("--rule", "explode if rss > 1G", RULE),
        ("--rule", "kill if rss > plenty", f"{SIZE}|{RULE}"),
        ("--rule", "kill if mood > 5", RULE),
        ("--rule", "kill if cpu > 80% for ever", f"{DURATION}|{RULE}"),
        ("--rule", "kill when rss > 1G", RULE),
    ],
)
def test_a_bad_value_is_named_beside_a_valid_form(halter, work, option, value, valid_form):
    refused = halter.call("run", option, value, "--", "touch", "ran")

    assert (refused.returncode, refused.stdout) == (125, "")
    assert refused.stderr.startswith("halter: ")
    assert option.lstrip("-") in refused.stderr
    assert value in refused.stderr
    assert re.search(valid_form, refused.stderr.replace(value, ""))
    assert not (work / "ran").exists()
    assert halter.job_ids() == set()


@pytest.mark.parametrize(
    "arguments, named",
    [
        (["run", "--memroy", "1G", "--", "true"], "--memroy"),
        (["run", "--memory"], "--memory"),
        (["run", "--memory", "1G"], "command"),
        (["frobnicate"], "frobnicate"),
        (["ls", "--everything"], "--everything"),
    ],
)
def test_bad_usage_says_what_is_wrong(halter, arguments, named):
    refused = halter.call(*arguments)

    assert (refused.returncode, refused.stdout) == (125, "")
    assert named in refused.stderr.lower()


def test_bad_usage_is_a_result_for_a_caller_that_asked_for_one(halter):
    refused = halter.call("run", "--json", "--memory", "lots", "--", "true")
    result = json.loads(refused.stdout)

    assert (refused.returncode, result["verdict"]) == (125, "error")
    assert "lots" in result["reason"]
    halter.run("--memory lots", "true").expect("error", 125)


@pytest.mark.parametrize("size", ["512M", "1.5G", "256mb", "2GiB", "268435456"])
def test_sizes_are_powers_of_1024(halter, size):
    kibibytes = {"512M": 512 << 10, "1.5G": 1536 << 10, "2GiB": 2 << 20}.get(size, 256 << 10)

    assert halter.sh(f"--address-space {size}", "ulimit -v").ok().stdout == f"{kibibytes}\n"


@pytest.mark.parametrize("duration", ["20000ms", "30s", "5m", "1h30m", "20"])
def test_durations_take_units_or_bare_seconds(halter, duration):
    halter.run(f"--timeout {duration}", "sleep", "0.1").ok()


def test_options_after_the_separator_belong_to_the_command(halter):
    assert halter.run("", "echo", "--memory", "--", "-d").ok().stdout == "--memory -- -d\n"
