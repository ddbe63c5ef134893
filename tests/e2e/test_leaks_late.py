"""--leaks after a late attach: the walkers tell live untracked memory from free memory."""

import re

import pytest

from harness import Lab, workload_path
from harness.leaks import culprits, leaks_of
from harness.targets import warnings_of
from harness.workload import Workload

ALLOCATORS = {
    "glibc": "",
    "jemalloc": "libjemalloc.so.2",
    "tcmalloc": "libtcmalloc_minimal.so.4",
    "mimalloc": "libmimalloc.so.2",
}
PLANTED = 500


def aged_target(lab: Lab, allocator: str, list_length: int = 100) -> Workload:
    target = lab.workload("reach", env={"LD_PRELOAD": ALLOCATORS[allocator]})
    target.step(f"age {list_length}", f"own {PLANTED}")
    return target


@pytest.mark.parametrize("mode", ["", "--inject --sample-bytes=1"], ids=["exact", "inject"])
@pytest.mark.parametrize(
    "allocator", [pytest.param("glibc", marks=pytest.mark.vm), "jemalloc", "tcmalloc", "mimalloc"]
)
def test_neither_freed_nor_lost_older_blocks_hide_a_leak(
    lab: Lab, allocator: str, mode: str
) -> None:
    target = aged_target(lab, allocator)
    watch = lab.attach(target.pid, "--leaks", "-n", 0, *mode.split())
    target.step("orphan", "bequeath")
    profile = watch.stop().profile

    assert profile["allocator"] == allocator
    leaks = leaks_of(profile)
    assert culprits(profile) == {"lose_planted", "lose_under_older"}
    assert 0.99 * PLANTED <= leaks["lose_planted", "blocks"] <= PLANTED
    assert leaks["lose_under_older", "indirect_blocks"] == 1
    held_by = profile.stack("keep_under_older")["held_by"]
    assert (held_by["root"], held_by["name"]) == ("global", "elders")
    assert "Freed memory" not in warnings_of(profile)


def test_nor_do_they_under_sampling(lab: Lab) -> None:
    target = aged_target(lab, "jemalloc")
    watch = lab.attach(target.pid, "--leaks", "-n", 0, "--sample-bytes=400")
    target.step("bequeath")
    profile = watch.stop().profile
    stack = profile.stack("lose_planted")
    assert stack["leaked"]["blocks"] > PLANTED // 5 and stack["reachable"]["blocks"] <= 5


def test_the_same_stop_judges_the_older_blocks(lab: Lab) -> None:
    target = aged_target(lab, "glibc", 1000)
    watch = lab.attach(target.pid, "--leaks")
    target.step("orphan")
    contents = watch.stop().profile["contents"]
    assert contents["stopped"]
    assert 1001 <= sum(kind["unreachable_blocks"] for kind in contents["types"]) <= 1005


def test_in_a_heap_too_large_for_the_memory_older_blocks_count_as_roots(lab: Lab) -> None:
    target = aged_target(lab, "glibc", 1_000_000)
    watch = lab.attach(target.pid, "--leaks", "-n", 0, "--max-memory=64M")
    target.step("orphan", "bequeath")
    profile = watch.stop().profile

    assert profile["leak_scan"]["state"] == "whole"
    assert culprits(profile) == {"lose_planted"}
    assert leaks_of(profile)["lose_planted", "blocks"] >= 0.99 * PLANTED
    assert profile.stack("keep_under_older")["held_by"]["root"] == "untracked"
    assert re.search("No block is called unreachable, .* --max-memory", warnings_of(profile))


def test_the_stop_tries_no_look_that_is_known_not_to_fit(lab: Lab) -> None:
    target = aged_target(lab, "glibc", 400_000)
    env = {
        "LD_PRELOAD": str(workload_path("libno_files_in_stop.so")),
        "STOPPED_PID": str(target.pid),
        "TELL_READS": "1",
    }

    def bytes_read(*options: str, brief: str) -> int:
        watch = lab.attach(target.pid, "--leaks", "--max-memory=40M", *options, env=env)
        watch.process.wait_for_stdout(brief)
        return sum(map(int, re.findall(r"^read in a stop: (\d+)", watch.stop().stderr, re.M)))

    least = bytes_read("--no-inspect", brief="")
    assert bytes_read("-i", "100ms", brief="^Resident .* heap in use") < 1.1 * least


@pytest.mark.parametrize("attempt", range(3))
def test_a_busy_heap_is_judged_or_a_warning_says_why_not(lab: Lab, attempt: int) -> None:
    target = lab.workload("heap_ledger", env={"LD_PRELOAD": ALLOCATORS["jemalloc"]})
    target.step("keep 4 1000 500")
    watch = lab.attach(target.pid, "--leaks")
    target.step("churn")
    profile = watch.stop().profile

    assert profile["contents"]["stopped"] or "No block is called unreachable" in warnings_of(profile)
