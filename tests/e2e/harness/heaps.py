"""What the walkers find in a process, against what tests/workloads/heap_ledger.c knows."""

import json
from array import array
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.lab import Lab
from harness.machine import workload_path
from harness.process import Word
from harness.workload import Workload

KINDS = ("block", "free", "returnable", "unread", "area")
Blocks = dict[int, int]  # usable bytes by address


def read_words(path: Path) -> "array[int]":
    return array("Q", path.read_bytes())


@dataclass(repr=False)
class Walk:
    """A run of list_pieces."""

    # By allocator: for each of KINDS its count, bytes and resident; and "arenas".
    allocators: dict[str, dict[str, Any]]
    words: "array[int]"

    def pieces(self, kind: str) -> Blocks:
        """Those of all allocators."""
        number = KINDS.index(kind)
        records = zip(self.words[0::3], self.words[1::3], self.words[2::3])
        return {start: end - start for start, end, which in records if which == number}

    def total(self, kind: str, figure: str = "bytes") -> int:
        return sum(int(totals[kind][figure]) for totals in self.allocators.values())


def walk(lab: Lab, pid: int, stopped: bool = False) -> Walk:
    """The caller stops the process, if it is to be read as a stopped one."""
    path = lab.dir / f"pieces.{pid}"
    tool = lab.run(workload_path("list_pieces"), *(["--stopped"] if stopped else []), pid, path)
    assert tool.wait() == 0, tool.stderr
    return Walk(json.loads(tool.stdout)["allocators"], read_words(path))


class Ranges:
    def __init__(self, pieces: Blocks) -> None:
        self.pieces = pieces
        self.starts = sorted(pieces)

    def start_of(self, address: int) -> int | None:
        index = bisect_right(self.starts, address) - 1
        start = self.starts[index] if index >= 0 else None
        return start if start is not None and address < start + self.pieces[start] else None

    def inside(self, addresses: Iterable[int]) -> list[int]:
        return [address for address in addresses if self.start_of(address) is not None]


@dataclass
class Comparison:
    count: int  # of the ledger's blocks
    missed: Blocks
    extra: Blocks  # the C library has a few of its own, one for each thread among them
    wrong_size: dict[int, tuple[int, int]]  # the ledger's, and the walker's


def compare(ledger: Blocks, found: Blocks) -> Comparison:
    return Comparison(
        len(ledger),
        {address: ledger[address] for address in ledger.keys() - found.keys()},
        {address: found[address] for address in found.keys() - ledger.keys()},
        {a: (size, found[a]) for a, size in ledger.items() if found.get(a, size) != size},
    )


def some(blocks: dict[int, Any]) -> str:
    return f"{len(blocks)}: " + ", ".join(f"{a:#x} {blocks[a]}" for a in sorted(blocks)[:12])


class HeapLedger(Workload):
    """heap_ledger, or the command line of another build of it."""

    def __init__(self, lab: Lab, *argv: Word, env: dict[str, str] | None = None) -> None:
        super().__init__(lab.spawn(*(argv or [workload_path("heap_ledger")]), env=env))
        self.lab = lab

    def blocks(self) -> Blocks:
        self.step("dump")
        words = read_words(self.lab.dir / f"ledger.{self.pid}")
        return dict(zip(words[0::2], words[1::2]))

    def figures(self, command: str = "stats") -> dict[str, int]:
        self.step(command)
        lines = [line for line in self.process.stdout.splitlines() if line.startswith('{"figures"')]
        figures: dict[str, int] = json.loads(lines[-1])["figures"]
        return figures

    def trim(self) -> int:
        """The resident bytes that a real trim or purge gives back."""
        figures = self.figures("trim")
        return figures["rss_before"] - figures["rss_after"]

    def walk(self, stopped: bool = False) -> Walk:
        if stopped:
            self.process.pause()
        found = walk(self.lab, self.pid, stopped)
        if stopped:
            self.process.resume()
        return found

    def assert_walk_matches(self, most_extra: int | None = None, stopped: bool = False) -> Walk:
        """No block is missed or unread. By default under 0.01% are extra."""
        ledger = self.blocks()
        found = self.walk(stopped)
        result = compare(ledger, found.pieces("block"))
        missed, wrong_size, extra = len(result.missed), len(result.wrong_size), len(result.extra)
        assert missed == 0, some(result.missed)
        assert wrong_size == 0, some(result.wrong_size)
        limit = (result.count - 1) // 10_000 if most_extra is None else most_extra
        assert extra <= limit, some(result.extra)
        assert found.total("unread") == 0, some(found.pieces("unread"))
        return found
