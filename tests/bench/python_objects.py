"""What it costs to see each of Python's objects."""

from collections.abc import Callable
from pathlib import Path

from figures import number, print_table
from harness import BUILD, Lab
from inject import INJECT, SAMPLE_BYTES, finish
from profilers import ALONE, Command, Run, alone, heapwatch
from programs import INPUTS

SCRIPT = INPUTS / "small_objects.py"
WORKS = ("json_round_trip", "orders", "bare_objects")
WITH_MEMRAY = BUILD / "versions/memray/bin/python"
DEBIAN = Path("/usr/bin/python3")
STEPPING_SECONDS = 900


def injected(lab: Lab, command: Command) -> Run:
    """Stepping is so slow that `auto` would sample every object."""
    return heapwatch(lab, command, "--inject", "--sample-bytes", SAMPLE_BYTES)


def with_options(*options: str) -> Callable[[Lab, Command], Run]:
    return lambda lab, command: alone(lab, [command[0], *options, *command[1:]])


MEMRAY = ("-m", "memray", "run", "--quiet", "--output", "memray.bin")
WAYS = {
    ALONE: alone,
    INJECT: injected,
    "memray, which then sees no small object": with_options(*MEMRAY),
    "memray --trace-python-allocators": with_options(*MEMRAY, "--trace-python-allocators"),
    "tracemalloc, one frame": with_options("-X", "tracemalloc"),
}


def instructions(python: Path, way: str, work: str) -> int:
    with Lab() as lab:
        lab.env["PYTHONHASHSEED"] = "1"
        run = WAYS[way](lab, [python, SCRIPT, work, BUILD / "bench/libsteps.so"])
        run.process.wait(STEPPING_SECONDS)
        finish(way, run)
        assert "have no lines" not in run.process.stderr, run.process.stderr
        return int(run.process.wait_for_stdout(r"^instructions (\d+)")[1])


def share_in_traps(python: Path, work: str) -> str:
    """At full speed and the default interval, by the time that heapwatch charges to its probes."""
    with Lab() as lab:
        result = lab.launch([python, SCRIPT, work], "--inject")
        seconds = result.profile["probe_cores"] * result.profile["duration_ns"] / 1e9
        return f"{seconds / float(result.stdout.split()[-1]):.1%}"


def inject_python(_rounds: int) -> None:
    """The instructions that each profiler adds to Python 3.11 with pymalloc, counted by stepping"""

    def rows(name: str, python: Path, ways: list[str]) -> list[list[str]]:
        base = {work: instructions(python, ALONE, work) for work in WORKS}

        def added(way: str, work: str) -> str:
            return f"{number(100 * (instructions(python, way, work) / base[work] - 1))}%"

        return [
            [f"{name}: thousand instructions alone", *(number(base[w] / 1000) for w in WORKS)],
            *([way, *(added(way, work) for work in WORKS)] for way in ways),
            [f"CPU time in the traps of {INJECT}", *(share_in_traps(python, w) for w in WORKS)],
        ]

    others = [way for way in WAYS if way != ALONE]
    print_table(
        ["", *WORKS], rows("conda-forge's", WITH_MEMRAY, others) + rows("Debian's", DEBIAN, [INJECT])
    )
