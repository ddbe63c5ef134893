"""When events come faster than heapwatch takes them, it says so and invents no leak."""

import os
import signal

import pytest

from harness import Lab, Result, Watch, Workload, lighter
from harness.cgroup import Cgroup

OVERFLOW_TABLE_FREES = 262_144
SURVIVORS = 200


def attach_with_small_ring(lab: Lab) -> tuple[Workload, Watch]:
    """Returns once SURVIVORS blocks of `keep`, and one of `keep_more`, are known to be tracked."""
    target = lab.workload("blocks")
    watch = lab.attach(target.pid, "--ring-size", "256K", "--interval", "100ms")
    # A new stack takes much of so small a ring, until its unwind rules are known.
    target.step("keep 1 100")
    watch.process.wait_for_stdout(r"\bkeep\b")
    target.step(f"keep {SURVIVORS - 1} 100", "keep_more 1 1000000")
    watch.process.wait_for_stdout(r"\bkeep_more\b")
    return target, watch


def assert_marked_inexact(result: Result) -> None:
    warnings = result.profile["quality"]["warnings"]
    assert any("--ring-size" in warning for warning in warnings)
    text = " ".join(result.stdout.split())
    assert all(warning in text for warning in warnings)


@pytest.mark.vm
def test_frees_that_miss_the_ring_still_arrive(lab: Lab, links: str) -> None:
    target, watch = attach_with_small_ring(lab)
    target.step("keep_more 15000 32")
    watch.process.pause()
    ledger = target.step("keep_more 5000 32", "drop 20001", "churn 5000 32")
    watch.process.resume()
    result = watch.stop()

    profile, quality = result.profile, result.profile["quality"]
    assert profile.usage("keep") == ledger["keep"]
    assert profile["totals"]["live_blocks"] == SURVIVORS
    assert quality["uncertain_blocks"] == quality["uncertain_bytes"] == 0
    assert quality["dropped_allocs"] >= 5000
    made = sum(account["allocs"] for account in ledger.values())
    assert profile["totals"]["allocs"] + quality["dropped_allocs"] == made
    assert_marked_inexact(result)


def test_lost_frees_make_earlier_blocks_uncertain(lab: Lab) -> None:
    blocks = OVERFLOW_TABLE_FREES + 50_000
    target, watch = attach_with_small_ring(lab)
    target.step(f"keep_more {blocks} 32")
    watch.process.pause()
    target.step(f"drop {blocks + 1}")
    watch.process.resume()
    result = watch.stop()

    profile, quality = result.profile, result.profile["quality"]
    assert profile["totals"]["live_blocks"] == profile["totals"]["live_bytes"] == 0
    assert 0 < quality["dropped_frees"] <= 50_001
    assert SURVIVORS < quality["uncertain_blocks"] <= SURVIVORS + quality["dropped_frees"]
    assert quality["uncertain_bytes"] > SURVIVORS * 100
    assert all(stack["trend"]["verdict"] != "growing" for stack in profile["stacks"])
    assert_marked_inexact(result)


@pytest.mark.vm
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_flood_does_not_keep_heapwatch_from_stopping(lab: Lab, number: int) -> None:
    target = lab.workload("contention")
    watch = lab.attach(target.pid, "--interval", "100ms")
    target.step(f"flood {max(2, lighter(8))}")
    watch.process.wait_for_stdout(r"\bflooder\b")
    # The flood never ends, so a heapwatch that waits for an empty ring times out here.
    profile = watch.stop(number).profile
    assert profile["end"]["reason"] == "detached"
    assert profile.usage("flooder")["allocs"] > 0
    assert profile.usage("flooder")["live_blocks"] <= 8
    assert target.finish() == 0


def test_max_memory_stops_tracking_and_says_so(lab: Lab) -> None:
    target = lab.workload("blocks")
    watch = lab.attach(target.pid, "--max-memory", "32M", "--ring-size", "64M")
    ledger = target.step("keep 1000 100", "keep_more 700000 8", "drop 700000")
    profile = watch.stop().profile

    assert profile.usage("keep") == ledger["keep"]
    assert profile["totals"]["live_blocks"] == 1000
    assert profile["quality"]["dropped_allocs"] > 0
    assert profile["totals"]["allocs"] + profile["quality"]["dropped_allocs"] == 701_000
    assert any("--max-memory" in warning for warning in profile["quality"]["warnings"])


@pytest.mark.parametrize(
    "program, paced, flood",
    [
        ("blocks", ["keep 40000 8"] * 10, "keep 400000 8"),
        ("frames", ["spell 5000 8", "spell 10000 8", "spell 15000 8"], "spell 60000 8"),
    ],
)
def test_it_lives_within_the_limit_of_its_own_cgroup(
    lab: Lab, program: str, paced: list[str], flood: str
) -> None:
    """Each paced step fits in the ring, so it is the cap that ends the counting, however late the
    drain runs. Together they pass the cap."""
    group = Cgroup.with_memory_limit(lab, 80 << 20)
    target = lab.workload(program)
    outputs = ("-o", "out.hw", "-o", "out.html", "--interval", "100ms")
    watch = lab.attach(target.pid, *outputs, preexec_fn=lambda: group.add(os.getpid()))
    for command in paced:
        target.step(command)
        watch.catch_up()
    target.step(flood)
    profile = watch.stop().profile

    assert profile["totals"]["live_blocks"] + len(profile["stacks"]) > 10_000
    made = sum(int(command.split()[1]) for command in [*paced, flood])
    assert profile["totals"]["allocs"] + profile["quality"]["dropped_allocs"] == made
    assert any("--max-memory" in warning for warning in profile["quality"]["warnings"])
