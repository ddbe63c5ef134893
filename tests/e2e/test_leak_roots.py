"""A scan for leaks sees every pointer that the program can use, and none that it cannot."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import json
import pytest

from harness import HEAPWATCH, Lab, Profile, workload_path
from harness.leaks import JEMALLOC, culprit
from harness.report import functions
from harness.targets import warnings_of

OVERLOOKED = workload_path("overlooked")


def judged(profile: Profile) -> tuple[dict[str, int], dict[str, int]]:
    """The blocks of each keep_* and lose_* function that are reachable, and those that leaked."""
    assert profile["leak_scan"]["state"] == "whole", warnings_of(profile)
    reachable, leaked = Counter[str](), Counter[str]()
    for stack in profile["stacks"]:
        name = culprit(functions(stack))
        reachable[name] += stack["reachable"]["blocks"] if name else 0
        leaked[name] += stack["leaked"]["blocks"] + stack["leaked"]["indirect_blocks"]
    return dict(+reachable), dict(+leaked)


def each(count: int, names: str) -> dict[str, int]:
    return dict.fromkeys(names.split(), count)


@pytest.mark.parametrize("program", ["at_exit", "at_exit-static"])
@pytest.mark.parametrize(
    "ending, kept, lost",
    [
        ("return", {}, {"lose_late": 24}),
        ("exit", {}, {"lose_late": 24}),
        ("quick_exit", {}, {"lose_late": 24}),
        ("constructor", {}, {"lose_early": 24}),
        ("frame", {"keep_in_frame": 24}, {}),
        ("handler", {"keep_in_frame": 24}, {}),
        ("thread", {"keep_in_frame": 48}, {}),
        ("registers", {"keep_in_saved_register": 2}, {}),
    ],
)
def test_at_exit_only_live_frames_count(
    lab: Lab, program: str, ending: str, kept: dict[str, int], lost: dict[str, int]
) -> None:
    profile = lab.launch([workload_path(program), ending], "--leaks").profile
    assert judged(profile) == (kept, lost)


@pytest.mark.parametrize(
    "step",
    ["threads 0 1", "threads 0 0", pytest.param("threads 1 1", marks=pytest.mark.vm), "threads 1 0"],
    ids=["asleep", "unguarded", "ended", "ended_unguarded"],
)
def test_dead_stack_is_known_with_no_mapping_for_its_guard(lab: Lab, step: str) -> None:
    target = lab.workload("overlooked")
    watch = lab.attach(target.pid, "--leaks")
    target.step(step)
    assert judged(watch.stop().profile) == ({}, {"lose_in_thread": 8})


def test_a_stack_that_the_program_gave_is_its_own_again_after_the_join(lab: Lab) -> None:
    profile = lab.launch([OVERLOOKED, "former_stacks"], "--leaks").profile
    assert judged(profile) == ({"keep_in_former_stack": 8}, {})


def test_a_joined_thread_holds_neither_its_argument_nor_its_result(lab: Lab) -> None:
    profile = lab.launch([OVERLOOKED, "joined"], "--leaks").profile
    assert judged(profile) == ({"keep_as_result": 1}, each(8, "lose_as_argument lose_as_result"))


def test_frames_below_a_coroutine_in_the_same_stack_are_live(lab: Lab) -> None:
    profile = lab.launch([OVERLOOKED, "coroutines"], "--leaks").profile
    assert judged(profile) == ({"keep_below_coroutine": 2}, {})


@pytest.fixture
def huge_pages() -> Iterator[None]:
    pool = Path("/proc/sys/vm/nr_hugepages")
    before = pool.read_text()
    pool.write_text("8")
    assert int(pool.read_text()) == 8
    yield
    pool.write_text(before)


@pytest.mark.vm
@pytest.mark.vm_only
@pytest.mark.usefixtures("huge_pages")
def test_a_heap_of_huge_pages_is_memory_like_any_other(lab: Lab) -> None:
    command = ["env", "GLIBC_TUNABLES=glibc.malloc.hugetlb=2", str(OVERLOOKED), "freed"]
    profiles = lab.launch(command, "--leaks").profiles
    profile = next(one for one in profiles if one["comm"] == "overlooked")
    assert judged(profile) == ({}, {"lose_from_freed": 100})
    assert 2 << 20 <= profile["memory"]["anon_bytes"] <= profile["memory"]["rss_bytes"]


@pytest.mark.vm
@pytest.mark.vm_only
@pytest.mark.usefixtures("huge_pages")
def test_an_exit_during_a_reading_leaves_huge_pages_counted(lab: Lab) -> None:
    target = lab.workload("overlooked", env={"GLIBC_TUNABLES": "glibc.malloc.hugetlb=2"})
    target.step("freed")
    trigger = lab.dir / "kill"
    env = {
        "LD_PRELOAD": str(workload_path("libkill_reading.so")),
        "KILL_PID": str(target.pid),
        "KILL_AT_MAPS": str(trigger),
    }
    watch = lab.attach(target.pid, "--no-inspect", env=env)
    trigger.touch()
    memory = watch.wait().profile["memory"]
    assert 2 << 20 <= memory["anon_bytes"] <= memory["rss_bytes"]


@pytest.mark.parametrize(
    "program, env", [("overlooked", {}), ("overlooked", JEMALLOC), ("overlooked-fixed", {})]
)
def test_packed_pointers_count(lab: Lab, program: str, env: dict[str, str]) -> None:
    profile = lab.launch([workload_path(program), "packed"], "--leaks", env=env).profile
    assert judged(profile) == (each(100, "keep_packed keep_across_pages"), {"lose_packed": 100})
    assert profile.stack("lose_packed")["leaked"]["indirect_blocks"] == 99


@pytest.mark.parametrize("step, env", [("beside 8", {}), ("beside 16", JEMALLOC)])
def test_pointers_just_outside_a_block_count(lab: Lab, step: str, env: dict[str, str]) -> None:
    profile = lab.launch([OVERLOOKED, step], "--leaks", env=env).profile
    assert judged(profile) == (each(100, "keep_by_end keep_from_one"), {})


def test_but_not_an_allocators_own_to_the_end_of_its_last(lab: Lab) -> None:
    profile = lab.launch([workload_path("never_frees")], "--leaks").profile
    assert profile["leak_scan"]["leaked"]["bytes"] == 4


@pytest.mark.vm
def test_shared_pages_count_when_they_are_not_mapped(lab: Lab) -> None:
    target = lab.workload("overlooked")
    watch = lab.attach(target.pid, "--leaks")
    target.step("shared")
    profile = watch.stop().profile
    kept = "keep_in_shared keep_in_memfd keep_in_system_v keep_in_file"
    assert judged(profile) == (each(100, kept), {})
    assert profile["leak_scan"]["read_bytes"] < 16 << 20
    assert "RssShmem:\t       0 kB" in Path(f"/proc/{target.pid}/status").read_text()


LENT_STEPS = ["timers", "signals", "queues", "thread", "aio", "uring"]
LENT = each(1, "keep_as_signal_stack keep_as_robust_list") | each(
    20,
    "keep_in_timer keep_in_signal keep_in_thread_signal keep_in_queue keep_in_queue_for_thread"
    " keep_in_aio keep_in_aio_ring keep_in_read keep_in_link keep_in_timeout"
    " keep_in_deferred_work keep_in_completion keep_in_submission",
)
GIVEN_BACK = each(20, "lose_with_timer lose_from_aio lose_from_ring")


@pytest.mark.vm
def test_pointers_that_the_kernel_holds_count(lab: Lab) -> None:
    target = lab.workload("lent")
    watch = lab.attach(target.pid, "--leaks", "-n", 0)
    target.step(*LENT_STEPS, "worker")
    result = watch.stop()
    assert judged(result.profile) == (LENT | {"keep_in_worker": 20}, GIVEN_BACK)
    assert result.profile.stack("keep_in_read")["held_by"]["root"] == "kernel"
    assert "20 blocks held by the kernel" in result.stdout


def test_and_so_they_do_at_exit(lab: Lab) -> None:
    profile = lab.launch([workload_path("lent"), *LENT_STEPS, "worker"], "--leaks").profile
    assert judged(profile) == (LENT | {"keep_in_worker": 20}, GIVEN_BACK)


def test_requests_that_cannot_be_read_neither_leak_nor_pass(lab: Lab) -> None:
    profile = lab.launch([workload_path("lent"), "closed_ring"], "--fail-on-leak", status=1).profile
    assert profile["leak_scan"]["state"] == "degraded"
    assert not any(profile["leak_scan"]["leaked"].values())
    assert "the kernel has 20 requests for I/O" in warnings_of(profile)


@pytest.mark.parametrize("program", ["deep_stacks", "deep_stacks-musl"])
def test_the_stacks_of_a_running_process_are_found(lab: Lab, program: str) -> None:
    target = lab.spawn(workload_path(program))
    target.wait_for_stdout("ready")
    run = lab.run(HEAPWATCH, "inspect", "-p", target.pid, "--format=json")
    [process] = json.loads(run.stdout)["processes"]
    resident = process["memory"]["resident"]
    assert 3 << 20 <= resident["stack_bytes"] < 4 << 20 and resident["mapped_bytes"] < 1 << 19
    if "musl" not in program:
        holders = process["contents"]["holders"]
        assert sum(h["retained_bytes"] for h in holders if h["root"] == "thread") >= 150_000
