"""Every way into each allocator, however it is linked."""

import signal
from pathlib import Path

import pytest

from harness import Lab, Workload, functions, last_ledger, wait_until, workload_path
from harness.breakpoints import changed_code
from harness.targets import (
    assert_refused,
    private_copy,
    try_attach,
    wait_for_new_probes,
    warnings_of,
)


@pytest.mark.parametrize(
    "program, allocator",
    [
        ("all_calls", "glibc"),
        ("all_calls-jemalloc", "jemalloc"),
        ("all_calls-tcmalloc", "tcmalloc"),
        ("all_calls-mimalloc", "mimalloc"),
    ],
)
def test_every_entry_point_counts_once(lab: Lab, program: str, allocator: str) -> None:
    target = lab.workload(program)
    watch = lab.attach(target.pid)
    ledger = target.step("standard", "operators", "own")
    result = watch.stop()

    result.profile.assert_totals_match(ledger)
    assert result.profile["allocator"] == allocator
    assert result.profile["quality"]["unknown_frees"] == 0
    for stack in result.profile["stacks"]:
        assert stack["complete"] and "main" in functions(stack)
    assert changed_code(target.pid) == {}
    assert target.finish() == 0


@pytest.mark.parametrize(
    "program, allocator", [("all_calls-static", "glibc"), ("all_calls-static-jemalloc", "jemalloc")]
)
def test_allocator_linked_into_the_program(lab: Lab, program: str, allocator: str) -> None:
    result = lab.launch([workload_path(program), "standard", "operators", "own"])
    result.profile.assert_matches(last_ledger(result.stdout))
    assert result.profile["allocator"] == allocator


@pytest.mark.parametrize(
    "program, allocator",
    [
        ("c_calls-musl", "musl"),
        ("c_calls-static-musl", "musl"),
        ("c_calls-prefix-je_", "jemalloc"),
        ("c_calls-prefix-_rjem_", "jemalloc"),
    ],
)
def test_musl_and_prefixed_allocators(lab: Lab, program: str, allocator: str) -> None:
    target = lab.workload(program)
    watch = lab.attach(target.pid)
    ledger = target.step("standard")
    profile = watch.stop().profile
    profile.assert_totals_match(ledger)
    assert profile["allocator"] == allocator
    assert target.finish() == 0


@pytest.mark.parametrize("program", ["c_calls-musl", "c_calls-static-musl"])
def test_launching_a_musl_program(lab: Lab, program: str) -> None:
    result = lab.launch([workload_path(program), "standard"])
    result.profile.assert_totals_match(last_ledger(result.stdout))


def assert_bad_alloc_is_caught_and_counting_goes_on(lab: Lab, program: str) -> None:
    target = lab.workload(program)
    target.step("fail 0")  # The first throw of a static program allocates tables, and keeps them.
    watch = lab.attach(target.pid)
    ledger = target.step(*["fail 0", "fail 1", "fail_nothrow"] * 10, "operators", "standard", "own")
    profile = watch.stop().profile
    profile.assert_matches(ledger)
    assert profile["totals"]["live_bytes"] == sum(each["live_bytes"] for each in ledger.values())
    assert target.finish() == 0


@pytest.mark.parametrize("program", ["all_calls", "all_calls-static", "all_calls-tcmalloc"])
def test_bad_alloc(lab: Lab, program: str) -> None:
    assert_bad_alloc_is_caught_and_counting_goes_on(lab, program)


@pytest.mark.vm
@pytest.mark.usefixtures("links")
def test_bad_alloc_under_jemalloc(lab: Lab) -> None:
    assert_bad_alloc_is_caught_and_counting_goes_on(lab, "all_calls-jemalloc")


def test_failing_new_under_mimalloc_ends_as_it_does_unwatched(lab: Lab) -> None:
    """Debian builds mimalloc as C, so its `new` aborts where others throw."""
    command = [workload_path("all_calls-mimalloc"), "fail_nothrow", "operators", "fail 0"]
    assert lab.run(*command).wait() == -signal.SIGABRT
    result = lab.launch(command, status=128 + signal.SIGABRT)
    result.profile.assert_matches(last_ledger(result.stdout))


def test_preloaded_allocator_is_the_one_named(lab: Lab) -> None:
    target = lab.workload("c_calls", env={"LD_PRELOAD": "libjemalloc.so.2"})
    watch = lab.attach(target.pid)
    ledger = target.step("standard")
    result = watch.stop()
    result.profile.assert_totals_match(ledger)
    assert result.profile["allocator"] == "jemalloc"
    assert "libjemalloc.so.2" in result.stderr.splitlines()[0]


def test_allocator_that_is_mapped_but_unused_is_not_named(lab: Lab) -> None:
    target = lab.workload("changing_code")
    target.step("load_allocator", "compile")
    watch = lab.attach(target.pid)
    ledger = target.step("run_jit 100 24")
    profile = watch.stop().profile
    assert profile["totals"]["live_bytes"] == ledger["jit one"]["live_bytes"]
    assert profile["allocator"] == "glibc"


def test_allocator_option_names_an_unknown_allocator(lab: Lab) -> None:
    target = lab.workload("own_allocator")
    watch = lab.attach(target.pid, "--allocator", f"{workload_path('own_allocator')}:pool_")
    ledger = target.step("use 101 40")
    watch.stop().profile.assert_totals_match(ledger)


@pytest.mark.parametrize("value, named", [("{}:lake_", "lake_malloc"), ("libnone.so", "libnone")])
def test_allocator_option_that_fits_nothing_is_refused(lab: Lab, value: str, named: str) -> None:
    target = lab.workload("own_allocator")
    option = value.format(workload_path("own_allocator"))
    assert_refused(try_attach(lab, target.pid, "--allocator", option), named)


def test_unseen_allocator_gives_a_warning_and_no_clean_bill(lab: Lab) -> None:
    target = lab.workload("own_allocator")
    watch = lab.attach(target.pid)
    target.step("use 101 40")
    profile = watch.stop().profile
    assert profile["totals"]["allocs"] == 0
    assert "--allocator" in warnings_of(profile)


def test_stripped_static_program_gets_its_touches_and_no_clean_bill(lab: Lab) -> None:
    program = private_copy(lab, "all_calls-static")
    assert lab.run("strip", program).wait() == 0
    target = Workload(lab.spawn(program))
    for option in ("--leaks", "--fail-on-leak", "--no-touches"):
        assert_refused(try_attach(lab, target.pid, option), "--allocator")
    watch = lab.attach(target.pid)
    target.step("standard")
    profile = watch.stop().profile
    assert profile["touches"] and not profile["stacks"]
    assert "--allocator" in warnings_of(profile)
    assert changed_code(target.pid) == {}


@pytest.mark.parametrize("options", [(), ("--inject",)])
def test_pure_go_program_gets_its_touches(lab: Lab, options: tuple[str, ...]) -> None:
    target = lab.spawn(workload_path("pure_go"))
    target.send("")
    target.wait_for_stdout("holding 1")
    watch = lab.attach(target.pid, *options)
    for _ in range(20):
        target.send("")
    target.wait_for_stdout("holding 21")
    assert changed_code(target.pid) == {}
    profile = watch.stop().profile
    assert sum(row["resident_bytes"] for row in profile.stacks("main.main", "touches")) > 1 << 19
    assert "Go program" in warnings_of(profile)


def test_allocator_loaded_later_is_probed_and_the_gap_reported(lab: Lab) -> None:
    target = lab.workload("changing_code")
    watch = lab.attach(target.pid)
    target.step("load_allocator")
    wait_for_new_probes(watch, target.pid, "libmimalloc")
    ledger = target.step("use_allocator 1001 72")
    profile = watch.stop().profile
    assert profile.usage("use_allocator") == ledger["use_allocator"]
    assert "mimalloc" in warnings_of(profile)


def test_exec_into_another_allocator(lab: Lab) -> None:
    successor = workload_path("all_calls-tcmalloc")
    target = lab.workload("lifecycle", env={"NEXT_PROGRAM": str(successor)})
    watch = lab.attach(target.pid)
    ledger_before = target.step("keep 10 100")
    target.step("exec")
    wait_for_new_probes(watch, target.pid, "libtcmalloc")
    ledger_after = target.step("standard", "operators")
    before, after = watch.stop().profiles

    before.assert_totals_match(ledger_before)
    after.assert_matches(ledger_after)
    assert (before["allocator"], after["allocator"]) == ("glibc", "tcmalloc")


def test_exec_into_a_program_with_no_allocator_says_so(lab: Lab) -> None:
    target = lab.workload("lifecycle", env={"NEXT_PROGRAM": str(workload_path("pure_go"))})
    watch = lab.attach(target.pid)
    ledger = target.step("keep 10 100")
    target.process.send("exec")
    wait_until(lambda: Path(f"/proc/{target.pid}/comm").read_text() == "pure_go\n", "the exec")
    target.process.send("")
    target.process.wait_for_stdout("holding 1")
    assert target.finish() == 0
    before, after = watch.wait().profiles
    before.assert_totals_match(ledger)
    assert "No allocator" in warnings_of(after)
