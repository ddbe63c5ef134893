"""What --inject reports. With one sample in every byte, its figures have to be exact."""

import re
import shutil
from pathlib import Path

import pytest
from test_containers import Container
from test_mappings import mapped
from test_sampling import standard_error

from harness import Lab, Ledger, Profile, functions, last_ledger, lighter, wait_until, workload_path
from harness.breakpoints import changed_code
from harness.leaks import leaks_of
from harness.service import Service, start_target, watch_section
from harness.targets import answering_pid, fork, profiles_of, wait_for_new_probes, wait_for_probes

EVERY_BLOCK = ("--inject", "--sample-bytes", "1")


def assert_estimates(profile: Profile, ledger: Ledger) -> None:
    profile.assert_nothing_lost()
    assert ledger
    for function, exact in ledger.items():
        size = exact["alloc_bytes"] // exact["allocs"]
        for blocks, total in (("allocs", "alloc_bytes"), ("live_blocks", "live_bytes")):
            margin = 3 * standard_error(exact[blocks], size, profile["sample_bytes"])
            assert profile.usage(function)[total] == pytest.approx(exact[total], abs=margin)


@pytest.mark.parametrize(
    "program, allocator",
    [
        ("all_calls", "glibc"),
        pytest.param("all_calls-jemalloc", "jemalloc", marks=pytest.mark.vm),
        ("all_calls-tcmalloc", "tcmalloc"),
        ("all_calls-mimalloc", "mimalloc"),
        ("all_calls-static", "glibc"),
        ("all_calls-static-jemalloc", "jemalloc"),
        ("c_calls-musl", "musl"),
        ("c_calls-static-musl", "musl"),
    ],
)
def test_every_entry_point_counts_once_and_new_still_throws(
    lab: Lab, program: str, allocator: str
) -> None:
    has_new = program.startswith("all_calls")
    # Debian builds mimalloc as C, so its `new` aborts where others throw.
    throws = ["fail 0", "fail 1", "fail_nothrow"] if has_new and allocator != "mimalloc" else []
    target = lab.workload(program)
    target.step(*throws)
    watch = lab.attach(target.pid, *EVERY_BLOCK)
    ledger = target.step(*throws, "standard", *(["operators", "own"] if has_new else []))
    profile = watch.stop().profile

    profile.assert_matches(ledger)
    assert profile["totals"]["live_bytes"] == sum(each["live_bytes"] for each in ledger.values())
    assert (profile["allocator"], profile["mode"]) == (allocator, "inject")
    for function in ledger:
        for stack in profile.stacks(function):
            assert stack["complete"] and "main" in functions(stack)
            assert not any("memfd" in frame["module"] for frame in stack["frames"])
    target.assert_untouched()
    assert target.finish() == 0


@pytest.mark.parametrize(
    "program", ["all_calls", "all_calls-jemalloc", "all_calls-mimalloc", "all_calls-static"]
)
def test_stacks_are_those_that_probes_give(lab: Lab, program: str) -> None:
    def stacks(*options: str) -> set[tuple[str, ...]]:
        result = lab.launch([workload_path(program), "standard", "operators"], *options)
        ledger = last_ledger(result.stdout)
        return {tuple(functions(s)) for name in ledger for s in result.profile.stacks(name)}

    assert stacks(*EVERY_BLOCK) == stacks()


@pytest.mark.parametrize("which, prefix", [(0, "calling_"), (1, "branching_")])
def test_calls_branches_and_short_functions_are_moved(lab: Lab, which: int, prefix: str) -> None:
    program = workload_path("odd_prologues")
    command = [program, f"use {which} 101 48"]
    result = lab.launch(command, *EVERY_BLOCK, "--allocator", f"{program}:{prefix}")
    result.profile.assert_totals_match(last_ledger(result.stdout))


def test_failed_and_moving_resizes(lab: Lab) -> None:
    result = lab.launch([workload_path("calls"), "failures", "resizes"], *EVERY_BLOCK)
    result.profile.assert_totals_match(last_ledger(result.stdout))


@pytest.mark.parametrize(
    "pairs, small, large, interval",
    [(1_000_000, 24, 0, 16384), (4000, 0, 100_000, 512 << 10), (50_000, 192, 8000, 8192)],
    ids=["small", "large", "alternating"],
)
def test_estimates_are_within_three_standard_errors(
    lab: Lab, pairs: int, small: int, large: int, interval: int
) -> None:
    lab.env["HEAPWATCH_SEED"] = "1"
    command = [workload_path("patterns"), f"alternate {pairs} {small} {large}"]
    result = lab.launch(command, "--inject", "--sample-bytes", interval)
    assert result.profile["sample_bytes"] == interval
    assert result.profile["max_sample_bytes"] is None
    assert_estimates(result.profile, last_ledger(result.stdout))


@pytest.mark.parametrize("library", ["", "libmimalloc.so.2"], ids=["glibc", "mimalloc"])
def test_a_nested_call_has_no_second_chance(lab: Lab, library: str) -> None:
    lab.env["HEAPWATCH_SEED"] = "1"
    target = lab.workload("gated", env={"LD_PRELOAD": library})
    watch = lab.attach(target.pid, "--inject", "--sample-bytes", "64k")
    ledger = target.step("nest 100000 2048")
    assert_estimates(watch.stop().profile, ledger)


def test_the_gates_tables_do_not_count_as_growth(lab: Lab) -> None:
    def growth(*options: str) -> int:
        target = lab.workload("blocks")
        watch = lab.attach(target.pid, *options)
        target.step("keep 3000 1000")
        memory = watch.stop().profile["memory"]
        return int(memory["anon_bytes"] - memory["anon_at_attach_bytes"])

    assert growth(*EVERY_BLOCK) == pytest.approx(growth(), abs=1 << 20)


@pytest.mark.usefixtures("links")
def test_threads_that_free_and_move_each_others_blocks_end_at_zero(lab: Lab) -> None:
    target = lab.workload("gated", env={"LD_PRELOAD": "libjemalloc.so.2"})
    watch = lab.attach(target.pid, "--inject", "--sample-bytes", "4k")
    target.step("start", *["progress"] * lighter(30), "stop")
    profile = watch.stop().profile
    profile.assert_nothing_lost()
    assert profile.usage("trade")["allocs"] > 1000
    assert profile.usage("trade")["live_bytes"] == 0


def test_no_free_is_missed_among_100000_sampled_blocks(lab: Lab) -> None:
    target = lab.workload("blocks")
    watch = lab.attach(target.pid, *EVERY_BLOCK)
    ledger = target.step("keep 100000 1008", "churn 1000 64", "drop 99999")
    watch.stop().profile.assert_totals_match(ledger)


@pytest.mark.parametrize("library", ["", "libjemalloc.so.2"], ids=["glibc", "jemalloc"])
def test_tiny_and_evenly_spaced_blocks_all_find_a_place(lab: Lab, library: str) -> None:
    target = lab.workload("blocks", env={"LD_PRELOAD": library})
    watch = lab.attach(target.pid, *EVERY_BLOCK)
    target.step("keep 50000 8", f"keep_more 2000 {1 << 20}")
    watch.stop().profile.assert_nothing_lost()


def test_the_tables_of_a_small_heap_are_small(lab: Lab) -> None:
    target = lab.workload("blocks")
    lab.attach(target.pid, "--inject", "--sample-bytes", "64k")
    target.step("keep 80000 1000")
    smaps = Path(f"/proc/{target.pid}/smaps").read_text()
    [kib] = re.findall(r"^Rss: +(\d+) kB\n(?:[A-Z].*\n)*?VmFlags:.* wf", smaps, re.M)
    assert 0 < int(kib) < 400


def test_size_limits_apply(lab: Lab) -> None:
    command = [workload_path("blocks"), "keep 10 100", "keep_more 7 500", "churn 3 900"]
    profile = lab.launch(command, *EVERY_BLOCK, "--min-size", "101", "--max-size", "899").profile
    assert profile["totals"]["alloc_bytes"] == 3500


def test_mappings_are_the_programs_own_and_no_others(lab: Lab) -> None:
    target = lab.workload("mapper")
    watch = lab.attach(target.pid, "--inject")
    ledger = target.step("big_blocks", "map 0 12")
    profile = watch.stop().profile
    profile.assert_totals_match(ledger)
    assert mapped(profile) == {"map_region": (1, 12)}


def test_a_followed_child_is_counted_on_its_own(lab: Lab) -> None:
    target = lab.workload("lifecycle")
    watch = lab.attach(target.pid, *EVERY_BLOCK, "--follow-forks")
    target.step("keep 10 100")
    child = fork(target)
    wait_for_probes(watch, child)
    of_child = target.step("drop 4", "keep_later 30 200", "drop 5")
    of_parent = target.step("exit 0", "drop 3")
    result = watch.stop()
    profiles_of(result, child)[0].assert_totals_match(of_child)
    profiles_of(result, target.pid)[0].assert_totals_match(of_parent)


def test_a_child_that_is_not_followed_leaves_its_parents_blocks_alone(lab: Lab) -> None:
    target = lab.workload("lifecycle")
    watch = lab.attach(target.pid, *EVERY_BLOCK)
    target.step("keep 10 100")
    fork(target)
    ledger = target.step("drop 10", "keep_later 30 200", "exit 0", "drop 3")
    watch.stop().profile.assert_totals_match(ledger)


@pytest.mark.parametrize("way", ["fork", "daemonise", "daemonise 300"])
def test_a_descendant_loses_the_gate_that_it_inherited(lab: Lab, way: str) -> None:
    target = lab.workload("lifecycle")
    watch = lab.attach(target.pid, *EVERY_BLOCK)
    target.begin(way)
    wait_until(lambda: answering_pid(target) != target.pid, "the descendant's reply")
    heir = answering_pid(target)
    lab.adopt(heir)
    watch.stop() if way == "fork" else watch.wait()
    assert changed_code(heir) == {}
    assert "idle gate" not in watch.process.stderr


def test_children_forked_during_the_detach_lose_the_gate(lab: Lab) -> None:
    target = lab.workload("lifecycle")
    children = Path(f"/proc/{target.pid}/task/{target.pid}/children")
    watch = lab.attach(target.pid, *EVERY_BLOCK)
    target.begin("breed 200")
    wait_until(children.read_text, "the first child")
    watch.stop()
    target.reply()
    pids = [int(pid) for pid in children.read_text().split()]
    assert len(pids) == 200
    assert [pid for pid in pids if changed_code(pid)] == []
    assert "idle gate" not in watch.process.stderr


def test_a_child_that_cannot_be_followed_loses_the_gate(lab: Lab) -> None:
    target = lab.workload("lifecycle")
    watch = lab.attach(target.pid, *EVERY_BLOCK, "--follow-forks")
    watch.process.pause()
    child = fork(target)
    target.step("seccomp")
    watch.process.resume()
    watch.process.wait_for(
        lambda: f"not following process {child}" in watch.process.stderr, "the refusal"
    )
    watch.stop()
    assert changed_code(child) == {}
    target.step("keep 10 100")


def test_exec_into_another_allocator(lab: Lab) -> None:
    successor = workload_path("all_calls-tcmalloc")
    target = lab.workload("lifecycle", env={"NEXT_PROGRAM": str(successor)})
    watch = lab.attach(target.pid, *EVERY_BLOCK)
    ledger_before = target.step("keep 10 100")
    target.step("exec")
    wait_for_new_probes(watch, target.pid, "libtcmalloc")
    ledger_after = target.step("standard", "operators")
    before, after = watch.stop().profiles
    before.assert_totals_match(ledger_before)
    after.assert_matches(ledger_after)
    target.assert_untouched()


def test_allocator_loaded_later(lab: Lab) -> None:
    target = lab.workload("changing_code")
    watch = lab.attach(target.pid, *EVERY_BLOCK)
    target.step("load_allocator")
    wait_for_new_probes(watch, target.pid, "libmimalloc")
    ledger = target.step("use_allocator 1001 72")
    assert watch.stop().profile.usage("use_allocator") == ledger["use_allocator"]
    target.assert_untouched()


@pytest.mark.parametrize("options", [EVERY_BLOCK, ()], ids=["inject", "uprobes"])
@pytest.mark.parametrize("is_late", [False, True], ids=["before", "after"])
def test_two_copies_of_the_c_library(lab: Lab, options: tuple[str, ...], is_late: bool) -> None:
    target = lab.workload("two_libcs")
    if not is_late:
        target.step("load")
    watch = lab.attach(target.pid, *options)
    if is_late:
        target.step("load")
        wait_for_new_probes(watch, target.pid, "libc.so")
    ledger = target.step("use_first 100 4000", "use_second 70 300")
    profile = watch.stop().profile
    assert {name: profile.usage(name) for name in ledger} == ledger
    target.assert_untouched()


@pytest.mark.parametrize("move", ["mremap", "copy_back 1 0"])
def test_a_program_that_moves_its_gated_code(lab: Lab, move: str) -> None:
    target = lab.workload("code_mover-static")
    watch = lab.attach(target.pid, *EVERY_BLOCK)
    ledger = target.step("keep 20 100", "copy 1", move, "drop 5", "keep_later 30 200")
    profile = watch.stop().profile
    profile.assert_totals_match(ledger)
    assert profile["quality"]["uncertain_blocks"] == 0
    target.step("keep 1 1", "drop 1")


def test_main_thread_that_leaves(lab: Lab) -> None:
    target = lab.workload("lifecycle")
    target.step("leave_thread")
    watch = lab.attach(target.pid, *EVERY_BLOCK)
    ledger = target.step("keep 10 100", "drop 3")
    watch.stop().profile.assert_totals_match(ledger)
    target.assert_untouched()


def test_container(lab: Lab) -> None:
    container = Container(lab, "blocks")
    shutil.copy(container.debug_file, container.debug_path)
    target, pid = container.start()
    watch = lab.attach(pid, *EVERY_BLOCK)
    ledger = target.step("keep 10 100", "drop 3")
    watch.stop().profile.assert_totals_match(ledger)


def test_the_service(lab: Lab) -> None:
    target = start_target(lab)
    service = Service(lab, watch_section(lab, mode="inject", sample_bytes=1))
    service.wait_for_state("profiled", target.pid)
    ledger = target.step("keep 100 48", "drop 15")
    profile = service.profile(target.pid)
    profile.assert_totals_match(ledger)
    assert profile["mode"] == "inject"
    service.stop()
    target.assert_untouched()


def test_the_gates_tables_hide_no_leak(lab: Lab) -> None:
    def leaked_bytes(*options: str) -> dict[tuple[str, str], int]:
        """Not blocks, because one of no bytes may go unsampled."""
        result = lab.launch([workload_path("reach"), "keep", "lose"], "--leaks", *options)
        return {key: n for key, n in leaks_of(result.profile).items() if "bytes" in key[1]}

    assert leaked_bytes(*EVERY_BLOCK) == leaked_bytes("--sample-bytes", "1") != {}


def test_a_launch_that_is_held_for_leaks_gates_its_next_program(lab: Lab) -> None:
    command = ["env", workload_path("all_calls-jemalloc"), "standard"]
    result = lab.launch(command, "--leaks", *EVERY_BLOCK)
    result.profiles[-1].assert_matches(last_ledger(result.stdout))


def test_a_target_that_does_little_but_allocate_stays_within_a_budget(lab: Lab) -> None:
    target = lab.workload("busy")
    target.step("start 1")
    profile = lab.attach(target.pid, "--inject", "--budget", "50%", "-d", "2").wait().profile
    assert profile["end"]["reason"] == "detached"
    assert 0 < profile["estimated_slowdown"] < 0.5
