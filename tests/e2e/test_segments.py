"""Shared memory and the break: their stacks, kinds, resident sizes and verdicts."""

import json
import os
import re

import pytest

from harness import HEAPWATCH, Json, Lab, Profile, workload_path
from harness.schedule import Recording
from harness.service import Service, start_target, watch_section

PAGE = 4096
# In the order of tests/workloads/segments.c.
KINDS = ["anonymous", "brk", "shared", "memfd", "sysv", "tmpfs", "file"]
ANONYMOUS, BREAK, SHARED, MEMFD, SYSTEM_V, TMPFS, FILE = range(len(KINDS))


def row(profile: Profile, kind: int) -> Json:
    return profile.stack(f"take_{KINDS[kind]}", "mappings")


@pytest.mark.vm
@pytest.mark.parametrize("mode", [[], ["--sample-bytes=64K"], ["--inject"]], ids=str)
def test_each_kind_matches_the_ledger(lab: Lab, mode: list[str]) -> None:
    target = lab.workload("segments")
    watch = lab.attach(target.pid, "--no-inspect", *mode)
    for kind in range(FILE):
        target.step(f"keep {kind} 5 {10 + kind} {1 + kind}", f"drop {kind} 2")
    ledger = target.step("fail", "small_blocks 200")
    profile = watch.stop().profile

    assert len(profile["mappings"]) == FILE, "the allocator's own calls are left out"
    for kind, name in enumerate(KINDS[:FILE]):
        found, account = row(profile, kind), ledger[f"take_{name}"]
        assert (found["kind"], found["count"], found["live_bytes"], found["resident_bytes"]) == (
            name,
            account["live_blocks"],
            account["live_bytes"],
            account["live_blocks"] * (1 + kind) * PAGE,
        )
    assert profile["quality"]["dropped_mappings"] == 0


def test_logs_captures_and_text_keep_the_facts(lab: Lab) -> None:
    target = lab.workload("segments")
    watch = lab.attach(target.pid, "--no-inspect", "-o", "run.hw", "-o", "run.syscap")
    target.step(f"keep {SYSTEM_V} 70 16 4", f"drop {SYSTEM_V} 6")
    target.step(f"keep {FILE} 1 2 0", "hoard 2048")
    live = watch.stop().profile

    def facts(profile: Profile) -> list[object]:
        figures = ("kind", "count", "live_bytes", "resident_bytes")
        rows = [[row(profile, kind)[figure] for figure in figures] for kind in (SYSTEM_V, FILE)]
        return [*rows, profile["memory"]["shared_bytes"], profile["memory"]["unmapped_memfd_bytes"]]

    segments, file, shared_bytes, unmapped_bytes = facts(live)
    assert (segments, file) == (["sysv", 64, 4 << 20, 1 << 20], ["file", 1, 2 * PAGE, 0])
    # The kernel's count lags by some pages for each CPU.
    assert shared_bytes == pytest.approx(1 << 20, rel=0.5)
    assert unmapped_bytes == 8 << 20
    assert any("8.0 MiB in memfds" in warning for warning in live["quality"]["warnings"])
    for saved in ("run.hw", "run.syscap"):
        report = lab.run(HEAPWATCH, "report", saved, "-f", "json")
        [process] = json.loads(report.stdout)["processes"]
        assert facts(Profile(process)) == facts(live)
    text = lab.run(HEAPWATCH, "report", "run.hw", "--view", "mappings").stdout
    assert re.search(r"M1 +4\.0 MiB +1\.0 MiB +sysv +64 ", text), text


@pytest.mark.parametrize(
    "kind, dropped, verdict",
    [(SYSTEM_V, 4, "replacing"), (ANONYMOUS, 4, "replacing"), (MEMFD, 3, "growing")],
)
def test_older_segments_are_taken_off(lab: Lab, kind: int, dropped: int, verdict: str) -> None:
    target = lab.workload("segments")
    target.step(f"turn {kind} 200 0")
    profile = Recording.of_steps(lab, target, [f"turn {kind} 4 {dropped}"] * 40).replay(4).profile

    trend = row(profile, kind)["trend"]
    assert trend["verdict"] == verdict
    if verdict == "growing":
        assert trend["bytes_per_hour"] == pytest.approx(10 * 16 * PAGE * 3600, rel=0.2)
    assert profile["memory"]["shared_bytes"] is None, "its readings are in the first format"


def test_mapping_over_an_older_reservation_is_growth(lab: Lab) -> None:
    target = lab.workload("segments")
    target.step("commit 0")
    profile = Recording.of_steps(lab, target, ["commit 2"] * 40).replay(4).profile
    assert profile.stack("commit", "mappings")["trend"]["verdict"] == "growing"


@pytest.mark.last
def test_calls_that_map_count_against_the_budget(lab: Lab) -> None:
    target = lab.workload("toucher")
    os.setpriority(os.PRIO_PROCESS, target.pid, -20)  # no budget applies under 5% of a core
    watch = lab.attach(target.pid, "--no-inspect", "--no-touches", "--budget", "1%")
    target.begin("map_and_unmap")
    run = watch.wait()
    assert run.profile["end"]["reason"] == "budget"
    assert "calls that map or unmap memory a second" in run.stderr


def test_an_allocator_on_the_break_gets_no_all_clear(lab: Lab) -> None:
    command = [workload_path("pools"), "churn 1 8000000", "pool 1 2"]
    assert "outside the heap" in lab.launch(command, "--fail-on-leak", status=1).stderr


def test_the_service_notices_shared_memory(lab: Lab) -> None:
    target = start_target(lab, workload="segments")
    service = Service(lab, watch_section(lab, when_growing="2M/1m", mode="inject"))
    service.wait_for_state("followed", target.pid)
    target.begin(f"leak {MEMFD}")
    service.wait_for_state("profiled", target.pid)

    def all_grow() -> bool:
        profile = service.profile(target.pid)
        trends = [each["trend"] for each in profile.stacks("take_memfd", "mappings")]
        trends += [profile["memory"]["shared_trend"]]
        return [trend["verdict"] for trend in trends] == ["growing"] * 2

    service.process.wait_for(all_grow, "the stack and shared memory to be growing")
    service.stop()
