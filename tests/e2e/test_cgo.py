"""What C allocates in a Go program has its Go callers."""

import re

import pytest

from harness import Json, Lab, Profile, functions, workload_path
from harness.machine import ROOT
from harness.report import rows

BLOCK_BYTES = 1 << 20
INJECT = ["--inject", "--sample-bytes", "4K"]

# Of the program's own frames, those that have names even when it is stripped.
OWN = re.compile(r"keep|call_back|calledBack|main\.[a-z]\w*")
FROM_GO = [
    ["keep", "main.inlined", "main.direct", "main.round"],
    ["keep", "main.calledBack", "calledBack", "call_back", "main.throughC", "main.round"],
]
FROM_C_THREAD = ["keep", "main.calledBack", "calledBack"]


def callers(stack: Json) -> list[str]:
    names = functions(stack)
    assert stack["complete"], names
    assert not any(frame["module"].startswith("[") for frame in stack["frames"])
    own = [name for name in names if OWN.fullmatch(name)]
    assert ("clone" if own == FROM_C_THREAD else "runtime.goexit") in names[-1]
    return own


def line_of(comment: str) -> int:
    lines = (ROOT / "tests/workloads/cgo_callers/main.go").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(comment))


def assert_blocks(profile: Profile, rounds: int) -> None:
    large = [stack for stack in profile["stacks"] if stack["live_bytes"] >= BLOCK_BYTES]
    assert sorted((callers(stack), stack["live_bytes"]) for stack in large) == [
        *((own, rounds * BLOCK_BYTES) for own in sorted([*FROM_GO, FROM_C_THREAD])),
        (["main.copyText", "main.round"], rounds * (BLOCK_BYTES + 1)),
    ]


@pytest.mark.parametrize(
    "program, mode", [("whole", []), ("stripped", INJECT)], ids=["whole", "stripped-inject"]
)
def test_callers_in_go_and_through_callbacks(lab: Lab, program: str, mode: list[str]) -> None:
    target = lab.workload(f"cgo_callers-{program}")
    watch = lab.attach(target.pid, "--interval", "100ms", "--no-inspect", *mode)
    target.step("user space unwinds")
    watch.catch_up()
    target.step("BPF has the rules")
    profile = watch.stop().profile

    assert_blocks(profile, rounds=2)
    for section in ("mappings", "touches"):
        found = {tuple(callers(stack)) for stack in profile.stacks("keep", section)}
        assert found and found <= {tuple(way) for way in [*FROM_GO, FROM_C_THREAD]}, section
    frames = {frame.get("function"): frame for frame in profile.stack("main.direct")["frames"]}
    for name in ("inlined", "direct"):
        assert frames[f"main.{name}"]["file"].endswith("cgo_callers/main.go")
        assert frames[f"main.{name}"]["line"] == line_of(f"the {name} line")


@pytest.mark.vm
def test_a_launched_go_program_has_whole_stacks_from_its_first_call(lab: Lab) -> None:
    watch = lab.watch("--no-inspect", "--", workload_path("cgo_callers-stripped"))
    watch.process.send("round")
    watch.process.close_stdin()
    result = watch.wait()

    assert_blocks(result.profile, rounds=1)
    assert result.profile["quality"]["incomplete_stacks"] == 0
    assert re.search(r"main\.copyText .* via main\._Cfunc_CString", rows(result.stderr)[1])
