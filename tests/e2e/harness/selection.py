"""Which tests run in which lane. The guest is slow, so it runs only what the host cannot show."""

import pytest

from harness import machine

CONTAINER_FILES = {"container": "test_in_container.py", "podman": "test_podman.py"}
# The direct driver differs from systemd's in how it gets and removes a cgroup, which these try.
DRIVER_FILES = {f"test_{name}.py" for name in "attach cgroups detach".split()}
# The host runs these too, and each takes 7 to 20 s under emulation.
SLOW_IN_GUEST = {
    "test_a_python_program_agrees_with_strace",
    "test_a_throttle_lasts_while_the_demand_does_and_then_lifts",
    "test_children_forked_during_the_adoption_are_in_the_job",
    "test_doctor_leaves_nothing_behind",
    "test_doctor_predicts_what_a_job_can_require",
    "test_every_event_lost_to_a_full_ring_is_counted",
    "test_memory_deaths_are_never_confused_with_an_outside_kill",
    "test_page_cache_is_not_rss",
    "test_signals_lose_and_repeat_no_call_that_is_restarted",
}


def lane_has_file(name: str) -> bool:
    if machine.LANE in CONTAINER_FILES:
        return name == CONTAINER_FILES[machine.LANE]
    return name not in CONTAINER_FILES.values()


def _has_mark(item: pytest.Item, *marks: pytest.MarkDecorator) -> bool:
    return any(own is mark.mark for own in item.own_markers for mark in marks)


def _is_slow(item: pytest.Item) -> bool:
    return item.name.partition("[")[0] in SLOW_IN_GUEST


def is_repeat(item: pytest.Item) -> bool:
    """In the guest, systemd-user tries the scopes and direct-v2 tries root, with the same code."""
    if not machine.IN_GUEST:
        return False
    driver = item.callspec.params.get("driver") if hasattr(item, "callspec") else None
    if driver in (machine.SYSTEMD, machine.NONE):
        return _is_slow(item) or _has_mark(item, machine.every_driver, machine.kernel_drivers)
    return _is_slow(item) or ("direct-v2" in item.name and item.path.name not in DRIVER_FILES)


def lane_has_test(item: pytest.Item) -> bool:
    wants_repeats = "repeat" in item.config.option.markexpr
    if item.get_closest_marker("guest_only"):
        return machine.IN_GUEST
    if machine.LANE != "guest":
        return True
    if _is_slow(item):
        return wants_repeats
    if item.get_closest_marker("both_lanes"):
        return True
    # These marks give the guest other drivers than the host has.
    differs = _has_mark(item, machine.every_driver, machine.kernel_drivers, machine.main_drivers)
    return differs and (wants_repeats or not is_repeat(item))
