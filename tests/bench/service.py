"""What the service costs while it waits, under many targets, and over a long time."""

import os
import re
import time
from pathlib import Path

from figures import number, print_table
from harness import Lab, Process
from harness.service import Service, private_copy, unused_port, watch_section

MB = 1e6


def cpu_seconds(pid: int) -> float:
    """Of every thread, those that have ended too."""
    return time.clock_gettime(~pid << 3 | 2)


def share_of_a_core(service: Service, seconds: float) -> str:
    before = cpu_seconds(service.process.pid)
    time.sleep(seconds)
    return f"{number(100 * (cpu_seconds(service.process.pid) - before) / seconds)}%"


def holdings(service: Service) -> list[object]:
    return [number(service.anonymous_bytes() / MB), service.descriptors()]


def start_crowd(lab: Lab, count: int) -> list[Process]:
    sleep = private_copy(lab, Path("/bin/sleep"), "app")
    return [lab.spawn(sleep, "1h") for _ in range(count)]


def service_footprint(_rounds: int) -> None:
    """The service, with idle targets and the default interval"""
    cases: list[tuple[int, str, dict[str, str]]] = [
        (200, "followed", {"when_growing": "50M/10m"}),
        (50, "profiled", {}),
    ]
    rows = []
    for count, state, keys in cases:
        with Lab() as lab:
            pids = [process.pid for process in start_crowd(lab, count)]
            service = Service(lab, watch_section(lab, mode="sampled", **keys), interval="10s")
            service.wait_for_state(state, *pids)
            rows.append([f"{count} {state}", share_of_a_core(service, 20), *holdings(service)])
            assert list(service.states().values()) == [state] * count
    print_table(["Processes", "Of a core", "Anonymous MB", "Descriptors"], rows)


def service_turnover(_rounds: int) -> None:
    """The service after short-lived targets, 250 at a time, while one more stays"""
    with Lab() as lab:
        [resident] = start_crowd(lab, 1)
        watch = watch_section(lab, mode="sampled", max_processes=300)
        service = Service(lab, watch, interval="10s", max_disk="100M")
        rows = []
        for total in range(250, 5001, 250):
            with Lab() as batch:
                crowd = [batch.spawn(resident.argv[0], "1h") for _ in range(250)]
                service.wait_for_state("profiled", *(process.pid for process in crowd))
            service.process.wait_for(
                lambda: service.process.stderr.count("; report: ") == total, "the reports"
            )
            if total % 1000 == 0 or total == 250:
                time.sleep(1)
                disk = sum(file.stat().st_size for file in service.state.iterdir())
                rows.append([f"{total:,}", *holdings(service), number(disk / MB)])
    print_table(["Profiled and ended", "Anonymous MB", "Descriptors", "Disk MB"], rows)


def service_soak(minutes: int) -> None:
    """The service over Redis under load, against Redis's own count (--rounds is minutes)"""
    mode = os.environ.get("SOAK_MODE", "sampled")
    with Lab() as lab:
        port = unused_port()
        program = private_copy(lab, Path("/usr/bin/redis-server"), "app-redis")
        redis = lab.spawn(program, "--bind", "127.0.0.1", "--port", port, "--save", "")
        redis.wait_for_stdout("Ready to accept connections")

        def allocated() -> int:
            memory = lab.run("redis-cli", "-p", port, "info", "memory").stdout
            return int(re.findall(r"^used_memory:(\d+)", memory, re.M)[0])

        service = Service(lab, watch_section(lab, mode=mode), interval="10s")
        service.wait_for_state("profiled", redis.pid)
        at_attach = allocated()

        # Redis counts whole size classes, and heapwatch what was asked for. With its header and
        # terminator, this value fills one. Keys expire, so the heap levels off.
        load = lab.spawn(
            *("redis-benchmark", "-p", port, "-c", 8, "-l", "-q", "-r", 200_000),
            *("set", "key:__rand_int__", "x" * 1018, "ex", 60),
        )
        rows = []
        for step in range(1, 11):
            share = share_of_a_core(service, 6 * minutes)
            load.pause()
            before = allocated()
            profile = service.profile(redis.pid)
            counted = (before + allocated()) / 2 - at_attach
            load.resume()
            live = profile["totals"]["live_bytes"]
            disk = sum(file.stat().st_size for file in service.state.iterdir())
            rows.append(
                [
                    number(step * minutes / 10),
                    f"{profile['totals']['allocs']:,}",
                    profile["quality"]["dropped_allocs"] + profile["quality"]["dropped_frees"],
                    number(counted / MB),
                    f"{number(live / MB)} ({live / counted - 1:+.1%})",
                    share,
                    *holdings(service),
                    number(disk / MB),
                ]
            )
    print(f"Mode: {mode}. The last four columns are heapwatch's own.\n")
    figures = ["Minutes", "Allocations", "Dropped", "Redis's MB", "Live MB"]
    print_table([*figures, "Of a core", "Anonymous MB", "Descriptors", "Disk MB"], rows)
