"""Figures by stack, thread, function and size, and the account of the process's memory."""

import os
import re

import pytest

from harness import Lab, Result, first_screen, workload_path

MIB = 1 << 20


def profile_steps(lab: Lab, workload: str, *commands: str, options: tuple[str, ...] = ()) -> Result:
    target = lab.workload(workload)
    watch = lab.attach(target.pid, "--interval", "1h", *options)
    target.step(*commands)
    result = watch.stop()
    result.profile.assert_nothing_lost()
    return result


@pytest.mark.vm
def test_sizes_lifetimes_and_overlaps(lab: Lab) -> None:
    profile = profile_steps(lab, "patterns", "linger 10 50").profile
    stack = profile.stack("linger")
    assert stack["size"] == {"min": 1, "max": 1000}
    assert (stack["allocs"], stack["frees"], stack["temporary"]) == (12, 11, 2)  # first, last
    assert stack["lifetime_overlaps"] == 9
    lifetime = stack["lifetime_ns"]
    assert 0 < lifetime["min"] < lifetime["mean"] < lifetime["max"] < stack["oldest_live_ns"]
    assert lifetime["mean"] >= 50e6 * 10 / 11
    assert stack["oldest_live_ns"] <= profile["duration_ns"]


def test_cpus(lab: Lab) -> None:
    a, b, *_ = sorted(os.sched_getaffinity(0))
    target = lab.workload("patterns")
    watch = lab.attach(target.pid, "--interval", "100ms", "--sort", "allocs")
    # Blocks are compared in order of freeing only once their stack is known.
    target.step(f"travel {a} {a}")
    watch.process.wait_for_stdout(r"\btravel\b")
    target.step(*(f"travel {x} {y}" for x, y in [(a, a), (a, b), (a, b), (b, a)]))
    stack = watch.stop().profile.stack("travel")
    assert (stack["migrated_cpu"], stack["same_alloc_cpu"], stack["same_free_cpu"]) == (3, 3, 2)
    assert stack["lifetime_overlaps"] == 0


def test_stacks_peaks_are_at_the_peak_of_the_process(lab: Lab) -> None:
    steps = ["keep 9 100", "drop 7", "keep_more 5 1000", "drop 5", "churn 3 4000"]
    profile = profile_steps(lab, "blocks", *steps).profile
    peaks = [profile.stack(name)["peak_bytes"] for name in ("keep", "keep_more", "churn")]
    assert peaks == [200, 5000, 0]
    assert profile["totals"]["peak_bytes"] == 5200


def test_threads_have_names_and_the_bytes_they_freed(lab: Lab) -> None:
    count = 300
    profile = profile_steps(lab, "contention", f"hand_over {count}").profile
    threads = {thread["name"]: thread for thread in profile["threads"]}
    sizes = range(10_000, 10_000 + count)
    assert [threads[f"producer-{n}"]["alloc_bytes"] for n in range(count)] == list(sizes)
    assert {threads[f"producer-{n}"]["freed_bytes"] for n in range(count)} == {0}
    assert (threads["consumer"]["allocs"], threads["consumer"]["freed_bytes"]) == (0, sum(sizes))
    assert threads["contention"]["tid"] == profile["pid"]


def test_a_recursive_function_counts_once(lab: Lab) -> None:
    profile = profile_steps(lab, "frames", "deep 30", "deep 5", "variable 1").profile
    figures = {f["function"]: (f["own_bytes"], f["total_bytes"]) for f in profile["functions"]}
    assert figures["leaf"] == (120, 120)
    assert figures["descend"] == (0, 80)
    assert figures["main"] == (0, 120)


def test_size_classes(lab: Lab) -> None:
    top = 1 << 31
    steps = ["keep 1 0", "keep 2 1", "keep 3 127", "keep 4 128", "churn 5 255", f"churn 6 {top}"]
    classes = profile_steps(lab, "blocks", *steps).profile["size_classes"]
    assert len(classes) == 33
    used = [(c["min"], c["max"], c["allocs"], c["live_blocks"]) for c in classes if c["allocs"]]
    assert used[:2] == [(0, 0, 1, 1), (1, 1, 2, 2)]
    assert used[2:] == [(64, 127, 3, 3), (128, 255, 9, 4), (top, None, 6, 0)]


def test_a_resize_moves_a_block_between_size_classes(lab: Lab) -> None:
    classes = profile_steps(lab, "patterns", "regrow 100 5000").profile["size_classes"]
    assert {c["min"]: c["allocs"] for c in classes if c["allocs"]} == {64: 1}
    assert {c["min"]: c["live_blocks"] for c in classes if c["live_blocks"]} == {4096: 1}


def test_fragmentation_is_named(lab: Lab) -> None:
    result = profile_steps(lab, "patterns", "fragment 8192", options=("--no-inspect",))
    memory = result.profile["memory"]
    assert result.profile["totals"]["live_bytes"] < 4 * MIB
    assert memory["pinned_page_bytes"] == pytest.approx(32 * MIB, abs=4096)
    assert memory["anon_bytes"] - memory["anon_at_attach_bytes"] > 31 * MIB
    assert "fragmentation" in first_screen(result.stdout).lower()


def test_a_look_takes_the_place_of_the_guess_at_fragmentation(lab: Lab) -> None:
    screen = first_screen(profile_steps(lab, "patterns", "fragment 8192").stdout)
    assert re.search(r", free but kept [23]\d\.\d MiB", screen)
    assert "What is free but kept is no leak" in screen
    assert "is pinned by live blocks" in " ".join(screen.split())
    assert "Fragmentation:" not in screen


def test_direct_mappings_are_named(lab: Lab) -> None:
    result = profile_steps(lab, "patterns", f"map_directly {48 * MIB}", f"regrow 1 {40 * MIB}")
    [mapping] = [mapping for mapping in result.profile["mappings"] if mapping["live_bytes"]]
    assert mapping == result.profile.stack("map_directly", "mappings")
    assert (mapping["count"], mapping["live_bytes"]) == (1, 48 * MIB)
    assert result.profile["totals"]["live_bytes"] == 40 * MIB
    assert re.search(r"^M1 +48\.0 MiB .* map_directly\b", first_screen(result.stdout), re.M)


def test_the_timeline_follows_the_heap(lab: Lab) -> None:
    profile = lab.launch([workload_path("patterns"), "linger 10 1000", "linger 0 1000"]).profile
    times = [point["time_ns"] for point in profile["timeline"]]
    levels = [point["live_bytes"] for point in profile["timeline"]]
    assert times == sorted(times) and times[-1] <= profile["duration_ns"]
    assert (max(levels), levels[-1]) == (5550, 100)
    assert any(point["rss_bytes"] for point in profile["timeline"])


def test_the_caches_of_detached_threads_are_not_unknown_frees(lab: Lab) -> None:
    profile = lab.launch([workload_path("requests"), "burst 30"]).profile
    assert profile.usage("handle_detached")["frees"] == 30
    assert profile["quality"]["unknown_frees"] == 0
