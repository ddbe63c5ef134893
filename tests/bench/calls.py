"""What one call costs."""

import os
import subprocess
from itertools import product

from figures import interleave, number, print_table, ratio
from harness import BUILD, Lab
from profilers import ALONE, EXACT, FLOOR, MEMLEAK, PROFILERS

LOOP_MS = 300
ALLOCATORS = ("glibc", "jemalloc", "tcmalloc", "mimalloc")


def time_loop(profiler: str, loop: str, frames: int = 0, allocator: str = "glibc") -> float:
    with Lab() as lab:
        command = [BUILD / f"bench/loops-{allocator}", f"{loop} {LOOP_MS} {frames}"]
        process = PROFILERS[profiler](lab, command).process
        assert process.wait() == 0, process.stderr
        if profiler == EXACT:  # a profiler that misses calls looks fast
            assert f" {allocator} " in process.stderr, process.stderr
            assert "nothing dropped" in process.stderr, process.stderr
        return float(process.wait_for_stdout(r"^ns (\S+)")[1])


def pair(rounds: int) -> None:
    """A malloc(64) and its free"""
    ns = interleave(rounds, PROFILERS, lambda profiler: time_loop(profiler, "pair"))
    print_table(
        ["", "ns per pair", "against the floor", "memleak against it"],
        [[name, t, ratio(t, ns[FLOOR]), ratio(ns[MEMLEAK], t)] for name, t in ns.items()],
    )


def frames(rounds: int) -> None:
    """The same pair under heapwatch, from deeper stacks"""
    ns = interleave(rounds, (0, 16, 64, 192), lambda depth: time_loop(EXACT, "pair", depth))
    print_table(
        ["further frames", "ns per pair", "ns per further frame"],
        [[n, t, number((t.median - ns[0].median) / n) if n else ""] for n, t in ns.items()],
    )


def allocators(rounds: int) -> None:
    """Other allocators under heapwatch, in ns per pair"""
    loops = ("pair", "new_delete")
    cases = product(ALLOCATORS, loops)
    ns = interleave(rounds, cases, lambda case: time_loop(EXACT, case[1], allocator=case[0]))

    def cells(name: str, loop: str) -> list[object]:
        return [ns[name, loop], ratio(ns[name, loop], ns["glibc", loop])]

    print_table(
        ["", "malloc and free", "against glibc", "new and delete", "against glibc"],
        [[name, *cells(name, "pair"), *cells(name, "new_delete")] for name in ALLOCATORS],
    )


def bystander(rounds: int) -> None:
    """A getppid() in a process that heapwatch is not watching"""

    def take(watching: bool) -> float:
        with Lab() as lab:
            if watching:
                lab.attach(lab.workload("blocks").pid)
            return time_loop(ALONE, "system_call")

    ns = interleave(rounds, (False, True), take)
    added = number(ns[True].median - ns[False].median)
    print_table(
        ["", "ns per call", "added"],
        [["no heapwatch", ns[False], ""], ["heapwatch on another process", ns[True], added]],
    )


def ring(rounds: int) -> None:
    """Where one ring's lock becomes the limit"""

    def millions_a_second(threads: int) -> float:
        if not threads:
            return 2 / time_loop(EXACT, "pair") * 1000
        command = [BUILD / "bench/ring", BUILD / "bench/ring.bpf.o", str(threads)]
        return float(subprocess.check_output(list(map(str, command)))) / 1e6

    cores = len(os.sched_getaffinity(0))
    rates = interleave(rounds, (0, *sorted({1, min(2, cores), cores})), millions_a_second)
    probed = rates.pop(0)
    print_table(
        ["", "M records/s", "such threads that it would take"],
        [["a thread that only calls malloc and free, under heapwatch", probed, ""]]
        + [
            [f"the ring alone, from {n} of {cores} cores", r, number(r.median / probed.median)]
            for n, r in rates.items()
        ],
    )
