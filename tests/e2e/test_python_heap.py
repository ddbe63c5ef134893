"""Looks at CPython: pymalloc's pools, objects by class, and the globals that hold them."""

import json
import re
from typing import Any

import pytest

from harness import Lab, Profile
from harness.looks import account, by_name, held_by, inspect
from harness.pythons import DEBIAN12, Python

COUNT = 3000


class Holdings:
    """A run of tests/workloads/python/holdings.py."""

    def __init__(self, lab: Lab, python: Python, **spawn: Any) -> None:
        self.process = lab.spawn(*python.command("holdings.py"), **spawn)
        self.pid = self.process.pid
        self.steps = 0

    def step(self, *lines: str) -> Any:
        """Returns the result of the last."""
        for line in lines:
            self.process.send(line)
        self.steps += len(lines)
        self.process.wait_for(lambda: self.process.stdout.count("\n") == self.steps, lines[-1])
        return json.loads(self.process.stdout.splitlines()[-1])["result"]


def filled(lab: Lab, python: Python, **spawn: Any) -> Holdings:
    target = Holdings(lab, python, **spawn)
    target.step(f"fill {COUNT}", "large 50", "knots 700", "in_thread 500")
    return target


def assert_holders_are_right(profile: Profile) -> None:
    for name, holder, count in [
        ("Session", "SESSIONS", COUNT),
        ("Point", "POINTS", COUNT),
        ("Member", "MEMBERS", COUNT),  # and not the weak set
        ("Plugin", "Plugin", COUNT),
        ("Quote", "quote", 500),
        ("Recent", "RECENT", 300),
        ("bytearray data", "BUFFERS", 50),
    ]:
        assert held_by(profile, name)[f"__main__.{holder}"] == count, name
    assert held_by(profile, "bytes")["__main__.BLOBS"] == 50
    assert held_by(profile, "list items")["__main__.SESSIONS"] == COUNT
    assert held_by(profile, "float")["__main__.POINTS"] == COUNT

    # A stack or a buffer may have the addresses of a few.
    assert held_by(profile, "Knot")["Python's collector"] >= 630
    holder, count = max(held_by(profile, "Local").items(), key=lambda item: item[1])
    assert re.match("a function's locals|thread |a thread", holder) and count >= 450


def unreachable(profile: Profile) -> dict[str, int]:
    types = by_name(profile, "types").items()
    return {name: row["unreachable_blocks"] for name, row in types if row["unreachable_blocks"]}


def pools_of(profile: Profile) -> dict[str, int]:
    (arena,) = [row for row in profile["contents"]["arenas"] if row["allocator"] == "pymalloc"]
    return dict(arena["resident"])


def test_objects_have_their_classes_and_holders(lab: Lab, python: Python) -> None:
    target = filled(lab, python)
    tracked = target.step("tracked", "tracked")  # the first time fills some caches
    profile = account(lab, target.pid)[0].profile
    types = by_name(profile, "types")

    assert_holders_are_right(profile)
    assert (types["Session"]["kind"], types["dict table"]["kind"]) == ("python", "container")
    for name in ("Session", "Knot", "Local", "module", "set"):
        assert types[name]["blocks"] == tracked[name], name


def test_the_pools_add_up_as_the_interpreter_says(lab: Lab, python: Python) -> None:
    target = Holdings(lab, python)
    report = target.step("fill 20000", "thin 50", "pools")
    pools = pools_of(account(lab, target.pid)[0].profile)

    def figure(pattern: str) -> int:
        return int(re.findall(rf"{pattern} *= *([\d,]+)", report)[0].replace(",", ""))

    # The answer itself took a few objects. Pages that were never touched are not resident.
    assert abs(pools["heap_in_use_bytes"] - figure("bytes in allocated blocks")) < 16384
    free = figure("bytes in available blocks") + figure(r"unused pools \* \d+ bytes")
    assert free - 2**20 - 32 * 16384 < pools["heap_free_bytes"] < free + 65536
    assert pools["heap_free_bytes"] > 2**21 and pools["returnable_bytes"] == 0


def test_no_trim_is_promised_for_the_pools(lab: Lab) -> None:
    target = Holdings(lab, DEBIAN12)
    target.step("fill 40000", "thin 50")
    text = " ".join(inspect(lab, "-p", target.pid).stdout.split())
    assert "is in Python's pools, and no call returns that" in text


def test_only_what_was_lost_is_unreachable(lab: Lab, python: Python) -> None:
    target = filled(lab, python.with_libpython())
    profile = inspect(lab, "-p", target.pid, "--leaks").profile
    assert_holders_are_right(profile)
    assert sum(unreachable(profile).values()) < 5  # the interpreter loses a few as it starts

    target.step("lose 300")
    lost = unreachable(inspect(lab, "-p", target.pid, "--leaks").profile)
    # They land where older objects were, so stale pointers hide some: 14 have been seen.
    assert 240 <= lost.pop("complex") <= 300 and sum(lost.values()) < 5


@pytest.mark.parametrize("flags", [(), ("--leaks",)], ids=["running", "stopped"])
def test_a_global_that_keeps_changing_is_the_holder(
    lab: Lab, python: Python, flags: tuple[str, ...]
) -> None:
    target = Holdings(lab, python)
    target.step(f"replace {COUNT}", "keep_replacing")
    profile = inspect(lab, "-p", target.pid, *flags).profile

    for name, holder in [
        ("Slotted", "SLOTTED"),
        ("Plain", "PLAIN"),
        ("Paired", "PAIRS"),
        ("Copied", "COPIES"),
        ("Nested", "OWNER"),
    ]:
        holders = held_by(profile, name)
        # The pool that is being filled may go unread, and has at most 512 of them.
        assert holders.get(f"__main__.{holder}", 0) >= COUNT - 512, (name, holders)


@pytest.mark.parametrize("allocator", ["malloc", "debug", "jemalloc"])
def test_other_allocators_give_the_same_answer(lab: Lab, allocator: str) -> None:
    variable = ("LD_PRELOAD", "libjemalloc.so.2")
    name, value = variable if allocator == "jemalloc" else ("PYTHONMALLOC", allocator)
    profile = inspect(lab, "-p", filled(lab, DEBIAN12, env={name: value}).pid).profile
    allocators = {row["allocator"] for row in profile["contents"]["arenas"]}

    assert_holders_are_right(profile)
    assert ("pymalloc" in allocators) == (allocator != "malloc")
    assert ("jemalloc" in allocators) == (allocator == "jemalloc")


def test_a_core_gives_the_same_answer(lab: Lab) -> None:
    target = filled(lab, DEBIAN12)
    assert lab.run("gcore", "-o", lab.dir / "core", target.pid).wait() == 0
    assert_holders_are_right(inspect(lab, lab.dir / f"core.{target.pid}").profile)


def test_an_unsupported_build_gets_no_classes(lab: Lab, unsupported_python: Python) -> None:
    profile = inspect(lab, "-p", filled(lab, unsupported_python).pid).profile
    assert {row["kind"] for row in profile["contents"]["types"]} <= {"size", "text", "class"}
    assert not [name for name in by_name(profile, "holders") if "__main__" in name]


def test_small_objects_are_told_of_by_their_holder(lab: Lab) -> None:
    target = filled(lab, DEBIAN12)
    watch = lab.attach(target.pid, "--interval=100ms")
    watch.process.wait_for_stdout("heap in use")
    target.step("sessions 30000")
    result = watch.stop()
    profile = result.profile

    assert by_name(profile, "types")["Session"]["grown_blocks"] == 30000
    assert "Session and more held by __main__.SESSIONS" in " ".join(result.stdout.split())
    assert not [row for row in profile["mappings"] if row["live_bytes"] >= 2**20]
    sessions = by_name(profile, "types")["Session"]["held_by"][0]
    assert sessions["older_blocks"] is None


def test_sampled_small_objects_join_the_pools(lab: Lab) -> None:
    target = filled(lab, DEBIAN12)
    watch = lab.attach(target.pid, "--inject", "--sample-bytes=1K", "--leaks")
    target.step("sessions 5000")
    profile = watch.stop().profile

    frames = by_name(profile, "types")["Session"]["probable_frames"]
    assert "sessions" in [frame["function"] for frame in frames]
    assert profile["leak_scan"]["leaked"]["blocks"] == 0
    assert profile["leak_scan"]["reachable"]["blocks"] > 500


@pytest.mark.parametrize("flags", [(), ("--leaks",)], ids=["running", "stopped"])
def test_pools_that_are_not_wrapped_count_as_untracked(lab: Lab, flags: tuple[str, ...]) -> None:
    target = filled(lab, DEBIAN12)
    watch = lab.attach(target.pid, "--inject", "--no-python", "--sample-bytes=1", *flags)
    target.step("sessions 5000")
    sessions = by_name(watch.stop().profile, "types")["Session"]

    assert sessions["held_by"][0]["older_blocks"] is None
