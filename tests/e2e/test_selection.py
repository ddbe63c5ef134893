"""Choosing several processes, and adding them together."""

import json

import pytest

from harness import HEAPWATCH, Lab, Watch, Workload
from harness.breakpoints import changed_code
from harness.cgroup import CGROUPS, Cgroup
from harness.service import Service, section
from harness.targets import assert_refused, private_copy, wait_for_probes


def assert_watches_only(watch: Watch, chosen: list[Workload], bystander: Workload) -> None:
    for target in chosen:
        wait_for_probes(watch, target.pid)
    ledgers = {
        target.pid: target.step(f"keep {10 + index} {100 + index}", "drop 3")
        for index, target in enumerate(chosen)
    }
    bystander.step("keep 1000 1")
    assert changed_code(bystander.pid) == {}

    profiles = watch.stop().profiles
    assert sorted(profile["pid"] for profile in profiles) == sorted(ledgers)
    for profile in profiles:
        profile.assert_totals_match(ledgers[profile["pid"]])


@pytest.mark.usefixtures("links")
def test_a_list_of_pids(lab: Lab) -> None:
    first, second, bystander = (lab.workload("lifecycle") for _ in range(3))
    watch = lab.watch("-p", f"{first.pid},{second.pid},{first.pid}")
    assert_watches_only(watch, [first, second], bystander)


def test_by_name(lab: Lab) -> None:
    program = private_copy(lab, "lifecycle")
    similar = program.with_name(f"{program.name}2")
    similar.hardlink_to(program)
    first, second, bystander = (Workload(lab.spawn(path)) for path in (program, program, similar))
    assert_watches_only(lab.watch("--name", program.name), [first, second], bystander)


def test_a_glob_means_the_same_in_a_run_a_report_and_the_service(lab: Lab) -> None:
    program = private_copy(lab, "lifecycle")
    names = [program.with_name(f"{program.name}-worker-{end}") for end in "abc"]
    for name in names:
        name.symlink_to(program)
    first, second, bystander = (Workload(lab.spawn(name)) for name in names)
    glob = f"{program.name}*-[ab]"
    assert_watches_only(lab.watch("--name", glob), [first, second], bystander)

    lab.watch("--name", f"{program.name}*", "-o", "all.hw").stop()
    report = lab.run(HEAPWATCH, "report", "all.hw", "--name", glob, "-f", "json")
    assert [each["pid"] for each in json.loads(report.stdout)["processes"]] == sorted(
        [first.pid, second.pid]
    )

    service = Service(lab, section("watch workers", {"name": glob}))
    service.wait_for_state("profiled", first.pid, second.pid)
    assert bystander.pid not in service.states()


def test_by_a_name_longer_than_the_kernel_keeps(lab: Lab) -> None:
    program = private_copy(lab, "lifecycle")
    wanted, similar = (program.with_name(f"{program.name}-worker-{end}") for end in "ab")
    wanted.symlink_to(program)
    similar.symlink_to(program)
    target, bystander = Workload(lab.spawn(wanted)), Workload(lab.spawn(similar))
    assert_watches_only(lab.watch("--name", wanted.name), [target], bystander)


def test_by_cgroup_with_those_below_it(lab: Lab) -> None:
    group = Cgroup.unified(lab)
    below = Cgroup(lab, group.path / "below")
    beside = Cgroup(lab, group.path.with_name(f"{group.path.name}2"))
    first, second, bystander = (lab.workload("lifecycle") for _ in range(3))
    group.add(first.pid)
    below.add(second.pid)
    beside.add(bystander.pid)
    assert_watches_only(lab.watch("--cgroup", group.path), [first, second], bystander)


@pytest.mark.vm_only
def test_by_unit(lab: Lab) -> None:
    services = Cgroup(lab, CGROUPS / "system.slice")
    unit = Cgroup(lab, services.path / "api.service")
    other = Cgroup(lab, services.path / "other-api.service")
    first, second, bystander = (lab.workload("lifecycle") for _ in range(3))
    unit.add(first.pid)
    unit.add(second.pid)
    other.add(bystander.pid)
    assert_watches_only(lab.watch("--unit", "api"), [first, second], bystander)


@pytest.mark.parametrize("option", ["--name", "--unit", "--cgroup"])
def test_a_choice_that_matches_nothing_is_refused(lab: Lab, option: str) -> None:
    name = f"hw-{lab.dir.name[-8:]}"
    assert_refused(lab.run(HEAPWATCH, option, name, "-d", "1"), name)


def test_the_run_goes_on_until_the_last_target_ends(lab: Lab) -> None:
    first, second = lab.workload("lifecycle"), lab.workload("lifecycle")
    watch = lab.watch("-p", f"{first.pid},{second.pid}")
    wait_for_probes(watch, first.pid)
    wait_for_probes(watch, second.pid)
    ledgers = {first.pid: first.step("keep 5 10")}
    assert first.finish() == 0
    ledgers[second.pid] = second.step("keep 7 20")
    assert second.finish() == 0
    profiles = watch.wait().profiles
    assert len(profiles) == 2
    for profile in profiles:
        profile.assert_totals_match(ledgers[profile["pid"]])


def test_merge_adds_stacks_together_and_takes_the_peak_of_the_sum(lab: Lab) -> None:
    first, second = lab.workload("lifecycle"), lab.workload("lifecycle")
    watch = lab.watch("-p", f"{first.pid},{second.pid}", "--merge")
    wait_for_probes(watch, first.pid)
    wait_for_probes(watch, second.pid)
    first.step("keep 10 100", "drop 8")
    second.step("keep 9 100", "drop 4")
    profile = watch.stop().profile

    stack = profile.stack("keep")
    assert (stack["allocs"], stack["frees"], stack["live_bytes"]) == (19, 12, 700)
    # Neither the larger peak, 1000, nor the sum of the two, 1900.
    assert profile["totals"]["peak_bytes"] == stack["peak_bytes"] == 1100
