"""Another tracer's uprobes may come and go on any instruction of a gated allocator."""

import re
import shutil
from pathlib import Path

import pytest
from test_inject import EVERY_BLOCK

from harness import Lab, Process, Workload, workload_path
from harness.breakpoints import changed_code
from harness.targets import warnings_of

SEARCHED_BYTES = 160
ALLOCATORS = [
    pytest.param("libc.so.6", marks=pytest.mark.vm),
    "libjemalloc.so.2",
    "libtcmalloc_minimal.so.4",
    "libmimalloc.so.2",
]


def patched_instructions(lab: Lab, target: Workload, library: Path) -> list[str]:
    """Of malloc, free and posix_memalign. These files' addresses are their offsets."""
    places = [place.rsplit("+", 1) for place in changed_code(target.pid)]
    changed = {int(offset, 16) for path, offset in places if path == str(library)}
    symbols = lab.run("nm", "-D", library).stdout
    found = set()
    for entry in re.findall(r"^(\w+) [TW] (?:malloc|free|posix_memalign)\b", symbols, re.M):
        span = f"--start-address=0x{entry}", f"--stop-address={int(entry, 16) + SEARCHED_BYTES}"
        listing = lab.run("objdump", "-dw", *span, library).stdout
        for start, code, text in re.findall(r"^ +(\w+):\t(.*)\t(.*)", listing, re.M):
            covered = range(int(start, 16), int(start, 16) + len(code.split()))
            if changed.intersection(covered) and "cs nop" not in text:  # the kernel refuses those
                found.add(start)
    assert len(found) >= 2
    return sorted(found)


def start_tracer(lab: Lab, target: Workload, library: Path, offsets: list[str]) -> Process:
    tracer = lab.spawn(workload_path("other_tracer"), target.pid, library, *offsets)
    tracer.wait_for_stdout("^attached")
    return tracer


def end_tracer(tracer: Process) -> bool:
    """Whether a probe was hit. Recent kernels place none on an instruction that was changed."""
    tracer.close_stdin()
    assert tracer.wait() == 0
    return any(int(hits) for hits in tracer.stdout.split()[1:])


@pytest.mark.parametrize("name", ALLOCATORS)
def test_probes_on_the_patched_instructions_do_no_harm(lab: Lab, name: str) -> None:
    library = Path(shutil.copy(f"/usr/lib/x86_64-linux-gnu/{name}", lab.dir))
    target = lab.workload("blocks", env={"LD_PRELOAD": str(library)})
    watch = lab.attach(target.pid, *EVERY_BLOCK)
    offsets = patched_instructions(lab, target, library)

    tracer = start_tracer(lab, target, library, offsets)
    target.step("churn 5 100")
    was_hit = end_tracer(tracer)
    ledger = target.step("keep 10 100", "drop 3")

    tracer = start_tracer(lab, target, library, offsets)
    target.step("churn 5 100")
    profile = watch.stop().profile
    # Blocks whose frees may have been missed are no longer called live.
    doubted = {"live_blocks": 0, "live_bytes": 0} if was_hit else {}
    assert profile.usage("keep") == ledger["keep"] | doubted
    target.step("churn 5 100")
    end_tracer(tracer)
    assert ("another tracer had a probe" in warnings_of(profile)) == was_hit
    assert was_hit or profile.usage("churn")["allocs"] == 10
    target.step("churn 5 100")
    target.assert_untouched()


@pytest.mark.parametrize("library", ALLOCATORS)
def test_probes_at_the_entries_do_no_harm(lab: Lab, library: str) -> None:
    copy = Path(shutil.copy(f"/usr/lib/x86_64-linux-gnu/{library}", lab.dir))
    target = lab.workload("blocks", env={"LD_PRELOAD": str(copy)})
    watch = lab.attach(target.pid, *EVERY_BLOCK)
    symbols = lab.run("nm", "-D", copy).stdout
    entries = re.findall(r"^(\w+) [TW] (?:malloc|free)\b", symbols, re.M)
    tracer = start_tracer(lab, target, copy, entries)

    ledger = target.step("keep 10 100", "drop 3")
    watch.stop().profile.assert_totals_match(ledger)
    target.step("churn 5 100")
    tracer.close_stdin()
    assert tracer.wait() == 0
    assert sorted(tracer.stdout.split()[1:]) == ["15", "8"]
    target.assert_untouched()
