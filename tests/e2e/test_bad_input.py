"""Bad input gets one line, with the cause and the remedy, before anything is attached."""

import re
import shutil
from pathlib import Path

import pytest

from harness import HEAPWATCH, Lab, Process

FAILURE, USAGE, NOT_FOUND = 1, 2, 127


def assert_refused(run: Process, status: int, *patterns: str) -> None:
    assert (run.wait(), run.stdout) == (status, "")
    [line] = run.stderr.splitlines()
    assert line.startswith("heapwatch: ")
    for pattern in patterns:
        assert re.search(pattern, line)


@pytest.mark.unprivileged
@pytest.mark.parametrize(
    "options, cause, remedy",
    [
        ("--durration 5", "--durration", "--duration|--help"),
        ("-Z", "-Z", "--help"),
        ("--duration", "--duration", "needs its TIME"),
        ("-d soon", "soon", r"\d+(ms|s|m)\b"),
        ("-i 0", "interval", r"\d|zero"),
        ("-n many", "many", "number"),
        ("-n -1", "-1", "number"),
        ("--min-size 12Q", "12Q", r"\d+ ?[KkMG]"),
        ("--sample-bytes -5", "-5", r"\d+ ?[KkMG]"),
        ("--min-size 2k --max-size 1k", "--min-size", "--max-size"),
        ("--ring-size 4k", "ring", "at least 256"),
        ("-s bigness", "bigness", "live"),
        ("--view pie", "pie", "stacks"),
        ("-f yaml", "yaml", "json"),
        ("-o report.docx", "docx", r"\.json"),
        ("--focus (", r"\(", "--focus"),
        ("-- true", "attaches or launches", "only one"),
    ],
)
def test_wrong_usage(lab: Lab, options: str, cause: str, remedy: str) -> None:
    target = lab.workload("blocks")
    assert_refused(lab.run(HEAPWATCH, "-p", target.pid, *options.split()), USAGE, cause, remedy)
    target.assert_untouched()


@pytest.mark.unprivileged
@pytest.mark.parametrize("pid", ["abc", "0", "-3", "12x", "", "99999999999999999999"])
def test_not_a_pid(lab: Lab, pid: str) -> None:
    assert_refused(lab.run(HEAPWATCH, "-p", pid), USAGE, f"{pid}.*(?i:pid|process)|-p")


@pytest.mark.unprivileged
def test_no_target(lab: Lab) -> None:
    assert_refused(lab.run(HEAPWATCH, "-d", 1), USAGE, "-p")


def test_no_such_process(lab: Lab) -> None:
    pid = Path("/proc/sys/kernel/pid_max").read_text().strip()  # one more than any process has
    assert_refused(lab.run(HEAPWATCH, "-p", pid), FAILURE, pid, "no (such )?process")


def test_no_such_command(lab: Lab) -> None:
    run = lab.run(HEAPWATCH, "-o", "report.json", "--", "no-such-command")
    assert_refused(run, NOT_FOUND, "no-such-command")
    assert not (lab.dir / "report.json").exists()


def test_a_failed_run_leaves_an_earlier_report_alone(lab: Lab) -> None:
    (lab.dir / "report.json").write_text("earlier")
    assert lab.run(HEAPWATCH, "-o", "report.json", "--", "no-such-command").wait() == NOT_FOUND
    assert (lab.dir / "report.json").read_text() == "earlier"


@pytest.mark.vm
def test_no_permission(lab: Lab) -> None:
    target = lab.workload("blocks")
    heapwatch = shutil.copy(HEAPWATCH, lab.dir)
    run = lab.run(heapwatch, "-p", target.pid, user=65534, group=65534, extra_groups=[])
    assert_refused(run, FAILURE, "sudo|root")
    target.assert_untouched()


def test_no_btf(lab: Lab) -> None:
    target = lab.workload("blocks")
    hide_btf = 'mount -t tmpfs none /sys/kernel/btf && exec "$@"'
    run = lab.run("unshare", "--mount", "sh", "-c", hide_btf, "sh", HEAPWATCH, "-p", target.pid)
    assert_refused(run, FAILURE, "BTF", "CONFIG_DEBUG_INFO_BTF")
    target.assert_untouched()


@pytest.mark.parametrize("path", ["missing/report.json", "folder.json"])
def test_an_unwritable_output_is_found_before_profiling(lab: Lab, path: str) -> None:
    (lab.dir / "folder.json").mkdir()
    assert_refused(lab.run(HEAPWATCH, "-o", path, "--", "touch", "ran"), FAILURE, path)
    assert not (lab.dir / "ran").exists()


def test_a_report_that_cannot_be_printed_is_a_failure(lab: Lab) -> None:
    full = lab.enter_context(open("/dev/full", "wb"))
    run = lab.run(HEAPWATCH, "-p", lab.workload("blocks").pid, "-d", "100ms", stdout=full)
    assert run.wait() == FAILURE
    assert "No space left" in run.stderr


def test_closed_streams_spoil_no_file_and_stay_closed_for_the_command(lab: Lab) -> None:
    command = ["sh", "-c", "! [ -e /proc/$$/fd/0 ] && ! [ -e /proc/$$/fd/2 ]"]
    watch = [str(HEAPWATCH), "-o", "run.syscap", "-o", "run.hw", "--", *command]
    assert lab.run("sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", *watch).wait() == 0
    for saved in ("run.syscap", "run.hw"):
        assert lab.run(HEAPWATCH, "report", saved).wait() == 0
