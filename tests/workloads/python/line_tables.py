"""Writes each code object of the standard library as check_line_tables reads it."""

import dis
import struct
import sys
import sysconfig
import warnings
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType


def ranges_of(code: CodeType) -> list[tuple[int, int, int]]:
    if hasattr(code, "co_lines"):
        return [(start, end, line or 0) for start, end, line in code.co_lines() if end > start]
    starts = [start for start in dis.findlinestarts(code) if start[0] < len(code.co_code)]
    ends = [start for start, _ in starts[1:]] + [len(code.co_code)]
    return [(start, end, line) for (start, line), end in zip(starts, ends)]


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


warnings.simplefilter("ignore")
for path in sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py")):
    if {"site-packages", "test", "tests"} & set(path.parts) or not path.exists():
        continue
    module = SourceFileLoader("module", str(path)).get_code("module")
    assert module
    for code in codes_in(module):
        table = getattr(code, "co_linetable" if sys.version_info >= (3, 10) else "co_lnotab")
        ranges = ranges_of(code)
        words = [sys.version_info.minor, code.co_firstlineno, len(table), len(ranges)]
        words += [word for one in ranges for word in one]
        sys.stdout.buffer.write(struct.pack(f"{len(words)}i", *words) + table)
