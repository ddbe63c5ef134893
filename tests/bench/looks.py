"""How long `heapwatch inspect` takes, beside merely reading the same pages."""

import json
import os
import subprocess
import time
from pathlib import Path

from figures import interleave, number, print_table, ratio
from harness import BUILD, HEAPWATCH, Lab, Workload
from harness.leaks import JEMALLOC


def service(gigabytes: int) -> list[str]:
    count = gigabytes * 405_000
    return [f"orders {count}", f"audits {count}", f"lose {count // 8}"]


HEAPS: dict[str, tuple[list[str], dict[str, str] | None]] = {
    "a C++ service, 1 GB": (service(1), None),
    "the same under jemalloc": (service(1), JEMALLOC),
    "a C++ service, 10 GB": (service(10), None),
    "a million blocks of 200 B": (["orders 500000"], None),
    "50 million blocks of 200 B": (["orders 25000000"], None),
    "a list of 10 million": (["queue 10000000"], None),
    "a list of 50 million": (["queue 50000000"], None),
    "a map of 10 million, in order": (["index 10000000 0"], None),
    "a map of 10 million, at random": (["index 10000000 1"], None),
}


def fill(lab: Lab, commands: list[str], env: dict[str, str] | None) -> Workload:
    target = lab.workload("holders", env=env)
    for command in commands:
        target.begin(command)
    target.process.wait_for(lambda: target.process.stdout.count("\n") > len(commands), "it", 600)
    return target


def measure(name: str, rounds: int) -> list[object]:
    with Lab() as lab:
        target = fill(lab, *HEAPS[name])
        look: list[Path | str] = [HEAPWATCH, "inspect", "-f", "json", "-p", str(target.pid)]
        commands: dict[str, list[Path | str]] = {
            "read": [BUILD / "bench/read_pages", str(target.pid)],
            "types": [*look, "--max-memory", "8M"],
            "holders": [*look],
        }
        outputs, peak_bytes = {}, {}

        def run(case: str) -> float:
            began = time.monotonic()
            with subprocess.Popen(commands[case], stdout=subprocess.PIPE) as child:
                assert child.stdout
                outputs[case] = json.load(child.stdout)
                peak_bytes[case] = os.wait4(child.pid, 0)[2].ru_maxrss * 1024
            return time.monotonic() - began

        seconds = interleave(rounds, commands, run)
        contents = {case: outputs[case]["processes"][0]["contents"] for case in ("types", "holders")}
        assert all(contents[case]["depth"] == case for case in contents)
        blocks = contents["holders"]["blocks"]
        return [
            name,
            number(outputs["read"] / 2**20),
            number(blocks),
            number(seconds["read"].median),
            *(f"{number(seconds[c].median)} ({ratio(seconds[c], seconds['read'])})" for c in contents),
            number((peak_bytes["holders"] - peak_bytes["types"]) / blocks),
        ]


def longest_mapping_ms(lab: Lab, target: Workload, *command: Path | str | int) -> str:
    target.begin("time_mappings 5000")
    lab.run(*command)
    target.reply()
    return number(int(target.process.stdout.split("longest ")[-1].split()[0]) / 1e6)


def inspect(rounds: int) -> None:
    """heapwatch inspect"""
    header = ["heap", "MiB", "blocks", "s to read", "types", "holders", "bytes a block"]
    print_table(header, [measure(name, rounds) for name in HEAPS])

    with Lab() as lab:
        target = fill(lab, service(4), None)
        others: dict[str, list[Path | str | int]] = {
            "nothing": ["true"],
            "a look": [HEAPWATCH, "inspect", "-q", "-p", target.pid],
        }
        rows = [[name, longest_mapping_ms(lab, target, *run)] for name, run in others.items()]
    print_table(["beside a process of 4 GB", "its longest mmap and munmap, ms"], rows)
