"""The walker of glibc's heap, against programs' own ledgers and glibc's own figures."""

import os
from collections.abc import Callable
from pathlib import Path

import pytest

from harness import Lab
from harness.heaps import HeapLedger, Ranges, compare
from harness.machine import workload_path
from harness.process import lighter

MIB = 1 << 20
# Folders that each have another glibc and its loader, for trying one by hand.
OTHERS = os.environ.get("HEAPWATCH_GLIBCS", "").split()
VERSIONS = ["2.28", "2.34", "2.39", *OTHERS]
GLIBCS: list[object] = ["host", *(pytest.param(v, marks=pytest.mark.versions) for v in VERSIONS)]

Start = Callable[..., HeapLedger]


@pytest.fixture(params=GLIBCS)
def start(request: pytest.FixtureRequest, lab: Lab) -> Start:
    """Starts a workload under each glibc, with these tunables."""

    def started(name: str, *tunables: str) -> HeapLedger:
        env = {"GLIBC_TUNABLES": ":".join(f"glibc.malloc.{tunable}" for tunable in tunables)}
        if request.param == "host":
            return HeapLedger(lab, workload_path(name), env=env)
        program = workload_path(f"{name}-any-glibc")
        package = program.parents[1] / "versions" / f"sysroot_linux-64@{request.param}"
        folder = Path(request.param) if request.param in OTHERS else next(package.glob("*/*/lib64"))
        loader = next(folder.glob("ld-linux*"))
        return HeapLedger(lab, loader, "--library-path", folder, program, env=env)

    return started


def test_an_idle_heap_matches_the_ledger(start: Start) -> None:
    target = start("heap_ledger")
    target.step("fill 0 30000 1", "fill 4 40000 2", "drop 20 1 1", "retire 3", "drop 10 2 0")

    found = target.assert_walk_matches()

    arenas = found.allocators["glibc"]["arenas"]
    assert [arena["number"] for arena in arenas] == list(range(5))
    assert sorted(arena["threads"] for arena in arenas) == [0, 1, 1, 1, 1]
    assert target.walk(stopped=True).pieces("block") == found.pieces("block")


def test_totals_agree_with_mallinfo(start: Start) -> None:
    target = start("heap_ledger", "tcache_count=0")  # mallinfo takes cached chunks for used
    target.step("fill 0 20000 1", "fill 3 20000 2", "drop 30 1 1")

    found = target.walk()

    figures = target.figures()
    with_headers = found.total("block") + 8 * found.total("block", "count")
    assert with_headers == pytest.approx(figures["uordblks"] + figures["hblkhd"], rel=0.001)
    past_tops = found.total("area") - figures["arena"] - figures["hblkhd"]
    free = found.total("free") + found.total("returnable") - past_tops
    headers = 8 * found.total("free", "count")
    assert free + headers == pytest.approx(figures["fordblks"], rel=0.002)


@pytest.mark.vm
@pytest.mark.parametrize("build", ["static", "static-pie"])
def test_a_static_program(lab: Lab, build: str) -> None:
    target = HeapLedger(lab, workload_path(f"heap_ledger-{build}"))
    target.step(f"fill 0 {lighter(20000)} 1", f"fill 2 {lighter(20000)} 2", "drop 30 1 1")
    target.assert_walk_matches(most_extra=8)


@pytest.mark.parametrize(
    "tunables",
    [
        "tcache_count=0",
        "tcache_count=100",
        "tcache_max=1000000",
        "arena_max=1",
        "mmap_max=0",
        "mmap_threshold=4096",
        "hugetlb=1",
        "hugetlb=2",
    ],
)
def test_tunables(start: Start, tunables: str) -> None:
    target = start("heap_ledger", tunables)
    target.step("fill 0 5000 1", "fill 3 5000 2", "keep 1 200 60000", "drop 40 1 1")
    target.assert_walk_matches(most_extra=3)  # each thread's table of its variables


def test_an_arena_with_several_heaps(start: Start) -> None:
    target = start("heap_ledger")
    target.step("keep 1 1400 100000", "fill 1 5000 1", "drop 50 1 0")
    target.assert_walk_matches(most_extra=1)


def test_long_fastbins_in_random_order(start: Start) -> None:
    target = start("heap_ledger")
    target.step("fill 1 100000 1 100", *(f"drop 5 {seed} 0" for seed in range(12)))
    target.assert_walk_matches(most_extra=1)


def test_bytes_are_right_while_eight_threads_allocate(start: Start) -> None:
    target = start("heap_ledger")
    target.step("fill 8 60000 1 4000", "churn")

    found = target.walk()

    target.step("calm")
    live_bytes = sum(target.blocks().values())
    assert found.total("block") == pytest.approx(live_bytes, rel=0.01)
    assert found.total("unread", "resident") < live_bytes / 100


def test_a_stop_inside_malloc_never_frees_a_live_block(start: Start) -> None:
    target = start("heap_ledger", "arena_max=1", "tcache_count=0")
    for seed in range(20):
        target.step(f"fill 0 100 {seed} 4000")
        target.step(f"fill 4 50 {seed} 4000")
    steady = dict(list(target.blocks().items())[:2000])  # the main thread's
    target.step("churn")

    for _ in range(15):
        found = target.walk(stopped=True)
        result = compare(steady, found.pieces("block"))
        assert result.wrong_size == {}
        assert Ranges(found.pieces("unread")).inside(result.missed) == list(result.missed)


@pytest.mark.parametrize(
    "commands",
    [
        ["fragment 4 16000 1000"],
        ["fragment 0 400000 64 1024"],  # only fastbins, until the trim joins them
        ["keep 0 200000 100", "drop 100"],  # and then they join the top
        ["fill 3 30000 1", "drop 90 1 1"],
    ],
    ids=["fragments", "fastbins", "top", "mixed"],
)
def test_the_forecast_is_what_a_trim_returns(start: Start, commands: list[str]) -> None:
    target = start("heap_ledger", "trim_threshold=1000000000")
    target.step(*commands)

    forecast = target.walk().total("returnable", "resident")

    assert forecast > 5 * MIB
    assert forecast == pytest.approx(target.trim(), rel=0.02)
    assert target.assert_walk_matches(most_extra=4).total("returnable", "resident") < forecast / 100


def test_a_trim_leaves_the_top_of_other_arenas(start: Start) -> None:
    target = start("heap_ledger", "trim_threshold=1000000000")
    target.step("keep 1 10000 2000", "drop 100")

    found = target.walk()

    assert found.total("free", "resident") > 15 * MIB
    assert found.total("returnable", "resident") < MIB
    assert target.trim() < MIB


def test_a_library_that_never_allocated_has_no_heap(start: Start) -> None:
    assert start("heap_ledger").walk().allocators == {}


def test_a_library_whose_malloc_is_replaced_has_no_heap(lab: Lab) -> None:
    target = HeapLedger(lab, env={"LD_PRELOAD": "libjemalloc.so.2"})
    target.step("fill 2 1000 1")
    assert "glibc" not in target.walk().allocators


@pytest.mark.parametrize(
    "commands, most_extra",
    [
        (["mapped"], 0),
        (["fill 100", "decoys"], 0),
        (["fill 100", "stale_keys"], 0),
        (["fill 100", "stack_in_block 1000"], 1),
        (["fill 1000", "block_break", "fill 8000", "mapped", "fill 4000"], 0),
        (["fill 100", "fill_on_thread 1000", "break_ring"], 1),
    ],
    ids=["mapped", "decoys", "stale_keys", "stack_in_block", "no_break", "broken_ring"],
)
def test_odd_states(start: Start, commands: list[str], most_extra: int) -> None:
    target = start("odd_chunks")
    target.step(*commands)
    target.assert_walk_matches(most_extra)


def test_a_second_library(start: Start) -> None:
    target = start("odd_chunks")
    target.step("fill 1000", "fill_second 8000")

    found = target.assert_walk_matches(most_extra=20)  # the loader's records

    assert len(found.allocators["glibc"]["arenas"]) == 2


def test_memory_from_the_programs_own_sbrk_is_left_out(start: Start) -> None:
    target = start("odd_chunks")
    target.step("fill 500", "own_break 10001", "fill 2000", "own_break 8192", "fill 2000")
    target.step("own_break 50000")

    areas = target.assert_walk_matches(most_extra=0).pieces("area")

    lines = [line.split() for line in target.process.stdout.splitlines()]
    breaks = [int(words[1], 16) for words in lines if words[0] == "break"]
    assert len(breaks) == 3
    assert not Ranges(areas).inside(address + offset for address in breaks for offset in (0, 8191))


@pytest.mark.parametrize("stopped", [False, True], ids=["running", "stopped"])
@pytest.mark.parametrize("fill", ["fill", "fill_on_thread"])
def test_a_corrupt_heap_gives_the_rest(start: Start, fill: str, stopped: bool) -> None:
    target = start("odd_chunks")
    target.step(f"{fill} 5000", "overwrite 1000 0x4141414141414141", "overwrite 2000 0")
    target.step("overwrite 3000 0x7ffffff1", "forge_free 4000")
    ledger = target.blocks()

    found = target.walk(stopped)

    result = compare(ledger, found.pieces("block"))
    unread = found.pieces("unread")
    assert len(unread) == 4 and sum(unread.values()) < 16 << 10
    lost = [*result.missed, *(list(ledger)[index] for index in (1000, 2000, 3000, 4000))]
    assert Ranges(unread).inside(lost) == lost
    assert result.wrong_size == {} and len(result.extra) <= 1
