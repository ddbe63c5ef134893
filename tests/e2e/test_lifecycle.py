"""Threads that leave, forks, execs and ends. Each kind of link has blind spots of its own here."""

import os
import re
import signal

import pytest

from harness import Lab, Profile, Workload, kernel_link_kinds, last_ledger, workload_path
from harness.breakpoints import changed_code, wait_until_unprobed
from harness.cgroup import Cgroup
from harness.targets import (
    answering_pid,
    fork,
    private_libc,
    profiles_of,
    wait_for_new_probes,
    wait_for_probes,
    warnings_of,
)

on_every_link = pytest.mark.usefixtures("links")
vm = pytest.mark.vm


def exit_status(profile: Profile) -> int:
    assert profile["end"]["reason"] == "exited"
    return int(profile["end"]["status"])


@vm
def test_main_thread_exits_after_the_attach(lab: Lab, links: str) -> None:
    target = lab.workload("lifecycle", env=private_libc(lab))
    watch = lab.attach(target.pid)
    target.step("keep 20 100", "leave_thread")
    if links == "perf":
        wait_for_new_probes(watch, target.pid)
    ledger = target.step("keep_later 30 200", "drop 5")
    profile = watch.stop().profile

    assert profile["end"]["reason"] == "detached"
    assert profile.usage("keep_later") == ledger["keep_later"]
    if links == "perf":
        # The probes were blind for a moment, in which the first blocks might have been freed.
        assert profile.usage("keep")["live_blocks"] == 0
        assert profile["quality"]["uncertain_blocks"] >= 20
        assert "thread" in warnings_of(profile)
    else:
        profile.assert_matches(ledger)
    assert changed_code(target.pid) == {}
    assert target.finish() == 0


@pytest.mark.parametrize("kind", [kind for kind in kernel_link_kinds() if kind != "perf"])
def test_another_detach_after_the_main_thread_has_left(lab: Lab, kind: str) -> None:
    """The kernel then takes a multi link's breakpoints out too, and tells nobody."""
    lab.env |= private_libc(lab) | {"HEAPWATCH_LINKS": kind}
    target, other = lab.workload("lifecycle"), lab.workload("lifecycle")
    watch = lab.attach(target.pid)
    target.step("keep 20 100", "leave_thread")
    watch.process.pause()
    lab.attach(other.pid).stop()
    assert changed_code(target.pid) == {}
    target.step("drop 20")
    watch.process.resume()
    profile = watch.stop().profile
    assert profile.usage("keep")["live_blocks"] == 0
    assert "not seen" in warnings_of(profile)


@on_every_link
def test_blocks_freed_as_the_main_thread_leaves_are_not_shown_live(lab: Lab) -> None:
    target = lab.workload("lifecycle")
    watch = lab.attach(target.pid)
    target.step("keep 20 100")
    watch.process.pause()
    target.step("leave_thread", "drop 20")
    watch.process.resume()
    usage = watch.stop().profile.usage("keep")
    assert (usage["allocs"], usage["live_blocks"]) == (20, 0)


@vm
@on_every_link
def test_main_thread_exited_before_the_attach(lab: Lab) -> None:
    target = lab.workload("lifecycle")
    target.step("leave_thread")
    watch = lab.attach(target.pid)
    ledger = target.step("keep 30 200", "drop 5")
    assert target.finish() == 0
    profile = watch.wait().profile
    profile.assert_matches(ledger)
    assert exit_status(profile) == 0


@on_every_link
def test_the_thread_that_the_probes_hang_on_exits_too(lab: Lab) -> None:
    target = lab.workload("lifecycle")
    target.step("leave_thread")
    watch = lab.attach(target.pid)
    target.step("leave_thread")
    wait_for_new_probes(watch, target.pid)
    ledger = target.step("keep 30 200", "drop 5")
    profile = watch.stop().profile
    assert profile.usage("keep") == ledger["keep"]
    assert "thread" in warnings_of(profile)


@on_every_link
@pytest.mark.parametrize("in_worker", [0, pytest.param(1, marks=vm)], ids=["main", "worker"])
def test_exec_gives_an_entry_for_each_program(lab: Lab, in_worker: int) -> None:
    target = lab.workload("lifecycle", env={"NEXT_PROGRAM": str(workload_path("blocks"))})
    watch = lab.attach(target.pid)
    ledger_before = target.step("keep 10 100")
    target.step(f"exec {in_worker}")
    wait_for_new_probes(watch, target.pid)
    ledger_after = target.step("keep_more 7 300", "drop 2")
    before, after = watch.stop().profiles

    before.assert_matches(ledger_before)
    after.assert_totals_match(ledger_after)
    assert [(p["pid"], p["comm"], p["end"]["reason"]) for p in (before, after)] == [
        (target.pid, "lifecycle", "exec"),
        (target.pid, "blocks", "detached"),
    ]


@vm
def test_unfollowed_child_is_named_and_loses_its_breakpoints(lab: Lab, links: str) -> None:
    target = lab.workload("lifecycle", env=private_libc(lab))
    watch = lab.attach(target.pid)
    target.step("keep 10 100")
    probed = changed_code(target.pid)
    child = fork(target)
    target.step("keep_later 5 50", "drop 8")
    if links == "perf":
        # The kernel takes each out at its first hit: here malloc's entry and exit, and free's.
        assert len(changed_code(child)) == len(probed) - 3
    else:
        wait_until_unprobed(child, seconds=2)
    assert probed and changed_code(target.pid) == probed

    ledger = target.step("exit 0", "keep 1 100")
    profile = watch.stop().profile
    profile.assert_totals_match(ledger)
    assert re.search(rf"\b{child}\b", warnings_of(profile))
    assert "--follow-forks" in warnings_of(profile)


@on_every_link
def test_child_keeps_no_breakpoints_when_heapwatch_is_killed_first(lab: Lab) -> None:
    target = lab.workload("lifecycle", env=private_libc(lab))
    watch = lab.attach(target.pid)
    watch.process.pause()
    child = fork(target)
    watch.process.kill()
    wait_until_unprobed(child)
    wait_until_unprobed(target.pid)
    target.step("keep 5 50", "exit 0")
    assert target.finish() == 0


@vm
@on_every_link
def test_followed_child_has_a_live_set_of_its_own(lab: Lab) -> None:
    target = lab.workload("lifecycle")
    watch = lab.attach(target.pid, "--follow-forks")
    target.step("keep 10 100")
    pid = fork(target)
    wait_for_probes(watch, pid)
    child_ledger = target.step("drop 4", "keep_later 5 100")
    parent_ledger = target.step("exit 0", "drop 1")
    parent, child = watch.stop().profiles

    parent.assert_totals_match(parent_ledger)
    child.assert_totals_match(child_ledger)
    assert child["quality"]["unknown_frees"] == 4
    assert (child["pid"], child["ppid"]) == (pid, target.pid)
    assert exit_status(child) == 0
    assert "not seen" in warnings_of(child)


def test_child_that_ends_before_its_probes_are_live_is_not_passed_over(lab: Lab) -> None:
    target = lab.workload("lifecycle")
    watch = lab.attach(target.pid, "--follow-forks")
    watch.process.pause()
    child = fork(target)
    target.step("keep 5 100", "exit 0")
    watch.process.resume()
    result = watch.stop()
    about_child = [warnings_of(profile) for profile in profiles_of(result, child)]
    assert any(about_child) or str(child) in warnings_of(result.profiles[0])


def test_following_takes_in_descendants_that_already_run(lab: Lab) -> None:
    target = lab.workload("lifecycle")
    child, grandchild = fork(target), fork(target)
    watch = lab.attach(target.pid, "--follow-forks")
    ledgers = {}
    for pid in (target.pid, child, grandchild):
        wait_for_probes(watch, pid)
    ledgers[grandchild] = target.step("keep 3 30")
    ledgers[child] = target.step("exit 0", "keep 2 20")
    ledgers[target.pid] = target.step("exit 0", "keep 1 10")
    result = watch.stop()

    assert sorted(profile["pid"] for profile in result.profiles) == sorted(ledgers)
    for profile in result.profiles:
        profile.assert_totals_match(ledgers[profile["pid"]])


def test_a_daemon_is_followed_after_its_parents_have_gone(lab: Lab) -> None:
    watch = lab.watch("--follow-forks", "--", workload_path("lifecycle"))
    target = Workload(watch.process)
    target.step("keep 10 100", "daemonise")
    daemon = answering_pid(target)
    lab.adopt(daemon)
    wait_for_probes(watch, daemon)
    ledger = target.step("drop 2", "keep_later 5 300")
    watch.process.close_stdin()
    (profile,) = profiles_of(watch.wait(), daemon)
    profile.assert_totals_match(ledger)
    assert exit_status(profile) == 0


def test_an_unfollowed_daemon_is_pointed_out_and_runs_on(lab: Lab) -> None:
    # The shell only keeps the output open for the daemon.
    shell = lab.spawn("sh", "-c", '"$0"; exec sleep 600', workload_path("lifecycle"))
    target = Workload(shell)
    watch = lab.attach(target.pid)
    ledger = target.step("keep 10 100")
    target.step("daemonise")
    lab.adopt(answering_pid(target))
    profile = watch.wait().profile

    profile.assert_totals_match(ledger)
    assert "--follow-forks" in warnings_of(profile)
    assert changed_code(answering_pid(target)) == {}
    target.step("keep 1 1")


@on_every_link
def test_a_stranger_that_gets_a_watched_pid_is_left_alone(lab: Lab) -> None:
    first, second, stranger = (lab.workload("lifecycle") for _ in range(3))
    watch = lab.watch("-p", f"{first.pid},{second.pid}")
    wait_for_probes(watch, first.pid)
    ledger = first.step("keep 10 100")
    watch.process.pause()
    assert first.finish() == 0
    assert fork(stranger, first.pid) == first.pid
    stranger.step("keep_later 5 50")
    watch.process.resume()
    stranger.step("keep_later 5 50")
    assert changed_code(first.pid) == {}

    (profile,) = profiles_of(watch.stop(), first.pid)
    profile.assert_totals_match(ledger)
    assert exit_status(profile) == 0


def test_two_children_with_one_pid_get_an_entry_each(lab: Lab) -> None:
    target = lab.workload("lifecycle")
    watch = lab.attach(target.pid, "--follow-forks")
    pid = fork(target)
    wait_for_probes(watch, pid)
    first_ledger = target.step("keep 10 100")
    target.step("exit 0")
    assert fork(target, pid) == pid
    wait_for_probes(watch, pid, times=2)
    second_ledger = target.step("keep_later 3 100")
    first, second = profiles_of(watch.stop(), pid)
    first.assert_totals_match(first_ledger)
    second.assert_totals_match(second_ledger)


def test_end_by_exit(lab: Lab) -> None:
    target = lab.workload("lifecycle")
    watch = lab.attach(target.pid)
    ledger = target.step("keep 10 100")
    target.process.send("exit 7")
    profile = watch.wait().profile
    profile.assert_totals_match(ledger)
    assert exit_status(profile) == 7


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV], ids=["KILL", "SEGV"])
def test_end_by_signal(lab: Lab, number: int) -> None:
    target = lab.workload("lifecycle")
    watch = lab.attach(target.pid)
    ledger = target.step("keep 10 100")
    os.kill(target.pid, number)
    profile = watch.wait().profile
    profile.assert_totals_match(ledger)
    assert (profile["end"]["reason"], profile["end"]["signal"]) == ("signal", number)


@vm
def test_end_for_lack_of_memory(lab: Lab) -> None:
    group = Cgroup.with_memory_limit(lab, 32 << 20)
    target = lab.workload("lifecycle")
    group.add(target.pid)
    watch = lab.attach(target.pid)
    target.begin("hog")
    assert target.process.wait() == -signal.SIGKILL
    result = watch.wait()

    assert result.profile["end"]["reason"] == "oom"
    assert re.search("out of memory|lack of memory", result.stdout, re.I)
    # The kill comes while it fills a block that it has not yet reported.
    reported = last_ledger(target.process.stdout)["hog"]["live_blocks"]
    assert result.profile.usage("hog")["live_blocks"] in (reported, reported + 1)


def test_children_that_have_ended_give_back_their_memory(lab: Lab) -> None:
    """Far fewer fit at once. One that ends too soon, or comes before there is room, is left out."""
    loop = "until [ -e enough ]; do sleep 0.02; done"
    options = ("-q", "--follow-forks", "--max-memory", "4M", "--interval", "1h")
    watch = lab.watch(*options, "--", "sh", "-c", loop)
    watch.process.wait_for(lambda: watch.process.stderr.count(": attached") > 70, "70 children")
    (lab.dir / "enough").touch()
    profiles = watch.wait().profiles
    assert len({profile["pid"] for profile in profiles}) > 70
    assert sum(profile["quality"]["dropped_allocs"] for profile in profiles) == 0
