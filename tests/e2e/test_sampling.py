"""Sampled estimates against the program's exact figures."""

import math

import pytest

from harness import Lab, first_screen, last_ledger, workload_path
from harness.targets import warnings_of


def standard_error(blocks: int, size: int, interval: int) -> float:
    """Of an estimate of their bytes, when each block stands for size / p with probability p."""
    p = -math.expm1(-size / interval)
    return size * math.sqrt(blocks * (1 - p) / p)


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize(
    "pairs, small, large, interval",
    [
        (100_000, 24, 0, 2048),
        pytest.param(4000, 0, 100_000, 65536, marks=pytest.mark.vm),
        # A pair is exactly one interval, so a fixed stride would always pick the same block.
        (50_000, 192, 8000, 8192),
    ],
    ids=["small", "large", "alternating"],
)
def test_estimates_are_within_three_standard_errors(
    lab: Lab, pairs: int, small: int, large: int, interval: int, seed: int
) -> None:
    lab.env["HEAPWATCH_SEED"] = str(seed)
    command = [workload_path("patterns"), f"alternate {pairs} {small} {large}"]
    result = lab.launch(command, "--sample-bytes", interval)
    result.profile.assert_nothing_lost()

    ledger = last_ledger(result.stdout)
    assert len(ledger) == bool(small) + bool(large)
    for function, exact in ledger.items():
        estimate = result.profile.usage(function)
        size = exact["alloc_bytes"] // exact["allocs"]
        for blocks, total in (("allocs", "alloc_bytes"), ("live_blocks", "live_bytes")):
            margin = 3 * standard_error(exact[blocks], size, interval)
            assert estimate[total] == pytest.approx(exact[total], abs=margin)
            # The seed fixes the samples. Each counts as a whole number of blocks, rounded up or
            # down by its time and address, with a standard deviation of at most a half.
            samples = estimate[total] / size * -math.expm1(-size / interval)
            assert estimate[blocks] == pytest.approx(estimate[total] / size, abs=3 * samples**0.5)


@pytest.mark.vm
def test_freeing_everything_leaves_exactly_nothing(lab: Lab, links: str) -> None:
    steps = ["keep 3000 100", "keep_more 50 30000", "churn 1000 500", "drop 3050"]
    result = lab.launch([workload_path("blocks"), *steps], "--sample-bytes", "4k")
    totals = result.profile["totals"]
    assert totals["allocs"] == totals["frees"] > 0
    assert totals["live_blocks"] == totals["live_bytes"] == 0
    assert "+-0 B" not in result.stderr
    assert "the live total is under 12.0 KiB" in warnings_of(result.profile)


def test_estimates_are_labelled_and_the_unmeasured_is_absent(lab: Lab) -> None:
    result = lab.launch([workload_path("blocks"), "keep 3000 1000"], "--sample-bytes", "4k")
    profile = result.profile
    assert (profile["mode"], profile["sample_bytes"]) == ("sampled", 4096)
    assert profile["totals"].get("temporary") is None
    assert profile["quality"].get("unknown_frees") is None
    assert profile["memory"].get("pinned_page_bytes") is None
    assert "estimate" in first_screen(result.stderr).lower()


def test_a_seed_repeats_a_run_and_without_one_runs_differ(lab: Lab) -> None:
    def estimate(**env: str) -> int:
        command = [workload_path("patterns"), "alternate 5000 100 333"]
        profile = lab.launch(command, "--sample-bytes", "1k", env=env).profile
        return int(profile["totals"]["alloc_bytes"] + profile["totals"]["live_bytes"])

    # Weights are rounded to whole bytes at random, which is far less than one sample's worth.
    rounding = 250
    assert estimate(HEAPWATCH_SEED="7") == pytest.approx(estimate(HEAPWATCH_SEED="7"), abs=rounding)
    first = estimate()
    assert any(abs(estimate() - first) > rounding for _ in range(5))
