"""The target behaves as it would unwatched, and is as it was once heapwatch has gone."""

import os
import random
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness import (
    HEAPWATCH,
    Lab,
    Result,
    functions,
    kernel_link_kinds,
    lighter,
    wait_until,
    workload_path,
)
from harness.breakpoints import changed_code, wait_until_unprobed
from harness.private_stack import descriptor_fields, program_with_a_large_frame, uprobe_programs
from harness.targets import assert_refused, try_attach

on_every_link = pytest.mark.usefixtures("links")
vm = pytest.mark.vm

ROUNDS = int(os.environ.get("HEAPWATCH_ROUNDS", 6))
BREAKPOINT = 0xCC


@vm
@on_every_link
def test_target_under_seccomp_lives(lab: Lab) -> None:
    target = lab.workload("lifecycle")
    target.step("seccomp")
    watch = lab.attach(target.pid)
    ledger = target.step("keep 10 100", "drop 3")
    watch.stop().profile.assert_totals_match(ledger)
    assert target.finish() == 0


@vm
@on_every_link
def test_a_filter_installed_after_the_attach_meets_no_new_system_call(lab: Lab) -> None:
    target = lab.workload("lifecycle")
    watch = lab.attach(target.pid)
    ledger = target.step("seccomp", "keep 10 100", "drop 3")
    watch.stop().profile.assert_totals_match(ledger)
    assert target.finish() == 0


def test_a_stopped_target_stays_stopped(lab: Lab) -> None:
    target = lab.workload("lifecycle")
    target.process.pause()
    lab.attach(target.pid).stop()
    assert target.process.state == "T"
    assert changed_code(target.pid) == {}

    watch = lab.attach(target.pid)
    assert target.process.state == "T"
    target.process.resume()
    ledger = target.step("keep 10 100")
    watch.stop().profile.assert_totals_match(ledger)


@on_every_link
def test_probes_are_breakpoints_that_go_when_heapwatch_is_killed(lab: Lab) -> None:
    target = lab.workload("lifecycle")
    watch = lab.attach(target.pid)
    assert set(changed_code(target.pid).values()) == {BREAKPOINT}
    watch.process.kill()
    wait_until_unprobed(target.pid)
    target.step("keep 10 100")
    assert target.finish() == 0


@pytest.mark.parametrize("kind", [kind for kind in kernel_link_kinds() if kind != "perf"])
def test_multi_links_hold_many_probes_each(lab: Lab, kind: str) -> None:
    """Closing a link waits for the kernel once, so few links are what makes a detach quick."""
    target = lab.workload("all_calls-jemalloc")
    watch = lab.attach(target.pid, env={"HEAPWATCH_LINKS": kind})
    links = descriptor_fields(watch.process.pid, "link_type")
    multi = [link for link in links if link.endswith("probe_multi")]
    assert "perf" not in links
    assert 0 < len(multi) <= 6 < len(changed_code(target.pid))


def test_a_patched_function_is_refused_and_left_as_it_is(lab: Lab) -> None:
    target = lab.workload("lifecycle")
    target.step("patch")
    patch = changed_code(target.pid)
    assert_refused(try_attach(lab, target.pid), "malloc", "patched|differ")
    assert patch and changed_code(target.pid) == patch
    target.step("keep 10 100")
    assert target.finish() == 0


@pytest.mark.parametrize(
    "kinds",
    [
        pytest.param((first, second), id=f"{first}-{second}", marks=[vm] if first == "perf" else [])
        for first, second in zip(kernel_link_kinds(), reversed(kernel_link_kinds()))
    ],
)
def test_two_runs_on_one_process(lab: Lab, kinds: tuple[str, str]) -> None:
    target = lab.workload("all_calls")
    first, second = (lab.attach(target.pid, env={"HEAPWATCH_LINKS": kind}) for kind in kinds)
    ledger = target.step("standard")
    first.stop().profile.assert_totals_match(ledger)
    ledger = target.step("operators")
    second.stop().profile.assert_totals_match(ledger)
    assert changed_code(target.pid) == {}


@on_every_link
def test_two_runs_on_processes_that_share_libc(lab: Lab) -> None:
    one, other = lab.workload("lifecycle"), lab.workload("lifecycle")
    on_one, on_other = lab.attach(one.pid), lab.attach(other.pid)
    other.step("keep 7 70")
    ledger = one.step("keep 10 100", "drop 2")
    on_one.stop().profile.assert_totals_match(ledger)
    assert changed_code(one.pid) == {}
    ledger = other.step("keep_later 3 30", "drop 1")
    on_other.stop().profile.assert_totals_match(ledger)


def test_breakpoints_in_heapwatch_itself_are_not_taken_for_code(lab: Lab) -> None:
    """A tracer of all processes puts them there too."""
    inner = lab.dir / "inner.json"
    lab.launch([HEAPWATCH, "-o", inner, "--", workload_path("blocks"), "keep 5 100"])
    assert Result(0, "", "", inner).profile.usage("keep")["live_bytes"] == 500


@on_every_link
def test_one_processs_probes_do_not_disturb_anothers_new(lab: Lab) -> None:
    shutil.copy("/usr/lib/x86_64-linux-gnu/libjemalloc.so.2", lab.dir)
    env = {"LD_LIBRARY_PATH": str(lab.dir)}
    idle, busy = (lab.workload("all_calls-jemalloc", env=env) for _ in range(2))
    busy.step("fail 0")
    lab.attach(idle.pid)
    watch = lab.attach(busy.pid)
    ledger = busy.step("fail 0", "operators")
    watch.stop().profile.assert_matches(ledger)
    assert busy.finish() == 0


@on_every_link
def test_no_uprobe_program_can_get_a_per_cpu_stack(lab: Lab) -> None:
    kernel_has_them = b"\0priv_stack_ptr\0" in Path("/sys/kernel/btf/vmlinux").read_bytes()
    assert program_with_a_large_frame().has_private_stack == kernel_has_them

    watch = lab.attach(lab.workload("lifecycle").pid)
    programs = uprobe_programs(watch.process.pid)
    assert programs
    for program in programs:
        assert not program.has_private_stack
        # This is what holds on the kernels that would hand one out, which this one may not be.
        assert program.has_tail_call


@vm
@on_every_link
def test_threads_that_preempt_each_other_keep_their_events_apart(lab: Lab) -> None:
    threads, rounds = 48, lighter(1000)
    target = lab.workload("busy")
    watch = lab.attach(target.pid)
    ledger = target.step(f"race {threads} {rounds}")
    profile = watch.stop().profile

    profile.assert_matches(ledger)
    seen = [
        (sum("descend" in name for name in functions(stack)), stack["size"], stack["allocs"])
        for stack in profile.stacks("descend")
    ]
    assert sorted(seen, key=lambda each: each[0]) == [
        (depth, {"min": depth, "max": depth}, rounds) for depth in range(1, threads + 1)
    ]


@pytest.mark.parametrize("library", ["", pytest.param("libjemalloc.so.2", marks=vm)])
def test_rounds_of_attaching_to_a_busy_target(lab: Lab, library: str) -> None:
    """Every other round ends by SIGKILL, at any moment from the start of heapwatch on."""
    rng = random.Random(os.environ.get("HEAPWATCH_SEED", "0") + library)
    target = lab.workload("busy", env={"LD_PRELOAD": library})
    target.step("start 4")
    kinds = kernel_link_kinds()

    for number in range(ROUNDS):
        env = {"HEAPWATCH_LINKS": kinds[number // 2 % len(kinds)]}
        if number % 2 == 0:
            began = time.monotonic()
            watch = lab.attach(target.pid, env=env)
            attach_seconds = time.monotonic() - began
            target.step("progress 300")
            assert watch.stop().profile.usage("use_operators")["allocs"] > 0
        else:
            doomed = lab.spawn(HEAPWATCH, "-q", "--budget", "none", "-p", target.pid, env=env)
            time.sleep(attach_seconds * rng.uniform(0.5, 1.5))
            doomed.signal(signal.SIGKILL)
            assert doomed.wait() == -signal.SIGKILL
        wait_until_unprobed(target.pid)
        target.step("progress 1000")

    target.step("stop")
    assert target.finish() == 0


def test_a_launched_command_outlives_a_killed_heapwatch(lab: Lab) -> None:
    watch = lab.watch("--", workload_path("lifecycle"))
    pid = int(watch.process.wait_for_stdout(r'"pid": (\d+)')[1])
    watch.process.signal(signal.SIGKILL)
    watch.process.wait()
    wait_until_unprobed(pid)
    watch.process.send("keep 10 100")
    wait_until(lambda: '"live_bytes": 1000' in watch.process.stdout, "its reply")
