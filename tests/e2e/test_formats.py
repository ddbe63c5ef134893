"""pprof, folded stacks and Massif, as their own readers see them, agree with the JSON."""

import re
from collections import Counter
from collections.abc import Iterator

import pytest

from harness import HEAPWATCH, Lab, functions, samples, workload_path
from harness.process import Word
from harness.samples import AWKWARD_SHOWN, Sample

PPROF_COLUMNS = {
    "alloc_objects": "allocs",
    "alloc_space": "alloc_bytes",
    "inuse_objects": "live_blocks",
    "inuse_space": "live_bytes",
}


@pytest.fixture(scope="module")
def plain() -> Iterator[Sample]:
    with Lab() as lab:
        yield samples.plain(lab)


def read(sample: Sample, ending: str, *reader: str) -> str:
    process = sample.lab.run(*reader, sample.file(ending))
    assert (process.wait(), process.stderr) == (0, "")
    return process.stdout


def pprof(sample: Sample, *options: str) -> str:
    return read(sample, ".pb.gz", "go", "tool", "pprof", *options)


def pprof_top(sample: Sample, column: str, *options: str) -> dict[str, int]:
    """Each function's own amount."""
    unit = ["-unit=B"] if column.endswith("space") else []
    text = pprof(sample, "-top", "-nodefraction=0", f"-sample_index={column}", *unit, *options)
    rows = re.findall(r"^ *(-?\d+)B? +\S+% +\S+% +\S+ +\S+%  (.*)", text, re.M)
    return {name: int(amount) for amount, name in rows}


def ms_print(sample: Sample) -> str:
    return read(sample, ".massif", "ms_print", "--threshold=0")


def massif_heaps(text: str) -> list[int]:
    rows = re.findall(r"^ *\d+ +[\d,]+ +[\d,]+ +([\d,]+) +0 +0$", text, re.M)
    return [int(heap.replace(",", "")) for heap in rows]


def folded(sample: Sample) -> Counter[tuple[str, ...]]:
    stacks: Counter[tuple[str, ...]] = Counter()
    for line in sample.file(".folded").read_text().splitlines():
        frames, _, amount = line.rpartition(" ")
        stacks[tuple(frames.split(";"))] += int(amount)
    return stacks


@pytest.mark.parametrize("column, figure", PPROF_COLUMNS.items())
def test_pprof_has_the_four_heap_columns(plain: Sample, column: str, figure: str) -> None:
    top, profile = pprof_top(plain, column), plain.result.profile
    assert sum(top.values()) == profile["totals"][figure]
    assert top["keep_more"] == profile.usage("keep_more")[figure] > 0


def test_pprof_has_lines_inlined_frames_and_build_ids(lab: Lab) -> None:
    program = workload_path("shop-gcc-pie")
    sample = samples.launch(lab, "shop", [program])
    raw = pprof(sample, "-raw")

    inner, outer, wrap = sample.result.profile.stack("shop::inner")["frames"][:3]
    lines = [
        rf"shop::{name} \S+shop.cc:{frame['line']}\b.*"
        for name, frame in (("inner", inner), ("outer", outer), ("wrap", wrap))
    ]
    assert re.search(r"\n +".join(lines), raw)
    [build_id] = re.findall(r"Build ID: (\w+)", lab.run("readelf", "-n", program).stdout)
    assert re.search(rf"^\d+: \S+ \S+/shop-gcc-pie {build_id}", raw, re.M)


def test_massif_has_the_peak_and_the_end(plain: Sample) -> None:
    text, totals = ms_print(plain), plain.result.profile["totals"]
    heaps = massif_heaps(text)
    assert (max(heaps), heaps[-1]) == (totals["peak_bytes"], totals["live_bytes"])
    held = re.findall(r"\(([\d,]+)B\) 0x\w+: keep_more \(blocks.c:\d+\)", text)
    assert {"200,000", "100,000"} <= set(held)
    assert "(peak)" in text


def test_folded_stacks_start_at_the_outermost_frame(plain: Sample) -> None:
    stacks, profile = folded(plain), plain.result.profile
    assert stacks.total() == profile["totals"]["live_bytes"]
    assert stacks[tuple(reversed(functions(profile.stack("keep"))))] == 300_000


def test_folded_stacks_weigh_the_chosen_metric(lab: Lab) -> None:
    command: list[Word] = [workload_path("blocks"), *samples.STEPS]
    sample = samples.launch(lab, "allocs", command, "--sort", "allocs")
    assert folded(sample).total() == sample.result.profile["totals"]["allocs"] >= 1050


def test_several_processes_stay_apart(lab: Lab) -> None:
    sample = samples.several(lab)
    [larger] = [profile for profile in sample.result.profiles if profile.stacks("keep_more")]
    live_bytes = larger["totals"]["live_bytes"]

    top = pprof_top(sample, "inuse_space")
    assert (top["keep"], top["keep_more"]) == (1_000_000, 2_000_000)
    assert "keep" not in pprof_top(sample, "inuse_space", f"-tagfocus=pid=^{larger['pid']}$")
    own = [n for frames, n in folded(sample).items() if frames[0] == f"blocks ({larger['pid']})"]
    assert sum(own) == live_bytes
    text = ms_print(sample)
    assert massif_heaps(text)[-1] == live_bytes
    assert "A Massif file holds one process" in text


def test_a_comparison_is_signed_or_refused(lab: Lab) -> None:
    sample = samples.comparison(lab)
    top = pprof_top(sample, "inuse_space")
    assert (top["keep"], top["keep_more"]) == (200_000, -100_000)
    leaves = [line.rpartition(";")[2] for line in sample.file(".folded").read_text().splitlines()]
    assert sorted(leaves) == ["keep 0 200000", "keep_more 100000 0"]

    refused = lab.run(HEAPWATCH, "report", "new.hw", "--base", "base.hw", "-o", "no.massif")
    assert refused.wait() != 0 and "cannot hold a comparison" in refused.stderr
    assert not (lab.dir / "no.massif").exists()


def test_awkward_names_stay_names(lab: Lab) -> None:
    sample = samples.awkward(lab)
    live_bytes = sample.result.profile["totals"]["live_bytes"]

    assert sample.result.profile.stacks(samples.AWKWARD.replace("\udcff", "\ufffd"))
    assert "\x1b" not in sample.result.stdout + sample.result.stderr
    assert pprof_top(sample, "inuse_space")[AWKWARD_SHOWN] == 300_000

    stacks = folded(sample)
    assert stacks.total() == live_bytes
    leaves = {frames[-1]: amount for frames, amount in stacks.items()}
    assert leaves[AWKWARD_SHOWN.replace(";", ",").replace(" 77", "_77")] == 300_000

    text = ms_print(sample)
    assert massif_heaps(text)[-1] == live_bytes
    assert re.search(rf"\(300,000B\) 0x\w+: {re.escape(AWKWARD_SHOWN.replace('#', '_'))} ", text)


def assert_all_say(sample: Sample, caveat: str) -> None:
    assert caveat in pprof(sample, "-comments")
    assert caveat in ms_print(sample)
    assert f"folded stacks: {caveat}" in sample.result.stderr


def test_estimates_are_called_estimates(lab: Lab) -> None:
    sample = samples.sampled(lab)
    assert_all_say(sample, "Figures are estimates, from one sample per 4.0 KiB.")
    # pprof must not scale what is scaled already.
    stacks = sample.result.profile["stacks"]
    live_bytes = sum(stack["live_bytes"] for stack in stacks)
    assert sum(pprof_top(sample, "inuse_space").values()) == folded(sample).total() == live_bytes


def test_dropped_events_are_admitted(lab: Lab) -> None:
    assert_all_say(samples.lossy(lab), "Figures are inexact")


def test_an_exact_profile_has_no_caveats(plain: Sample) -> None:
    assert pprof(plain, "-comments").strip() == ""
    assert "folded stacks" not in plain.result.stderr


def test_a_look_alone_has_its_holders_for_stacks(lab: Lab) -> None:
    target = samples.office(lab)
    sample = samples.inspected(lab, target.pid)
    contents = sample.result.profile["contents"]
    [orders] = [each for each in contents["types"] if each["name"] == "Order"]

    stacks = folded(sample)
    assert sum(stacks.values()) == contents["bytes"]
    assert [n for (holder, *types), n in stacks.items() if "Order" in types] == [orders["bytes"]]
    assert {frames[0] for frames in stacks if "Order" in frames} == {"g_orders"}
    for column, figure in [("inuse_space", "bytes"), ("inuse_objects", "blocks")]:
        top = pprof_top(sample, column)
        assert (top["Order"], sum(top.values())) == (orders[figure], contents[figure])
    assert "alloc_space" not in pprof(sample, "-raw")

    massif = lab.run(HEAPWATCH, "inspect", "-p", target.pid, "-o", "look.massif")
    assert massif.wait() != 0 and "none were collected" in massif.stderr
    assert not (lab.dir / "look.massif").exists()
