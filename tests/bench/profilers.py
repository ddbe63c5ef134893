"""The ways to run a command under each profiler.

Each is a function that starts the command with probes live and returns a `Run`. Leaving the lab
takes the probes away, so that no two profilers are ever attached at once.
"""

import os
import re
import select
import shutil
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from harness import BUILD, HEAPWATCH, Lab, Process

LIBC = Path("/usr/lib/x86_64-linux-gnu/libc.so.6")
SAMPLE_BYTES = "512K"
NR_CLOCK_NANOSLEEP = "230"

Command = Sequence[object]


@dataclass
class Run:
    process: Process  # has the command's stdin and stdout
    pid: int  # ends when the command does
    began: float

    def wait_for_command(self, meanwhile: Callable[[], object] = lambda: None) -> float:
        """Returns the moment at which it ended."""
        pidfd = os.pidfd_open(self.pid)
        while not select.select([pidfd], [], [], 0.02)[0]:
            meanwhile()
        os.close(pidfd)
        return time.monotonic()


def alone(lab: Lab, command: Command) -> Run:
    began = time.monotonic()
    process = lab.spawn(*command)
    return Run(process, process.pid, began)


def held(attach: Callable[[Lab, int], None], lab: Lab, command: Command) -> Run:
    """For tools that attach to a pid: a shell waits for them, then becomes the command."""
    process = lab.spawn("sh", "-c", 'echo held; read -r _; exec "$@"', "sh", *command)
    process.wait_for_stdout("^held")
    attach(lab, process.pid)
    process.send("go")
    return Run(process, process.pid, time.monotonic())


@cache
def emulated_instructions(function: str) -> list[int]:
    """The offsets in libc of its first few, found without heapwatch's help."""
    symbols = subprocess.check_output(["nm", "-D", LIBC], text=True)
    [address] = re.findall(rf"^(\w+) T {function}@@", symbols, re.M)
    span = [f"--start-address=0x{address}", f"--stop-address={int(address, 16) + 32}"]
    listing = subprocess.check_output(["objdump", "-d", *span, LIBC], text=True)
    return [int(at, 16) for at in re.findall(r"^ *(\w+):.*\t(?:push +%|j\w+ +\w)", listing, re.M)]


def attach_floor(lab: Lab, pid: int) -> None:
    # The second in malloc stands for its exit: every call passes it, and it costs the same.
    offsets = [*emulated_instructions("malloc")[:2], emulated_instructions("free")[0]]
    floor = lab.spawn(BUILD / "bench/floor", BUILD / "bench/floor.bpf.o", pid, LIBC, *offsets)
    floor.wait_for_stdout("^attached")


@cache
def memleak_environment() -> dict[str, str]:
    """BCC compiles against kernel headers. If the running kernel has none, Debian's will do."""
    if Path("/lib/modules", os.uname().release, "build").exists():
        return {}
    common = max(Path("/usr/src").glob("linux-headers-*-common"))
    merged = BUILD / "bench" / common.name.removesuffix("-common")
    merged.mkdir(exist_ok=True)
    for tree in (common.with_name(f"{merged.name}-amd64"), common):
        subprocess.run(["cp", "-rsn", tree / "include", tree / "arch", merged], check=True)
    return {"BCC_KERNEL_SOURCE": str(merged)}


def attach_memleak(lab: Lab, pid: int) -> None:
    options = ["-p", pid, "--obj", lab.dir / LIBC.name, 3600]
    tool = lab.spawn("memleak-bpfcc", *options, env=memleak_environment())

    # It says nothing once its probes are in, but goes to sleep until its first report.
    def asleep() -> bool:
        system_call = Path(f"/proc/{tool.pid}/syscall")
        return tool.running and system_call.read_text().split()[0] == NR_CLOCK_NANOSLEEP

    tool.wait_for(asleep, "its probes")


def memleak(lab: Lab, command: Command) -> Run:
    """On a copy of libc. Debian 12's BCC gives its uprobes a stray reference counter, and the
    kernel then lets no other tool on the machine probe the same instruction of the same file."""
    shutil.copy(LIBC, lab.dir)
    return held(attach_memleak, lab, ["env", f"LD_LIBRARY_PATH={lab.dir}", *command])


def heapwatch(lab: Lab, command: Command, *options: object) -> Run:
    process = lab.spawn(HEAPWATCH, *options, "--", *command)
    [pid] = re.findall(r"\((\d+)\)", process.wait_for_stderr("^heapwatch: attached.*\n")[0])
    return Run(process, int(pid), time.monotonic())


def heapwatch_sampled(lab: Lab, command: Command, *options: object) -> Run:
    return heapwatch(lab, command, "--sample-bytes", SAMPLE_BYTES, *options)


def heaptrack(lab: Lab, command: Command) -> Run:
    return alone(lab, ["heaptrack", "-o", lab.dir / "heaptrack", *command])


ALONE, FLOOR, MEMLEAK = "alone", "floor: three empty probes", "memleak-bpfcc"
EXACT, SAMPLED = "heapwatch", f"heapwatch --sample-bytes {SAMPLE_BYTES}"

PROFILERS: dict[str, Callable[[Lab, Command], Run]] = {
    ALONE: alone,
    FLOOR: partial(held, attach_floor),
    EXACT: heapwatch,
    SAMPLED: heapwatch_sampled,
    MEMLEAK: memleak,
    "heaptrack (in process)": heaptrack,
}
