"""Measures what heapwatch costs, and prints Markdown. Figures are medians, with their range."""

import argparse
import os
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import calls
import inject
import latency
import leaks
import looks
import page
import programs
import python_objects
import python_stacks
import saved
import service
import ten_services
import verdicts
from harness import BUILD, HEAPWATCH


def model(_rounds: int) -> None:
    """The model alone, on synthetic events"""
    output = subprocess.check_output([BUILD / "bench/model_bench"], text=True)
    print(f"```text\n{output}```\n")


# With the rounds that each takes by default.
SECTIONS: dict[Callable[[int], None], int] = {
    calls.pair: 3,
    calls.frames: 3,
    calls.allocators: 3,
    calls.bystander: 5,
    calls.ring: 5,
    programs.programs: 3,
    programs.footprint: 1,
    programs.completeness: 1,
    inject.inject_call: 5,
    inject.inject_programs: 5,
    inject.inject_instructions: 1,
    inject.inject_pause: 9,
    python_objects.inject_python: 1,
    python_stacks.python_frames: 3,
    latency.start_and_stop: 5,
    latency.top: 10,
    saved.capture: 3,
    saved.event_log: 1,
    page.page: 3,
    leaks.leaks: 3,
    looks.inspect: 3,
    model: 1,
    verdicts.verdicts: 1,
    service.service_footprint: 1,
    service.service_turnover: 1,
    ten_services.service_verdicts: 5,
    service.service_soak: 20,
}
ONLY_WHEN_NAMED = ["service_soak"]


def describe_machine() -> str:
    cpu = Path("/proc/cpuinfo").read_text()
    processor = re.findall(r"model name\s*: (.*)", cpu)[0]
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{subprocess.check_output([HEAPWATCH, '--version'], text=True).strip()} on {processor}"
        f"{' (virtual machine)' if ' hypervisor' in cpu else ''}, {os.cpu_count()} cores, "
        f"{memory_gib:.0f} GiB, Linux {os.uname().release}, {os.confstr('CS_GNU_LIBC_VERSION')}. "
        f"Load average at the start: {os.getloadavg()[0]:.2f}."
    )


def main() -> None:
    names = [section.__name__ for section in SECTIONS]
    usual = [name for name in names if name not in ONLY_WHEN_NAMED]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"default: {', '.join(usual)}")
    parser.add_argument("--rounds", type=int, help="default: a few, by section")
    args = parser.parse_args()
    if unknown := set(args.sections) - set(names):
        parser.error(f"no section {min(unknown)}; there are {', '.join(names)}")
    if args.rounds is not None and args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if os.geteuid() != 0:
        sys.exit("The benchmark loads BPF programs, so it needs root.")

    print(f"{describe_machine()}\nFigures are medians, with their range in brackets.\n")
    for section, rounds in SECTIONS.items():
        if section.__name__ in (args.sections or usual):
            print(f"### {section.__doc__}\n", flush=True)
            section(args.rounds or rounds)


if __name__ == "__main__":
    main()
