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


def assert_adds_up(profile: Profile) -> Row:
    """The process is idle. Returns the parts."""
    resident: Row = profile["memory"]["resident"]
    total = sum(resident[f"{part}_bytes"] or 0 for part in PARTS)
    assert total == profile["memory"]["rss_bytes"]
    assert abs(total - smaps_bytes(profile["pid"])) <= total / 100
    assert resident["other_bytes"] < total / 100
    return resident
