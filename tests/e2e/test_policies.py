"""Policy files: where they are found, how they combine, and what a mistake in one says."""

import json
import re
import shutil
from pathlib import Path

import pytest

from harness.halter import MIB, pick

MONITOR = ["kill if cpu > 80%", "kill if rss > 512M"]
CLEAN = """\
[job]
name = build
memory = 64M
cpu-time = 30s
rule = kill process if rss > 32M
rule = deny if exec git push {-f,--force*}
"""
VARIANTS = {
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "no-final-newline": CLEAN.rstrip().encode(),
    "no-section": CLEAN.replace("[job]\n", "").encode(),
    "key-case": re.sub(r"(?m)^\S+", lambda key: key[0].upper(), CLEAN).encode(),
    "underscores": CLEAN.replace("cpu-time", "cpu_time").encode(),
    "indented": re.sub(r"(?m)^(?=\w)", "\t  ", CLEAN).encode(),
    "tight": CLEAN.replace(" = ", "=").encode(),
    "comments": ("# limits\n\n" + CLEAN.replace("\n", "  # why\n")).encode(),
    "double-quoted": re.sub(r"= (.*)", r'= "\1"', CLEAN).encode(),
    "single-quoted": re.sub(r"= (.*)", r"= '\1'", CLEAN).encode(),
}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def policy(halter, *arguments):
    return json.loads(halter.output("policy", *arguments, "--json"))


def refusal(halter, *arguments):
    done = halter.call("policy", *arguments)
    assert (done.returncode, done.stdout) == (125, ""), done
    return done.stderr


@pytest.fixture
def config(halter):
    return halter.folder / ".config/halter"


def test_a_policy_file_sets_a_jobs_options(halter, work):
    write(work / "build.conf", CLEAN + "env = GREETING=a=b c\n")

    job = halter.sh("--policy build.conf", 'echo "$GREETING"; hog 48 >/dev/null; echo $?').ok()

    assert (job["name"], job.stdout) == ("build", "a=b c\n137\n")
    assert job["limits"] == {"memory": 64 * MIB, "cpu-time": 30}
    assert pick(job.events("action"), "rule") == ["kill process if rss > 32M"]


def test_monitor_is_two_rules_and_nothing_else(halter):
    job = halter.run("--policy monitor", "hog", "-p", 2, 600).expect("rule", 137)

    assert policy(halter, "monitor") == {"rule": MONITOR}
    assert pick(job.events("action"), "rule") == [MONITOR[1]]
    assert job["enforced"]["isolation"] == "none"


def test_printing_a_policy_runs_and_records_nothing(halter, work):
    write(work / "a.conf", CLEAN + "result = result.json\n")

    assert re.search(r"(?m)^name = build$", halter.output("policy", "a.conf"))
    assert halter.job_ids() == set() and not (work / "result.json").exists()


def test_a_printed_policy_reads_back_the_same(halter, work):
    awkward = ["--env", "A=x # y", "--env", 'B="quoted" ', "--env", "C=a ; b", "--name", "'n'"]
    awkward += ["--rule", r"warn if open './two words' \#*", "--allow-exec", "git", "--quiet"]
    given = ["monitor", "--memory", "1.5G", "--timeout", "1h30m", *awkward]

    write(work / "printed.conf", halter.output("policy", *given))
    again = policy(halter, "printed.conf")

    assert again == policy(halter, *given)
    assert again["env"] == ["A=x # y", 'B="quoted" ', "C=a ; b"]
    assert (again["name"], again["allow-exec"]) == ("'n'", ["git"])


def test_later_settings_win_and_repeating_ones_add_up(halter, work):
    write(work / "base.conf", "pids = 1\nfiles = 1\nname = base\nrule = warn if rss > 1G\n")
    write(work / "a.conf", "pids = 2\npolicy = base.conf\nfiles = 2\nrule = warn if rss > 2G\n")
    write(work / "b.conf", "name = b\n")

    assert policy(halter, "--policy", "a.conf", "--policy", "b.conf") == {
        "pids": "1",
        "files": "2",
        "name": "b",
        "rule": ["warn if rss > 1G", "warn if rss > 2G"],
    }


@pytest.mark.parametrize("options", ["--pids 50 --policy a.conf", "--policy a.conf --pids 50"])
def test_flags_win_wherever_the_policy_stands(halter, work, options):
    write(work / "a.conf", "pids = 9\nfiles = 40\nrule = warn if rss > 1G\n")

    job = halter.run(f"--rule 'warn if rss > 2G' {options}", "true").ok()

    assert job["limits"] == {"pids": 50, "files": 40}
    assert sorted(job["rules"]) == ["warn if rss > 1G", "warn if rss > 2G"]


def test_an_include_is_relative_to_the_file_that_names_it(halter, work):
    write(work / "team/a.conf", "policy = b.conf\n")
    write(work / "team/b.conf", "name = beside\n")
    write(work / "b.conf", "name = here\n")

    assert policy(halter, "team/a.conf") == {"name": "beside"}


def test_a_name_is_looked_up_in_the_users_folder_and_never_the_current_one(halter, work, config):
    write(config / "mine.conf", "name = home\n")
    write(work / "xdg/halter/mine.conf", "name = xdg\n")
    for name in ("mine", "mine.conf"):
        write(work / name, "name = here\n")

    assert policy(halter, "mine") == {"name": "home"}
    assert policy(halter, "./mine") == {"name": "here"}
    halter.environment["XDG_CONFIG_HOME"] = str(work / "xdg")
    assert policy(halter, "mine") == {"name": "xdg"}


@pytest.mark.guest_only
def test_the_users_folder_comes_before_the_systems_and_that_before_stock(halter, config):
    system = Path("/etc/halter")
    try:
        write(system / "monitor.conf", "name = system\n")
        assert policy(halter, "monitor") == {"name": "system"}
        write(config / "monitor.conf", "name = user\n")
        assert policy(halter, "monitor") == {"name": "user"}
    finally:
        shutil.rmtree(system)


def test_a_policy_can_extend_the_stock_one_of_its_name(halter, config):
    write(config / "monitor.conf", "policy = monitor\nrule = warn if rss > 256M\n")

    assert policy(halter, "monitor") == {"rule": [*MONITOR, "warn if rss > 256M"]}


def test_a_cycle_is_an_error(halter, work, config):
    write(config / "a.conf", "policy = b\n")
    write(config / "b.conf", "\npolicy = a\n")
    write(work / "self.conf", "policy = ./link.conf\n")
    (work / "link.conf").symlink_to("self.conf")

    assert re.match(r"halter: \S*b\.conf:2: .*cycle", refusal(halter, "a"))
    assert "cycle" in refusal(halter, "self.conf")


def test_two_includes_of_one_file_are_no_cycle(halter, work):
    write(work / "top.conf", "policy = left.conf\npolicy = right.conf\n")
    for name in ("left.conf", "right.conf"):
        write(work / name, "policy = base.conf\n")
    write(work / "base.conf", "name = base\n")

    assert policy(halter, "top.conf") == {"name": "base"}


@pytest.mark.parametrize(
    "line, hint",
    [
        ("memroy = 1G", "memory"),
        ("timout = 5s", "timeout"),
        ("rules = kill if rss > 1G", r"\brule\b"),
        ("[jbo]", "job"),
        ("rule = kil if rss > 1G", "kill"),
        ("rule = kill if thraeds > 5", "threads"),
        ("rule = deny if exce git", "exec"),
        ("leftovers = kepe", "keep"),
        ("policy = monitr", "monitor"),
        ("policy = absent.conf", "absent.conf"),
        ("memory = lots", "lots"),
        ("memory =", "memory"),
        ("memory 1G", "="),
    ],
)
def test_a_mistake_is_reported_with_its_place_and_the_nearest_word(halter, work, line, hint):
    write(work / "outer.conf", "policy = inner.conf\n")
    write(work / "inner.conf", f"# a comment\n\npids = 9\n{line}\n")

    job = halter.run("--policy outer.conf", "echo", "ran").expect("error", 125)

    assert job.stdout == ""
    assert re.match(rf"halter: \S*inner\.conf:4: .*{hint}", job.stderr)


def test_a_policy_that_cannot_be_read_is_named(halter, work):
    (work / "folder.conf").mkdir()
    (work / "binary.conf").write_bytes(b"pids = 9\0\nmemory = 1G\n")

    for name in ("absent", "absent.conf", "folder.conf", "binary.conf"):
        assert name in refusal(halter, name)
    assert "monitor" in refusal(halter, "monitr")


def test_a_match_section_sets_no_job_options_and_is_checked(halter, work):
    write(work / "good.conf", "pids = 9\n[match]\nexe = node\nargs = *claude*\nuser = daemon\n")
    write(work / "bad.conf", "[match]\nagrs = *claude*\n")

    assert halter.run("--policy good.conf", "id", "-u").ok().stdout == "0\n"
    assert re.match(r"halter: \S*bad\.conf:2: .*args", refusal(halter, "bad.conf"))


def test_a_long_line_is_read_whole(halter, work):
    rule = "warn if open " + " ".join(f"/srv/folder-{number}/**" for number in range(40))
    write(work / "long.conf", f"rule = {rule}\n")

    assert policy(halter, "long.conf") == {"rule": [rule]}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_file_reads_the_same_however_it_was_saved(halter, work, variant):
    write(work / "clean.conf", CLEAN)
    (work / "variant.conf").write_bytes(VARIANTS[variant])

    read = policy(halter, "variant.conf")

    assert read == policy(halter, "clean.conf")
    assert set(read) == {"name", "memory", "cpu-time", "rule"}


def test_an_empty_file_is_not_taken_for_a_policy_without_limits(halter, work):
    (work / "saved.conf").touch()

    job = halter.run("--policy saved.conf", "echo", "ran").expect("error", 125)

    assert job.stdout == ""
    assert "saved.conf is an empty file" in job.stderr
