"""One policy means the same on every tier. A start can be slow, so each job checks much."""

import json
import os
import shutil
import socket
from pathlib import Path

import pytest

from harness.halter import pick
from harness.machine import AUTO_AS_USER, NONE, on_drivers
from harness.sandbox import (
    both_callers,
    listen_at,
    make_file,
    make_folder,
    make_outside,
    snapshot,
    was_reached,
)
from harness.tiers import every_tier
from harness.tools import call

gvisor = "--isolation gvisor"


@every_tier
def test_input_output_and_status_pass_exactly(halter, tier, isolation):
    data = bytes(range(256)).replace(b"\r", b"").decode(errors="surrogateescape") * 300
    script = 'cat; printf "%s|" "$1" "$WORD" "$PWD" "$SECRET" >&2; sleep 99 & exit 139'
    job = halter.run(
        f"{isolation} --quiet --env WORD='a b'",
        *("sh", "-c", script, "sh", "\udcff\n"),
        input=data,
        env=halter.environment | {"SECRET": "x"},
    ).expect("failed", 139)

    assert job.stdout == data
    assert job.stderr == f"\udcff\n|a b|{halter.work}||"
    assert (job["exit_code"], job["signal"]) == (139, None)
    assert job["enforced"]["isolation"] == tier
    assert pick(job.events("action"), "rule") == ["leftovers"]
    job.assert_nothing_left()


@every_tier
def test_a_signal_reaches_the_command_and_its_death_is_by_that_signal(halter, isolation):
    job = halter.start_sh(isolation, "echo ready; exec sleep 99").terminate()

    assert job.expect("signaled", 143)["signal"] == 15
    job.assert_nothing_left()


@every_tier
def test_a_missing_command_is_an_error(halter, isolation):
    job = halter.run(isolation, "no-such-program").expect("error", 127)

    assert "cannot run 'no-such-program': command not found" in job.stderr


@every_tier
def test_a_timeout_asks_every_process_to_stop_and_then_kills(halter, isolation):
    script = """
        setsid sh -c 'trap "echo asked; exit" TERM; echo ready; sleep 99 & wait' &
        trap "" TERM; exec sleep 99
    """
    running = halter.start_sh(f"{isolation} --grace 20s", script)
    halter.output("set", running.id, "--timeout", "1ms")
    assert running.read_line() == "asked"
    halter.output("kill", running.id, "--grace", "0")

    running.finish().expect("timeout", 124).assert_nothing_left()


@every_tier
def test_memory_and_pids_are_the_jobs_and_not_the_runtimes(halter, isolation):
    script = "hog -s 0 40 && { forks sleepers 40 & read _; exec hog 400; }"
    running = halter.start_sh(f"{isolation} --memory 64M --pids 8", script)

    assert (running.first_line, running.read_line()) == ("ready", "6")
    running.finish().expect("memory", 137).assert_nothing_left()


@every_tier
@both_callers
def test_files_network_and_limits_hold(halter, work, isolation):
    outside = make_outside(halter)
    make_file(halter, outside / "shown", "shown\n")
    make_file(halter, work / "keys/id")
    make_file(halter, work / "out/.env")
    make_file(halter, halter.folder / "at-home")
    make_folder(halter, work / "out/kept")
    with listen_at(outside / "socket") as unix, socket.create_server(("127.0.0.1", 0)) as tcp:
        before = snapshot(outside)
        tcp.setblocking(False)
        script = f"""
            cat {outside}/shown; ls -l out >/dev/null && id -u
            for path in {outside}/new {outside}/shown ./new out/kept/new /etc/new; do
                (echo x >$path) 2>/dev/null && echo wrote $path
            done
            cat keys/id out/.env ~/at-home 2>/dev/null
            echo made >out/made; echo private >/tmp/t; cat /tmp/t
            head -c 2M /dev/zero >/tmp/big 2>/dev/null || echo full
            ulimit -n
            netcall connect stream 127.0.0.1 {tcp.getsockname()[1]} \
                connect stream {outside}/socket 0 | grep -c ^ok
        """
        files = "--write out --read out/kept --hide keys --hide out/.env --tmp-size 1M"
        job = halter.sh(f"{isolation} {files} --files 99", f"{script} true").ok()

        assert not was_reached(unix) and not was_reached(tcp)
    uid = str(halter.driver.account.uid or 65534)
    assert job.stdout.split() == ["shown", uid, "private", "full", "99", "0"]
    assert (work / "out/made").read_text() == "made\n"
    assert (work / "out/made").stat().st_uid == halter.driver.account.uid
    assert snapshot(outside) == before
    job.assert_nothing_left()


@every_tier
def test_a_hidden_file_stays_hidden_when_the_host_replaces_it(halter, work, isolation):
    make_file(halter, work / ".env")
    script = "echo ready; read _; while grep -q . .env; do sleep 0.1; done"
    running = halter.start_sh(f"{isolation} --hide .env --timeout 60s", script)
    os.rename(make_file(halter, work / "new"), work / ".env")

    running.finish().ok()


def test_gvisor_is_another_kernel_and_none_of_its_own_doings_are_the_jobs(halter):
    job = halter.sh(gvisor, "dmesg | head -n 1; ls /run/halter/runtime").ok()

    assert "gVisor" in job.stdout and "runsc" not in job.stdout
    assert job.stderr == ""
    assert job["enforced"]["trace"] == "none" and "trace: none" in job.degraded
    assert job.events() == []
    assert [job[key] for key in ("peak_rss_bytes", "peak_threads")] == [None, None]
    assert job["events"]["exec"] is None and job["peak_memory_bytes"] > 0


@pytest.mark.parametrize(
    "option, cause",
    [
        ("--rule 'deny if exec curl'", "could never fire"),
        ("--rule 'kill if open /etc/**'", "could never fire"),
        ("--rule 'kill process if cpu > 50%'", "could never fire"),
        ("--rule 'kill if rss > 1G'", "could never fire"),
        ("--allow-net localhost:1 --rule 'kill process if connect *'", "could never fire"),
        ("--allow-exec touch", "--allow-exec"),
        ("--require trace", "only the runtime's system calls"),
        ("--trace seccomp", "only the runtime's system calls"),
        ("--leftovers keep", "no process can outlive"),
    ],
)
def test_gvisor_refuses_what_it_cannot_hold(halter, work, option, cause):
    job = halter.run(f"{gvisor} --write . {option}", "touch", "ran").expect("error", 125)

    assert cause in job.stderr
    assert not (work / "ran").exists()


def test_a_detached_gvisor_job_takes_no_command_on_the_hosts_kernel(halter):
    job = halter.detach(f"{gvisor} --best-effort --rule 'deny if exec runsc'", "sleep", 99)

    assert "takes no further command" in halter.call("exec", job, "--", "true").stderr
    assert "cannot change" in halter.call("set", job, "--pids", "5").stderr
    halter.output("kill", job)
    assert halter.wait_until_finished(job)["verdict"] == "killed"
    halter.assert_nothing_left(job)


def test_gvisor_keeps_the_place_in_a_file_and_leaves_pipes_blocking(halter, work):
    done = halter.shell(
        f"""
        {{ echo 1; halter run {gvisor} -- sh -c 'echo 2; echo 3 >&2; echo 4'; echo 5; }} >log 2>&1
        {{ halter run {gvisor} -- true; grep flags /proc/self/fdinfo/1; }} | cat
        """
    )

    assert (work / "log").read_text().split() == list("12345")
    assert not int(done.stdout.split()[1], 8) & os.O_NONBLOCK


@on_drivers(NONE, AUTO_AS_USER)
def test_the_sampler_holds_gvisor_too(halter):
    job = halter.run(f"{gvisor} --memory 128M --cpu 90%", "hog", "-p", 1, "-s", 20, 600)

    job.expect("memory", 137).assert_nothing_left()
    assert "do not hold" not in job.degraded


@on_drivers(NONE)
def test_the_sampler_says_so_if_it_cannot_weigh_gvisor(halter, work):
    runsc = Path(shutil.which("runsc")).read_bytes()
    (work / "runsc").write_bytes(runsc.replace(b"runsc-memory", b"other-memory"))
    (work / "runsc").chmod(0o755)
    halter.environment = halter.environment | {"PATH": f"{work}:{halter.environment['PATH']}"}
    running = halter.start_sh(f"{gvisor} --memory 128M", "echo ready; read _; true")
    halter.wait_for_result(running.id, lambda result: "do not hold" in str(result["enforced"]))

    assert "--memory and rules on memory do not hold" in running.finish().ok().stderr


def test_tool_calls_to_a_server_in_gvisor_are_judged_and_name_no_process_of_the_hosts(halter):
    rules = ("--rule", "deny if tool send", "--rule", "kill if tool wipe")
    front = halter.spawn("mcp", *gvisor.split(), *rules, "--", "sleep", "99")
    for number, tool in enumerate(("send", "wipe")):
        front.stdin.write(json.dumps(call(number, tool)) + "\n")
        front.stdin.flush()
        assert f"if tool {tool}" in front.stdout.readline()
    front.communicate()

    assert halter.show("last")["verdict"] == "rule"
    assert pick(halter.events("last", "tool"), "allowed", "pid") == [(False, None)] * 2


def test_gvisor_reaches_a_listed_port_and_no_other(halter):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        listed, other = (server.getsockname()[1] for server in (a, b))
        calls = f"connect stream 127.0.0.1 {listed} connect stream 127.0.0.1 {other}"
        script = f"netcall {calls}; read _; true"
        running = halter.start_sh(f"{gvisor} --allow-net localhost:{listed}", script)
        a.settimeout(30)
        a.accept()[0].close()
        job = running.finish().ok()

    assert running.first_line == "ok" and "ok" not in job.stdout
    assert "the host kernel's" in job.degraded
    assert [name for name in pick(job.events("connect"), "comm") if name] == []


def test_gvisor_has_the_terminal(terminal):
    script = "test -t 0 && echo tty$((1+1)); read a; echo got $a; exec sleep 99"
    terminal.enter(f"halter run {gvisor} -- sh -c '{script}'; echo first $?")
    terminal.expect("^tty2$")
    terminal.press("C-z")
    terminal.expect("Stopped")
    terminal.expect_prompt()
    terminal.enter("fg")
    terminal.enter("word")
    terminal.expect("got word$")
    terminal.press("C-c")
    terminal.expect_prompt()
    terminal.enter("echo status $?")
    terminal.expect("^status 130$")
