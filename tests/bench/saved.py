"""How large saved runs are, and how long their reports take."""

import time

from figures import interleave, number, print_table
from harness import HEAPWATCH, Lab
from programs import PROGRAMS, program_lab

CAPTURE_REPORTS = [
    *(f"-f {name}" for name in ("text", "json", "html", "pprof", "folded", "massif", "capture")),
    "--view functions",
    "--view tree",
    "--at peak",
    "--since 1s",
    "--base clang.hw",
]


def record(lab: Lab, name: str) -> str:
    """Returns a heading for the file."""
    run = lab.run(HEAPWATCH, "-i", "1s", "-o", name, "--", *PROGRAMS["clang++"])
    assert run.wait() == 0, run.stderr
    saved = lab.run(HEAPWATCH, "report", name).stdout
    stacks = saved.partition(" stacks shown")[0].rpartition(" ")[2]
    losses = "" if "nothing dropped" in saved else ", with events dropped"
    return f"{stacks} stacks, {number((lab.dir / name).stat().st_size / 1e6)} MB{losses}"


def time_reports(rounds: int, name: str, reports: list[str]) -> None:
    with program_lab() as lab, open("/dev/null", "wb") as nowhere:
        heading = record(lab, name)

        def seconds(options: str) -> float:
            began = time.monotonic()
            run = lab.run(HEAPWATCH, "report", name, *options.split(), stdout=nowhere)
            assert run.wait() == 0, run.stderr
            return time.monotonic() - began

        times = interleave(rounds, reports, seconds)
    print_table([heading, "seconds"], [(f"`{options}`", taken) for options, taken in times.items()])


def capture(rounds: int) -> None:
    """Reports from a capture of clang++, with a snapshot each second"""
    time_reports(rounds, "clang.hw", CAPTURE_REPORTS)


def event_log(rounds: int) -> None:
    """Reports from an event log of clang++"""
    time_reports(rounds, "clang.syscap", ["-f text", "-f html"])
