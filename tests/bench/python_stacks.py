"""What it costs to read Python's frames."""

from figures import interleave, print_table
from harness import Lab
from harness.pythons import DEBIAN12, DEBIAN13, Python
from programs import INPUTS

DEPTH = 25
WAYS: dict[str, list[str]] = {"--no-python": ["--no-python"], "with Python frames": []}


def python_frames(rounds: int) -> None:
    """Microseconds for a block and its free in exact mode, under 27 Python frames"""

    def take(case: tuple[Python, str]) -> float:
        python, way = case
        with Lab() as lab:
            command = python.command(INPUTS / "deep_python.py", DEPTH)
            result = lab.launch(command, "-q", "--no-inspect", *WAYS[way])
            return float(result.stdout.split()[-1]) / 1000

    pythons = (DEBIAN12, DEBIAN13)
    taken = interleave(rounds, [(python, way) for python in pythons for way in WAYS], take)
    print_table(["", *WAYS], [[p.name, *(taken[p, way] for way in WAYS)] for p in pythons])
