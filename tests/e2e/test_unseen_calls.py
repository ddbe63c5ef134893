"""Blocks that come or go other than by one plain call: long resizes, whole heaps, odd functions."""

import re

import pytest

from harness import Lab, workload_path
from harness.leaks import leaks_of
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
