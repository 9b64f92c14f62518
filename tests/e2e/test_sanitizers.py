"""A sanitizer's report is heard from each of halter's processes."""

import pytest

from harness import sanitizer

pytestmark = pytest.mark.skipif(not sanitizer.ACTIVE, reason="this halter has no sanitizers")


def test_a_supervisor_with_no_standard_error_is_heard(halter, sanitizer_reports):
    # With its stack left out of the search, all that a supervisor holds looks leaked.
    blind = "LSAN_OPTIONS=use_stacks=0:use_registers=0:max_leaks=3"

    assert halter.shell(f"{blind} halter run -- true 2>&-").returncode != 0

    report = sanitizer_reports.take()
    assert "LeakSanitizer" in report and "supervisor.c" in report


def test_a_halter_that_was_started_in_a_sandbox_is_heard(halter, sanitizer_reports):
    # The pipe opens only once halter is there to read it.
    script = "mkfifo /tmp/a; halter policy /tmp/a 2>&- & exec 3>/tmp/a; kill -SEGV $!; wait $!"

    halter.sh("--sandbox", script).expect("failed", 99)

    assert "started in a sandbox" in sanitizer_reports.take()
