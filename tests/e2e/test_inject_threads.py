"""The gate tells threads apart, and never needs to know where one is."""

import pytest
from test_inject import EVERY_BLOCK
from test_inject_safety import assert_refused_and_foretold

from harness import Lab, last_ledger, workload_path

PAIRS = 4_000_000


def assert_close(lab: Lab, command: str, function: str, *options: str) -> None:
    """To five standard errors, since the order of the threads decides what each one draws."""
    program = workload_path("odd_threads")
    result = lab.launch([program, command], "--inject", "--sample-bytes", "64k", *options)
    result.profile.assert_nothing_lost()
    exact = last_ledger(result.stdout)[function]["alloc_bytes"]
    margin = 5 * (exact * (64 << 10)) ** 0.5
    assert result.profile.usage(function)["alloc_bytes"] == pytest.approx(exact, abs=margin)


@pytest.mark.parametrize("distance", [16 << 10, 1 << 32], ids=["small-stacks", "same-hash"])
def test_two_threads_lose_no_counts(lab: Lab, distance: int) -> None:
    assert_close(lab, f"pair {PAIRS} {distance}", "churn")


@pytest.mark.parametrize("drops_tls", [0, 1], ids=["shared", "none"])
def test_threads_with_no_thread_pointer_of_their_own(lab: Lab, drops_tls: int) -> None:
    allocator = f"--allocator={workload_path('odd_threads')}:bare_"
    assert_close(lab, f"bare {PAIRS} {drops_tls}", "churn_bare", allocator)


def test_more_threads_in_a_run_than_there_are_counters(lab: Lab) -> None:
    assert_close(lab, "succession 17000 100", "churn")


def test_coroutines_that_a_handler_left_in_malloc_go_on(lab: Lab) -> None:
    target = lab.workload("odd_threads")
    target.step("suspend")
    watch = lab.attach(target.pid, *EVERY_BLOCK)
    target.step("resume", "suspend")
    watch.stop()
    assert target.step("resume")["allocate_in_steps"]["frees"] == 16
    target.assert_untouched()


def test_memory_that_another_process_runs_in_is_refused(lab: Lab) -> None:
    target = lab.workload("odd_threads")
    target.step("share")
    assert_refused_and_foretold(lab, target, "shares its memory with process")


def test_such_a_process_that_comes_meanwhile_keeps_the_code_as_it_is(lab: Lab) -> None:
    target = lab.workload("odd_threads")
    watch = lab.attach(target.pid, *EVERY_BLOCK)
    target.step("share")
    assert "idle gate" in watch.stop().stderr
    target.step(f"pair 1000 {16 << 10}")


@pytest.mark.parametrize("migrates", [0, 1], ids=["one-thread", "migrating"])
def test_a_malloc_that_switches_fiber_is_counted_once(lab: Lab, migrates: int) -> None:
    result = lab.launch([workload_path("wrapped"), f"fibers 6 20 {migrates} 7"], *EVERY_BLOCK)
    result.profile.assert_matches(last_ledger(result.stdout))
    assert result.profile.usage("malloc")["allocs"] == 0
