"""`halter exec` in a sandbox, started by root and by an ordinary user."""

import socket
import sys

from harness import machine, processes
from harness.box import Box
from harness.rules import both_gates, rules, stand_in
from test_manual import DOCS, FENCE

both_accounts = machine.on_drivers(machine.AUTO, machine.AUTO_AS_USER)
CONFINEMENT = (
    "id; pwd; env | sort; readlink /proc/self/ns/[imnpu]*;"
    " grep -E '^(Cap|NoNewPrivs|Seccomp)' /proc/self/status; cat /proc/self/cgroup"
)


def sandbox(halter, options=""):
    programs = halter.environment["PATH"].split(":")[:-2]
    return Box(halter, " ".join([options, *(f"--read {folder}" for folder in programs)]))


@both_accounts
def test_the_command_is_confined_as_the_jobs_own_is(halter):
    halter.environment["TOKEN"] = "secret"
    first = f"({CONFINEMENT}) >/tmp/made; mv /tmp/made /tmp/first; exec sleep 9999"
    box = Box(halter, "--scratch", "sh", "-c", first)

    processes.wait_for(lambda: box.call("", "test", "-e", "/tmp/first").returncode == 0, "it")

    own = box.says(CONFINEMENT)
    assert own == box.says("cat /tmp/first") and "NoNewPrivs:\t1" in own and "TOKEN" not in own


@both_accounts
def test_the_host_is_out_of_reach_and_files_last(halter, work):
    (work / "out").mkdir(mode=0o777)
    (work / ".env").write_text("secret")
    box = sandbox(halter, "--write out --hide .env")
    work.chmod(0o777)
    (work / "out").chmod(0o777)

    with socket.create_server(("127.0.0.1", 0)) as server:
        reach = f"echo >/dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert "refused" in box.run("", "bash", "-c", reach)["stderr"]
    box.sh("", "echo >made").expect("failed", 2)
    box.says("echo one >out/file; echo two >/tmp/file")

    assert box.says(f"cat out/file /tmp/file .env; ls {halter.state} 2>&-; true") == "one\ntwo\n"
    assert not (work / "made").exists() and (work / "out/file").read_text() == "one\n"
    assert "cannot enter" in box.run(f"--chdir {halter.state}", "true")["reason"]


@both_accounts
def test_the_standard_streams_can_be_opened_by_name(halter):
    sandbox(halter)
    command = "halter exec box sh -c 'cat /dev/stdin >/dev/stdout; echo 2 >>/dev/stderr'"

    done = halter.shell(f"echo 1 | {command}; echo 1 | {command} >file 2>&1; cat file")

    assert (done.stdout, done.stderr) == ("1\n1\n2\n", "2\n")


@machine.every_driver
def test_a_timeout_and_a_lack_of_memory_end_the_command_alone(halter):
    box = sandbox(halter, "--memory 64M")
    box.says("(setsid hold threads 1 &)")
    hidden = "(ulimit -x 0; setsid sleep 99 &) 2>&-; (setsid forks hop 0 &); sleep 99"

    late = box.run("--timeout 1s --grace 50ms", "bash", "-c", hidden).expect("timeout", 124)
    box.run("", "hog", "200").expect("memory", 137)

    assert "exec:" not in late.degraded and box.names() == ["hold", "sleep"]
    before, after = map(int, box.says("sh -c 'echo $$'; sleep 0.1; sh -c 'echo $$'").split())
    assert after - before == 2, "something is still forking"
    halter.output("kill", box.id)
    halter.assert_nothing_left(box.id)


@both_accounts
@both_gates
def test_rules_hold_and_the_record_has_the_command(halter, gate):
    stand_in(halter, "git")
    box = sandbox(halter, f"{gate} {rules('deny if exec git push')}")

    box.sh("", "git pull; git push; exit $?").expect("rule", 137)
    halter.output("kill", box.id)

    [denial] = halter.events(box.id, "action", action="deny")
    assert "git push" in denial["reason"]


@both_accounts
def test_a_server_of_one_command_serves_the_next_which_can_stop_it(halter):
    box = sandbox(halter, "--scratch")
    box.says("echo page >file; /usr/bin/python3 -m http.server -b 127.0.0.1 8000 & echo $! >pid")
    fetch = (
        "exec 3<>/dev/tcp/127.0.0.1/8000 && printf 'GET /file HTTP/1.0\\n\\n' >&3 && tail -1 <&3"
    )

    processes.wait_for(lambda: box.run("", "bash", "-c", fetch)["stdout"] == "page\n", "the page")
    box.says("kill $(cat pid)")

    processes.wait_for(lambda: box.names() == ["sleep"], "the server to end")


@both_accounts
def test_a_shell_gets_a_terminal_of_the_sandbox(halter, terminal):
    sandbox(halter)
    terminal.enter("halter exec box --env PS1='inner> ' bash --norc; echo status $?")
    terminal.expect(r"^inner>\Z")

    terminal.enter("echo $(tty) >$(tty); echo named >/dev/stderr; signals")
    terminal.expect("^/dev/pts/0\nnamed\nready$")
    terminal.press("C-c")
    terminal.expect("SIGINT")
    terminal.press("C-z")
    terminal.expect("Stopped")
    terminal.enter("kill -9 %1; disown; exit 7")

    assert "job control" not in terminal.expect("^status 7$")


@both_accounts
def test_the_manuals_lasting_sandbox_prints_what_the_page_says(halter):
    blocks = dict(FENCE.findall((DOCS / "exec.md").read_text()))

    command = halter.as_account(sys.executable, "-c", blocks["python"])
    printed = processes.output(*command, **halter.spawn_options())

    assert printed == blocks["output"]
    [job] = halter.job_ids()
    halter.assert_nothing_left(job)
