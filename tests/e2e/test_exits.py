"""Calls are followed from entry to exit with nothing put on the stack, however they get there."""

import re

import pytest

from harness import Lab, last_ledger, lighter, workload_path


@pytest.mark.vm
@pytest.mark.usefixtures("links")
def test_a_malloc_that_switches_fiber(lab: Lab) -> None:
    result = lab.launch([workload_path("wrapped"), f"fibers 2 {lighter(1000)}"])
    result.profile.assert_totals_match(last_ledger(result.stdout))


@pytest.mark.parametrize("command", ["fibers 2000 2", "fibers 6 20 1"], ids=["many", "migrating"])
def test_fibers_wait_inside_malloc(lab: Lab, command: str) -> None:
    result = lab.launch([workload_path("wrapped"), command])
    result.profile.assert_matches(last_ledger(result.stdout))


def test_a_call_left_by_longjmp_hides_no_later_ones(lab: Lab) -> None:
    result = lab.launch([workload_path("wrapped"), "jump"])
    result.profile.assert_totals_match(last_ledger(result.stdout))


def test_signal_handlers_allocate_inside_malloc(lab: Lab) -> None:
    commands = [f"signals 50 {where}" for where in range(3)]
    result = lab.launch([workload_path("wrapped"), *commands])
    totals = result.profile["totals"]
    result.profile.assert_matches({"on_signal": last_ledger(result.stdout)["on_signal"]})
    assert (totals["allocs"], totals["live_bytes"]) == (300, 150 * (500 + 40))


def test_a_wrapper_with_a_large_frame_that_ends_in_memset(lab: Lab) -> None:
    result = lab.launch([workload_path("wrapped"), "clear 20"])
    result.profile.assert_totals_match(last_ledger(result.stdout))


def test_backtrace_inside_malloc_finds_every_frame(lab: Lab) -> None:
    command = [workload_path("wrapped"), "look_back"]
    alone = re.findall(r"(\d+) frames\n", lab.run(*command).stderr)
    assert int(alone[0]) > 4
    assert re.findall(r"(\d+) frames\n", lab.launch(command).stderr) == alone


def test_wrappers_that_jump_through_pointers(lab: Lab) -> None:
    target = lab.workload("c_calls", env={"LD_PRELOAD": str(workload_path("libforward.so"))})
    watch = lab.attach(target.pid)
    ledger = target.step("standard")
    watch.stop().profile.assert_totals_match(ledger)


def test_blocks_from_code_that_no_probe_can_follow_count_as_dropped(lab: Lab) -> None:
    env = {"LD_PRELOAD": str(workload_path("libforward.so")), "CHOOSE_AT_RUN_TIME": "1"}
    target = lab.workload("c_calls", env=env)
    watch = lab.attach(target.pid)
    ledger = target.step("standard")
    profile = watch.stop().profile
    assert profile.usage("by_valloc")["allocs"] == 0
    # A call shows that the one before it was lost, so nothing shows the last.
    assert profile["quality"]["dropped_allocs"] == ledger["by_valloc"]["allocs"] - 1


def test_another_tracers_return_probe_on_malloc_loses_no_call(lab: Lab) -> None:
    target = lab.workload("calls")
    libc = "/usr/lib/x86_64-linux-gnu/libc.so.6"
    offsets = re.findall(r"(?m)^(\w+) T (?:m|re)alloc@@", lab.run("nm", "-D", libc).stdout)
    returns = [f"{offset}%return" for offset in offsets]
    lab.spawn(workload_path("other_tracer"), target.pid, libc, *returns).wait_for_stdout("attached")
    watch = lab.attach(target.pid)
    ledger = target.step("entry_points", "resizes")
    watch.stop().profile.assert_totals_match(ledger)


@pytest.mark.parametrize("program", ["blocks-address", "blocks-leak"])
def test_a_sanitizer_is_profiled_and_still_knows_the_callers(lab: Lab, program: str) -> None:
    """Its suppression names malloc's caller, and the program fails if that does not match."""
    suppressions = lab.dir / "lsan.supp"
    suppressions.write_text("leak:^keep$\n")
    options = f"suppressions={suppressions}:use_globals=0:use_tls=0"
    target = lab.workload(program, env={"LSAN_OPTIONS": options + ":exitcode=0"})
    watch = lab.attach(target.pid)
    ledger = target.step("keep 10 100", "drop 3")
    assert target.finish() == 0
    watch.wait().profile.assert_matches(ledger)
    assert re.search(r"(?m)^ +7 +700 \^keep\$", target.process.stderr), target.process.stderr
