"""Questions to a report."""

import re
from typing import Any

from harness.workload import Ledger

Json = dict[str, Any]

LEDGER_FIGURES = ("allocs", "frees", "alloc_bytes", "live_blocks", "live_bytes")


def first_screen(text: str) -> str:
    """What a terminal of 24 lines shows of a text report, without heapwatch's notices."""
    return "\n".join([line for line in text.splitlines() if not line.startswith("heapwatch:")][:24])


def rows(text: str) -> dict[int, str]:
    """The first line of each numbered row of a text report."""
    return {int(row[1]): row[0] for row in re.finditer(r"^ *(\d+)  .*", text, re.M)}


def functions(stack: Json) -> list[str]:
    """The allocator's caller first; "?" for a frame with no name."""
    return [frame.get("function") or "?" for frame in stack["frames"]]


def has_function(stack: Json, function: str) -> bool:
    """C++ names match with or without their parameters."""
    return any(name == function or name.startswith(f"{function}(") for name in functions(stack))


class Profile:
    """One entry of "processes". Index it like the JSON object."""

    def __init__(self, json: Json) -> None:
        self.json = json

    def __getitem__(self, key: str) -> Any:
        return self.json[key]

    def stacks(self, function: str, section: str = "stacks") -> list[Json]:
        """Those with the function in any frame. The other section is "mappings"."""
        return [stack for stack in self[section] if has_function(stack, function)]

    def stack(self, function: str, section: str = "stacks") -> Json:
        """The only one with the function in it."""
        found = self.stacks(function, section)
        shown = "\n".join(" < ".join(functions(s)[:8]) for s in (found or self[section])[:20])
        assert len(found) == 1, f"{len(found)} {section} pass through {function}:\n{shown}"
        return found[0]

    def usage(self, function: str) -> dict[str, int]:
        """A ledger's figures, summed over the stacks that pass through the function."""
        stacks = self.stacks(function)
        return {figure: sum(stack[figure] for stack in stacks) for figure in LEDGER_FIGURES}

    def assert_nothing_lost(self) -> None:
        losses = ("dropped_allocs", "dropped_frees", "uncertain_blocks", "uncertain_bytes")
        assert {loss: self["quality"][loss] for loss in losses} == dict.fromkeys(losses, 0)

    def assert_matches(self, ledger: Ledger) -> None:
        """Nothing was lost, and every account is exactly what its function's stacks add up to."""
        assert ledger, "the program allocated nothing"
        self.assert_nothing_lost()
        assert {function: self.usage(function) for function in ledger} == ledger

    def assert_totals_match(self, ledger: Ledger) -> None:
        """The same, and the profile holds nothing else."""
        self.assert_matches(ledger)
        for figure in LEDGER_FIGURES:
            expected = sum(account[figure] for account in ledger.values())
            assert self["totals"][figure] == expected, figure
