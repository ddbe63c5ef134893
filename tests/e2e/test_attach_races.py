"""What else may be going on in a file or a process while heapwatch places its probes."""

import fcntl
import signal
from pathlib import Path

import pytest

from harness import HEAPWATCH, Lab, workload_path
from harness.breakpoints import changed_code
from harness.lab import Watch
from harness.process import open_files
from harness.service import Service, private_copy, start_target, watch_section
from harness.targets import assert_refused, private_libc, try_attach


def test_an_allocator_that_is_unloaded_during_the_attach(lab: Lab) -> None:
    target = lab.workload("changing_code")
    target.step("swap_heap 0")
    memory = f"/proc/{target.pid}/mem"
    report = lab.dir / "report.json"

    # heapwatch waits for this lock between its look at the maps and its look at the code.
    with open(memory, "rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        heapwatch = lab.spawn(HEAPWATCH, "-p", target.pid, "-o", report)
        heapwatch.wait_for(lambda: memory in open_files(heapwatch.pid), "a try at the lock")
        target.step("swap_heap 1")

    heapwatch.wait_for_stderr("^heapwatch: attached")
    ledger = target.step("plugin 0 30 10")
    assert Watch(heapwatch, report).stop().profile.usage("plugin_one") == ledger["plugin_one"]


@pytest.mark.usefixtures("links")
def test_another_tracers_semaphore_is_named(lab: Lab) -> None:
    target = lab.workload("blocks", env=private_libc(lab))
    watch = lab.attach(target.pid)
    file, offset = min(changed_code(target.pid)).rsplit("+", 1)
    watch.stop()

    lab.spawn(workload_path("semaphore_tracer"), file, offset).wait_for_stdout("^attached")
    assert_refused(try_attach(lab, target.pid), "another tracer", "--inject")


def test_the_service_outlives_a_process_that_ends_during_the_attach(lab: Lab) -> None:
    first = start_target(lab)
    preload = {"LD_PRELOAD": str(workload_path("libkill_by_name.so"))}
    service = Service(lab, watch_section(lab), env=preload)
    service.wait_for_state("profiled", first.pid)

    for readings in range(1, 7):
        sleep = private_copy(lab, Path("/bin/sleep"), f"app-kill{readings}")
        assert lab.spawn(sleep, 600).wait() == -signal.SIGKILL
    service.wait_for_state("profiled", start_target(lab).pid)
