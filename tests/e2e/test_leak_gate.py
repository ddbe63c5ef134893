"""--fail-on-leak and --suppressions, and a scan's way into files and through the service."""

import json
import os
import signal
from pathlib import Path

import pytest

from harness import HEAPWATCH, Lab, Profile, Workload, wait_until, workload_path
from harness.leaks import culprits, leaks_of
from harness.service import Service, start_target, watch_section
from harness.targets import warnings_of

REACH = workload_path("reach")
LEAKED = 23


def state_of(pid: int) -> str:
    return Path(f"/proc/{pid}/stat").read_text().split()[2]


@pytest.mark.parametrize(
    "option, commands, status",
    [
        ("--fail-on-leak", ["keep"], 0),
        ("--fail-on-leak", ["keep", "exit 7"], 7),
        ("--fail-on-leak", ["abandon", "exit 7"], LEAKED),
        ("--fail-on-leak", ["abandon", f"raise {signal.SIGTERM:d}"], LEAKED),
        ("--fail-on-leak=599", ["abandon"], LEAKED),
        ("--fail-on-leak=600", ["abandon"], 0),
        ("--leaks", ["abandon"], 0),
    ],
)
def test_exit_status(lab: Lab, option: str, commands: list[str], status: int) -> None:
    result = lab.launch([REACH, *commands], option, "-q", status=status)
    assert ("600 B leaked, and --fail-on-leak allows" in result.stderr) == (status == LEAKED)


def test_no_scan_is_no_pass(lab: Lab) -> None:
    killed = lab.launch([REACH, "lose", "raise 9"], "--fail-on-leak", "-q", status=128 + 9)
    assert "Not scanned for leaks" in killed.stderr

    target = lab.workload("reach")
    watch = lab.attach(target.pid, "--fail-on-leak")
    target.step("lose")
    target.finish()
    ended = watch.wait(status=1)
    assert "it ended first" in warnings_of(ended.profile)
    assert "No leaks" not in ended.stdout
    for profile in (killed.profile, ended.profile):
        assert profile["leak_scan"] == {"state": "failed"}
        assert not any("leaked" in stack for stack in profile["stacks"])


@pytest.mark.parametrize("last", ["true", f"exec {REACH} keep"], ids=["exit", "exec"])
def test_nor_is_a_scan_of_only_the_wrapper(lab: Lab, last: str) -> None:
    command = ["sh", "-c", f"{REACH} abandon; {last}"]
    result = lab.launch(command, "--fail-on-leak", "-q", status=1)
    assert "use --follow-forks" in result.stderr


def test_a_constructors_leak_is_found_though_the_command_exits_at_once(lab: Lab) -> None:
    profile = lab.launch([workload_path("early")], "--leaks").profile
    assert profile.stack("library_constructor")["leaked"]["bytes"] == 1111
    assert profile.stack("program_constructor")["leaked"]["bytes"] == 2222


@pytest.mark.parametrize("merge", [[], ["--merge"]])
def test_a_scripts_children_are_scanned_each_at_its_exit(lab: Lab, merge: list[str]) -> None:
    script = f"{REACH} keep; {REACH} abandon & {REACH} abandon; wait"
    options = ["--fail-on-leak=1199", "--follow-forks", "--focus=lose_", *merge]
    result = lab.launch(["sh", "-c", script], *options, status=LEAKED)
    scanned = [profile for profile in result.profiles if "leak_scan" in profile.json]
    assert sum(leaks_of(profile)["lose_with_thread", "bytes"] for profile in scanned) == 1200
    assert {profile["leak_scan"]["state"] for profile in scanned} == {"whole"}
    assert not any("not seen" in warnings_of(profile) for profile in result.profiles)


@pytest.mark.parametrize("commands", [["exec 1"], ["leave_thread", "exec 0"]], ids=" ".join)
def test_the_scan_awaits_a_program_that_a_worker_starts(lab: Lab, commands: list[str]) -> None:
    env = {"NEXT_PROGRAM": str(REACH)}
    watch = lab.watch("--fail-on-leak", "--", workload_path("lifecycle"), env=env)
    Workload(watch.process).step(*commands, "keep", "abandon")
    watch.process.close_stdin()
    assert culprits(watch.wait(LEAKED).profiles[-1]) == {"lose_with_thread"}


def test_a_command_awaiting_its_scan_takes_signals_and_outlives_heapwatch(lab: Lab) -> None:
    watch = lab.watch("--leaks", "--", REACH)
    target = Workload(watch.process)
    lab.adopt(target.pid)
    target.step("keep")

    os.kill(target.pid, signal.SIGSTOP)
    wait_until(lambda: state_of(target.pid) in "tT", "it to stop")
    os.kill(target.pid, signal.SIGCONT)
    target.step(f"raise {signal.SIGWINCH:d}")

    watch.process.signal(signal.SIGKILL)
    watch.process.wait()
    lines = watch.process.stdout.count("\n")
    watch.process.send("lose")
    wait_until(lambda: watch.process.stdout.count("\n") > lines, "its reply")


def test_ctrl_z_reaches_the_commands_handler_before_heapwatch_stops(lab: Lab) -> None:
    # In a session's first process group, the kernel discards SIGTSTP.
    shell = ["bash", "-c", 'set -m; "$@" <&0 & echo job $!; exec sleep 600', "-"]
    script = "$| = 1; $SIG{TSTP} = sub { print qq(handled\\n) }; print qq(ready\\n); sleep while 1"
    run = lab.spawn(*shell, HEAPWATCH, "--leaks", "--", "perl", "-e", script)
    job = int(run.wait_for_stdout(r"^job (\d+)$")[1])
    lab.callback(os.killpg, job, signal.SIGKILL)
    run.wait_for_stdout("^ready")

    os.killpg(job, signal.SIGTSTP)
    wait_until(lambda: state_of(job) == "T", "heapwatch to stop")
    run.wait_for_stdout("^handled")


def test_ignored_signals_neither_fail_a_wait_nor_keep_it_from_timing_out(lab: Lab) -> None:
    watch = lab.watch("--leaks", "--", REACH)
    target = Workload(watch.process)

    def is_over_despite_a_signal() -> bool:
        os.kill(target.pid, signal.SIGWINCH)
        return watch.process.stdout.count("\n") > 1

    target.begin("time_out 100")
    watch.process.wait_for(is_over_despite_a_signal, "the timeouts")
    watch.process.close_stdin()
    watch.wait()


def test_suppressions_excuse_a_stack_and_what_it_points_to(lab: Lab) -> None:
    (lab.dir / "one.supp").write_bytes(b"\xef\xbb\xbf# known\r\n\r\nleak:^lose_parent\r\n")
    (lab.dir / "two.supp").write_text("leak:lose_s*le\nleak:link_peers")
    options = ["--fail-on-leak", "--suppressions=one.supp", "--suppressions=two.supp"]
    profile = lab.launch([REACH, "lose"], *options, status=LEAKED).profile
    assert culprits(profile) == {"lose_list", "lose_cycle", "lose_orphan", "lose_resized"}
    assert profile["leak_scan"]["suppressed"]["blocks"] == 8

    (lab.dir / "two.supp").write_text("leak:reach.cc\n")
    assert "No leaks found." in lab.launch([REACH, "lose"], *options).stderr


@pytest.mark.unprivileged
@pytest.mark.parametrize(
    "words, message",
    [
        ("--leaks --suppressions=bad.supp -- true", "bad.supp: line 2 is 'lose_list'"),
        ("--leaks --suppressions=none.supp -- true", "cannot read none.supp"),
        ("--suppressions=/dev/null -- true", "add --leaks"),
        ("--fail-on-leak 100 -- true", "write --fail-on-leak=100"),
        ("--fail-on-leak=lots -- true", "--fail-on-leak: 'lots'"),
        ("report run.hw --leaks", "give it when recording"),
    ],
)
def test_wrong_usage(lab: Lab, words: str, message: str) -> None:
    (lab.dir / "bad.supp").write_text("leak:a\nlose_list\n")
    run = lab.run(HEAPWATCH, *words.split())
    assert run.wait() == 2 and message in run.stderr


def test_a_capture_keeps_the_scan(lab: Lab) -> None:
    live = lab.launch([REACH, "keep", "lose", "fill 10 100"], "--leaks", "-o", "run.hw").profile
    report = lab.run(HEAPWATCH, "report", "run.hw", "-f", "json", "--fail-on-leak")
    assert report.wait() == LEAKED
    [saved] = json.loads(report.stdout)["processes"]
    assert saved["leak_scan"] == live["leak_scan"] and saved["stacks"] == live["stacks"]
    assert "leaked directly" in lab.run(HEAPWATCH, "report", "run.hw").stdout

    query = "SELECT sum(bytes) FROM leaks WHERE snapshot = (SELECT max(id) FROM snapshots)"
    total = lab.run("sqlite3", "-readonly", "run.hw", query).stdout
    assert int(total) == live["leak_scan"]["leaked"]["bytes"]

    change = lab.run(HEAPWATCH, "report", "run.hw", "--base", "run.hw", "--fail-on-leak")
    assert change.wait() == 1 and "Leaked" not in change.stdout


def test_the_service_scans_on_request(lab: Lab) -> None:
    target, other = (start_target(lab, name, "reach") for name in ("app", "app2"))
    service = Service(lab, watch_section(lab))
    service.wait_for_state("profiled", target.pid, other.pid)
    target.step("keep", "abandon")
    assert "leak_scan" not in service.profile(target.pid).json

    [process] = service.ask_json("snapshot", "--leaks", "-p", target.pid)["processes"]
    assert culprits(Profile(process)) == {"lose_with_thread"}
    assert "leak_scan" not in service.profile(other.pid).json
    idle = service.ask("snapshot", "--fail-on-leak", "-p", other.pid)
    assert idle.wait() == 1 and "no allocations were seen" in idle.stderr
    other.step("keep")
    assert service.ask("snapshot", "--fail-on-leak", "-p", other.pid).wait() == 0
    assert service.ask("snapshot", "--fail-on-leak").wait() == LEAKED
    assert target.finish() == 0


def test_freed_memory_hides_no_leak_from_the_service(lab: Lab) -> None:
    target = start_target(lab, "app", "reach")
    target.step("own 100")
    service = Service(lab, watch_section(lab))
    service.wait_for_state("profiled", target.pid)
    target.step("bequeath")
    [process] = service.ask_json("snapshot", "--leaks", "-p", target.pid)["processes"]
    assert Profile(process).stack("lose_planted")["leaked"]["blocks"] >= 98
    assert process["contents"]["stopped"], "the answer should wait for the scan's look"
