"""--inject sees Python's small objects, by wrapping pymalloc's tables, and counts each block once."""

import math
import re
from collections import Counter
from pathlib import Path

import pytest

from harness import Json, Lab, Ledger, Profile, Watch, Workload, functions
from harness.pythons import DEBIAN12, Python, launched_profile
from harness.targets import answering_pid, wait_for_new_probes, wait_for_probes, warnings_of

EVERY_BLOCK = ("--inject", "--sample-bytes", "1")
SAMPLE_BYTES = 8 << 10
SAMPLED = ("--inject", "--sample-bytes", str(SAMPLE_BYTES))
NOTICE = "Python objects of up to 512 bytes have no lines"
KEPT = 10_000


def start(lab: Lab, python: Python, *flags: str, **env: str) -> Workload:
    *interpreter, script = python.command("objects.py")
    return Workload(lab.spawn(*interpreter, *flags, script, env=env))


def tables(target: Workload) -> dict[str, int]:
    return target.step("tables")["tables"]


def has_notice(profile: Profile) -> bool:
    return NOTICE in warnings_of(profile)


def live_bytes(profile: Profile, function: str) -> int:
    return profile.usage(function)["live_bytes"]


def assert_sees_kept(profile: Profile, ledger: Ledger, hook_bytes: int = 0) -> None:
    """To five standard errors, and the list that holds the objects."""
    expected = ledger["keep"]["live_bytes"] + KEPT * (hook_bytes + 8)
    assert abs(live_bytes(profile, "keep") - expected) < 5 * math.sqrt(expected * SAMPLE_BYTES)
    assert not has_notice(profile)
    assert not profile.stacks("keep", "mappings"), "arenas are counted on top of their objects"


def assert_calls_are_counted_once(lab: Lab, python: Python) -> None:
    target = start(lab, python)
    before = tables(target)
    watch = lab.attach(target.pid, *EVERY_BLOCK)
    assert tables(target) != before
    ledger = target.step("calls")
    profile = watch.stop().profile

    profile.assert_nothing_lost()
    del ledger["tables"]
    for function, account in ledger.items():
        # ctypes makes objects of its own on the same line.
        stacks = [s for s in profile.stacks(function) if "ffi_call" in functions(s)]
        assert {name: sum(s[name] for s in stacks) for name in account} == account, function
    assert tables(target) == before
    target.assert_untouched()
    assert target.finish() == 0


def test_each_call_is_counted_once(lab: Lab, python: Python) -> None:
    assert_calls_are_counted_once(lab, python)


def test_each_call_is_counted_once_with_libpython(lab: Lab, python: Python) -> None:
    assert_calls_are_counted_once(lab, python.with_libpython())


def line_of(stack: Json) -> str:
    frame: Json = next((f for f in stack["frames"] if f.get("language") == "python"), {})
    return str(frame["line"]) if frame.get("file", "").endswith("objects.py") else ""


def test_lines_agree_with_tracemalloc(lab: Lab, python: Python) -> None:
    traced = start(lab, python)
    expected = traced.step("start_tracing", "mixture", "traced_lines")["lines"]
    target = start(lab, python)
    watch = lab.attach(target.pid, *SAMPLED)
    target.step("mixture")

    found, variances = Counter[str](), Counter[str]()
    for stack in watch.stop().profile["stacks"]:
        found[line_of(stack)] += stack["live_bytes"]
        variances[line_of(stack)] += stack["live_bytes_error"] ** 2
    large = {line for line in {*expected, *found} if max(expected.get(line, 0), found[line]) > 5e5}
    assert len(large) >= 7
    for line in large:
        assert abs(found[line] - expected[line]) < 5 * math.sqrt(variances[line]), line


@pytest.mark.parametrize(
    "env, hook_bytes",
    [({}, 0), ({"PYTHONMALLOC": "pymalloc"}, 0), ({"PYTHONDEVMODE": "1"}, 24)],
    ids=["plain", "set again", "debug hooks"],
)
def test_a_launch(lab: Lab, python: Python, env: dict[str, str], hook_bytes: int) -> None:
    watch = lab.watch(*SAMPLED, "--", *python.command("objects.py"), env=env)
    target = Workload(watch.process)
    if python.root:
        wait_after_exec(watch, target)
    ledger = target.step(f"keep {KEPT}")
    target.process.send("leave")
    assert_sees_kept(launched_profile(watch.wait()), ledger, hook_bytes)


def is_wrapped(target: Workload) -> bool:
    """Whether any of the pointers leads to a gate."""
    maps = Path(f"/proc/{target.pid}/maps").read_text()
    gates = [(int(a, 16), int(b, 16)) for a, b in re.findall(r"^(\w+)-(\w+).*-gate", maps, re.M)]
    return any(low <= word < high for word in tables(target).values() for low, high in gates)


def wait_after_exec(watch: Watch, target: Workload) -> None:
    wait_for_new_probes(watch, target.pid)
    watch.process.wait_for(lambda: is_wrapped(target), "the wrappers")


@pytest.mark.parametrize("tracing_ends", ["before the detach", "after it"])
@pytest.mark.parametrize("tracing_begins", ["before the attach", "after it"])
def test_tracemalloc_comes_and_goes(lab: Lab, tracing_begins: str, tracing_ends: str) -> None:
    target = start(lab, DEBIAN12)
    before = tables(target)
    if tracing_begins == "before the attach":
        target.step("start_tracing")
    watch = lab.attach(target.pid, *SAMPLED)
    target.step("start_tracing", f"keep {KEPT}")
    if tracing_ends == "before the detach":
        target.step("stop_tracing")
    ledger = target.step("drop", f"keep {KEPT}")

    # tracemalloc's own records come from malloc, on the same line.
    profile = watch.stop().profile
    objects = max(stack["live_bytes"] for stack in profile.stacks("keep"))
    assert objects == pytest.approx(ledger["keep"]["live_bytes"], rel=0.25)
    target.step("stop_tracing")
    assert tables(target) == before


def test_a_copy_of_the_wrappers_works_after_the_detach(lab: Lab) -> None:
    target = start(lab, DEBIAN12)
    before = tables(target)
    watch = lab.attach(target.pid, *SAMPLED)
    target.step("save_tables")
    watch.stop()
    target.step("set_saved_tables", "calls", "mixture", "drop")
    assert is_wrapped(target)

    watch = lab.attach(target.pid, *SAMPLED)
    ledger = target.step(f"keep {KEPT}")
    assert_sees_kept(watch.stop().profile, ledger)
    assert tables(target) == before


def test_tables_that_are_set_again_are_wrapped_again(lab: Lab) -> None:
    target = start(lab, DEBIAN12)
    target.step("save_tables")
    watch = lab.attach(target.pid, *SAMPLED)
    wrapped = tables(target)
    target.step("mixture", "set_saved_tables", "drop")
    target.process.wait_for(lambda: tables(target) == wrapped, "the wrappers")
    ledger = target.step(f"keep {KEPT}")

    profile = watch.stop().profile
    assert live_bytes(profile, "mixture") < 1e5, "blocks that were freed unseen pass for live"
    assert live_bytes(profile, "keep") > 0.7 * ledger["keep"]["live_bytes"]
    assert "were not seen for a moment" in warnings_of(profile)


def test_with_malloc_in_its_place_there_is_nothing_to_wrap(lab: Lab, python: Python) -> None:
    target = start(lab, python, PYTHONMALLOC="malloc")
    before = tables(target)
    watch = lab.attach(target.pid, *SAMPLED)
    ledger = target.step(f"keep {KEPT}")
    assert tables(target) == before
    assert_sees_kept(watch.stop().profile, ledger)


def assert_is_left_alone(lab: Lab, python: Python, *options: str) -> None:
    target = start(lab, python)
    before = tables(target)
    watch = lab.attach(target.pid, *SAMPLED, *options)
    target.step("native")
    assert tables(target) == before
    profile = watch.stop().profile
    assert profile["totals"]["live_bytes"] >= 1 << 20 and not has_notice(profile)
    assert profile["allocator"] == "glibc"


def test_no_python_leaves_the_tables_alone(lab: Lab) -> None:
    assert_is_left_alone(lab, DEBIAN12, "--no-python")


def test_an_unsupported_build_is_left_alone(lab: Lab, unsupported_python: Python) -> None:
    assert_is_left_alone(lab, unsupported_python)


@pytest.mark.parametrize("options", [(), ("--follow-forks",)], ids=["unfollowed", "followed"])
def test_a_child_inherits_the_wrappers_and_loses_them(lab: Lab, options: tuple[str, ...]) -> None:
    target = start(lab, DEBIAN12)
    before = tables(target)
    watch = lab.attach(target.pid, *SAMPLED, *options)
    target.step("fork")
    if options:
        wait_for_probes(watch, answering_pid(target))
    assert is_wrapped(target)
    ledger = target.step(f"keep {KEPT}")

    parent, *children = watch.stop().profiles
    assert not parent.stacks("keep") and len(children) == len(options)
    for child in children:
        assert_sees_kept(child, ledger)
    assert tables(target) == before
    target.step("leave")
    assert tables(target) == before


def test_an_exec_is_wrapped_anew(lab: Lab) -> None:
    target = start(lab, DEBIAN12.with_libpython())
    watch = lab.attach(target.pid, *SAMPLED)
    target.step("run_again")
    wait_after_exec(watch, target)
    ledger = target.step(f"keep {KEPT}")
    assert_sees_kept(watch.stop().profiles[-1], ledger)
    assert not is_wrapped(target)


@pytest.mark.parametrize(
    "env, is_told", [({}, True), ({"PYTHONMALLOC": "malloc"}, False)], ids=["pymalloc", "malloc"]
)
def test_probes_say_what_they_miss(lab: Lab, env: dict[str, str], is_told: bool) -> None:
    """Also of a run that is over before heapwatch looks again."""
    command = DEBIAN12.argv("-Sc", "pass")
    result = lab.launch(command, "--sample-bytes", "8k", env=env)
    assert has_notice(result.profile) == is_told
    assert ("--inject gives their lines" in " ".join(result.stderr.split())) == is_told


def test_merged_processes_say_it_once(lab: Lab) -> None:
    first, second = start(lab, DEBIAN12), start(lab, DEBIAN12)
    watch = lab.attach(first.pid, "-p", second.pid, "--merge", "--no-inspect")
    wait_for_probes(watch, second.pid)
    warnings = watch.stop().profile["quality"]["warnings"]
    assert [warning.index(NOTICE) for warning in warnings if NOTICE in warning] == [0]
