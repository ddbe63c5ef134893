"""The gate takes nothing that the target needs, and writes nothing that is not its own."""

import re
import resource
from pathlib import Path

import pytest
from test_inject import EVERY_BLOCK
from test_inject_safety import assert_refused_and_foretold, maps

from harness import Lab, Workload, workload_path
from harness.cgroup import Cgroup
from harness.targets import assert_refused, try_attach

MIB = 1 << 20
MCL_CURRENT, MCL_FUTURE = 1, 2


def assert_gated(lab: Lab, target: Workload) -> None:
    watch = lab.attach(target.pid, *EVERY_BLOCK)
    target.step("take 1000")
    assert watch.stop().profile.usage("take")["alloc_bytes"] == 1000


@pytest.mark.parametrize("name", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_a_tight_limit_is_refused(lab: Lab, name: str) -> None:
    target = lab.workload("cramped")
    target.step(f"limit {getattr(resource, name)} {64 * MIB}")
    assert_refused_and_foretold(lab, target, f"left under {name}")
    target.step(f"take {56 * MIB}")


def test_roomy_limits_are_no_obstacle(lab: Lab) -> None:
    target = lab.workload("cramped")
    target.step(*(f"limit {n} {1024 * MIB}" for n in (resource.RLIMIT_AS, resource.RLIMIT_DATA)))
    assert_gated(lab, target)


def test_a_tight_limit_on_locked_memory_is_refused(lab: Lab) -> None:
    target = lab.workload("cramped")
    target.step(f"limit {resource.RLIMIT_MEMLOCK} {8 * MIB}", f"lock {MCL_CURRENT | MCL_FUTURE}")
    assert_refused_and_foretold(lab, target, "left under RLIMIT_MEMLOCK")


def test_so_it_is_if_only_future_memory_is_locked(lab: Lab) -> None:
    target = lab.workload("cramped")
    target.step(f"limit {resource.RLIMIT_MEMLOCK} {8 * MIB}", f"lock {MCL_FUTURE}")
    before = maps(target)
    assert_refused(try_attach(lab, target.pid, "--inject"), "left under RLIMIT_MEMLOCK")
    assert maps(target) == before


def test_almost_too_many_mappings_are_refused(lab: Lab) -> None:
    if int(Path("/proc/sys/vm/max_map_count").read_text()) > 100_000:
        pytest.skip("vm.max_map_count is too high to reach quickly")
    target = lab.workload("cramped")
    target.step("fragment 10")
    assert_refused_and_foretold(lab, target, "vm.max_map_count")


def test_a_nearly_full_control_group_is_refused(lab: Lab) -> None:
    full = Cgroup.with_memory_limit(lab, 4 * MIB)
    target = lab.workload("cramped")
    full.add(target.pid)
    assert_refused_and_foretold(lab, target, "control group's memory limit")


def test_a_small_control_group_is_no_obstacle(lab: Lab) -> None:
    small = Cgroup.with_memory_limit(lab, 16 * MIB)
    target = lab.workload("cramped")
    small.add(target.pid)
    lab.attach(target.pid, "--inject").stop()


def test_another_file_in_the_place_of_the_memfd_is_not_written(lab: Lab) -> None:
    victim = lab.dir / "victim"
    victim.touch()
    target = lab.workload("cramped", env={"VICTIM": str(victim)})
    target.step("swap_file 3")
    env = {
        "LD_PRELOAD": str(workload_path("libswap_at.so")),
        "SWAP_PATH": f"/proc/{target.pid}/fd/3",
        "SWAP_PID": Path(f"/proc/{target.pid}/task/{target.pid}/children").read_text(),
    }
    before = maps(target)
    result = try_attach(lab, target.pid, "--inject", env=env)
    assert victim.read_bytes() == b""
    assert_refused(result, "another file in place of the gate's")
    assert maps(target) == before
    target.assert_untouched()


def place_of_tables(target: Workload) -> tuple[int, int]:
    smaps = Path(f"/proc/{target.pid}/smaps").read_text()
    [(start, end)] = re.findall(r"^(\w+)-(\w+) .*\n(?:[A-Z].*\n)*?VmFlags:.* wf", smaps, re.M)
    return int(start, 16), int(end, 16)


def test_data_in_the_place_of_old_tables_is_left_alone(lab: Lab) -> None:
    target = lab.workload("cramped")
    assert_gated(lab, target)
    start, end = place_of_tables(target)
    place = f"{start - 4096} {end - start + 4096}"
    target.step(f"overwrite {place}")
    assert_gated(lab, target)
    target.step(f"verify {place}")


def test_tables_that_have_merged_with_another_versions_are_found(lab: Lab) -> None:
    target = lab.workload("cramped")
    watch = lab.attach(target.pid, *EVERY_BLOCK)
    start, end = place_of_tables(target)
    target.step(f"imitate {start - 4096}")
    assert place_of_tables(target) == (start - 4096, end)
    watch.stop()
    target.assert_untouched()

    assert_gated(lab, target)
    assert maps(target).count("heapwatch-gate") == 1
    target.assert_untouched()
