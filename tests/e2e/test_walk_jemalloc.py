"""The walker of jemalloc's heap, against a ledger, jemalloc's statistics and real servers."""

import os
import re
from array import array
from pathlib import Path

import pytest
from harness.heaps import Blocks, HeapLedger, Ranges, Walk, compare, some, walk
from harness.lab import Lab
from harness.machine import BUILD, workload_path

DEBIAN = "libjemalloc.so.2"
# Not in the ledger: glibc's record of each thread's storage, and libstdc++'s pool for exceptions.
# Before 5.3, jemalloc has a small table for each thread too.
RUNTIME_BLOCKS = 10

pytestmark = pytest.mark.unprivileged


def installed(package: str, path: str) -> object:
    name = str(BUILD.resolve() / "versions" / package / path)
    return pytest.param(name, marks=pytest.mark.versions, id=package)


each_version = pytest.mark.parametrize(
    "library",
    [DEBIAN, *(installed(f"libjemalloc@{v}", f"lib/{DEBIAN}") for v in ("5.2.1", "5.3.1"))],
)


def start(lab: Lab, library: str, options: str = "") -> HeapLedger:
    return HeapLedger(lab, env={"LD_PRELOAD": library, "MALLOC_CONF": options})


def is_at_rest(pid: int) -> bool:
    statuses = Path(f"/proc/{pid}/task").glob("*/status")
    return all("(sleeping)" in status.read_text() for status in statuses)


def not_live(found: Walk) -> Blocks:
    return found.pieces("free") | found.pieces("returnable")


@each_version
def test_an_idle_heap_matches_the_ledger(lab: Lab, library: str) -> None:
    target = start(lab, library, "narenas:3,dirty_decay_ms:7000")
    target.step("fill 4 45000 1", "fill 0 10000 2", "keep 0 3 100000 65536", "drop 30 1 1")
    found = target.assert_walk_matches()

    arenas = [a for a in found.allocators["jemalloc"]["arenas"] if a["number"] < 3]
    assert [(a["number"], a["threads"]) for a in arenas] == [(0, 2), (1, 2), (2, 1)]
    assert {arena["decay_ms"] for arena in arenas} == {7000}

    target.step("retire 2", "drop 10 2 1")
    ledger = target.blocks()
    target.process.wait_for(lambda: is_at_rest(target.pid), "its threads to wait")
    found = target.walk(stopped=True)
    result = compare(ledger, found.pieces("block"))
    assert not result.missed and not result.wrong_size and not found.total("unread")
    assert len(result.extra) < len(ledger) / 10_000


@each_version
def test_it_agrees_with_the_statistics(lab: Lab, library: str) -> None:
    """Without caches, since the statistics count their blocks and stacks as allocated."""
    target = start(lab, library, "tcache:false,dirty_decay_ms:-1")
    target.step("fill 2 10000 1", "drop 50 1 1", "stats")
    figures = target.figures()
    found = target.walk()

    assert found.total("block") == figures["stats.allocated"]
    unused_pages = figures["stats.arenas.4096.pdirty"] + figures["stats.arenas.4096.pmuzzy"]
    unused = unused_pages * os.sysconf("SC_PAGE_SIZE") + figures["stats.retained"]
    assert found.total("returnable") == unused
    assert {arena["decay_ms"] for arena in found.allocators["jemalloc"]["arenas"]} == {-1}


@each_version
@pytest.mark.parametrize(
    "options",
    [
        pytest.param("", marks=pytest.mark.vm),
        "tcache:false",
        "retain:false,dirty_decay_ms:0",
        "dss:primary",
        "metadata_thp:always",
        "lg_tcache_max:20",
        "lg_tcache_max:8",
        "cache_oblivious:false",
        "slab_sizes:1-4096:7,bin_shards:1-256:4",
    ],
)
def test_options_change_nothing(lab: Lab, library: str, options: str) -> None:
    target = start(lab, library, options)
    target.step("fill 2 4000 1", "keep 2 20 70000", "explicit 3 500", "drop 40 1 1")
    target.assert_walk_matches(RUNTIME_BLOCKS)


@each_version
def test_a_cache_that_was_turned_off_has_no_stacks(lab: Lab, library: str) -> None:
    """Its bins still point to them, and the program gets that memory next."""
    target = start(lab, library, "narenas:1")
    target.step("fill 2 1000 1", "drop 50 1 0", "uncache 2", "keep 0 8 32768", "keep 0 8 40000")
    target.step("fill 2 5000 2")
    target.assert_walk_matches(RUNTIME_BLOCKS)


def test_blocks_that_the_profiler_samples(lab: Lab) -> None:
    target = start(lab, DEBIAN, "prof:true,lg_prof_sample:12")
    target.step("fill 2 4000 1", "drop 40 1 1")
    # The profiler's tables are blocks too.
    target.assert_walk_matches(most_extra=100)


@pytest.mark.parametrize("preloaded", ["", DEBIAN])
def test_one_that_is_linked_in_beside_another_allocator(lab: Lab, preloaded: str) -> None:
    target = HeapLedger(lab, workload_path("heap_ledger-rjem"), env={"LD_PRELOAD": preloaded})
    target.step("fill 3 5000 1", "explicit 2 500", "drop 40 1 1")
    found = target.assert_walk_matches(RUNTIME_BLOCKS)

    own = found.allocators["jemalloc"]
    others = own["block"]["count"] - len(target.blocks())
    assert others >= 3 if preloaded else others == 0
    assert own["arenas"][0]["threads"] == (-1 if preloaded else 1)


def test_a_process_without_it_has_none(lab: Lab) -> None:
    target = HeapLedger(lab)
    target.step("fill 2 5000 1")
    assert "jemalloc" not in target.walk().allocators


@each_version
def test_returnable_is_what_a_purge_gives_back(lab: Lab, library: str) -> None:
    target = start(lab, library, "dirty_decay_ms:-1")
    target.step("fragment 2 40000 700 200", "fill 2 10000 1", "drop 50 1 0")
    forecast = target.walk().total("returnable", "resident")

    assert forecast > 30 << 20
    assert target.trim() == pytest.approx(forecast, rel=0.1)


@each_version
def test_bytes_while_eight_threads_allocate_flat_out(lab: Lab, library: str) -> None:
    target = start(lab, library)
    target.step("fill 8 30000 1 65536", "keep 8 20000 1000")
    expected = sum(target.blocks().values())
    target.step("churn")
    found = target.walk()
    target.step("calm")

    assert found.total("block") == pytest.approx(expected, rel=0.01)
    assert found.total("unread", "resident") < expected / 100


@each_version
def test_no_live_block_is_free_in_the_middle_of_a_call(lab: Lab, library: str) -> None:
    target = start(lab, library, "narenas:1")
    target.step("fill 8 300 1 2000")
    lists = {int(first): end for first, end in target.figures("lists").items()}
    target.step("churn")

    for _ in range(int(os.environ.get("HEAPWATCH_ROUNDS", 25))):
        target.process.pause()
        found = walk(lab, target.pid, stopped=True)
        with open(f"/proc/{target.pid}/mem", "rb", buffering=0) as memory:
            entries = b"".join(os.pread(memory.fileno(), e - s, s) for s, e in lists.items())
        target.process.resume()

        live = [address for address in array("Q", entries)[0::2] if address]
        assert Ranges(not_live(found)).inside(live) == []
        assert Ranges(found.pieces("block") | found.pieces("unread")).inside(live) == live
        assert found.total("block", "count") > 0


@each_version
def test_a_corrupt_heap_gives_the_rest(lab: Lab, library: str) -> None:
    target = start(lab, library)
    target.step("fill 2 20000 1", "drop 30 1 1")
    ledger = target.blocks()
    target.process.pause()

    # The records are in base blocks, which are areas of 2 MiB with no pieces. The second word of
    # each is the address of its extent.
    before = walk(lab, target.pid, stopped=True)
    used = before.pieces("block") | not_live(before)
    bases = [a for a, size in before.pieces("area").items() if size == 2 << 20 and a % size == 0]
    smashed = 0
    with open(f"/proc/{target.pid}/mem", "r+b", buffering=0) as memory:
        for base in set(bases) - set(Ranges(used).inside(bases)):
            words = array("Q", os.pread(memory.fileno(), 2 << 20, base))
            records = [i for i in range(0, len(words), 8) if words[i + 1] in ledger]
            for number, index in enumerate(records[::40]):
                word = index + (0, 1, 2)[number % 3]
                smashed += os.pwrite(memory.fileno(), b"A" * 8, base + 8 * word) // 8
    found = walk(lab, target.pid, stopped=True)

    result = compare(ledger, found.pieces("block"))
    assert smashed > 10
    assert 0 < len(result.missed) < len(ledger) / 10
    assert Ranges(found.pieces("unread")).inside(result.missed) == list(result.missed)
    assert len(result.extra) <= RUNTIME_BLOCKS and not result.wrong_size, some(result.extra)


@pytest.mark.parametrize(
    "server",
    [
        "redis-server",
        installed("redis-server@6.2.6", "bin/redis-server"),
        installed("valkey-server@9.1.0", "bin/valkey-server"),
    ],
)
def test_it_agrees_with_redis(lab: Lab, server: str) -> None:
    """Debian's uses the system's jemalloc. The others bring 5.1 and 5.3, with an 8-byte quantum."""
    socket = lab.dir / "redis.sock"
    redis = lab.spawn(server, "--port", 0, "--unixsocket", socket, "--save", "")
    redis.wait_for(socket.exists, "its socket")

    def ask(*words: str | int) -> str:
        return lab.run("redis-cli", "-s", socket, *words).stdout

    fill = "for i = 1, 150000 do redis.call('set', 'k' .. i, string.rep('v', i % 500)) end"
    thin = "for i = 1, 150000, 3 do redis.call('del', 'k' .. i) end"
    redis.wait_for(lambda: "PONG" in ask("ping"), "an answer")
    ask("eval", fill, 0)
    ask("eval", thin, 0)
    assert int(ask("dbsize")) == 100_000

    def used_memory() -> int:
        return int(re.findall(r"^used_memory:(\d+)", ask("info", "memory"), re.M)[0])

    # It may still be moving keys to a larger table, and then frees the old one.
    before, found, after = used_memory(), walk(lab, redis.pid), used_memory()
    assert 0.99 * min(before, after) < found.total("block") < 1.02 * max(before, after)
