"""Stacks through hand-written frames and other tracers' probes, for every kind of record."""

import re

import pytest

from harness import Json, Lab, Profile, functions, workload_path
from harness.machine import ROOT
from harness.pythons import DEBIAN13_ROOT
from harness.workload import Workload

MODES = pytest.mark.parametrize(
    "mode", [[], ["--inject", "--sample-bytes", "4K"]], ids=["uprobes", "inject"]
)
BLOCK_BYTES = 1 << 20
ROUNDS = 2


def run_twice(lab: Lab, target: Workload, mode: list[str], *commands: str) -> Profile:
    """First user space unwinds, and then BPF has the rules."""
    watch = lab.attach(target.pid, "--interval", "100ms", "--no-inspect", *mode)
    target.step(*commands)
    watch.catch_up()
    target.step(*commands)
    return watch.stop().profile


def own_callers(stack: Json) -> list[str]:
    assert stack["complete"], functions(stack)
    assert not any(frame["module"].startswith("[") for frame in stack["frames"])
    names = [f["function"] for f in stack["frames"] if f["module"].endswith("/odd_frames")]
    return [name for name in names if name not in ("run_command", "serve", "main", "_start")]


def assert_callers(profile: Profile, callers: list[str], touches: bool = True) -> None:
    """Of the block, the mapping and the touch that `leaf` makes under the last of the callers."""
    for section in ["stacks", "mappings"] + ["touches"] * touches:
        found = [s for s in profile.stacks(callers[-1], section) if "leaf" in functions(s)]
        assert found and all(own_callers(stack) == ["leaf", *callers] for stack in found), section
        if section == "stacks":
            assert [stack["live_bytes"] for stack in found] == [ROUNDS * BLOCK_BYTES]


@MODES
def test_realigned_assembly_and_fibers(lab: Lab, mode: list[str]) -> None:
    target = lab.workload("odd_frames")
    target.step("in_fiber")
    profile = run_twice(lab, target, mode, "on_rbx", "on_kept_sp", "in_fiber")
    assert_callers(profile, ["based_on_rbx", "uses_rbx", "based_on_rbx", "on_rbx"])
    assert_callers(profile, ["keeps_its_sp", "on_kept_sp"])
    assert_callers(profile, ["fiber_body"])
    assert functions(profile.stack("fiber_body"))[-1] == "make_fcontext"


@MODES
def test_the_loaders_frames_in_glibc_2_41(lab: Lab, mode: list[str]) -> None:
    enter = [workload_path("enter_root"), DEBIAN13_ROOT, ROOT]
    target = Workload(lab.spawn(*enter, workload_path("odd_frames")))
    watch = lab.attach(target.pid, "--no-inspect", *mode)
    target.step("in_loader")
    stacks = [s for s in watch.stop().profile.stacks("use_both") if s["live_bytes"] >= BLOCK_BYTES]
    assert sorted(map(own_callers, stacks)) == [["in_loader"], ["leaf", "in_loader"]]


@pytest.mark.parametrize(
    "mode",
    [pytest.param([], marks=pytest.mark.vm), ["--inject", "--sample-bytes", "4K"]],
    ids=["uprobes", "inject"],
)
def test_another_tracers_return_probes_hide_no_caller(lab: Lab, mode: list[str]) -> None:
    program = workload_path("odd_frames")
    symbols = program.with_suffix(".symbols").read_text()
    offsets = re.findall(r"(?m)^(\w+) t (?:leaf|probed|jumps_to_probed)$", symbols)
    assert len(offsets) == 3
    target = lab.workload("odd_frames")
    returns = [f"{offset}%return" for offset in offsets]
    tracer = lab.spawn(workload_path("other_tracer"), target.pid, program, *returns)
    tracer.wait_for_stdout("attached")

    profile = run_twice(lab, target, mode, "under_probes 20")
    # The first mode also runs under an emulator, where a touch may not be sampled.
    assert_callers(profile, ["probed"] * 20 + ["under_probes"], touches=bool(mode))
