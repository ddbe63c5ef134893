"""How long a scan for leaks stops its target."""

from figures import Samples, number, print_table
from harness import Lab, Profile
from harness.leaks import JEMALLOC, leaks_of

PLANTED = 20_000
# Each block also points to another at random, so the cache misses are real.
HEAPS = {
    "100,000 blocks of 100 B": "fill 100000 100",
    "a million of 100 B": "fill 1000000 100",
    "ten million of 100 B": "fill 10000000 100",
    "a million of 1 KiB": "fill 1000000 1024",
    "1 TiB reserved, and one page of it used": "reserve 1024",
}


def scan(command: str, env: dict[str, str] | None = None) -> Profile:
    with Lab() as lab:
        target = lab.workload("reach", env=env)
        watch = lab.attach(target.pid, "--leaks", "-q")
        target.begin(command)
        target.process.wait_for(lambda: target.process.stdout.count("\n") > 1, command, 600)
        profile = watch.stop().profile
        assert profile["leak_scan"]["state"] == "whole"
        return profile


def leaks(rounds: int) -> None:
    """--leaks"""
    rows: list[list[object]] = []
    for name, command in HEAPS.items():
        # Making ten million blocks under probes takes most of a minute.
        count = 1 if "million of 100 B" in name else rounds
        scans = [scan(command)["leak_scan"] for _ in range(count)]
        assert not any(each["leaked"]["blocks"] for each in scans)
        held_ms = Samples(each["held_ns"] / 1e6 for each in scans)
        rows.append([name, number(scans[0]["read_bytes"] / 2**20), held_ms])
    print_table(["heap", "MiB read", "ms held"], rows)

    rows = []
    for allocator, env in (("glibc", None), ("jemalloc", JEMALLOC)):
        found = leaks_of(scan(f"plant {PLANTED}", env))
        blocks = found["lose_planted", "blocks"] + found["lose_planted", "indirect_blocks"]
        rows.append([allocator, f"{blocks / PLANTED:.2%}"])
    print_table(["allocator", f"found, of {PLANTED:,} planted leaks"], rows)
