"""What the sampler's short cuts must not miss: it leaves alone whatever does not run."""

import contextlib
import sqlite3
import sys
from pathlib import Path

import pytest

from harness import processes
from harness.halter import MIB
from harness.machine import NONE, main_drivers, on_drivers
from harness.processes import wait_for
from harness.rules import host_drivers

# More than are read anew for every sample.
CROWD = "for i in $(seq 40); do sleep 99 & done"
# So that only an alarm, a fork or the once-a-second look finds what a test does.
RULE = "--interval 1h --rule 'kill if rss > 256M'"


def wait_for_alarms(running, count):
    timers = Path(f"/proc/{running.supervisor_pid}/timers")
    wait_for(lambda: timers.read_text().count("ID:") >= count, "the supervisor's alarms")


def reached_mib(work):
    return int.from_bytes((work / "reached").read_bytes(), sys.byteorder) / MIB


def recorded(running, column, pid):
    query = f"SELECT {column} FROM process_rows WHERE pid = ? ORDER BY sample DESC"
    with contextlib.closing(sqlite3.connect(running.show()["record"])) as record:
        return next((value for [value] in record.execute(query, [pid])), None)


def assert_caught_early(running, work):
    """Left to the once-a-second look, the hog would mostly get past 1 GiB."""
    running.finish().expect("rule", 137)

    assert 200 < reached_mib(work) < 768


@main_drivers
def test_an_idle_process_that_starts_to_grow_is_caught(halter, work):
    running = halter.start_sh(RULE, "echo ready; exec gorge -i reached")
    wait_for_alarms(running, 2)

    assert_caught_early(running, work)


@host_drivers
def test_a_child_that_is_born_in_an_idle_job_is_caught(halter, work):
    running = halter.start_sh(RULE, "echo ready; read _; gorge reached; true")
    wait_for_alarms(running, 1)

    assert_caught_early(running, work)


@on_drivers(NONE)
@pytest.mark.parametrize("hog", ["gorge -i reached", "read _; (gorge reached &)"])
def test_a_hog_is_caught_in_a_crowd_that_is_never_idle(halter, work, hog):
    running = halter.start_sh(RULE, f"{CROWD}; spin 60000 & echo ready; {hog}; wait")
    wait_for_alarms(running, 41)

    assert_caught_early(running, work)


@on_drivers(NONE)
def test_a_command_that_exec_adds_to_an_idle_crowd_is_caught(halter):
    running = halter.start_sh(RULE, f"{CROWD}; echo ready; wait")

    wait_for_alarms(running, 41)
    halter.call("exec", running.id, "--", "hog", 300)

    running.finish().expect("rule", 137)


@host_drivers
def test_children_that_grow_side_by_side_are_not_killed_early(halter, work):
    halter.run(RULE, "gorge", "-c", 3, "reached").expect("rule", 137)

    assert 250 < reached_mib(work) < 768


@host_drivers
def test_a_process_that_does_not_run_is_seen_to_get_a_new_parent(halter):
    script = f"{CROWD}; sh -c 'sleep 99 & echo $$ $!; wait'; read _"
    running = halter.start_sh("--interval 50ms --grace 0 --rule 'warn if rss > 1G'", script)
    parent, child = map(int, running.first_line.split())
    wait_for_alarms(running, 43)

    processes.kill(parent)

    wait_for(lambda: recorded(running, "ppid", child) == running.supervisor_pid, "the new parent")
    running.terminate()


def write_into(pid, size):
    """Fills the reserve of a `hog -r`, as a debugger could."""
    ranges = (line.split()[0].split("-") for line in open(f"/proc/{pid}/maps"))
    spans = [(int(low, 16), int(high, 16)) for low, high in ranges]
    with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
        memory.seek(max(spans, key=lambda span: span[1] - span[0])[0])
        memory.write(bytes(size))


def test_memory_that_a_process_gains_without_running_is_found(halter):
    running = halter.start("--rule 'kill if rss > 32M'", "hog", "-r", 64, 1)
    wait_for_alarms(running, 1)

    write_into(running.pid, 48 * MIB)

    running.finish().expect("rule", 137)
