"""The looks that a run takes at the memory that was already there."""

import contextlib
import os
import pty
import re
import select
import signal
from pathlib import Path

import pytest
from harness import HEAPWATCH, Lab, Workload, workload_path
from harness.breakpoints import wait_until_unprobed
from harness.lab import Watch
from harness.process import open_files
from harness.report import Json, Profile


def largest_type(profile: Profile) -> Json:
    row: Json = profile["contents"]["types"][0]
    return row


def probable_function(row: Json) -> str | None:
    return row["probable_frames"][0]["function"] if row["probable_frames"] else None


def look_warnings(profile: Profile) -> list[str]:
    return [text for text in profile["quality"]["warnings"] if "look" in text]


def hold_looks(lab: Lab) -> tuple[Path, dict[str, str]]:
    """Looks wait while the file exists."""
    hold = lab.dir / "hold"
    return hold, {"LD_PRELOAD": str(workload_path("libheld_look.so")), "HOLD_LOOKS": str(hold)}


def niceness_of(pid: int, thread: str) -> int:
    tasks = Path(f"/proc/{pid}/task").iterdir()
    for task in tasks:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if (task / "comm").read_text() == f"{thread}\n":
                return os.getpriority(os.PRIO_PROCESS, int(task.name))
    raise AssertionError(f"no thread is called {thread}")


def wait_for_look(watch: Watch) -> None:
    """The run needs a short --interval."""
    watch.process.wait_for_stdout("^Resident .* heap in use")


@pytest.mark.vm
def test_older_blocks_get_the_stack_of_like_blocks(lab: Lab) -> None:
    target = lab.workload("blocks")
    target.step("keep 2000 1000", "keep 500 3000")
    watch = lab.attach(target.pid)
    ledger = target.step("keep_more 20 1000", "keep 30 200")
    result = watch.stop()

    like, unlike = result.profile["contents"]["types"][:2]
    assert (like["blocks"], like["holder"]) == (2020, "held")
    assert like["held_by"][0]["older_blocks"] == 2000
    assert probable_function(like) == "keep_more"
    assert (unlike["blocks"], probable_function(unlike)) == (500, None)
    assert result.profile.usage("keep_more") == ledger["keep_more"]
    assert look_warnings(result.profile) == []
    assert "PROBABLY FROM" in result.stdout


def test_no_inspect_takes_no_look(lab: Lab) -> None:
    target = lab.workload("blocks")
    hold, env = hold_looks(lab)
    hold.touch()
    result = lab.attach(target.pid, "--no-inspect", env=env).stop()

    assert result.profile["contents"] is None
    assert "a look is held" not in result.stderr
    assert look_warnings(result.profile) == []


def test_ctrl_c_frees_the_target_before_the_look(lab: Lab) -> None:
    target = lab.workload("blocks")
    hold, env = hold_looks(lab)
    hold.touch()
    watch = lab.attach(target.pid, env=env)
    watch.process.wait_for_stderr("a look is held")
    pid = watch.process.pid
    assert niceness_of(pid, "looker") == os.getpriority(os.PRIO_PROCESS, pid)
    ledger = target.step("keep 100 1000")

    watch.process.signal(signal.SIGINT)
    wait_until_unprobed(target.pid)
    target.step("keep 7 1000")
    assert watch.process.running and not watch.json_path.exists()

    hold.unlink()
    profile = watch.wait().profile
    profile.assert_totals_match(ledger)
    assert largest_type(profile)["blocks"] == 107
    assert profile["contents"]["looks"] == 1, "the first look should have been given up"


def test_a_second_ctrl_c_skips_the_last_look_for_the_earlier_one(lab: Lab) -> None:
    screen, terminal = pty.openpty()
    lab.callback(os.close, screen)
    lab.callback(os.close, terminal)
    shown = bytearray()

    def shows(text: bytes) -> bool:
        if select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 4096))
        return text in shown

    target = lab.workload("blocks")
    target.step("keep 100 1000")
    hold, env = hold_looks(lab)
    report = lab.dir / "report.json"
    options = ("-p", target.pid, "-o", report, "-i", "100ms")
    process = lab.spawn(HEAPWATCH, *options, env=env, stderr=terminal)
    watch = Watch(process, report)
    wait_for_look(watch)
    hold.touch()
    process.wait_for(lambda: shows(b"a look is held"), "the next look")
    target.step("keep 7 1000")

    process.signal(signal.SIGINT)
    process.wait_for(lambda: shows(b"looking at memory (Ctrl-C skips)"), "the progress line")
    process.signal(signal.SIGINT)
    process.wait_for(report.exists, "the report")
    hold.unlink()
    profile = watch.wait().profile
    assert largest_type(profile)["blocks"] == 100
    assert look_warnings(profile) == []


def test_sigterm_does_not_wait_for_a_slow_look(lab: Lab) -> None:
    hold, env = hold_looks(lab)
    hold.touch()
    watch = lab.attach(lab.workload("blocks").pid, env=env)
    watch.process.signal(signal.SIGTERM)
    watch.process.wait_for(watch.json_path.exists, "the report")
    hold.unlink()

    profile = watch.wait().profile
    assert profile["contents"] is None
    assert "ended before the look was done" in look_warnings(profile)[0]


def test_a_target_that_ends_keeps_its_look_and_its_next_program_has_its_own(lab: Lab) -> None:
    shell = lab.spawn("/bin/dash")
    shell.send("echo ready")
    shell.wait_for_stdout("ready")
    watch = lab.attach(shell.pid, "-i", "100ms")
    wait_for_look(watch)
    shell.send(f"exec {workload_path('blocks')}")
    Workload(shell).step("keep 300 1000")
    before, after = watch.stop().profiles

    assert before["end"]["reason"] == "exec"
    assert 0 < before["contents"]["blocks"] < 300
    assert largest_type(after)["blocks"] == 300
    assert largest_type(after)["held_by"][0]["older_blocks"] == 0
    assert look_warnings(before) == look_warnings(after) == []


def test_a_program_that_has_yet_to_allocate_is_not_said_to_have_another_allocator(lab: Lab) -> None:
    profile = lab.attach(lab.workload("blocks").pid).stop().profile

    assert profile["contents"]["depth"] == "pages"
    assert not any("No heap" in text for text in profile["quality"]["warnings"])


def test_a_launched_command_is_looked_at_only_if_it_outlives_the_run(lab: Lab) -> None:
    ended = lab.launch([workload_path("blocks"), "keep 10 1000"], "--interval", "60s")
    assert ended.profile["contents"] is None and look_warnings(ended.profile) == []

    watch = lab.watch("--", workload_path("blocks"))
    Workload(watch.process).step("keep 10 1000")
    assert largest_type(watch.stop().profile)["blocks"] == 10


def test_merged_processes_have_one_look_with_the_stacks_of_each(lab: Lab) -> None:
    first, second = lab.workload("blocks"), lab.workload("blocks")
    first.step("keep 1000 1000")
    second.step("keep 200 1000", "keep 100 3000")
    watch = lab.attach(first.pid, "-p", second.pid, "--merge")
    first.step("keep 5 1000")
    second.step("keep 5 1000", "keep_more 5 3000")
    types = watch.stop().profile["contents"]["types"]

    found = [(row["blocks"], probable_function(row)) for row in types[:2]]
    assert found == [(1210, "keep"), (105, "keep_more")]


def test_a_scan_for_leaks_gives_the_last_look(lab: Lab) -> None:
    target = lab.workload("blocks")
    target.step("keep 2000 1000")
    watch = lab.attach(target.pid, "--leaks")
    target.step("keep_more 20 1000")
    profile = watch.stop().profile

    assert profile["contents"]["stopped"]
    assert largest_type(profile)["unreachable_blocks"] == 0
    assert probable_function(largest_type(profile)) == "keep_more"


def test_ctrl_c_frees_the_targets_before_the_looks_of_their_scans(lab: Lab) -> None:
    targets = [lab.workload("blocks"), lab.workload("blocks")]
    for target in targets:
        target.step("keep 100 1000")
    hold, env = hold_looks(lab)
    hold.touch()
    watch = lab.attach(targets[0].pid, "-p", targets[1].pid, "--leaks", env=env)

    watch.process.signal(signal.SIGINT)
    for target in targets:
        wait_until_unprobed(target.pid)
        target.step("keep 7 1000")
    assert watch.process.running and not watch.json_path.exists()

    hold.unlink()
    profiles = watch.wait().profiles
    assert [profile["contents"]["stopped"] for profile in profiles] == [True, True]
    assert [largest_type(profile)["blocks"] for profile in profiles] == [100, 100]


def test_a_scan_keeps_its_verdict_if_its_look_is_skipped(lab: Lab) -> None:
    target = lab.workload("blocks")
    target.step("keep 100 1000")
    hold, env = hold_looks(lab)
    watch = lab.attach(target.pid, "--leaks", "-i", "100ms", env=env)
    wait_for_look(watch)
    hold.touch()
    watch.process.signal(signal.SIGTERM)
    watch.process.wait_for(watch.json_path.exists, "the report")
    hold.unlink()

    profile = watch.wait().profile
    assert profile["leak_scan"]["state"] == "whole" and not profile["contents"]["stopped"]
    assert "ended before the last look was done" in look_warnings(profile)[0]


def bpf_links(pid: int) -> int:
    return sum(bool(re.fullmatch(r"anon_inode:bpf[-_]link", path)) for path in open_files(pid))


def over_budget(lab: Lab) -> tuple[Workload, Watch]:
    target = lab.workload("heap_ledger")
    target.step("keep 1 1000 500")
    watch = lab.attach(target.pid, "--interval", "100ms", default_budget=True)
    assert bpf_links(watch.process.pid)
    target.step("churn")
    watch.process.wait_for_stderr("is no longer probed: .* goes on looking at its memory")
    wait_until_unprobed(target.pid)
    target.step("calm")
    return target, watch


def test_past_the_default_budget_looks_go_on_alone(lab: Lab) -> None:
    target, watch = over_budget(lab)
    watch.process.wait_for(lambda: not bpf_links(watch.process.pid), "its tracepoints to go")
    target.step("keep 0 3000 20000")
    result = watch.stop()

    profile = result.profile
    assert profile["end"]["reason"] == "budget"
    assert largest_type(profile)["blocks"] >= 3000
    assert profile["totals"]["live_bytes"] < 3000 * 20000 <= largest_type(profile)["bytes"]
    assert profile["contents"]["time_ns"] > profile["duration_ns"]
    assert re.search(r"The probes came off after .* covers all", " ".join(profile["quality"]["warnings"]))


def test_looks_alone_end_with_the_target(lab: Lab) -> None:
    target, watch = over_budget(lab)
    target.finish()
    assert watch.wait().profile["end"]["reason"] == "budget"
