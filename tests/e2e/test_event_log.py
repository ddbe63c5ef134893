"""Event logs: what Sysprof's reader finds in them, and what a replay makes of them."""

import os
import shutil
import signal
import struct
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import Json, Lab, Profile, Result, Workload, functions, last_ledger, workload_path
from harness import samples, sysprof
from harness.saved import refusal, refusal_of, report, small_disk
from harness.targets import fork, wait_for_new_probes, wait_for_probes

BLOCKS = workload_path("blocks")
LOG = "run.syscap"
# A log has none of the warnings that a look may give.
ONLY_LOGGED = ("-o", LOG, "--no-inspect")
HEADER_BYTES = 256


@pytest.fixture(scope="module")
def recorded() -> Iterator[tuple[Path, Result]]:
    """Equal functions are listed as they were first seen, and a log has no stacks of touches."""
    with Lab() as lab:
        yield lab.dir / LOG, lab.launch([BLOCKS, *samples.STEPS], "-o", LOG, "--no-touches")


def counts(profile: Profile) -> Json:
    """What is the same after a replay even where blocks were resized."""
    figures = ("allocs", "frees", "live_blocks", "live_bytes")
    stacks = {
        tuple((frame.get("function"), frame.get("line")) for frame in stack["frames"]): [
            stack[figure] for figure in figures
        ]
        for stack in profile["stacks"]
    }
    facts = {key: profile[key] for key in ("pid", "ppid", "comm", "cmdline", "end", "quality")}
    return facts | {"totals": [profile["totals"][figure] for figure in figures], "stacks": stacks}


def assert_replays_alike(lab: Lab, live: Result, *options: str) -> Result:
    replayed = report(lab, LOG, *options)
    assert [counts(each) for each in replayed.profiles] == [counts(each) for each in live.profiles]
    return replayed


def test_sysprofs_reader_finds_every_block(lab: Lab, recorded: tuple[Path, Result]) -> None:
    log, profile = recorded[0], recorded[1].profile
    reader = lab.run(workload_path("read_syscap"), log)
    assert reader.wait() == 0
    frames = [line.split(" ", 1) for line in reader.stdout.splitlines()]
    maps = [text.split(" ", 3) for kind, text in frames if kind == "map"]
    blocks = [[int(word) for word in text.split()] for kind, text in frames if kind == "block"]
    [code] = [range(int(start), int(end)) for _, start, end, path in maps if path == str(BLOCKS)]

    live: dict[int, int] = {}
    for pid, tid, cpu, _, address, size, caller in blocks:
        assert pid == tid == profile["pid"] and cpu in range(os.cpu_count() or 0)
        if size:
            assert caller in code
            live[address] = size
        else:
            del live[address]
    times, sizes = [block[3] for block in blocks], [block[5] for block in blocks]
    assert times == sorted(times)
    assert {
        "allocs": len(sizes) - sizes.count(0),
        "frees": sizes.count(0),
        "alloc_bytes": sum(sizes),
        "live_blocks": len(live),
        "live_bytes": sum(live.values()),
    }.items() <= profile["totals"].items()
    assert frames[0][0] == "process" and f"{profile['pid']} {BLOCKS} 'keep 300 " in frames[0][1]


def test_a_replay_has_every_figure_of_every_stack(lab: Lab, recorded: tuple[Path, Result]) -> None:
    log, live = recorded[0], recorded[1].profile
    replayed = report(lab, log).profile
    assert counts(replayed) == counts(live)
    for section in ("stacks", "functions", "threads", "size_classes"):
        assert replayed[section] == live[section]
    assert replayed["totals"] == live["totals"] | {"reallocs": None}


@pytest.mark.parametrize("command", ["failures", "resizes"])
def test_a_resize_is_a_free_and_an_allocation_if_it_succeeds(lab: Lab, command: str) -> None:
    assert_replays_alike(lab, lab.launch([workload_path("calls"), command], "-o", LOG))


def test_a_block_of_no_bytes_has_one(lab: Lab) -> None:
    live = lab.launch([BLOCKS, "keep 5 0", "drop 2"], "-o", LOG)
    assert live.profile.usage("keep")["live_bytes"] == 0
    assert list(report(lab, LOG).profile.usage("keep").values()) == [5, 2, 5, 3, 3]


def test_threads_that_share_addresses_replay_exactly(lab: Lab) -> None:
    target = lab.workload("contention")
    watch = lab.attach(target.pid, *ONLY_LOGGED)
    ledger = target.step("race 3000", "trade 3000")
    assert_replays_alike(lab, watch.stop()).profile.assert_matches(ledger)


def test_a_library_loaded_where_another_was(lab: Lab) -> None:
    target = lab.workload("changing_code")
    watch = lab.attach(target.pid, *ONLY_LOGGED)
    ledger = target.step("plugin 0 300 10", "plugin 1 200 20", "plugin 0 100 30")
    watch.stop()
    report(lab, LOG).profile.assert_matches(ledger)


def test_mappings_are_replayed_without_the_allocators(lab: Lab) -> None:
    steps = ["map 0 100", "unmap 0 40 20", "map 1 8", "remap 1 8 3000", "big_blocks 2 1000000"]
    live = lab.launch([workload_path("mapper"), *steps], "-o", LOG)
    assert live.profile["memory"]["mapped_bytes"] == (80 + 3000) * 4096
    assert assert_replays_alike(lab, live).profile["mappings"] == live.profile["mappings"]


@pytest.mark.parametrize("options", [[], ["--merge"]], ids=["apart", "merged"])
def test_forks_and_execs(lab: Lab, options: list[str]) -> None:
    target = lab.workload("lifecycle", env={"NEXT_PROGRAM": str(BLOCKS)})
    watch = lab.attach(target.pid, "--follow-forks", *ONLY_LOGGED, *options)
    target.step("keep 10 100")
    wait_for_probes(watch, fork(target))
    target.step("drop 4", "keep_later 5 100", "exit 0", "exec 0")
    wait_for_new_probes(watch, target.pid)
    target.step("keep_more 20 100")
    live = watch.stop()
    assert len(live.profiles) == (1 if options else 3)
    assert_replays_alike(lab, live, *options)


def test_children_that_exec_at_once_lose_nothing(lab: Lab) -> None:
    script = 'for n in $(seq 15); do "$0" "keep 10 100"; done'
    live = lab.launch(["sh", "-c", script, BLOCKS], "--follow-forks", "--merge", "-o", LOG)
    replayed = report(lab, LOG, "--merge").profile
    assert counts(replayed)["totals"] == counts(live.profile)["totals"]
    assert replayed["quality"]["dropped_mappings"] == 0


def test_lost_events_and_warnings_are_replayed(lab: Lab) -> None:
    target = lab.workload("blocks")
    watch = lab.attach(target.pid, "--ring-size", "256K", *ONLY_LOGGED)
    watch.process.pause()
    target.step("keep 10000 32", "drop 5000")
    watch.process.resume()
    live = watch.stop()
    assert live.profile["quality"]["dropped_allocs"] and live.profile["quality"]["warnings"]
    assert_replays_alike(lab, live)


def test_a_log_that_falls_behind_says_what_it_left_out(lab: Lab) -> None:
    """At this cap its buffer has room for about a thousand events."""
    lab.launch([BLOCKS, "churn 50000 8"], "--max-memory", "1M", "-o", LOG)
    profile = report(lab, LOG).profile
    assert profile["quality"]["dropped_allocs"] > 0
    assert profile["totals"]["allocs"] + profile["quality"]["dropped_allocs"] == 50000


def test_filters_and_moments_apply_afterwards(lab: Lab, recorded: tuple[Path, Result]) -> None:
    log, live = recorded[0], recorded[1].profile
    large = report(lab, log, "--min-size", "2000").profile
    large.assert_totals_match({"keep_more": live.usage("keep_more")})
    assert report(lab, log, "--older-than", "1h").profile["totals"]["live_blocks"] == 0
    assert report(lab, log, "--since", "0").profile.usage("keep") == live.usage("keep")
    assert "ends at" in refusal(lab, "report", log, "--at", "1h")


def test_several_logs_apart_merged_and_compared(lab: Lab, recorded: tuple[Path, Result]) -> None:
    log, first = recorded[0], recorded[1].profile
    second = lab.launch([BLOCKS, "keep 100 1000"], "-o", LOG, "-o", "run.hw").profile

    apart = {each["pid"]: counts(each) for each in report(lab, log, LOG).profiles}
    assert apart == {each["pid"]: counts(each) for each in (first, second)}
    assert report(lab, log, LOG, "--merge").profile.stack("keep")["allocs"] == 400
    for base in (LOG, "run.hw"):
        assert report(lab, log, "--base", base).profile.stack("keep")["live_bytes"] == 200_000
    assert "read alone" in refusal(lab, "report", log, "run.hw")


def test_another_build_gives_no_names(lab: Lab) -> None:
    program = shutil.copy(BLOCKS, lab.dir)
    lab.launch([program, "keep 10 100"], "-o", LOG)
    shutil.copy(workload_path("blocks-rebuilt"), program)
    profile = report(lab, LOG).profile
    [stack] = profile["stacks"]
    assert (functions(stack)[0], stack["live_bytes"]) == ("?", 1000)
    assert f"{program} is missing or is another build" in profile["quality"]["warnings"][0]


def test_a_log_of_sysprofs_memory_profiler(lab: Lab) -> None:
    recorder = sysprof.record(lab, lab.dir / LOG, workload_path("contention"))
    target = Workload(recorder)
    target.step("hand_over 4")
    assert target.finish() == 0

    profile = report(lab, LOG).profile
    ledger = last_ledger(recorder.stdout)
    profile.assert_matches(ledger)
    assert (profile["pid"], profile["comm"]) == (target.pid, "contention")
    assert all(functions(stack)[0] == name for name in ledger for stack in profile.stacks(name))


def test_awkward_names_are_replayed(lab: Lab) -> None:
    assert_replays_alike(lab, samples.awkward(lab, "-o", LOG).result)


def test_each_kind_of_bad_log_is_named(lab: Lab, recorded: tuple[Path, Result]) -> None:
    data = recorded[0].read_bytes()
    [first_frame] = struct.unpack_from("<H", data, HEADER_BYTES)
    second = HEADER_BYTES + first_frame
    for message, damaged in [
        ("is empty", b""),
        ("is cut short", data[:100]),
        ("is cut short", data[:second]),
        ("is cut short", data[:-3]),
        ("is corrupt", data[:second] + bytes(64) + data[second + 64 :]),
        ("is not a heapwatch capture", b"PERFILE2" + data[8:]),
        ("newer version", data[:4] + b"\x02" + data[5:]),
        ("newer version", data.replace(b"0 1\0", b"0 2\0", 1)),
        ("has no allocations", data[:HEADER_BYTES]),
    ]:
        assert message in refusal_of(lab, LOG, damaged)


def test_a_log_is_refused_where_it_cannot_be_right(lab: Lab, recorded: tuple[Path, Result]) -> None:
    sampled = refusal(lab, "--sample-bytes", "4K", "-o", LOG, "--", BLOCKS, status=2)
    assert "needs exact mode" in sampled
    assert "while recording" in refusal(lab, "report", recorded[0], "-o", LOG, status=2)
    assert not (lab.dir / LOG).exists()


def test_a_log_is_whole_or_absent(lab: Lab) -> None:
    disk = small_disk(lab, "256k")
    full = lab.launch([BLOCKS, "churn 20000 8"], "-o", disk / LOG, status=1)
    assert "No space left on device" in full.stderr
    assert full.profile["totals"]["allocs"] == 20000

    target = lab.workload("blocks")
    watch = lab.attach(target.pid, "-o", disk / LOG)
    target.step("keep 10 100")
    watch.process.signal(signal.SIGKILL)
    watch.process.wait()
    assert list(disk.iterdir()) == []
