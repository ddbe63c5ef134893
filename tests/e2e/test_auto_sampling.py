"""--sample-bytes auto against the program's exact figures. When the interval changes depends on
the clock, so no seed repeats a run, and the margins are of six standard errors."""

import re
import time

import pytest
from test_sampling import standard_error

from harness import HEAPWATCH, Lab, last_ledger, wait_until, workload_path
from harness.saved import report
from harness.service import Service, start_target, watch_section
from harness.targets import warnings_of

COARSEST = 512 << 10


@pytest.mark.parametrize("mode", [pytest.param("inject", marks=pytest.mark.vm), "sampled"])
def test_the_interval_rises_in_a_burst_and_falls_after_it(lab: Lab, mode: str) -> None:
    service = Service(lab, watch_section(lab, mode=mode, budget="none", inspect="no"))
    target = start_target(lab)
    service.wait_for_state("profiled", target.pid)
    ledger = target.step("keep 5000 3000", "churn 5000 30000")

    def live_bytes() -> int:
        return int(service.profile(target.pid)["totals"]["live_bytes"])

    # Far too little to use up a gap that was drawn in the burst.
    def sees_small_blocks() -> bool:
        before = live_bytes()
        target.step("keep_more 2 16")
        seen = live_bytes() - before
        target.step("drop 2")
        return seen == 32

    wait_until(sees_small_blocks, "every block is sampled again")
    target.step("keep_more 300 64")
    wait_until(
        lambda: service.profile(target.pid).usage("keep_more")["live_bytes"]
        == pytest.approx(300 * 64, rel=0.01),
        "the small blocks are all counted",
    )

    profile = service.profile(target.pid)
    profile.assert_nothing_lost()
    assert 2 < profile["sample_bytes"] <= profile["max_sample_bytes"] <= COARSEST
    [kept] = profile.stacks("keep")
    truth = ledger["keep"]["live_bytes"]
    assert kept["live_bytes_error"] < 0.2 * truth
    assert kept["live_bytes"] == pytest.approx(truth, abs=6 * kept["live_bytes_error"])
    churned = profile.usage("churn")
    margin = 6 * standard_error(5000, 30000, COARSEST)
    assert churned["alloc_bytes"] == pytest.approx(5000 * 30000, abs=margin)
    assert churned["live_bytes"] == 0


@pytest.mark.parametrize("options", [["--inject"], ["--sample-bytes", "Auto"]], ids=str)
def test_every_entry_point_is_weighed_by_its_own_interval(lab: Lab, options: list[str]) -> None:
    result = lab.launch([workload_path("all_calls"), "standard", "operators"], *options)
    ledger = last_ledger(result.stdout)

    assert result.profile["max_sample_bytes"] == 2
    for function, exact in ledger.items():
        seen = result.profile.usage(function)["alloc_bytes"]
        assert seen == pytest.approx(exact["alloc_bytes"], rel=0.01, abs=16), function


def test_nested_calls_and_resizes_are_unbiased_while_it_rises(lab: Lab) -> None:
    target = lab.workload("gated")
    watch = lab.attach(target.pid, "--inject", "--no-inspect")
    ledger = target.step("nest 50000 2048")
    profile = watch.stop().profile

    profile.assert_nothing_lost()
    assert "on average" in warnings_of(profile)
    for function, exact in ledger.items():
        margin = 6 * standard_error(exact["allocs"], 2048, profile["max_sample_bytes"])
        seen = profile.usage(function)["alloc_bytes"]
        assert seen == pytest.approx(exact["alloc_bytes"], abs=margin)


def test_the_gate_has_room_for_dense_samples_and_sees_their_frees(lab: Lab) -> None:
    target = lab.workload("blocks")
    watch = lab.attach(target.pid, "--inject", "--no-inspect")
    # Slow enough for nearly all to be sampled, which is more than the small table holds.
    for _ in range(36):
        target.step("keep 250 24")
        time.sleep(0.1)
    target.step("churn 20000 24", "drop 9000")
    profile = watch.stop().profile

    profile.assert_nothing_lost()
    assert profile.usage("keep")["allocs"] == pytest.approx(9000, rel=0.6)
    assert profile["totals"]["live_blocks"] == 0


def test_a_capture_keeps_both_intervals(lab: Lab) -> None:
    capture = lab.dir / "run.hw"
    command = [workload_path("blocks"), "keep 5000 100"]
    live = lab.launch(command, "--inject", "-o", capture).profile
    saved = report(lab, capture).profile

    assert 2 < saved["sample_bytes"] == live["sample_bytes"]
    assert saved["max_sample_bytes"] == live["max_sample_bytes"] > live["sample_bytes"]


@pytest.mark.unprivileged
def test_nothing_is_said_of_estimates_where_every_block_was_sampled(lab: Lab) -> None:
    def report_of(step: str) -> str:
        target = lab.workload("blocks")
        watch = lab.attach(target.pid, "--sample-bytes", "auto", "--no-inspect")
        target.step(step)
        return watch.stop().stdout

    whole = report_of("keep 50 1000")
    assert "keep" in whole and not re.search(r"estimate|~|\+-|ERROR", whole)
    tiny = report_of("keep 50 1")
    assert "Figures with ~ are estimates." in tiny and not re.search(r"Warning|\+-|ERROR", tiny)


def test_a_misspelt_value_is_told_of_auto(lab: Lab) -> None:
    assert "or auto" in lab.run(HEAPWATCH, "--sample-bytes", "atuo", "--", "true").stderr
