"""Since Linux 7.0 the kernel skips a tracepoint's program while another task is preempted in it."""

import re

import pytest

from harness import Lab, Profile
from harness.process import lighter
from harness.tables import fill_table
from harness.targets import fork, warnings_of

ROUNDS = lighter(3000)
SKIPPED = "kernel skipped"


def children_named(profile: Profile) -> int:
    found = re.search(r"Child processes ([\d, ]+) and (\d+) more", warnings_of(profile))
    assert found
    return len(found[1].split(",")) + int(found[2])


def beside_a_busy_stranger(lab: Lab, command: str) -> Profile:
    lab.workload("forker").step("bustle")
    target = lab.workload("forker")
    watch = lab.attach(target.pid)
    target.step(f"{command} {ROUNDS}")
    return watch.stop().profile


@pytest.mark.parametrize("spares", ["1", "0"], ids=["with spare programs", "without"])
def test_every_child_is_counted_or_the_report_says_so(lab: Lab, spares: str) -> None:
    lab.env["HEAPWATCH_SPARES"] = spares
    profile = beside_a_busy_stranger(lab, "children")
    assert children_named(profile) == ROUNDS or (
        children_named(profile) < ROUNDS and SKIPPED in warnings_of(profile)
    )


def test_children_that_get_the_same_pid_are_each_counted(lab: Lab) -> None:
    target = lab.workload("forker")
    watch = lab.attach(target.pid)
    target.step("namesakes 20")
    assert children_named(watch.stop().profile) == 20


def test_every_mapping_is_counted_once_or_as_dropped(lab: Lab) -> None:
    profile = beside_a_busy_stranger(lab, "map")
    counted = sum(mapping["live_bytes"] for mapping in profile["mappings"]) // 4096
    assert counted + profile["quality"]["dropped_mappings"] == ROUNDS


def test_a_strangers_skipped_events_leave_a_run_clean(lab: Lab) -> None:
    lab.env["HEAPWATCH_SPARES"] = "0"
    lab.workload("forker").step("bustle")
    target, stranger = lab.workload("blocks"), lab.workload("forker")
    watch = lab.attach(target.pid)
    stranger.step(f"children {ROUNDS}")
    assert SKIPPED not in warnings_of(watch.stop().profile)


def test_a_descendant_that_finds_no_room_is_reported(lab: Lab) -> None:
    target = lab.workload("lifecycle")
    watch = lab.attach(target.pid)
    fill_table(watch.process.pid, "family", 16_383)
    fork(target)
    assert "over 16384 descendants" in warnings_of(watch.stop().profile)


def test_a_full_table_of_threads_is_not_blamed_on_the_ring(lab: Lab) -> None:
    target = lab.workload("blocks")
    watch = lab.attach(target.pid)
    fill_table(watch.process.pid, "threads", 65_536)
    target.step("keep 10 100")
    profile = watch.stop().profile

    assert profile["quality"]["dropped_allocs"] >= 10
    assert "more threads" in warnings_of(profile)
    assert "--ring-size" not in warnings_of(profile)
