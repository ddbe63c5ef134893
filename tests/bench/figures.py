"""Repeated measurements, and their Markdown."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

Key = TypeVar("Key")


class Samples(list[float]):
    @property
    def median(self) -> float:
        return statistics.median(self)

    def __str__(self) -> str:
        """The median, and the range if there is one."""
        low, median, high = (number(x) for x in (min(self), self.median, max(self)))
        return median if low == high else f"{median} ({low} to {high})"


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def ratio(samples: Samples, base: Samples) -> str:
    return f"{number(samples.median / base.median)}×"


def interleave(
    rounds: int, cases: Iterable[Key], take: Callable[[Key], float]
) -> dict[Key, Samples]:
    """Each round takes every case once, so that a machine's drift touches all alike."""
    samples: dict[Key, Samples] = {case: Samples() for case in cases}
    for _ in range(rounds):
        for case, taken in samples.items():
            taken.append(take(case))
    return samples


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    print("".join(f"| {' | '.join(map(str, line))} |\n" for line in lines), flush=True)
