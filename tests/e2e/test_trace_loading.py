"""The tracer loads and attaches a program only when a job needs it."""

import re
import signal

import pytest

from harness import processes
from harness.tracer import start_tracer

pytestmark = pytest.mark.both_lanes


@pytest.fixture
def tracer(halter):
    path = halter.folder / "tracer.sock"
    halter.environment["HALTER_TRACER_SOCKET"] = str(path)
    process = start_tracer(path, halter.environment)
    yield process
    process.terminate()
    process.wait()


def held(tracer, key):
    """How many of its descriptors are of programs (prog_type) or of attachments (link_type)."""
    found = processes.call(["sh", "-c", f"cat /proc/{tracer.pid}/fdinfo/*"])
    return len(re.findall(f"^{key}:", found.stdout, re.MULTILINE))


def test_the_first_deny_rule_costs_a_running_job_no_exec(halter, tracer, programs):
    script = f"echo ready; exec churn execs 1000000000 {programs}/filecalls"
    bystander = halter.start_sh("", script)
    processes.wait_for(lambda: bystander.events("exec", comm="filecalls"), "the first exec")
    before = held(tracer, "prog_type")

    assert halter.sh("--rule 'deny if exec date'", "date").stdout == ""
    assert held(tracer, "prog_type") == before + 1

    processes.kill(bystander.show()["pid"], number=signal.SIGTERM)
    job = bystander.finish().ok()
    assert len(job.events("exec", comm="filecalls")) == int(job.stdout.split()[-2]) > 0
    assert job["events"]["gaps"] == 0

    processes.wait_for(lambda: held(tracer, "link_type") == 0, "the tracer to rest")
    assert halter.run("", "true").ok()["events"]["exec"] == 1
    assert halter.sh("--rule 'deny if exec date'", "date").stdout == ""
