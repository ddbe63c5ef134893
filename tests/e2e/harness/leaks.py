"""What heapwatch and Valgrind each call leaked."""

from collections import Counter
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

from harness.lab import Lab
from harness.process import Word
from harness.report import Profile, functions

JEMALLOC = {"LD_PRELOAD": "libjemalloc.so.2"}

# By the function that allocated them, and by JSON's names: blocks, indirect_bytes and so on.
Leaks = Counter[tuple[str, str]]


def culprit(names: Sequence[str]) -> str:
    """The function of tests/workloads/reach.cc that a stack belongs to, or "" in other programs."""
    bare = (name.partition("(")[0] for name in names)
    return next((name for name in bare if name.startswith(("lose_", "keep_"))), "")


def leaks_of(profile: Profile) -> Leaks:
    leaks = Leaks()
    for stack in profile["stacks"]:
        for figure, value in stack["leaked"].items():
            leaks[culprit(functions(stack)), figure] += value
    return +leaks


def culprits(profile: Profile) -> set[str]:
    return {function for function, _ in leaks_of(profile)}


def valgrind_leaks(lab: Lab, command: Sequence[Word], **spawn: Any) -> Leaks:
    """What it finds definitely or indirectly lost."""
    path = lab.dir / "valgrind.xml"
    options = ["--show-leak-kinds=definite,indirect", "--undef-value-errors=no", "--xml=yes"]
    # At its usual low addresses, ordinary numbers pass for pointers into large blocks.
    options.append("--aspace-minaddr=0x200000000")
    run = lab.run("valgrind", *options, f"--xml-file={path}", *command, **spawn)
    assert run.wait() == 0, run.stderr

    leaks = Leaks()
    for error in ElementTree.parse(path).iter("error"):
        kind, text = error.findtext("kind", ""), error.findtext("xwhat/text", "")
        if not kind.startswith("Leak_"):
            continue
        function = culprit([frame.findtext("fn", "") for frame in error.iter("frame")])
        prefix = "indirect_" if kind == "Leak_IndirectlyLost" else ""
        # "480 (48 direct, 432 indirect) bytes in 1 blocks", or just "48 bytes in 1 blocks"
        own_bytes = text.split()["direct," in text].strip("(").replace(",", "")
        leaks[function, f"{prefix}bytes"] += int(own_bytes)
        leaks[function, f"{prefix}blocks"] += int(error.findtext("xwhat/leakedblocks", ""))
    return +leaks
