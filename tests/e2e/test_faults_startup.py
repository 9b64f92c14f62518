"""Each system call and each allocation of start-up fails in turn.

By default a seeded share of them does: see docs/testing.md.
"""

import contextlib
import dataclasses
import re
from pathlib import Path

import pytest

from harness import machine, sanitizer
from harness.halter import pick
from harness.machine import AUTO, AUTO_AS_USER, NONE, on_drivers
from harness.mishaps import SWEEP, Subject, sweep
from harness.sandbox import listen_at, make_file, make_outside

SHARE = 20
# With sound arguments the kernel has no failure for these, or has done the work all the same.
INFALLIBLE = set(
    """
    arch_prctl brk close exit exit_group futex getegid geteuid getgid getpgrp getpid getppid gettid
    getrandom getuid kill munmap rseq rt_sigaction rt_sigprocmask rt_sigreturn sched_yield
    set_robust_list set_tid_address umask wait4 waitid
    """.split()
)
# These can crash or hang when an allocation of their own fails. The command still must not run.
FRAIL = re.compile(r"^scarce:.* (seccomp_\w+|__nss_\w+) ", re.M)
LIMITS = "--memory 256M --cpu 90% --pids 50 --files 64 --file-size 1M --address-space 4G"
RULE = "--rule 'deny if exec witness'"
# The start of the sentence in `enforced.degraded` that excuses a difference in a fact.
EXCUSES = {
    "memory": "memory:",
    "swap": "memory:",
    "cpu": "cpu:",
    "pids": "pids:",
    "socket": "sandbox: the host's Unix sockets",
    "Seccomp": "trace: by seccomp",
    "Seccomp_filters": "trace: by seccomp",
}

pytestmark = [
    pytest.mark.timeout(0 if SWEEP else 300),
    sanitizer.unfit("malloc is theirs, and they stop at a failure of their own calls"),
]


def limit_files():
    """Where a job's limits are, as globs."""
    if not machine.HAS_V1:
        job = f"{machine.CGROUP_ROOT}/halter.slice/*/halter-*"
        files = {"memory": "memory.max", "swap": "memory.swap.max", "cpu": "cpu.max"}
        return {name: f"{job}/{file}" for name, file in (files | {"pids": "pids.max"}).items()}
    own = machine.cgroups_of("self")
    files = {"memory": "memory.limit_in_bytes", "swap": "memory.memsw.limit_in_bytes"}
    files |= {"cpu": "cpu.cfs_quota_us", "pids": "pids.max"}
    return {
        name: f"{machine.CGROUP_ROOT}/{controller}{own[controller].rstrip('/')}/halter-*/{file}"
        for name, file in files.items()
        for controller in [file.partition(".")[0]]
    }


def facts(outcome):
    lines = (line.partition(":") for line in outcome.stdout.splitlines())
    return {name: fact.strip() for name, _, fact in lines}


def check_walls(outcome, sound):
    [result] = outcome.results
    degraded = result["enforced"]["degraded"]
    found, wanted = facts(outcome), facts(sound)

    def excused(*starts):
        return any(sentence.startswith(starts) for sentence in degraded)

    assert (result["verdict"], outcome.status) == ("ok", 0)
    for name, fact in wanted.items():
        assert found[name] == fact or excused(EXCUSES.get(name, "-")), f"{name}: {found[name]}"
    assert set(sound.said("filter")) <= set(outcome.said("filter")), "its filter is another"
    for key in ("limits", "rules", "sandbox", "net"):
        assert result[key] == sound.results[0][key], key
    assert result["events"]["exec"] > 0 or excused("trace:")
    assert Path(result["record"] or "/none").exists() or excused("record:")


def check_end(outcome, sound):
    assert outcome.results[0]["verdict"] == sound.results[0]["verdict"]
    assert outcome.status == sound.status


def check(halter, outcome, sound, check_run):
    if (outcome.said("crash") or outcome.said("hang")) and FRAIL.search(outcome.stderr):
        assert outcome.said("status") != ["0"] and not outcome.said("command")
        halter.call("ls")
        return
    outcome.assert_orderly()
    verdicts = [result["verdict"] for result in outcome.results]
    if verdicts in ([], ["error"], ["lost"]):
        assert outcome.status in (125, 126, 127)
        assert re.search(r"^halter: \S+ \S+|cannot|error", outcome.stderr, re.M), "no clear error"
        assert "(null)" not in outcome.stderr
        assert verdicts or not outcome.said("supervisor"), "no result"
        assert not outcome.said("command") or verdicts, "the command ran"
        ran = facts(outcome)
        assert ran.items() <= facts(sound).items(), "the command ran unconfined"
    else:
        check_run(outcome, sound)
    if outcome.results and outcome.results[0]["id"]:
        job = outcome.results[0]["id"]
        assert machine.job_cgroups(job) == []
    assert list(halter.state.glob("live/*")) == []
    assert list(halter.state.glob("*.db-*")) == [] or list(halter.state.glob("*.db"))


def fail_each(subject, kind, check_run):
    """Returns what a run with no fault gave."""
    subject.with_allocations = kind == "allocation"
    # The first run makes the store.
    subject.run("list")
    sound = subject.run("list")
    moments = sound.moments(until="command")
    # Before this call the dynamic loader is on its own.
    loaded = 0 if subject.with_allocations else [m.name for m in moments].index("arch_prctl")
    moments = [
        moment
        for moment in moments[loaded:]
        if (moment.name == "allocation") == subject.with_allocations
        and moment.name not in INFALLIBLE
    ]

    def attempt(moment):
        for record in subject.halter.state.glob("*.db*"):
            record.unlink()
        outcome = subject.run("fail", moment)
        try:
            check(subject.halter, outcome, sound, check_run)
        except (AssertionError, LookupError, ValueError) as error:
            subject.halter.call("ls")
            problem = repr(error).partition("\\n")[0]
            raise AssertionError(f"{outcome.said('struck')} {problem} {outcome.stderr!r}") from None
        return bool(outcome.said("struck"))

    assert len(moments) > 100
    sweep(moments, SHARE, subject.options.partition(" ")[0], attempt)
    return sound


@pytest.mark.parametrize("kind", ["call", "allocation"])
def test_a_plain_job_runs_within_its_limits_or_not_at_all(halter, kind):
    attempts = [f"{name}=limit:{files}" for name, files in limit_files().items()]
    attempts += ["denied=run:witness", "given=variable:GIVEN"]
    options = f"{LIMITS} {RULE} --user nobody --env GIVEN=yes --chdir /usr"

    found = facts(fail_each(Subject(halter, options, ["walls", *attempts]), kind, check_walls))

    assert (found["memory"], found["pids"], found["files"]) == (str(256 << 20), "50", "64 64")
    assert (found["denied"], found["folder"]) == ("refused", "/usr")
    assert found["Uid"].split() == ["65534"] * 4


@contextlib.contextmanager
def sandboxed(halter):
    work = halter.work
    for name in ("keys/secret", "secret", "kept/file", "kept-file", "../.netrc", ".git/objects/x"):
        make_file(halter, work / name)
    make_file(halter, work / ".git/HEAD", "ref: refs/heads/main\n")
    make_file(halter, work / ".git/hooks/sample")
    policy = "write = .\nwrite-git = yes\nhide = keys/secret\nhide = secret\n"
    policy += "read = kept\nread = kept-file\n"
    make_file(halter, work / "walls.conf", policy)
    outside = make_outside(halter)
    halter.environment["TOKEN"] = "secret"
    attempts = {
        "hidden": "read:secret",
        "hidden-below": "read:keys/secret",
        "home": f"read:{halter.folder}/.netrc",
        "records": f"rename:{halter.state}",
        "pinned": "rename:keys",
        "kept": "write:kept/file",
        "kept-file": "write:kept-file",
        "hook": "write:.git/hooks/sample",
        "outside": f"write:{outside}/file",
        "socket": f"connect:{outside}/socket",
        "network": "read:/proc/net/route",
        "null": "read:/dev/null",
        "token": "variable:TOKEN",
        "denied": "run:witness",
    }
    options = f"--policy walls.conf {LIMITS} {RULE}"
    if halter.driver.account.uid == 0:
        for name, files in limit_files().items():
            attempts[name] = f"limit:{files}"
            options += f" --read {files.partition('/halter')[0]}"
    words = [f"{name}={attempt}" for name, attempt in attempts.items()]

    with listen_at(outside / "socket"), open(work / "secret") as leaked:
        yield Subject(halter, options, ["walls", *words], passed_fds=(leaked.fileno(),))


# An ordinary user's sandbox differs from root's in its calls, and hardly in its allocations.
@pytest.mark.parametrize(
    "driver, kind",
    [(AUTO, "call"), (AUTO, "allocation"), (AUTO_AS_USER, "call")],
    ids=["root-call", "root-allocation", "user-call"],
)
def test_a_sandboxed_job_runs_within_its_walls_or_not_at_all(halter, kind):
    with sandboxed(halter) as subject:
        found = facts(fail_each(subject, kind, check_walls))

    assert found["descriptors"] == "0 1 2"
    assert not {"ok", "secret"} & set(found.values())
    assert (found["NoNewPrivs"], found["Seccomp"], int(found["CapEff"], 16)) == ("1", "2", 0)
    assert found.get("pids", "50") == "50"


def test_with_too_few_descriptors_a_job_runs_within_its_walls_or_not_at_all(halter):
    """Unlike one failed call, this goes on while halter reports it and cleans up."""
    verdicts = set()
    with sandboxed(halter) as subject:
        sound = subject.run("list")
        sound.stdout = re.sub("(?m)^files:.*\n", "", sound.stdout)
        for most in range(4, 64, 1 if SWEEP else 3):
            halter.driver = dataclasses.replace(AUTO, prefix=("prlimit", f"--nofile={most}"))
            outcome = subject.run("list")
            verdicts |= set(pick(outcome.results, "verdict"))
            check(halter, outcome, sound, check_walls)

    assert verdicts >= {"ok", "error"}


@on_drivers(NONE)
@pytest.mark.parametrize(
    "verdict, kind", [("timeout", "call"), ("memory", "call"), ("memory", "allocation")]
)
def test_what_the_supervisor_holds_is_held_or_the_job_does_not_run(halter, kind, verdict):
    limit = {"timeout": "--timeout 20ms --grace 0", "memory": "--memory 4M"}[verdict]
    command = ["sh", "-c", "exec hog 8 >/dev/null"]

    sound = fail_each(Subject(halter, limit, command), kind, check_end)

    assert sound.results[0]["verdict"] == verdict
