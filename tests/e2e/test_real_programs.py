"""Debian's own programs, unmodified, at default settings."""

import json
import re

import pytest

from harness import ROOT, Lab

INPUTS = ROOT / "tests/bench/inputs"
DEPTH_LIMIT = 256


def test_jq_agrees_with_valgrind(lab: Lab) -> None:
    records = [{"id": i, "name": f"user {i}", "tags": ["x" * (i % 50), i]} for i in range(30_000)]
    (lab.dir / "records.json").write_text(json.dumps(records))
    command = ["jq", "map(.tags[0] | length) | add", "records.json"]

    valgrind = lab.run("valgrind", "--run-libc-freeres=no", "--undef-value-errors=no", *command)
    [usage] = re.findall(r"usage: ([\d,]+) allocs, ([\d,]+) frees, ([\d,]+) bytes", valgrind.stderr)
    result = lab.launch(command)

    assert result.stdout == valgrind.stdout == "735000\n"
    for figure, expected in zip(("allocs", "frees", "alloc_bytes"), usage):
        measured = result.profile["totals"][figure]
        assert measured == pytest.approx(int(expected.replace(",", "")), rel=0.001), figure


@pytest.mark.last
@pytest.mark.parametrize(
    "command, least_allocs",
    [
        (f"sqlite3 :memory: -init {INPUTS.name}/index_build.sql .quit", 1_000_000),
        (f"python3 {INPUTS.name}/json_round_trip.py", 1_500_000),
        (f"clang++ -c {INPUTS.name}/regex_map.cc -o regex_map.o", 400_000),
    ],
    ids=["sqlite3", "python3", "clang++"],
)
def test_nothing_is_dropped_and_stacks_are_whole(lab: Lab, command: str, least_allocs: int) -> None:
    (lab.dir / INPUTS.name).symlink_to(INPUTS)
    profile = lab.launch(command.split(), env={"PYTHONMALLOC": "malloc"}).profile
    profile.assert_nothing_lost()
    assert profile["totals"]["allocs"] > least_allocs
    whole = [s for s in profile["stacks"] if s["complete"] or len(s["frames"]) >= DEPTH_LIMIT]
    assert sum(stack["allocs"] for stack in whole) >= 0.999 * profile["totals"]["allocs"]
