"""Options, output and exit statuses."""

import json
import os
import re
import signal
from collections.abc import Callable

import pytest

from harness import BUILD, HEAPWATCH, Lab, Process, Workload, last_ledger, rows, workload_path
from harness.saved import wait_for_snapshot
from harness.schedule import Recording

USER, GROUP = 65534, 65533
# `keep` holds the most, `keep_more` held the most, and `churn` allocates the most.
RANKED = ["keep 10 10000", "keep_more 20 50000", "drop 19", "churn 5000 1000"]


def run(lab: Lab, *args: object) -> Process:
    return lab.run(HEAPWATCH, *args)


def row_titles(text: str) -> list[str]:
    return re.findall(r"\b(keep_more|keep|churn) +blocks\.c", "\n".join(rows(text).values()))


@pytest.mark.unprivileged
def test_help_and_version(lab: Lab) -> None:
    version = run(lab, "--version")
    assert version.wait() == 0
    assert re.fullmatch(r"heapwatch \d+\.\d+\.\d+\n", version.stdout)

    usage = run(lab, "--help")
    assert (usage.wait(), usage.stderr) == (0, "")
    for option in ("duration", "interval", "limit", "sort", "output", "format", "quiet", "top"):
        assert f"--{option}" in usage.stdout


def ignoring(number: int) -> Callable[[], object]:
    return lambda: signal.signal(number, signal.SIG_IGN)


def test_the_attached_line_names_process_allocator_and_mode(lab: Lab) -> None:
    target = lab.workload("blocks")
    [line] = re.findall("^heapwatch: attached.*", lab.attach(target.pid).stop().stderr, re.M)
    for word in ("blocks", str(target.pid), "libc.so.6", "exact"):
        assert word in line


def test_json_describes_the_process(lab: Lab) -> None:
    target = lab.workload("blocks")
    watch = lab.attach(target.pid)
    target.step("keep 1 1")
    target.begin("exit 7")
    profile = watch.wait().profile
    assert (profile["pid"], profile["ppid"]) == (target.pid, os.getpid())
    assert (profile["comm"], profile["cmdline"]) == ("blocks", target.process.argv)
    assert (profile["allocator"], profile["mode"]) == ("glibc", "exact")
    assert profile["end"].items() >= {"reason": "exited", "status": 7}.items()


def test_duration_detaches_and_interval_reports_meanwhile(lab: Lab) -> None:
    target = lab.workload("blocks")
    watch = lab.attach(target.pid, "-d", "4500ms", "-i", "300ms")
    target.step("keep 10 100")
    result = watch.wait()
    assert result.profile["end"]["reason"] == "detached"
    assert result.profile["duration_ns"] >= 4.5e9
    assert 3 <= len(re.findall(r"\bkeep\b", result.stdout)) <= 25
    target.assert_untouched()


def test_silence_is_a_warning(lab: Lab) -> None:
    result = lab.attach(lab.workload("blocks").pid, "-d", "200ms").wait()
    [warning] = result.profile["quality"]["warnings"]
    assert warning in " ".join(result.stdout.split())


@pytest.mark.parametrize(
    "metric, first",
    [
        ("live", "keep"),
        ("peak", "keep_more"),
        ("allocs", "churn"),
        ("allocated", "churn"),
        ("temporary", "churn"),
    ],
)
def test_sort_and_limit_choose_rows_but_files_hold_all(lab: Lab, metric: str, first: str) -> None:
    result = lab.launch([workload_path("blocks"), *RANKED], "-s", metric, "-n", 1)
    assert row_titles(result.stderr) == [first]
    result.profile.assert_totals_match(last_ledger(result.stdout))


def test_each_output_file_has_the_format_of_its_ending(lab: Lab) -> None:
    command = [workload_path("blocks"), *RANKED]
    result = lab.launch(command, "-q", "-n", 1, "-o", "a.txt", "--output", "B.JSON")
    assert row_titles((lab.dir / "a.txt").read_text()) == ["keep", "keep_more", "churn"]
    assert (lab.dir / "B.JSON").read_text() == result.json_path.read_text()


def test_quiet_prints_only_notices(lab: Lab) -> None:
    target = lab.workload("blocks")
    watch = lab.attach(target.pid, "-q", "-i", "100ms", "-o", "run.hw")
    ledger = target.step("keep 10 100")
    wait_for_snapshot(lab, watch, lab.dir / "run.hw", "live_bytes = 1000")
    result = watch.stop()
    assert result.stdout == ""
    assert all(line.startswith("heapwatch: ") for line in result.stderr.splitlines())
    result.profile.assert_totals_match(ledger)


def test_format_json_prints_one_document(lab: Lab) -> None:
    target = lab.workload("blocks")
    watch = lab.attach(target.pid, "-f", "json", "-i", "100ms", "-o", "run.hw")
    target.step("keep 10 100")
    wait_for_snapshot(lab, watch, lab.dir / "run.hw", "live_bytes = 1000")
    assert json.loads(watch.stop().stdout)["processes"][0]["totals"]["live_bytes"] == 1000


def test_a_launched_command_keeps_its_streams_and_environment(lab: Lab) -> None:
    script = 'read -r line; echo "$line $1"; env; ls /proc/$$/fd; grep ^Sig[BI] /proc/self/status'
    command = ["sh", "-c", script, "sh", "-d"]
    alone = lab.spawn(*command)
    watch = lab.watch("--", *command)
    for process in (alone, watch.process):
        process.send("hello")
        assert process.wait() == 0
    assert watch.process.stdout == alone.stdout
    assert alone.stdout.startswith("hello -d\n")
    assert "\033" not in watch.process.stderr


def test_a_launched_commands_status_is_passed_on(lab: Lab) -> None:
    result = lab.launch([workload_path("blocks"), "keep 1 1", "exit 42"], status=42)
    assert result.profile["end"].items() >= {"reason": "exited", "status": 42}.items()


def test_a_launched_commands_fatal_signal_is_passed_on(lab: Lab) -> None:
    watch = lab.watch("--", workload_path("blocks"))
    target = Workload(watch.process)
    ledger = target.step("keep 3 100")
    os.kill(target.pid, signal.SIGKILL)
    profile = watch.wait(128 + signal.SIGKILL).profile
    assert profile["end"]["reason"] == "signal"
    profile.assert_totals_match(ledger)


def test_under_sudo_the_command_and_the_files_are_the_users(lab: Lab) -> None:
    os.chown(lab.dir, USER, GROUP)
    lab.env |= {"SUDO_UID": str(USER), "SUDO_GID": str(GROUP), "SUDO_USER": "nobody"}
    result = lab.launch(["cat", "/proc/self/status"], "-o", "report.txt")

    status = {key: values for key, *values in map(str.split, result.stdout.splitlines())}
    assert status["Uid:"] == [str(USER)] * 4
    assert status["Gid:"] == [str(GROUP)] * 4
    assert "0" not in status["Groups:"]
    assert int(status["CapPrm:"][0], 16) == 0
    assert result.profile["totals"]["allocs"] > 0
    for path in (result.json_path, lab.dir / "report.txt"):
        assert (path.stat().st_uid, path.stat().st_gid) == (USER, GROUP)


def test_the_demo_finds_its_leak(lab: Lab) -> None:
    result = Recording.of_command(lab, BUILD / "examples/leaky_server").replay(5)
    growing = [s for s in result.profile["stacks"] if s["trend"]["verdict"] == "growing"]
    assert growing == [result.profile.stack("open_session")]
    assert growing[0]["live_blocks"] == 1000
    assert re.search(r"^Growing: #1 open_session, leaky_server\.c:\d+, ", result.stdout, re.M)


def test_under_nohup_a_hangup_does_not_end_the_run(lab: Lab) -> None:
    target = lab.workload("blocks")
    watch = lab.attach(target.pid, "-i", "100ms", preexec_fn=ignoring(signal.SIGHUP))
    watch.process.signal(signal.SIGHUP)
    printed = len(watch.process.stdout.splitlines())
    watch.process.wait_for(lambda: len(watch.process.stdout.splitlines()) > printed + 6, "reports")
    ledger = target.step("keep 10 100")
    watch.stop().profile.assert_totals_match(ledger)


def test_a_command_gives_its_status_and_still_ignores_sigchld(lab: Lab) -> None:
    script = "import signal as s; raise SystemExit(7 if s.getsignal(s.SIGCHLD) == s.SIG_IGN else 1)"
    command = ["python3", "-IS", "-c", script]
    lab.launch(command, "-q", status=7, preexec_fn=ignoring(signal.SIGCHLD))
