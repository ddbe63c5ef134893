"""Counts and bytes, against programs that keep their own ledger."""

import pytest

from harness import Lab, last_ledger, lighter, workload_path

pytestmark = [pytest.mark.vm, pytest.mark.usefixtures("links")]


def test_attaching_counts_only_what_follows(lab: Lab) -> None:
    target = lab.workload("blocks")
    watch = lab.attach(target.pid)
    ledger = target.step("keep 100 48", "churn 50 7", "keep_more 10 5000", "drop 15")
    watch.stop().profile.assert_totals_match(ledger)
    assert target.finish() == 0


def test_launching_counts_from_the_start(lab: Lab) -> None:
    result = lab.launch([workload_path("blocks"), "keep 100 48", "churn 50 7", "drop 15"])
    result.profile.assert_totals_match(last_ledger(result.stdout))


@pytest.mark.parametrize("command", ["entry_points", "failures", "resizes"])
def test_each_call_counts_once_at_the_size_asked_for(lab: Lab, command: str) -> None:
    result = lab.launch([workload_path("calls"), command])
    result.profile.assert_totals_match(last_ledger(result.stdout))
    assert result.profile["quality"]["unknown_frees"] == 0
    assert result.profile["totals"]["reallocs"] == {"resizes": 5}.get(command, 0)


def test_a_free_of_an_earlier_block_is_unknown(lab: Lab) -> None:
    target = lab.workload("blocks")
    target.step("keep 30 64")
    watch = lab.attach(target.pid)
    ledger = target.step("drop 20", "keep_more 5 64")
    profile = watch.stop().profile
    profile.assert_totals_match({"keep_more": ledger["keep_more"]})
    assert profile["quality"]["unknown_frees"] == 20


@pytest.mark.parametrize("command", ["race", "trade"])
def test_threads_that_share_addresses_are_counted_exactly(lab: Lab, command: str) -> None:
    target = lab.workload("contention")
    watch = lab.attach(target.pid)
    ledger = target.step(f"{command} {lighter(10000)}")
    watch.stop().profile.assert_matches(ledger)


def test_several_rings_are_merged_in_order(lab: Lab) -> None:
    target = lab.workload("contention")
    watch = lab.attach(target.pid, env={"HEAPWATCH_RINGS": "3"})
    target.step(f"relay {lighter(1000)}")
    watch.process.pause()
    ledger = target.step("relay 100")
    watch.process.resume()
    profile = watch.stop().profile
    profile.assert_matches(ledger)
    assert 50_000 <= profile["totals"]["peak_bytes"] < 100_000


def test_constructors_are_seen_though_the_program_exits_at_once(lab: Lab) -> None:
    profile = lab.launch([workload_path("early")]).profile
    assert profile.stack("library_constructor")["live_bytes"] == 1111
    assert profile.stack("program_constructor")["live_bytes"] == 2222


def test_an_allocator_without_pvalloc(lab: Lab) -> None:
    target = lab.workload("calls", env={"LD_PRELOAD": "libjemalloc.so.2"})
    watch = lab.attach(target.pid)
    ledger = target.step("common_entry_points")
    profile = watch.stop().profile
    assert profile["allocator"] == "jemalloc"
    profile.assert_totals_match(ledger)


def test_the_caches_of_exiting_threads_are_not_unknown_frees(lab: Lab) -> None:
    profile = lab.launch([workload_path("requests"), "handle 10 0"]).profile
    assert profile.usage("handle_request")["frees"] == 10
    assert profile["quality"]["unknown_frees"] == 0
