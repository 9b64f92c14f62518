"""What must not reach the disk."""

from harness import processes
from harness.halter import pick
from harness.records import stored_bytes
from harness.rules import rules

SECRET = "hunter2"
WORDS = [
    f"--password={SECRET}",
    "--token",
    SECRET,
    f"Authorization: Bearer {SECRET}",
    f"https://me:{SECRET}@host.example/x",
]
MASKED = [word.replace(SECRET, "***") for word in WORDS]


def test_neither_credentials_nor_the_environment_are_stored(halter):
    halter.environment["INHERITED"] = SECRET
    options = f"--env GIVEN={SECRET} " + rules(f"deny if exec sleep --password={SECRET}")
    script = f'/bin/true "$@"; API_KEY={SECRET} sleep "$@"'

    job_id = halter.detach(options, "sh", "-c", script, "sh", *WORDS)
    result = halter.wait_until_finished(job_id)

    assert result["verdict"] == "rule"
    assert result["command"][2:] == [script.replace(SECRET, "***"), "sh", *MASKED]
    [ran] = halter.events(job_id, "exec", comm="true")
    assert (ran["argv"][1:], ran["masked"]) == (MASKED, True)
    assert pick(halter.events(job_id, "action"), "action") == ["deny"]
    assert "--password=***" in halter.call("logs", job_id).stderr
    halter.output("ls", "--all")
    assert SECRET.encode() not in stored_bytes(halter.state)


def test_an_adopted_command_line_is_masked_too(halter):
    command = ["sh", "-c", "echo ready; read _", "sh", *WORDS]
    shell = processes.spawn(command, **halter.spawn_options())
    assert shell.stdout.readline() == "ready\n"

    job_id = halter.output("attach", "-d", shell.pid).strip()
    halter.output("detach", job_id)

    assert halter.show(job_id)["command"][4:] == MASKED
    assert SECRET.encode() not in stored_bytes(halter.state)


def test_a_credential_that_is_taken_for_a_program_or_a_file_is_masked(halter, work):
    (work / "token=kept").touch()

    mistaken = halter.run("", f"API_KEY={SECRET}", "make")
    job = halter.run("", "cat", "token=kept", f"https://me:{SECRET}@host.example/x")

    assert mistaken["name"] == "API_KEY=***" and SECRET not in mistaken.stderr
    opens = [event for event in job.events("open") if event["path"].startswith(str(work))]
    assert pick(opens, "path") == [f"{work}/token=kept", f"{work}/https:/me:***@host.example/x"]
    assert opens[1]["masked"] is True
    assert SECRET.encode() not in stored_bytes(halter.state)


def test_a_reason_that_quotes_a_script_of_several_lines_is_masked(halter):
    script = f"x --password \\\n  {SECRET} --token\t{SECRET}"

    job = halter.sh("--rule 'deny if exec sh'", script).expect("rule", 137)

    assert job["reason"].count("***") == 2
    assert SECRET.encode() not in stored_bytes(halter.state)


def test_the_user_can_opt_out(halter):
    job = halter.run("--keep-secrets", "true", *WORDS).ok()

    assert job["command"][1:] == job.events("exec")[0]["argv"][1:] == WORDS
