"""Options that choose which blocks count, and what a text report shows of them."""

import re

import pytest

from harness import Lab, functions, last_ledger, rows, workload_path

STEPS = ["keep 10 1000", "keep_more 20 100", "churn 30 10"]


@pytest.mark.vm
def test_size_limits_are_inclusive(lab: Lab, links: str) -> None:
    steps = ["churn 5 99", "keep 4 100", "keep 3 1024", "keep_more 2 1025", "drop 3"]
    result = lab.launch([workload_path("blocks"), *steps], "--min-size", 100, "--max-size", "1k")
    result.profile.assert_totals_match({"keep": last_ledger(result.stdout)["keep"]})
    assert result.profile["quality"].get("unknown_frees") is None
    assert result.profile["totals"].get("temporary") is None


@pytest.mark.parametrize("before, after, live", [(100, 5000, 0), (5000, 100, 100), (50, 100, 100)])
def test_a_resize_across_a_size_limit(lab: Lab, before: int, after: int, live: int) -> None:
    command = [workload_path("patterns"), f"regrow {before} {after}"]
    assert lab.launch(command, "--max-size", 200).profile["totals"]["live_bytes"] == live


def test_older_than_leaves_out_young_blocks_but_not_from_the_peak(lab: Lab) -> None:
    command = [workload_path("patterns"), "linger 0 2000", "regrow 1 7000"]
    totals = lab.launch(command, "--older-than", "2s").profile["totals"]
    assert (totals["live_blocks"], totals["live_bytes"]) == (1, 50)
    assert (totals["allocs"], totals["peak_bytes"]) == (4, 7050)


@pytest.mark.parametrize(
    "options, kept",
    [
        (["--focus", "^keep"], {"keep", "keep_more"}),
        (["--focus", "^main$"], {"keep", "keep_more", "churn"}),
        (["--ignore", "more|churn"], {"keep"}),
        (["--focus", "^keep", "--ignore", "more"], {"keep"}),
        (["--focus", "nowhere"], set()),
    ],
)
def test_focus_and_ignore(lab: Lab, options: list[str], kept: set[str]) -> None:
    result = lab.launch([workload_path("blocks"), *STEPS], "--sort", "allocs", *options)
    assert {functions(stack)[0] for stack in result.profile["stacks"]} == kept
    assert len(rows(result.stderr)) == len(kept)


@pytest.mark.parametrize(
    "options, title",
    [
        ([], "shop::Cart::create"),
        (["--skip-frames", "Cart::"], "shop::open"),
        (["--full-stacks"], "operator new"),
    ],
)
def test_a_row_is_titled_by_its_first_frame_that_is_no_wrapper(
    lab: Lab, options: list[str], title: str
) -> None:
    result = lab.launch([workload_path("shop-gcc-pie")], "--focus", "Cart", *options)
    assert title in rows(result.stderr)[1]
    assert functions(result.profile["stacks"][0])[0].startswith("operator new")


@pytest.mark.parametrize(
    "view, line",
    [
        ("stacks", r"9\.8 KiB +10 .*keep +blocks\.c:\d+"),
        ("functions", r"11\.7 KiB.* main\b"),
        ("tree", r"2\.0 KiB.* keep_more\b"),
        ("threads", r"(?=.*\bblocks\b)(?=.*12\.0 KiB)"),
        ("sizes", r"\b64\b.* 20 +20\b"),
        ("processes", r"(?=.*\bblocks\b)(?=.*11\.7 KiB)"),
    ],
)
def test_views(lab: Lab, view: str, line: str) -> None:
    assert re.search(line, lab.launch([workload_path("blocks"), *STEPS], "--view", view).stderr)


def test_the_mappings_view(lab: Lab) -> None:
    command = [workload_path("patterns"), f"map_directly {3 << 20}"]
    text = lab.launch(command, "--view", "mappings").stderr
    assert re.search(r"^M1 +3\.0 MiB .* anonymous +1 .* map_directly\b", text, re.M)
