"""Status 0 from --fail-on-leak needs proof, and ordinary programs can give it."""

import os
import signal

import pytest

from harness import HEAPWATCH, Lab, workload_path

POOLS = workload_path("pools")
STRIPPED = workload_path("pools-stripped")
LEAKED = 23
SOME_CALLS = "churn 3 100"


@pytest.mark.parametrize("command, status", [("lose 9 100", LEAKED), (SOME_CALLS, 0)])
def test_a_closed_pipe_does_not_change_the_verdict(lab: Lab, command: str, status: int) -> None:
    target = lab.workload("pools")
    reader, writer = os.pipe()
    os.close(reader)
    watch = lab.attach(target.pid, "--fail-on-leak", "-i", "100ms", stdout=writer)
    os.close(writer)
    target.step(command)
    watch.process.signal(signal.SIGINT)
    watch.wait(status)


@pytest.mark.parametrize("command, status", [("lose 9 100", LEAKED), (SOME_CALLS, 1)])
def test_nor_does_a_full_disk_give_a_pass(lab: Lab, command: str, status: int) -> None:
    target = lab.workload("pools")
    with open("/dev/full", "wb") as full:
        watch = lab.attach(target.pid, "--fail-on-leak", stdout=full)
    target.step(command)
    watch.process.signal(signal.SIGINT)
    watch.wait(status)


def test_blocks_of_no_bytes_are_leaks_too(lab: Lab) -> None:
    leaked = lab.launch([POOLS, "lose 9 0"], "--fail-on-leak", status=LEAKED).profile["leak_scan"]
    assert leaked["leaked"]["blocks"] > 0 == leaked["leaked"]["bytes"]


@pytest.mark.parametrize(
    "options, reason",
    [
        ("--focus=no_such_function", "left no stack"),
        ("--ignore=main", "left no stack"),
        ("--min-size=1M", "no allocations were seen"),
        ("--older-than=1h", "too young"),
    ],
)
def test_options_that_leave_nothing_to_judge(lab: Lab, options: str, reason: str) -> None:
    result = lab.launch([POOLS, "lose 9 100"], "--fail-on-leak", options, status=1)
    assert reason in result.stderr and "No leaks found" not in result.stderr


@pytest.mark.parametrize(
    "command, limit, reason",
    [
        ("churn 3 1000000", "0", "too few blocks were sampled"),
        ("lose 20000 100", "1M", "samples stand for"),
    ],
)
def test_samples_that_prove_nothing(lab: Lab, command: str, limit: str, reason: str) -> None:
    options = [f"--fail-on-leak={limit}", "--sample-bytes=32K"]
    result = lab.launch([POOLS, command], *options, status=1, env={"HEAPWATCH_SEED": "1"})
    assert reason in result.stderr


@pytest.mark.parametrize(
    "program, pool",
    [
        ("pools-stripped", "pool 40 0"),
        ("pools-stripped", "pool 1 1"),
        ("pools-stripped", "pool 40 2"),
        ("pools", "pool 40 1"),
    ],
)
def test_an_allocator_that_is_not_probed(lab: Lab, program: str, pool: str) -> None:
    result = lab.launch([workload_path(program), SOME_CALLS, pool], "--fail-on-leak", status=1)
    assert "outside the heap that was judged" in result.stderr
    assert "No leaks found" not in result.stderr


def test_one_beside_a_large_heap_that_is_probed(lab: Lab) -> None:
    result = lab.launch([STRIPPED, "churn 1 8000000", "pool 40 0"], "--fail-on-leak", status=1)
    assert "outside the heap that was judged" in result.stderr


def test_one_that_had_its_memory_before_the_attach(lab: Lab) -> None:
    target = lab.workload("pools-stripped")
    target.step("pool 1 0")
    watch = lab.attach(target.pid, "--fail-on-leak")
    target.step(SOME_CALLS, "pool 40 0")
    watch.process.signal(signal.SIGINT)
    assert "No leaks found" not in watch.wait(1).stdout


def test_a_followed_child_with_no_allocator(lab: Lab) -> None:
    command = ["sh", "-c", f"/sbin/ldconfig --version; {POOLS} '{SOME_CALLS}'; true"]
    options = ["--fail-on-leak=1M", "--follow-forks"]
    assert "no allocator was probed" in lab.launch(command, *options, status=1).stderr
    lab.launch(command, *options, "--focus=churn")


def test_a_capture_is_held_to_the_same(lab: Lab) -> None:
    lab.launch([STRIPPED, SOME_CALLS, "pool 40 0"], "--leaks", "-o", "run.hw")

    def status(*options: str) -> int:
        return lab.run(HEAPWATCH, "report", "run.hw", "-q", *options).wait()

    assert status("--fail-on-leak") == 1
    assert status("--fail-on-leak=100M") == 0
    assert status("--fail-on-leak=100M", "--focus=no_such_function") == 1


@pytest.mark.parametrize(
    "command, options",
    [
        ([STRIPPED, SOME_CALLS, "stacks 4"], []),
        ([POOLS, SOME_CALLS, "table 40"], []),
        ([POOLS, SOME_CALLS, "lose 9 100"], ["--focus=churn"]),
        ([POOLS, SOME_CALLS], ["--older-than=1h"]),
        ([POOLS, "churn 1000 10000"], ["--sample-bytes=32K"]),
        (["python3", "-c", "import os\nx = 0\nfor i in range(2**20): x = x, i\nos._exit(0)"], []),
    ],
    ids=["stacks", "mapping", "focus", "all freed", "sampled", "python"],
)
def test_ordinary_programs_pass(lab: Lab, command: list[str], options: list[str]) -> None:
    lab.launch(command, "--fail-on-leak", *options)
