"""What --inject costs."""

import re
from collections.abc import Callable
from itertools import product

from calls import ALLOCATORS, LOOP_MS
from figures import Samples, interleave, number, print_table
from harness import BUILD, Lab, Workload
from harness.service import unused_port
from profilers import ALONE, Command, Run, alone, heaptrack, heapwatch
from programs import PROGRAMS, program_lab

INJECT, HEAPTRACK, OWN = "heapwatch --inject", "heaptrack", "jemalloc's own profiler"
LIVE_SAMPLES = 100_000
THREADS = 64
REDIS = "Redis"
SAMPLE_BYTES = 512 << 10  # the coarsest that the default, auto, goes
CALLGRIND_SECONDS = 900
ENTRY_POINTS = "malloc|calloc|realloc|free|memalign|aligned_alloc|posix_memalign"


def injected(lab: Lab, command: Command) -> Run:
    return heapwatch(lab, command, "--inject")


def with_own_profiler(lab: Lab, command: Command) -> Run:
    """Its default interval is the coarsest of --inject."""
    lab.env["MALLOC_CONF"] = "prof:true,abort_conf:true"
    return alone(lab, command)


WAYS: dict[str, Callable[[Lab, Command], Run]] = {
    ALONE: alone,
    INJECT: injected,
    OWN: with_own_profiler,
    HEAPTRACK: heaptrack,
}


def finish(way: str, run: Run) -> None:
    assert run.process.wait() == 0, run.process.stderr
    if way == INJECT:  # a profiler that misses calls looks fast
        assert "nothing dropped" in run.process.stderr, run.process.stderr
        assert "Allocations were not seen" not in run.process.stderr, run.process.stderr


def paired(samples: Samples, base: Samples, compare: Callable[[float, float], float]) -> Samples:
    """Each round against its own base, which takes out more of a machine's drift."""
    return Samples(map(compare, samples, base))


def loop(way: str, allocator: str, *commands: str) -> float:
    with Lab() as lab:
        run = WAYS[way](lab, [BUILD / f"bench/loops-{allocator}", *commands])
        finish(way, run)
        return float(run.process.wait_for_stdout(r"^(?:ns|instructions) (\S+)")[1])


def instructions_per_call(way: str, allocator: str) -> float:
    return (loop(way, allocator, "instructions") - loop(ALONE, allocator, "instructions")) / 2


def inject_call(rounds: int) -> None:
    """What --inject adds to a call, its samples included"""
    pair, turnover = f"pair {LOOP_MS}", f"turnover {LOOP_MS}"
    rows = {name: (INJECT, name, pair) for name in ALLOCATORS} | {
        f"jemalloc, under {OWN} instead": (OWN, "jemalloc", pair),
        "glibc, in two threads at once": (INJECT, "glibc", f"two_threads {LOOP_MS}"),
        "glibc, freeing 65,536 addresses in turn": (INJECT, "glibc", turnover),
        f"the same with {LIVE_SAMPLES:,} sampled blocks live": (
            INJECT,
            "glibc",
            f"hoard {LIVE_SAMPLES}",
            turnover,
        ),
    }
    cases = [(way, *rest) for profiled, *rest in rows.values() for way in (ALONE, profiled)]
    ns = interleave(rounds, cases, lambda case: loop(*case))

    def cells(way: str, allocator: str, *commands: str) -> list[object]:
        base, profiled = (ns[(each, allocator, *commands)] for each in (ALONE, way))
        steps = instructions_per_call(way, allocator)
        return [base, profiled, paired(profiled, base, lambda a, b: (a - b) / 2), number(steps)]

    print_table(
        ["", "ns per pair alone", "profiled", "ns added per call", "instructions added per call"],
        [[name, *cells(*row)] for name, row in rows.items()],
    )


def redis_seconds(lab: Lab, way: str) -> float:
    """The server's CPU time, because the client is the slower of the two and would hide a cost."""
    port = unused_port()
    run = WAYS[way](lab, ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""])
    run.process.wait_for_stdout("Ready to accept connections")

    def cpu_seconds() -> float:
        info = lab.run("redis-cli", "-p", port, "info", "cpu").stdout
        return sum(map(float, re.findall(r"^used_cpu_(?:sys|user):(\S+)", info, re.M)))

    before = cpu_seconds()
    load = ("-P", 16, "-n", 400_000, "-r", 100_000, "-t", "set,get", "-q")
    assert lab.run("redis-benchmark", "-p", port, *load).wait() == 0
    seconds = cpu_seconds() - before
    lab.run("redis-cli", "-p", port, "shutdown")
    finish(way, run)
    return seconds


def seconds_of(program: str, allocator: str, way: str) -> float:
    with program_lab() as lab:
        if program == REDIS:
            return redis_seconds(lab, way)
        library = " libjemalloc.so.2" if allocator == "jemalloc" else ""
        lab.env["LD_PRELOAD"] = f"{BUILD}/bench/libstopwatch.so{library}"
        lab.env["PYTHONHASHSEED"] = "1"
        (lab.dir / program).touch()
        finish(way, WAYS[way](lab, PROGRAMS[program]))
        return float((lab.dir / program).read_text())


def inject_programs(rounds: int) -> None:
    """Real programs under --inject: seconds alone, and the percentage that each profiler adds"""
    rows = [*product(PROGRAMS, ("glibc", "jemalloc")), (REDIS, "jemalloc")]
    ways = {"glibc": (ALONE, INJECT), "jemalloc": (ALONE, INJECT, OWN)}
    quick = [(program, allocator, way) for program, allocator in rows for way in ways[allocator]]
    seconds = interleave(rounds, quick, lambda case: seconds_of(*case))
    slow = [(*row, HEAPTRACK) for row in rows if row[1] == "glibc" or row[0] == REDIS]
    seconds |= interleave(1, slow, lambda case: seconds_of(*case))

    def cells(program: str, allocator: str) -> list[object]:
        base = seconds[program, allocator, ALONE]

        def added(samples: Samples) -> str:
            """A neighbour on the host only ever slows a round, so the fastest say most."""
            each = paired(samples, base, lambda a, b: 100 * (a / b - 1))
            return f"{each}; fastest {100 * (min(samples) / min(base) - 1):.1f}"

        taken = (seconds.get((program, allocator, way)) for way in (INJECT, OWN, HEAPTRACK))
        return [f"{program} on {allocator}", base, *(added(s) if s else "" for s in taken)]

    print_table(["", ALONE, INJECT, OWN, HEAPTRACK], [cells(*row) for row in rows])


def inject_instructions(_rounds: int) -> None:
    """The instructions that --inject adds to those programs on glibc, samples aside"""
    per_call = instructions_per_call(INJECT, "glibc")
    callgrind = ["valgrind", "--tool=callgrind", "--callgrind-out-file=counts"]
    callgrind += ["--compress-strings=no", "--separate-recs=1"]

    def cells(command: Command) -> list[object]:
        with program_lab() as lab:
            lab.env["PYTHONHASHSEED"] = "1"
            assert lab.spawn(*callgrind, *command).wait(CALLGRIND_SECONDS) == 0
            counts = (lab.dir / "counts").read_text()
            samples = lab.launch(command).profile["totals"]["alloc_bytes"] / SAMPLE_BYTES
        [total] = map(int, re.findall(r"^totals: (\d+)", counts, re.M))
        calls = sum(map(int, re.findall(rf"^cfn=(?:{ENTRY_POINTS})\ncalls=(\d+)", counts, re.M)))
        assert calls, "callgrind has other names for the allocator's functions"
        added = f"{calls * per_call / total:.2%}"
        return [number(total / 1e6), number(calls), added, number(samples)]

    print_table(
        ["", "M instructions alone", "allocator calls", "added", "samples, at most"],
        [[name, *cells(command)] for name, command in PROGRAMS.items()],
    )


def inject_pause(rounds: int) -> None:
    """How long --inject holds a process of 64 threads, from the first stop to the last release"""
    states = {"asleep": 0, "two of them allocating": 2, "all allocating": THREADS}
    removals = {state: Samples() for state in states}

    def take(state: str) -> float:
        with Lab() as lab:
            target = Workload(lab.spawn(BUILD / "bench/loops-glibc"))
            target.step(f"threads {THREADS} {states[state]}")
            watch = lab.attach(target.pid, "--inject", "-d", "0.2", env={"HEAPWATCH_DEBUG": "1"})
            install, remove = re.findall(r"held process \d+ for (\S+) ms", watch.wait().stderr)
            removals[state].append(float(remove))
            return float(install)

    ms = interleave(rounds, states, take)
    print_table(
        ["threads", "ms to install", "ms to remove"], [[s, ms[s], removals[s]] for s in states]
    )
