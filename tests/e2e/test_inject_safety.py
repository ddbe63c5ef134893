"""--inject never harms the target: not when it is refused, repeated, killed or in company."""

import ctypes
import os
import random
import signal
import struct
from pathlib import Path

import pytest

from harness import HEAPWATCH, Lab, Process, Workload, workload_path
from harness.breakpoints import changed_code
from harness.cgroup import Cgroup
from harness.targets import assert_refused, kill_at, private_libc, try_attach

ROUNDS = int(os.environ.get("HEAPWATCH_ROUNDS", 6))
EVERY_BLOCK = ("--inject", "--sample-bytes", "1")
PR_SET_SECCOMP, SECCOMP_MODE_FILTER = 22, 2
SYS_MEMFD_CREATE, SYS_MADVISE, SYS_REBOOT, SYS_RESTART_SYSCALL, SYS_POLL = 319, 28, 169, 219, 7
# More than an attach and a detach of `gated` take; see libkill_at.c.
MOST_STEPS = 150


def maps(target: Workload) -> str:
    return Path(f"/proc/{target.pid}/maps").read_text()


def leave_a_gate(lab: Lab, target: Workload) -> None:
    watch = lab.attach(target.pid, *EVERY_BLOCK)
    target.step("keep_more 5 100")
    watch.process.kill()
    assert changed_code(target.pid)


def assert_counts_exactly(lab: Lab, target: Workload, *options: str) -> None:
    watch = lab.attach(target.pid, *options)
    ledger = target.step("keep 10 100", "drop 3")
    assert watch.stop().profile.usage("keep") == ledger["keep"]
    target.assert_untouched()


@pytest.mark.parametrize(
    "library", [pytest.param("", marks=pytest.mark.vm), "libjemalloc.so.2"], ids=["glibc", "jemalloc"]
)
def test_rounds_of_attaching_detaching_and_being_killed(lab: Lab, library: str) -> None:
    chance = random.Random(library)
    target = lab.workload("gated", env={"LD_PRELOAD": library})
    target.step("start")

    for number in range(ROUNDS):
        target.begin("toil")
        kill_at(lab, target, chance.randrange(1, MOST_STEPS) if number % 2 else 0)
        target.step("progress")
    assert not kill_at(lab, target, 0)

    target.step("stop")
    target.assert_untouched()
    assert target.finish() == 0


def test_killed_during_a_first_installation(lab: Lab) -> None:
    """With HEAPWATCH_ROUNDS at 90 or more, before every one of its steps."""
    steps = range(1, 90)
    for step in random.Random(1).sample(steps, min(ROUNDS, len(steps))):
        target = lab.workload("gated")
        target.step("start")
        descriptors = os.listdir(f"/proc/{target.pid}/fd")
        target.begin("toil")
        assert kill_at(lab, target, step)
        target.step("progress")
        assert os.listdir(f"/proc/{target.pid}/fd") == descriptors
        target.step("stop")
        assert target.finish() == 0


def test_a_handler_that_will_return_into_the_rewritten_bytes(lab: Lab) -> None:
    target = lab.workload("gated")
    target.step("interrupt")
    watch = lab.attach(target.pid, "--inject")
    target.step("go on")
    watch.stop()
    assert target.finish() == 0


def test_a_stopped_process_stays_stopped(lab: Lab) -> None:
    target = lab.workload("blocks")
    target.process.pause()
    watch = lab.attach(target.pid, *EVERY_BLOCK)
    target.process.wait_for(lambda: target.process.state == "T", "its stop")
    target.process.resume()
    ledger = target.step("keep 10 100")
    watch.stop().profile.assert_totals_match(ledger)


@pytest.mark.parametrize(
    "options", [pytest.param((), marks=pytest.mark.vm), EVERY_BLOCK], ids=["uprobes", "inject"]
)
def test_a_gate_that_was_left_is_removed_or_used_again(lab: Lab, options: tuple[str, ...]) -> None:
    target = lab.workload("blocks")
    leave_a_gate(lab, target)
    target.step("churn 1000 100")
    assert_counts_exactly(lab, target, *options)
    assert maps(target).count("heapwatch-gate") == 1


@pytest.mark.parametrize(
    "first, second, reason",
    [
        pytest.param(EVERY_BLOCK, (), "another heapwatch.*--inject", marks=pytest.mark.vm),
        (EVERY_BLOCK, EVERY_BLOCK, "another heapwatch.*--inject"),
        pytest.param((), EVERY_BLOCK, "another tracer's breakpoint", marks=pytest.mark.vm),
    ],
    ids=["inject-uprobes", "inject-inject", "uprobes-inject"],
)
def test_the_second_of_two_runs_is_refused(
    lab: Lab, first: tuple[str, ...], second: tuple[str, ...], reason: str
) -> None:
    target = lab.workload("blocks")
    watch = lab.attach(target.pid, *first)
    target.step("keep 10 100")
    assert_refused(try_attach(lab, target.pid, *second), reason)
    ledger = target.step("keep_more 10 100", "drop 15")
    watch.stop().profile.assert_totals_match(ledger)
    target.assert_untouched()


def test_runs_that_start_together(lab: Lab) -> None:
    target = lab.workload("gated")
    target.step("start")
    modes: list[list[str]] = [["--inject"], [], ["--inject"]]
    runs = [lab.spawn(HEAPWATCH, "-p", target.pid, "-q", "-d", "0.2", *mode) for mode in modes]
    assert 0 in [run.wait() for run in runs]
    target.step("progress", "stop")
    target.assert_untouched()


def test_probes_on_the_same_file_in_another_process(lab: Lab) -> None:
    env = private_libc(lab)
    gated, probed = lab.workload("blocks", env=env), lab.workload("blocks", env=env)
    watch = lab.attach(gated.pid, *EVERY_BLOCK)
    assert_counts_exactly(lab, probed)
    ledger = gated.step("keep 10 100")
    watch.stop().profile.assert_totals_match(ledger)


def assert_refused_and_foretold(lab: Lab, target: Workload, reason: str, *options: str) -> None:
    before = maps(target)
    assert_refused(try_attach(lab, target.pid, "--inject", *options), reason, "leave out --inject")
    assert maps(target) == before
    target.assert_untouched()
    doctor = lab.run(HEAPWATCH, "doctor", "-p", target.pid, *options)
    doctor.wait_for_stdout(f"^note +inject .*{reason}")


@pytest.mark.parametrize(
    "command, reason",
    [
        (f"forbid {SYS_MEMFD_CREATE}", "seccomp.*memfd_create"),
        (f"forbid {SYS_MADVISE}", "seccomp.*madvise"),
        ("crowd", "no room"),
    ],
)
def test_refusals(lab: Lab, command: str, reason: str) -> None:
    target = lab.workload("gated")
    target.step(command)
    assert_refused_and_foretold(lab, target, reason)
    target.step("nest 10 100")


def test_code_that_cannot_be_moved_is_refused(lab: Lab) -> None:
    target = lab.workload("odd_prologues")
    allocator = f"--allocator={workload_path('odd_prologues')}:looping_"
    assert_refused_and_foretold(lab, target, "looping_malloc.*jumps into", allocator)


def test_a_request_for_a_shadow_stack_is_refused(lab: Lab) -> None:
    target = lab.workload("blocks", env={"GLIBC_TUNABLES": "glibc.cpu.hwcaps=SHSTK"})
    assert_refused_and_foretold(lab, target, "shadow stack")


def trace(lab: Lab, target: Workload) -> Process:
    seize = f"import ctypes; print(ctypes.CDLL(None).ptrace(0x4206, {target.pid}, 0, 0)); input()"
    tracer = lab.spawn("/usr/bin/python3", "-uc", seize)
    tracer.wait_for_stdout("^0$")
    return tracer


def test_a_traced_process_is_refused(lab: Lab) -> None:
    target = lab.workload("blocks")
    assert_refused_and_foretold(lab, target, f"traced by {trace(lab, target).pid}")


def test_a_debugger_that_comes_meanwhile_leaves_the_gate_for_later(lab: Lab) -> None:
    target = lab.workload("blocks")
    watch = lab.attach(target.pid, *EVERY_BLOCK)
    tracer = trace(lab, target)
    assert "idle gate until heapwatch next attaches" in watch.stop().stderr
    target.step("churn 1000 100")
    tracer.kill()
    assert_counts_exactly(lab, target)


def test_a_call_that_fails_in_the_target_changes_nothing(lab: Lab) -> None:
    target = lab.workload("gated")
    target.step("use_up")
    before = maps(target)
    assert_refused(try_attach(lab, target.pid, "--inject"), "memfd_create.*Too many open files")
    assert maps(target) == before
    target.assert_untouched()
    target.step("nest 10 100")


def test_locked_memory_is_gated_again(lab: Lab) -> None:
    target = lab.workload("gated")
    target.step("lock")
    for _ in range(2):
        watch = lab.attach(target.pid, *EVERY_BLOCK)
        target.step("nest 10 100")
        assert watch.stop().profile["totals"]["allocs"] == 30


def test_a_filter_that_allows_what_is_needed_is_no_obstacle(lab: Lab) -> None:
    target = lab.workload("gated")
    target.step(f"forbid {SYS_REBOOT}")
    lab.run(HEAPWATCH, "doctor", "-p", target.pid).wait_for_stdout("^ok +inject ")
    assert "heapwatch-gate" not in maps(target)

    watch = lab.attach(target.pid, *EVERY_BLOCK)
    ledger = target.step("nest 10 100", f"forbid {SYS_MADVISE}")
    assert watch.stop().profile["totals"]["allocs"] == sum(a["allocs"] for a in ledger.values())
    target.assert_untouched()
    assert target.finish() == 0


def take_a_filter_that_allows_everything() -> None:
    allow = ctypes.create_string_buffer(struct.pack("HBBI", 0x06, 0, 0, 0x7FFF0000))
    program = struct.pack("HP", 1, ctypes.addressof(allow))
    assert ctypes.CDLL(None).prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, program) == 0


def test_a_timed_wait_survives_a_filter_that_forbids_resuming_it(lab: Lab) -> None:
    target = lab.workload("gated")
    target.step(f"forbid {SYS_RESTART_SYSCALL}")
    target.begin("doze")
    call = Path(f"/proc/{target.pid}/syscall")
    target.process.wait_for(lambda: call.read_text().startswith(f"{SYS_POLL} "), "its wait")

    lab.run(HEAPWATCH, "doctor", "-p", target.pid).wait_for_stdout("^ok +inject ")
    lab.attach(target.pid, "--inject").stop()

    # With a filter of its own, heapwatch cannot read the target's.
    filtered = take_a_filter_that_allows_everything
    refusal = lab.run(HEAPWATCH, "--inject", "-p", target.pid, preexec_fn=filtered)
    assert refusal.wait() == 1 and "seccomp filter of its own" in refusal.stderr
    scan = lab.attach(target.pid, "--leaks", preexec_fn=filtered).stop().profile["leak_scan"]
    assert scan["state"] == "whole"
    assert target.finish() == 0


def test_ctrl_z_waits_until_the_target_runs_again(lab: Lab) -> None:
    target = lab.workload("blocks")
    env = {
        "LD_PRELOAD": str(workload_path("libkill_at.so")),
        "KILL_AT": "8",
        "KILL_WITH": str(signal.SIGTSTP.value),
    }
    # The kernel drops the signal unless the process group has a parent in its session.
    job = "import subprocess as s, sys; p = s.Popen(sys.argv[1:], process_group=0); print(p.pid)"
    options = ["--inject", "-q", "-d", "10ms", "-p", str(target.pid)]
    settings = [f"{name}={value}" for name, value in env.items()]
    shell = lab.spawn(
        "/usr/bin/python3", "-uc", f"{job}; p.wait()", "env", *settings, HEAPWATCH, *options
    )
    pid = int(shell.wait_for_stdout(r"^\d+$")[0])
    lab.adopt(pid)
    shell.wait_for(lambda: "(stopped)" in Path(f"/proc/{pid}/status").read_text(), "its stop")

    assert "TracerPid:\t0\n" in Path(f"/proc/{target.pid}/status").read_text()
    target.step("churn 1000 100")
    os.kill(pid, signal.SIGCONT)
    shell.wait()
    target.assert_untouched()


def test_a_frozen_process_is_refused_and_left_as_it_was(lab: Lab) -> None:
    group = Cgroup.unified(lab)
    target = lab.workload("blocks")
    group.add(target.pid)
    (group.path / "cgroup.freeze").write_text("1")
    assert_refused(try_attach(lab, target.pid, "--inject"), "does not run.*paused")

    (group.path / "cgroup.freeze").write_text("0")
    target.step("churn 5 100")
    assert "heapwatch-gate" not in maps(target)
    target.assert_untouched()
