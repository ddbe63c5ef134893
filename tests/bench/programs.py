"""What profiling costs real programs."""

import re
import time
from itertools import product
from pathlib import Path

from figures import Samples, interleave, number, print_table, ratio
from harness import Lab, Result
from profilers import ALONE, MEMLEAK, PROFILERS, Command, heapwatch

INPUTS = Path(__file__).resolve().parent / "inputs"
PROGRAMS: dict[str, Command] = {
    "sqlite3": ["sqlite3", ":memory:", "-init", INPUTS / "index_build.sql", ".quit"],
    "python3": ["python3", INPUTS / "json_round_trip.py"],
    "clang++": ["clang++", "-c", INPUTS / "regex_map.cc", "-o", "regex_map.o"],
}


def program_lab() -> Lab:
    lab = Lab()
    lab.env["PYTHONMALLOC"] = "malloc"
    return lab


def seconds_under(profiler: str, program: str) -> float:
    with program_lab() as lab:
        run = PROFILERS[profiler](lab, PROGRAMS[program])
        ended = run.wait_for_command()
        assert run.process.wait() == 0, run.process.stderr
        return ended - run.began


def programs(rounds: int) -> None:
    """Real programs, in seconds from start to exit"""
    quick = product([name for name in PROFILERS if name != MEMLEAK], PROGRAMS)
    seconds = interleave(rounds, quick, lambda case: seconds_under(*case))
    # One round of memleak takes as long as all the rest.
    seconds |= interleave(1, product([MEMLEAK], PROGRAMS), lambda case: seconds_under(*case))

    def cell(profiler: str, program: str) -> str:
        samples = seconds[profiler, program]
        return f"{samples}, {ratio(samples, seconds[ALONE, program])}"

    print_table(["", *PROGRAMS], [[name, *(cell(name, p) for p in PROGRAMS)] for name in PROFILERS])


def anonymous_mb(pid: int) -> float:
    kib = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kib[1]) * 1024 / 1e6 if kib else 0


def footprint_of(program: str) -> tuple[float, float]:
    """heapwatch's peak anonymous memory, and the seconds from the program's exit to its own."""
    with program_lab() as lab:
        run = heapwatch(lab, PROGRAMS[program])
        memory = []

        def look() -> None:
            memory.append(anonymous_mb(run.process.pid))

        ended = run.wait_for_command(look)
        while run.process.running:
            look()
            time.sleep(0.005)
        assert run.process.wait() == 0, run.process.stderr
        return max(memory), time.monotonic() - ended


def footprint(rounds: int) -> None:
    """heapwatch's own memory and time on those programs, with the text report"""
    delays = {program: Samples() for program in PROGRAMS}

    def take(program: str) -> float:
        memory, delay = footprint_of(program)
        delays[program].append(delay * 1000)
        return memory

    memory = interleave(rounds, PROGRAMS, take)
    print_table(
        ["", "peak anonymous memory, MB", "from the program's exit to heapwatch's, ms"],
        [[program, memory[program], delays[program]] for program in PROGRAMS],
    )


def completeness(_rounds: int) -> None:
    """What heapwatch saw of those programs, in one run each"""

    def row(result: Result) -> list[object]:
        allocs, quality = result.profile["totals"]["allocs"], result.profile["quality"]
        return [
            number(allocs),
            number(len(result.profile["stacks"])),
            quality["dropped_allocs"] + quality["dropped_frees"],
            f"{1 - quality['incomplete_stacks'] / allocs:.3%}",
        ]

    with program_lab() as lab:
        rows = [[name, *row(lab.launch(command))] for name, command in PROGRAMS.items()]
    print_table(["", "allocations", "stacks", "dropped events", "with a complete stack"], rows)
