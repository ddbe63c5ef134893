"""The wrappers of pymalloc never harm the target, and do not outlast the next heapwatch."""

import os
import random

import pytest

from harness import HEAPWATCH, Lab, Workload
from harness.pythons import DEBIAN12, Python
from harness.targets import assert_refused, kill_at, try_attach, warnings_of

ROUNDS = int(os.environ.get("HEAPWATCH_ROUNDS", 3))
# More than an attach and a detach of the server take; see libkill_at.c.
MOST_STEPS = 200


def tables(target: Workload) -> dict[str, int]:
    return target.step("tables")["tables"]


def start_server(lab: Lab, python: Python) -> Workload:
    target = Workload(lab.spawn(*python.command("checked_server.py")))
    target.step("start")
    return target


def test_rounds_of_attaching_detaching_and_being_killed(lab: Lab, python: Python) -> None:
    chance = random.Random(python.name)
    target = start_server(lab, python)
    before = tables(target)

    for _ in range(ROUNDS):
        kill_at(lab, target, chance.randrange(1, MOST_STEPS))
        target.step("progress")
        assert not kill_at(lab, target, 0)
        assert tables(target) == before

    target.step("progress")
    target.assert_untouched()
    assert target.finish() == 0


def test_killed_at_each_step(lab: Lab) -> None:
    """Of a first installation and its removal. With HEAPWATCH_ROUNDS at 200, before every one."""
    for step in random.Random(1).sample(range(1, MOST_STEPS + 1), min(ROUNDS, MOST_STEPS)):
        target = start_server(lab, DEBIAN12)
        before = tables(target)
        kill_at(lab, target, step)
        target.step("progress")
        assert try_attach(lab, target.pid, "-d", "10ms", "--no-inspect").wait() == 0
        assert tables(target) == before, step
        target.step("progress")
        assert target.finish() == 0


@pytest.mark.parametrize("options", [(), ("--inject",)], ids=["uprobes", "inject"])
def test_wrappers_that_were_left_are_removed(lab: Lab, options: tuple[str, ...]) -> None:
    target = Workload(lab.spawn(*DEBIAN12.command("objects.py")))
    before = tables(target)
    if options:
        lab.run(HEAPWATCH, "doctor", "-p", target.pid).wait_for_stdout("(?s)ok +pymalloc.*ok +inject")
        assert tables(target) == before
    lab.attach(target.pid, "--inject").process.kill()
    target.step("calls", "keep 10000")
    assert tables(target) != before

    watch = lab.attach(target.pid, *options)
    target.step("keep 1000")
    warnings = warnings_of(watch.stop().profile)
    assert ("have no lines" in warnings) == (not options)
    assert tables(target) == before
    target.assert_untouched()


def test_no_pointer_changes_while_it_is_half_copied(lab: Lab) -> None:
    """Debian's PyMem_GetAllocator copies four bytes at a time."""
    target = Workload(lab.spawn(*DEBIAN12.command("objects.py")))
    target.step("stall_in_copy")
    assert_refused(try_attach(lab, target.pid, "--inject"), "halfway through copying")
    target.step("go on")

    before = tables(target)
    watch = lab.attach(target.pid, "--inject")
    target.step("stall_in_copy")
    assert "keeps an idle gate" in watch.stop().stderr
    target.step("go on")
    lab.attach(target.pid).stop()
    assert tables(target) == before
