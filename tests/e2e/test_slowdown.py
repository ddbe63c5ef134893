"""The estimate of what the probes cost, its notice, and --budget."""

import re

from harness import Lab
from harness.breakpoints import changed_code

NOTICE = r"^heapwatch: .*slow.*\d.*--sample-bytes|^heapwatch: .*\d.*slow.*--sample-bytes"


def test_a_target_that_does_little_but_allocate_gets_the_notice(lab: Lab) -> None:
    target = lab.workload("busy")
    target.step("start 1")
    watch = lab.attach(target.pid)
    watch.process.wait_for_stderr(NOTICE)
    profile = watch.stop().profile
    assert profile["estimated_slowdown"] > 1
    assert profile["end"]["reason"] == "detached"


def test_budget_detaches_and_says_so(lab: Lab) -> None:
    target = lab.workload("busy")
    target.step("start 1")
    result = lab.attach(target.pid, "--budget", "10%").wait()

    assert result.profile["end"]["reason"] == "budget"
    assert result.profile.usage("use_operators")["allocs"] > 0
    assert re.search(r"budget", result.stderr) and "10%" in result.stderr
    assert changed_code(target.pid) == {}
    target.step("progress 1000", "stop")


def test_a_target_that_mostly_computes_is_within_budget(lab: Lab) -> None:
    script = "print('ready', flush=True)\nwhile True: bytes(1000); sum(range(1_000_000))"
    python = lab.spawn("/usr/bin/python3", "-c", script)
    python.wait_for_stdout("ready")
    result = lab.attach(python.pid, "--budget", "10", "-d", "3").wait()

    assert result.profile["end"]["reason"] == "detached"
    assert result.profile["totals"]["allocs"] > 0
    assert 0 < result.profile["estimated_slowdown"] < 0.05
    assert not re.search(NOTICE, result.stderr, re.M)
