"""A probe cannot read a page while the kernel is moving it, and must count the call all the same."""

import pytest

from harness import Lab


@pytest.mark.parametrize("options", [(), ("--inject", "--sample-bytes", "1")], ids=["exact", "gate"])
def test_a_call_counts_though_its_stack_cannot_be_read(lab: Lab, options: tuple[str, ...]) -> None:
    target = lab.workload("absent_stack")
    # Starting a thread takes a larger block, which is in no ledger.
    watch = lab.attach(target.pid, "--max-size", "100", *options)
    target.step("allocate 10000")
    profile = watch.stop().profile

    assert (profile["totals"]["allocs"], profile["totals"]["live_bytes"]) == (20_000, 800_000)
    assert profile["quality"]["dropped_allocs"] == 0
