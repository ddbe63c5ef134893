"""A command that is launched under --leaks is traced until its exit, and must not notice."""

import os
import signal

import pytest

from harness import Lab, Watch, Workload, wait_until, workload_path
from harness.workload import ledger_lines

WOKEN = workload_path("woken")
STEPS = [
    ["outlive_child"],
    ["block", "finish"],
    ["block", "storm 500", "finish"],
    ["time_out"],
    ["fill"],
    ["interrupt"],
]


@pytest.mark.parametrize("steps", STEPS, ids=" ".join)
def test_ignored_signals_change_no_result(lab: Lab, steps: list[str]) -> None:
    assert lab.run(WOKEN, *steps).wait() == 0
    assert lab.launch([WOKEN, *steps], "--leaks").profile["leak_scan"]["state"] != "failed"


@pytest.mark.vm
def test_nor_in_a_followed_child(lab: Lab) -> None:
    script = f"{WOKEN} outlive_child block finish time_out && true"
    lab.launch(["sh", "-c", script], "--leaks", "--follow-forks")


def launch_blocked(lab: Lab) -> tuple[Watch, Workload]:
    watch = lab.watch("--leaks", "--", WOKEN)
    target = Workload(watch.process)
    lab.adopt(target.pid)
    target.step("block")
    return watch, target


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_calls_that_were_woken_end_rightly_after_heapwatch(lab: Lab, number: int) -> None:
    watch, target = launch_blocked(lab)
    watch.process.signal(number)
    assert watch.process.wait() == (-number if number == signal.SIGKILL else 0)

    replies = len(ledger_lines(watch.process.stdout))
    target.begin("finish")
    wait_until(
        lambda: len(ledger_lines(watch.process.stdout)) > replies or " gave " in watch.process.stderr,
        "its reply",
    )
    assert " gave " not in watch.process.stderr


def test_a_fatal_signal_during_such_a_call_still_gives_a_scan(lab: Lab) -> None:
    watch, target = launch_blocked(lab)
    os.kill(target.pid, signal.SIGTERM)
    assert "reachable" in watch.wait(128 + signal.SIGTERM).profile["leak_scan"]


def test_a_followed_child_may_be_traced_by_its_parent(lab: Lab) -> None:
    result = lab.launch([workload_path("own_tracer")], "--leaks", "--follow-forks")
    assert result.stdout == "traced\n"


def test_leak_sanitizer_can_make_its_own_check(lab: Lab) -> None:
    script = f"{workload_path('blocks-leak')} 'keep 1 8'; echo status $?"
    result = lab.launch(["sh", "-c", script], "--leaks", "--follow-forks")
    assert "status 0" in result.stdout and "LeakSanitizer has encountered" not in result.stderr
