"""Stacks are whole and true, whether user space or BPF unwound them."""

import pytest

from harness import Json, Lab, functions

DEPTH_LIMIT = 256


def unwind_both_ways(lab: Lab, *commands: str) -> Json:
    """The one stack of commands that run before their unwind rules are cached, and again after."""
    target = lab.workload("frames")
    watch = lab.attach(target.pid, "--interval", "100ms")
    target.step(*commands)
    watch.process.wait_for_stdout(r"\bleaf\b")
    ledger = target.step(*commands * 3)
    profile = watch.stop().profile
    profile.assert_matches(ledger)
    stack = profile.stack("leaf")
    incomplete = 0 if stack["complete"] else stack["allocs"]
    assert profile["quality"]["incomplete_stacks"] == incomplete
    return stack


def own_functions(stack: Json) -> list[str]:
    """The program's real frames, without libc's and the command loop's."""
    frames = [frame for frame in stack["frames"] if frame["module"].endswith("/frames")]
    names = [frame["function"] for frame in frames]
    return [name for name in names if name not in ("run_command", "serve")]


def spelled(stacks: list[Json], places: int) -> list[tuple[int, int]]:
    """The numbers that the stacks' innermost frames spell, in order, each with its bytes."""
    return sorted(
        (int("".join(name[-1] for name in functions(stack)[:places])), stack["alloc_bytes"])
        for stack in stacks
    )


@pytest.mark.vm
@pytest.mark.parametrize(
    "commands, callers",
    [
        (["deep 200"], ["descend"] * 200 + ["deep"]),
        (["in_handler"], ["handler", "interrupted", "in_handler"]),
        (["on_signal_stack"], ["handler", "interrupted", "on_signal_stack"]),
        (["realigned 10", "realigned 5000"], ["realigned"]),
        (["variable 10", "variable 5000"], ["variable"]),
        (["wide"], ["wide"]),
        (["huge"], ["huge"]),
    ],
    ids=lambda words: str(words[-1]).split()[0],
)
def test_stack_reaches_the_start(lab: Lab, commands: list[str], callers: list[str]) -> None:
    stack = unwind_both_ways(lab, *commands)
    assert own_functions(stack) == ["leaf", *callers, "main", "_start"]
    assert stack["complete"]


@pytest.mark.vm
def test_stack_reaches_the_start_of_a_thread(lab: Lab, links: str) -> None:
    stack = unwind_both_ways(lab, "in_thread")
    assert functions(stack)[:3] == ["leaf", "thread_body", "start_thread"]
    assert "clone" in functions(stack)[-1]
    assert stack["complete"]


def test_stack_reaches_the_start_of_a_coroutine(lab: Lab) -> None:
    stack = unwind_both_ways(lab, "in_coroutine")
    assert functions(stack)[:-1] == ["leaf", "coroutine_body"]
    assert stack["complete"]


@pytest.mark.vm
def test_a_stack_past_the_depth_limit_is_marked_as_cut(lab: Lab) -> None:
    stack = unwind_both_ways(lab, "deep 1000")
    assert functions(stack) == ["leaf"] + ["descend"] * (DEPTH_LIMIT - 1)
    assert not stack["complete"]


@pytest.mark.vm
def test_new_stacks_stay_whole_while_heapwatch_stalls(lab: Lab) -> None:
    target = lab.workload("frames")
    watch = lab.attach(target.pid, "--ring-size", "16M")
    watch.process.pause()
    # No rule is known, so each is copied. Whole copies would come to twice the ring.
    target.step("spell_below 500 3")
    watch.process.resume()
    profile = watch.stop().profile
    profile.assert_nothing_lost()
    assert profile["quality"]["incomplete_stacks"] == 0
    assert spelled(profile["stacks"], 3) == [(number, number + 1) for number in range(500)]


def test_100000_stacks_keep_their_own_bytes(lab: Lab) -> None:
    target = lab.workload("frames")
    watch = lab.attach(target.pid, "--interval", "1s")
    # Until the unwind rules are known, a stall of heapwatch for a tenth of a second breaks stacks.
    target.step("spell 100 2 1", "spell 100 2")
    watch.process.wait_for_stdout(r"digit_")
    target.step("spell 100000 5")
    profile = watch.stop().profile
    profile.assert_nothing_lost()
    stacks = [stack for stack in profile["stacks"] if functions(stack)[2:3] != ["spell"]]
    assert spelled(stacks, 5) == [(number, number + 1) for number in range(100_000)]
