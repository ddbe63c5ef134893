"""The walkers of tcmalloc and mimalloc, against a program's own list of its blocks."""

import os
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from harness import Lab
from harness.heaps import Blocks, HeapLedger, Ranges, Walk, some
from harness.machine import BUILD, workload_path

pytestmark = pytest.mark.unprivileged
MIB = 1 << 20
FILLER = b"\x5a"  # of heap_ledger's blocks; no link begins with it


@dataclass
class Build:
    allocator: str
    library: str = ""  # to preload
    program: str = "heap_ledger"

    def start(self, lab: Lab, **env: str) -> HeapLedger:
        env["LD_PRELOAD"] = self.library
        target = HeapLedger(lab, workload_path(self.program), env=env)
        assert target.process.stderr == ""
        return target


def version(package: str) -> Any:
    if package.startswith("mimalloc"):
        build = Build("mimalloc", program=f"heap_ledger-{package}")
    else:
        folder = BUILD.resolve() / "versions" / package
        build = Build("tcmalloc", f"{folder}/lib/libtcmalloc_minimal.so")
    return pytest.param(build, id=package, marks=pytest.mark.versions)


TCMALLOC = Build("tcmalloc", "libtcmalloc_minimal.so.4")
TCMALLOCS = [pytest.param(TCMALLOC, id="tcmalloc_minimal")] + [
    version(f"gperftools@{number}") for number in ("2.7", "2.9.1", "2.17.2", "2.18.1")
]
OTHER_TCMALLOCS = [
    pytest.param(Build("tcmalloc", "libtcmalloc.so.4"), id="tcmalloc"),
    pytest.param(Build("tcmalloc", program="heap_ledger-static-tcmalloc"), id="static_tcmalloc"),
]
MIMALLOC = Build("mimalloc", "libmimalloc.so.2")
MIMALLOCS = [pytest.param(MIMALLOC, id="mimalloc")] + [
    version(f"mimalloc@{number}") for number in ("3.1.5", "3.2.8", "3.3.2", "3.4.1")
]
BUILDS = TCMALLOCS + MIMALLOCS


def missed_blocks(ledger: Blocks, found: Walk) -> Blocks:
    """An aligned block of mimalloc's may begin inside its slot, but it ends with it."""
    slots = Ranges(found.pieces("block"))
    missed = {}
    for address, size in ledger.items():
        if slots.pieces.get(address) != size:
            start = slots.start_of(address) if "mimalloc" in found.allocators else None
            if start is None or start + slots.pieces[start] != address + size:
                missed[address] = size
    return missed


def assert_exact(target: HeapLedger, stopped: bool = False, most_extra: int | None = None) -> Walk:
    ledger = target.blocks()
    found = target.walk(stopped)
    missed = missed_blocks(ledger, found)
    assert len(missed) == 0, some(missed)
    assert found.total("unread") == 0, some(found.pieces("unread"))
    extra = found.total("block", "count") - len(ledger)
    assert 0 <= extra <= (most_extra or (len(ledger) - 1) // 10_000)
    return found


@pytest.mark.parametrize("build", BUILDS + OTHER_TCMALLOCS)
def test_every_block_is_found(lab: Lab, build: Build) -> None:
    target = build.start(lab)
    target.step("fill 4 60000 1 200000", "fill 0 40000 2", "drop 20 1 0", "drop 15 2 1")
    target.step("keep 0 2 40000000", "keep 2 2 100000 1048576", "keep 0 1 5000 67108864")
    found = assert_exact(target)
    assert found.allocators.keys() - {"glibc"} == {build.allocator}
    assert [arena["threads"] for arena in found.allocators[build.allocator]["arenas"]] == [5]

    # The blocks of threads that have exited stay, and others free some of them.
    target.step("retire 1", "drop 10 3 1")
    found = assert_exact(target, stopped=True)
    assert found.allocators[build.allocator]["arenas"][0]["threads"] == 2


@pytest.mark.vm
@pytest.mark.parametrize("build", [TCMALLOC, MIMALLOC], ids=["tcmalloc", "mimalloc"])
def test_a_small_heap_is_read(lab: Lab, build: Build) -> None:
    target = build.start(lab)
    target.step("fill 1 3000 1", "drop 30 1 1")
    assert_exact(target, most_extra=12)


@pytest.mark.parametrize("setting", ["TCMALLOC_SKIP_SBRK=1", "TCMALLOC_TRANSFER_NUM_OBJ=500"])
def test_tcmalloc_is_read_with_other_settings(lab: Lab, setting: str) -> None:
    name, value = setting.split("=")
    target = TCMALLOC.start(lab, **{name: value})
    target.step("fill 2 10000 1", "drop 60 1 1")
    assert_exact(target, most_extra=12)


@pytest.mark.parametrize("build", BUILDS)
def test_bytes_are_near_while_threads_allocate(lab: Lab, build: Build) -> None:
    target = build.start(lab)
    target.step("fill 8 40000 1 16384", "keep 8 4 300000", "drop 25 1 1")
    live_bytes = sum(target.blocks().values())
    # At first mimalloc moves much of the heap to new pages, which a view that is open cannot see.
    target.step("churn 10")

    errors: list[float] = []
    while len(errors) < 3 or any(abs(error) >= 0.01 for error in errors[-3:]):
        assert len(errors) < 20, errors
        errors.append(target.walk().total("block") / live_bytes - 1)


@pytest.mark.parametrize("build", TCMALLOCS)
def test_tcmalloc_agrees_with_its_statistics(lab: Lab, build: Build) -> None:
    target = build.start(lab)
    target.step("fill 4 20000 1", "drop 60 1 1")
    figures, found = target.figures(), target.walk()
    assert found.total("block") == figures["generic.current_allocated_bytes"]
    assert found.total("returnable") == figures["tcmalloc.pageheap_free_bytes"]


@pytest.mark.parametrize("build", MIMALLOCS)
def test_mimalloc_agrees_with_its_own_walk(lab: Lab, build: Build) -> None:
    # Version 3 would otherwise abandon full pages, and some of its walks leave those out.
    target = build.start(lab, MIMALLOC_PAGE_FULL_RETAIN="-1")
    target.step("fill 0 50000 1 8192", "drop 40 1 0")
    figures, found = target.figures(), target.walk().allocators["mimalloc"]["block"]
    assert (found["count"], found["bytes"]) == (figures["used_blocks"], figures["used_bytes"])


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize(
    "steps",
    [
        ["fragment 0 40000 3000 2000"],
        ["keep 2 20000 3000", "retire 0", "drop 100 1 1", "keep 0 1000 100"],
    ],
    ids=["fragmented", "freed_after_exit"],
)
def test_returnable_is_what_a_release_gives_back(lab: Lab, build: Build, steps: list[str]) -> None:
    # Long delays keep the allocators from giving it back of their own accord.
    env = {"TCMALLOC_RELEASE_RATE": "0", "MIMALLOC_PURGE_DELAY": "600000"}
    if "@3.2" in build.program:
        env["MIMALLOC_MINIMAL_PURGE_SIZE"] = "2MiB"  # its default where the kernel has huge pages
    target = build.start(lab, **env)
    target.step(*steps)
    before = target.walk()
    assert before.total("free", "resident") + before.total("returnable", "resident") > 50 * MIB
    returned = target.trim()
    assert before.total("returnable", "resident") == pytest.approx(returned, rel=0.1, abs=2 * MIB)
    assert target.walk().total("returnable", "resident") < 2 * MIB + returned // 10


@pytest.mark.parametrize("build", BUILDS)
def test_a_corrupted_heap_gives_the_rest(lab: Lab, build: Build) -> None:
    target = build.start(lab)
    target.step("fill 2 40000 1 1024", "drop 30 1 1")
    ledger = target.blocks()
    target.process.pause()
    before = target.walk()
    live, free = before.pieces("block"), before.pieces("free")
    links = [address for address, size in free.items() if live.get(address + size) == size]

    # As writes after a free would leave them: nonsense, a loop, and a link to a live block. One
    # from calloc could end a list properly, and then the allocator too would take it for free.
    with open(f"/proc/{target.pid}/mem", "r+b", buffering=0) as memory:
        links = [a for a in links if os.pread(memory.fileno(), 1, a + free[a]) == FILLER]
        for i, address in enumerate(links[:: len(links) // 9]):
            neighbour = address + free[address]
            memory.seek(address)
            memory.write(struct.pack("Q", (0x4141414141414141, address, neighbour)[i % 3]))

    found = target.walk(stopped=True)
    missed, unread = missed_blocks(ledger, found), Ranges(found.pieces("unread"))
    assert found.total("unread") > 0
    assert [hex(address) for address in missed if unread.start_of(address) is None] == []
    assert len(missed) < len(ledger) // 4


@pytest.mark.parametrize("build", BUILDS)
def test_the_allocator_s_pointers_are_in_its_areas(lab: Lab, build: Build) -> None:
    """Elsewhere they would pass for the program's, and hide leaks."""
    target = build.start(lab)
    target.step("fill 2 20000 1", "drop 90 1 1", "fill 2 20000 1")
    ledger, found = Ranges(target.blocks()), target.walk()
    areas = Ranges(found.pieces("area"))
    pointers, is_library = [], False

    with open(f"/proc/{target.pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{target.pid}/maps").read_text().splitlines():
            bounds, mode, _, _, _, *path = line.split()
            start, end = (int(bound, 16) for bound in bounds.split("-"))
            is_library = build.allocator in path[0] if path else is_library
            if mode != "rw-p" or not (is_library or path == ["[heap]"]):
                continue
            for page in range(start, end, 4096):
                if areas.start_of(page) is None or areas.start_of(page + 4095) is None:
                    memory.seek(page)
                    words = enumerate(memoryview(memory.read(4096)).cast("Q"))
                    pointers += [page + 8 * i for i, w in words if w and ledger.start_of(w)]
    assert [hex(address) for address in pointers if areas.start_of(address) is None] == []


@pytest.mark.parametrize("library", ["", "libjemalloc.so.2"], ids=["glibc", "jemalloc"])
def test_other_heaps_are_not_taken_for_theirs(lab: Lab, library: str) -> None:
    target = Build("", library).start(lab)
    target.step("fill 2 10000 1")
    assert not target.walk().allocators.keys() & {"tcmalloc", "mimalloc"}
