"""The stacks that first touch pages."""

import json
import os
import time
from pathlib import Path

import pytest

from harness import HEAPWATCH, Lab, Profile, workload_path
from harness.process import open_files
from harness.report import functions


def kib(profile: Profile, function: str, figure: str = "resident_bytes") -> float:
    return float(sum(row[figure] for row in profile.stacks(function, "touches")) / 1024)


@pytest.mark.vm
def test_each_kind_of_fault_is_told_apart(lab: Lab) -> None:
    """Under an emulator a sample is so costly that only single pages, far apart, are all taken."""
    target = lab.workload("toucher")
    kept = {"fill": 4, "fill_by_read": 4, "only_read": 0, "fill_shared": 0}
    target.step(*(f"{function} 4" for function in kept))
    watch = lab.attach(target.pid, "--no-inspect")
    for function in kept:
        time.sleep(0.5)
        target.step(f"{function} 4")
    profile = watch.stop().profile

    assert {function: kib(profile, function) for function in kept} == kept
    assert functions(profile.stack("fill", "touches"))[:2] == ["write_pages", "fill"]
    assert "read" in functions(profile.stack("fill_by_read", "touches"))[0]


def test_only_new_anonymous_pages_count(lab: Lab) -> None:
    """There are too few faults for any to be left out."""
    target = lab.workload("toucher")
    target.step("fill 256")
    watch = lab.attach(target.pid, "--no-inspect")
    target.step("fill_by_read 64", "fill_and_move 48", "only_read 64", "fill_shared 64")
    target.step("write_after_fork", "old_thread 40", "new_thread 56", "fill 128", "give_back 32")
    profile = watch.stop().profile

    kept = {"fill": 96, "fill_by_read": 64, "fill_and_move": 48}
    kept |= {"fill_in_old_thread": 40, "fill_in_new_thread": 56}
    kept |= {"only_read": 0, "fill_shared": 0, "write_after_fork": 0}
    assert {function: kib(profile, function) for function in kept} == kept
    assert kib(profile, "fill", "touched_bytes") == 128
    assert kib(profile, "write_after_fork", "touched_bytes") == 0
    filler, reader = (profile.stack(name, "touches") for name in ("fill", "fill_by_read"))
    assert functions(filler)[:2] == ["write_pages", "fill"] and "main" in functions(filler)
    assert "read" in functions(reader)[0] and "main" in functions(reader)


def test_a_storm_is_sampled_and_pages_that_come_back_count_once(lab: Lab) -> None:
    target = lab.workload("toucher")
    watch = lab.attach(target.pid, "--no-inspect")
    target.step("fill 65536", "churn 65536 4")
    profile = watch.stop().profile
    # At least five standard errors.
    assert kib(profile, "fill") == pytest.approx(65536, rel=0.4)
    assert kib(profile, "churn", "touched_bytes") == pytest.approx(4 * 65536, rel=0.4)
    assert kib(profile, "churn") == pytest.approx(65536, rel=0.7)


def test_a_huge_page_counts_whole(lab: Lab) -> None:
    target = lab.workload("toucher")
    watch = lab.attach(target.pid, "--no-inspect")
    target.step("fill_huge 8192")
    is_huge = " 8192 kB" in Path(f"/proc/{target.pid}/smaps_rollup").read_text().split("AnonHuge")[1]
    # A kernel with none to give falls back on small pages, which are sampled.
    expected = 8192 if is_huge else pytest.approx(8192, rel=0.4)
    assert kib(watch.stop().profile, "fill_huge") == expected


@pytest.mark.parametrize("interval", ["4K", "auto"])
def test_the_gates_own_pages_and_frames_are_left_out(lab: Lab, interval: str) -> None:
    target = lab.workload("blocks")
    watch = lab.attach(target.pid, "--inject", "--sample-bytes", interval, "--no-inspect")
    target.step("keep 500 1000")
    profile = watch.stop().profile
    assert kib(profile, "keep") >= 400
    frames = [frame for row in profile["touches"] for frame in row["frames"]]
    modules = {Path(frame["module"]).name for frame in frames}
    assert modules <= {"libc.so.6", "blocks", "ld-linux-x86-64.so.2"}
    # The gate's code may be the first to reach a page of the thread's stack.
    assert sum(row["touched_bytes"] for row in profile["touches"] if not row["complete"]) <= 4096


def test_an_older_array_that_fills_is_growing_and_survives_a_capture(lab: Lab) -> None:
    target = lab.workload("toucher")
    target.step("start_growing 16")
    capture = lab.dir / "run.hw"
    profile = lab.attach(target.pid, "-d", "4", "-o", capture).wait().profile

    trend = profile.stack("append", "touches")["trend"]
    whole = profile["memory"]["rss_trend"]["bytes_per_hour"]
    assert trend["verdict"] == "growing"
    assert 0.5 * whole < trend["bytes_per_hour"] < 1.1 * whole
    passing = profile.stack("touch_and_unmap", "touches")
    assert passing["trend"]["verdict"] == "steady" and passing["resident_bytes"] <= 8192

    saved = lab.run(HEAPWATCH, "report", capture, "--format", "json")
    assert json.loads(saved.stdout)["processes"][0]["touches"] == profile["touches"]
    view = lab.run(HEAPWATCH, "report", capture, "--view", "touches").stdout
    assert "T1" in view and "append" in view.split("FIRST TOUCHED BY")[1]


def test_a_launched_program_shows_what_it_held_at_its_exit(lab: Lab) -> None:
    profile = lab.launch([workload_path("toucher"), "fill 16384"]).profile
    assert kib(profile, "fill") == pytest.approx(16384, rel=0.4)


def test_touches_go_on_after_an_exec(lab: Lab) -> None:
    target = lab.workload("lifecycle", env={"NEXT_PROGRAM": str(workload_path("toucher"))})
    watch = lab.attach(target.pid, "--no-inspect")
    target.step("exec", "new_thread 64")
    assert kib(watch.stop().profiles[1], "fill_in_new_thread") == 64


@pytest.mark.last
def test_faults_over_the_budget_are_given_up_and_the_probes_stay(lab: Lab) -> None:
    target = lab.workload("toucher")
    os.setpriority(os.PRIO_PROCESS, target.pid, -20)  # no budget applies under 5% of a core
    watch = lab.attach(target.pid, "--no-inspect", "--budget", "1%")
    before = open_files(watch.process.pid).count("anon_inode:[perf_event]")
    target.begin("churn 1024 1000000000")
    watch.process.wait_for_stderr("page faults are no longer followed")
    assert open_files(watch.process.pid).count("anon_inode:[perf_event]") <= before - 2
    profile = watch.stop().profile
    assert profile["end"]["reason"] == "detached"
    assert profile.stack("churn", "touches")["trend"]["verdict"] == "unknown"


def test_no_touches(lab: Lab) -> None:
    profile = lab.launch([workload_path("toucher"), "fill 64"], "--no-touches").profile
    assert profile["touches"] is None
