"""Python frames, held against what Python itself says of its stack."""

import json
import re
from collections import Counter
from typing import Any

import pytest
from harness import Lab
from harness.machine import workload_path
from harness.process import Process, Word
from harness.pythons import DEBIAN12, Python
from harness.report import Json, Profile, functions

Seen = dict[int, list[list[Any]]]


def start(lab: Lab, python: Python) -> Process:
    target = lab.spawn(*python.command("stacks.py"))
    target.wait_for_stdout("^ready")
    return target


def step(target: Process, command: str) -> Seen:
    target.send(command)
    frames = json.loads(target.wait_for_stdout(rf"^{command} \d+ (.*)\n")[1])
    return {int(size): stack for size, stack in frames.items()}


def profile_of(lab: Lab, python: Python, commands: str, *options: Word) -> tuple[Profile, Seen]:
    target = start(lab, python)
    watch = lab.attach(target.pid, "--no-inspect", *options)
    seen: Seen = {}
    for command in commands.split():
        seen |= step(target, command)
    # The names must outlive the process.
    target.kill()
    return watch.wait().profile, seen


def lines(stack: Json) -> list[list[Any]]:
    return [
        [frame["function"], frame["file"], frame["line"]]
        for frame in stack["frames"]
        if frame.get("language") == "python"
    ]


def assert_same_frames(profile: Profile, seen: Seen) -> None:
    """Each stack that Python saw holds the bytes that were allocated there."""
    expected: Counter[str] = Counter()
    counted: Counter[str] = Counter()
    for size, frames in seen.items():
        expected[repr(frames)] += size
    for stack in profile["stacks"]:
        if stack["complete"] and stack["live_bytes"] >= 100_000:
            counted[repr(lines(stack))] += stack["live_bytes"]
    assert expected and {key: counted[key] for key in expected} == expected


def assert_interleaved(profile: Profile) -> None:
    """The comparison runs under the C library's qsort, which runs under ctypes."""
    (frames,) = [s["frames"] for s in profile.stacks("compare") if s["live_bytes"] >= 100_000]
    order = [
        frame["function"] if frame.get("language") == "python" else frame["module"].rpartition("/")[2][:6]
        for frame in frames
    ]
    between = order[order.index("compare") + 1 : order.index("kinds")]
    assert {"libffi", "libc.s"} <= set(between) and order[-2] == "libc.s", order
    assert order[order.index("kinds") + 1] == "<module>"


@pytest.mark.parametrize("shared", [False, True], ids=["static", "libpython"])
def test_frames_are_those_that_python_sees(lab: Lab, python: Python, shared: bool) -> None:
    build = python.with_libpython() if shared else python
    profile, seen = profile_of(lab, build, "kinds hot")
    hot = seen.pop(100_012)

    assert_same_frames(profile, seen)
    assert_interleaved(profile)
    assert [s["allocs"] for s in profile.stacks("ffi_call") if lines(s) == hot] == [200]


@pytest.mark.vm
def test_frames_are_read_under_the_gate(lab: Lab) -> None:
    profile, seen = profile_of(lab, DEBIAN12, "kinds", "--inject", "--sample-bytes", "1K")

    assert_same_frames(profile, seen)
    assert_interleaved(profile)


def test_replaced_code_does_not_lend_its_names(lab: Lab, python: Python) -> None:
    profile, seen = profile_of(lab, python, "replaced replaced_callers")

    assert len({repr(frames) for frames in seen.values()}) > 400
    assert_same_frames(profile, seen)


def test_deep_stacks_are_cut(lab: Lab, python: Python) -> None:
    profile, seen = profile_of(lab, python, "deep")

    assert len(seen) == 2
    for size, frames in seen.items():
        (stack,) = [stack for stack in profile["stacks"] if stack["live_bytes"] == size]
        kept = lines(stack)
        assert len(kept) >= 100 and kept == frames[: len(kept)]
        assert stack["stack_end"] == "cut"


def test_a_forked_child_has_its_frames(lab: Lab) -> None:
    target = start(lab, DEBIAN12)
    watch = lab.attach(target.pid, "--no-inspect", "--follow-forks")
    step(target, "hot")
    target.send("fork")
    child = int(target.wait_for_stdout(r"^fork (\d+)")[1])
    watch.process.wait_for_stderr(rf"attached to \S+ \({child}\)")
    seen = step(target, "kinds")

    (profile,) = [p for p in watch.stop().profiles if p["pid"] == child]
    assert_same_frames(profile, seen)


def test_no_python_gives_native_frames(lab: Lab) -> None:
    profile, _ = profile_of(lab, DEBIAN12, "hot", "--no-python")

    assert not any(map(lines, profile["stacks"]))
    assert profile.usage("ffi_call")["allocs"] == 200
    assert "_PyEval_EvalFrameDefault" in functions(profile.stack("ffi_call"))


def test_an_unknown_build_gets_a_notice(lab: Lab, unsupported_python: Python) -> None:
    profile, _ = profile_of(lab, unsupported_python, "hot")

    assert not any(map(lines, profile["stacks"]))
    assert sum(s["allocs"] for s in profile["stacks"] if "ffi_call" in functions(s)) == 200
    cause = "a debug build" if unsupported_python.minor == 11 else "a free-threaded build"
    assert any("no Python frames" in text and cause in text for text in profile["quality"]["warnings"])


def test_line_tables_of_the_standard_library(lab: Lab, python: Python) -> None:
    with (lab.dir / "tables").open("wb") as tables:
        assert lab.run(*python.command("line_tables.py"), stdout=tables).wait() == 0

    result = lab.run(workload_path("check_line_tables"), lab.dir / "tables").stdout
    codes, places, wrong = map(int, re.findall(r"\d+", result))
    assert codes > 10_000 and places > 200_000 and wrong == 0


def profile_of_one_step(lab: Lab, script: str, *options: Word) -> Profile:
    target = lab.spawn(*DEBIAN12.command(script))
    target.wait_for_stdout("^ready")
    watch = lab.attach(target.pid, *options)
    target.send("go")
    target.wait_for_stdout("^done")
    return watch.stop().profile


def test_a_greenlet_s_stack_ends_where_it_starts(lab: Lab) -> None:
    profile = profile_of_one_step(lab, "greenlets.py", "--no-inspect")

    (inside,) = [stack for stack in profile.stacks("work") if stack["live_bytes"] >= 200_000]
    in_greenlet = ["/_greenlet." in frame["module"] for frame in inside["frames"]]
    assert inside["live_blocks"] == 8 and inside["complete"]
    assert [line[0] for line in lines(inside)] == ["work"]
    assert in_greenlet.index(True) == len(in_greenlet) - 1
    assert all(stack["complete"] for stack in profile["stacks"])
    assert all("__libc_start_call_main" in functions(stack) for stack in profile.stacks("outside"))


def test_arenas_are_not_listed_as_the_mappings_of_an_extension(lab: Lab) -> None:
    profile = profile_of_one_step(lab, "arenas.py")

    assert [lines(mapping)[0][0] for mapping in profile["mappings"]] == ["map_own"]
