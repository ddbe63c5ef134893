"""Blocks that come or go other than by one plain call: long resizes, whole heaps, odd functions."""

import re

import pytest

from harness import Lab, last_ledger, workload_path
from harness.leaks import culprits, leaks_of
from harness.process import Word
from harness.saved import report
from harness.targets import warnings_of

# At one byte, a block of any size here is certain to be sampled, and stands for itself alone.
MODES = {
    "exact": [],
    "sampled": ["--sample-bytes", "1"],
    "inject": ["--inject", "--sample-bytes", "1"],
}
in_every_mode = pytest.mark.parametrize("mode", MODES.values(), ids=MODES)


@in_every_mode
def test_block_is_live_while_realloc_copies_it(lab: Lab, mode: list[str]) -> None:
    target = lab.workload("resizer")
    watch = lab.attach(target.pid, "--interval", "50ms", *mode)
    target.step("begin")
    watch.catch_up()
    assert "128.0 KiB in" in re.findall(r"^\[\d.*", watch.process.stdout, re.M)[-1]
    ledger = target.step("finish")
    watch.stop().profile.assert_totals_match(ledger)


@in_every_mode
def test_run_that_ends_inside_realloc_keeps_the_block(lab: Lab, mode: list[str]) -> None:
    target = lab.workload("resizer")
    watch = lab.attach(target.pid, *mode)
    ledger = target.step("begin")
    watch.stop().profile.assert_totals_match(ledger)
    target.step("finish")


def test_replay_keeps_a_block_while_realloc_copies_it(lab: Lab) -> None:
    target = lab.workload("resizer")
    watch = lab.attach(target.pid, "--interval", "50ms", "-o", "run.syscap")
    during = target.step("begin")
    watch.catch_up()
    after = target.step("finish")
    watch.stop()

    replayed = report(lab, "run.syscap").profile
    replayed.assert_totals_match(after)
    before_result_ns = replayed["duration_ns"] - replayed.stack("grow")["oldest_live_ns"] - 10**6
    at = f"{before_result_ns // 10**6}ms"
    report(lab, "run.syscap", "--at", at).profile.assert_totals_match(during)


def test_preloaded_free_that_forwards_through_a_pointer_counts_once(lab: Lab) -> None:
    target = lab.workload("c_calls", env={"LD_PRELOAD": str(workload_path("libforwarder.so"))})
    watch = lab.attach(target.pid)
    ledger = target.step("standard")
    profile = watch.stop().profile
    profile.assert_totals_match(ledger)
    assert profile["quality"]["unknown_frees"] == 0


@in_every_mode
def test_mimallocs_newer_entry_points_are_counted(lab: Lab, mode: list[str]) -> None:
    target = lab.workload("newer_calls")
    watch = lab.attach(target.pid, *mode)
    ledger = target.step("newer")
    profile = watch.stop().profile
    profile.assert_totals_match(ledger)
    assert "mi_novel_alloc" in warnings_of(profile)


def test_blocks_that_an_inlined_free_may_have_taken_are_not_leaks(lab: Lab) -> None:
    program = workload_path("inlined_free")
    options = ["--allocator", f"{program}:pool_", "--leaks"]
    profile = lab.launch([program, "use 100", "use 100"], *options).profile
    assert profile["totals"]["live_bytes"] == 0
    assert profile["quality"]["uncertain_blocks"] == 100
    assert (profile["leak_scan"]["state"], leaks_of(profile)) == ("degraded", {})


def test_unlisted_free_leaves_its_blocks_uncertain(lab: Lab) -> None:
    profile = lab.launch([workload_path("newer_calls"), "novel 100"], "--leaks").profile
    assert (profile["totals"]["live_blocks"], profile["quality"]["uncertain_blocks"]) == (0, 100)
    assert leaks_of(profile) == {}
    assert "mi_novel_free" in warnings_of(profile)


# By name or by MIB, "empty" destroys or resets.
EMPTYING = {
    "jemalloc": [
        *("make", "fill 40", "default 10 0", "resize", "spare", "empty 1 0"),
        *("fill 40", "default 10 1", "empty 1 1", "fill 40", "empty 0 1"),
        *("make", "fill 40", "empty 0 0", "make", "fill 8", "spare"),
    ],
    "mimalloc": [
        *("make", "fill 40", "default 10", "resize", "strings", "empty"),
        *("make", "fill 40", "empty", "make", "fill 8", "spare"),
    ],
}


@in_every_mode
@pytest.mark.parametrize("allocator", EMPTYING)
def test_emptied_heap_frees_exactly_its_blocks(lab: Lab, allocator: str, mode: list[str]) -> None:
    target = lab.workload(f"heaps-{allocator}")
    watch = lab.attach(target.pid, *mode)
    ledger = target.step("lose 10", *EMPTYING[allocator])
    watch.stop().profile.assert_matches(ledger)
    assert target.finish() == 0


@pytest.mark.parametrize("allocator", EMPTYING)
def test_only_the_true_leak_is_found_beside_emptied_heaps(lab: Lab, allocator: str) -> None:
    steps = [step for step in EMPTYING[allocator] if step != "strings"]
    command: list[Word] = [workload_path(f"heaps-{allocator}"), *steps]
    lab.launch(command, "--fail-on-leak")

    result = lab.launch([*command, "lose 100"], "--fail-on-leak", "-o", "run.syscap", status=23)
    assert culprits(result.profile) == {"lose_blocks"}
    report(lab, "run.syscap").profile.assert_matches(last_ledger(result.stdout))


@pytest.mark.parametrize("allocator", EMPTYING)
def test_heap_from_before_the_attach_makes_older_blocks_uncertain(lab: Lab, allocator: str) -> None:
    """It may have been a thread's default all along."""
    target = lab.workload(f"heaps-{allocator}")
    target.step("make")
    watch = lab.attach(target.pid)
    ledger = target.step("lose 3", "fill 40", "empty", "lose 5")
    profile = watch.stop().profile
    assert profile.usage("fill") == ledger["fill"]
    assert (profile["quality"]["uncertain_blocks"], profile["totals"]["live_blocks"]) == (3, 5)


@in_every_mode
def test_destroyed_heap_takes_the_blocks_of_its_theap(lab: Lab, mode: list[str]) -> None:
    target = lab.workload("newer_calls")
    watch = lab.attach(target.pid, *mode)
    ledger = target.step("theap 10")
    watch.stop().profile.assert_totals_match(ledger)


def test_destroyed_blocks_make_way_in_the_gates_table(lab: Lab) -> None:
    target = lab.workload("heaps-mimalloc")
    watch = lab.attach(target.pid, "--inject", "--sample-bytes", "64K")
    target.step(*["make", "fill 4000", "empty"] * 100)
    profile = watch.stop().profile
    assert profile["totals"]["allocs"] > 0
    assert (profile["totals"]["live_bytes"], profile["quality"]["dropped_allocs"]) == (0, 0)
