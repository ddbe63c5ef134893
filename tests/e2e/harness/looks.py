"""Runs of `heapwatch inspect`, and the kernel's own figures to hold them against."""

import re
from pathlib import Path
from typing import Any

from harness.lab import Lab, Result
from harness.machine import HEAPWATCH
from harness.process import Word
from harness.report import Profile

MIB = 2**20
PARTS = "heap_in_use heap_free allocator stack mapped data shared file other".split()
Row = dict[str, Any]


def inspect(lab: Lab, *args: Word, status: int = 0, **spawn: Any) -> Result:
    path = lab.dir / f"look{len(lab.processes)}.json"
    run = lab.run(HEAPWATCH, "inspect", "-o", path, *args, **spawn)
    assert run.wait() == status, run.stderr
    return Result(status, run.stdout, run.stderr, path)


def by_name(profile: Profile, section: str) -> dict[str, Row]:
    return {row["name"]: row for row in profile["contents"][section]}


def held_by(profile: Profile, type_name: str) -> dict[str, int]:
    """The blocks of a type, by holder."""
    holdings = by_name(profile, "types")[type_name]["held_by"]
    return {holding["holder"]: holding["blocks"] for holding in holdings}


def smaps_bytes(pid: int, field: str = "Rss") -> int:
    text = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return int(re.findall(rf"^{field}: +(\d+) kB", text, re.M)[0]) * 1024


def account(lab: Lab, pid: int) -> tuple[Result, Row]:
    """Inspects an idle process, and checks that the parts add up to the kernel's figure.

    The kernel may take pages of files back at any time, so that figure is read before and after.
    """
    before = smaps_bytes(pid)
    result = inspect(lab, "-p", pid)
    least, most = sorted([before, smaps_bytes(pid)])

    resident: Row = result.profile["memory"]["resident"]
    total = sum(resident[f"{part}_bytes"] or 0 for part in PARTS)
    assert total == result.profile["memory"]["rss_bytes"]
    assert 0.99 * least <= total <= 1.01 * most
    assert resident["other_bytes"] < total / 100
    return result, resident
