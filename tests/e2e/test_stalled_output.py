"""Output that nobody reads, or that has no reader left, holds no target and loses no file."""

import contextlib
import fcntl
import json
import os
import pty
import re
import signal
import termios
from pathlib import Path

import pytest
from harness import HEAPWATCH, Lab, Profile, Workload
from harness.breakpoints import changed_code
from harness.process import Process, Word
from harness.service import Service, start_target, watch_section


def full_pipe(lab: Lab) -> tuple[int, int]:
    reader, writer = os.pipe()
    lab.callback(os.close, reader)
    lab.callback(os.close, writer)
    os.write(writer, b"\n" * fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096))
    return reader, writer


def stopped_terminal(lab: Lab) -> int:
    """As after Ctrl-S."""
    master, terminal = pty.openpty()
    lab.callback(os.close, master)
    lab.callback(os.close, terminal)
    termios.tcflow(terminal, termios.TCOOFF)
    return terminal


def attach_writing_to(lab: Lab, output: int, target: Workload, *options: Word) -> Process:
    """Returns once the probes are live, which the first snapshot in the capture shows."""
    files = ["-o", "run.hw", "-o", "run.json"]
    argv = [HEAPWATCH, "-p", target.pid, "-i", "20ms", *files, *options]
    heapwatch = lab.spawn(*argv, stdout=output, stderr=output)
    heapwatch.wait_for((lab.dir / "run.hw").exists, "the capture")
    return heapwatch


def wait_for_report(heapwatch: Process, path: Path) -> Profile:
    heapwatch.wait_for(path.exists, "the report's file")
    return Profile(json.loads(path.read_bytes())["processes"][0])


@pytest.mark.parametrize(
    "options, reason",
    [
        ("--budget none -d 300ms", "detached"),
        ("--budget 10 -f json", "budget"),
        ("--budget none --leaks", "detached"),
        ("--inject --top", "detached"),
    ],
)
def test_a_full_pipe_holds_back_only_the_printed_report(
    lab: Lab, options: str, reason: str
) -> None:
    target = lab.workload("busy")
    target.step("start 1")
    reader, writer = full_pipe(lab)
    heapwatch = attach_writing_to(lab, writer, target, *options.split())
    if "--leaks" in options or "--top" in options:
        heapwatch.signal(signal.SIGTERM)

    assert wait_for_report(heapwatch, lab.dir / "run.json")["end"]["reason"] == reason
    heapwatch.wait_for(lambda: not changed_code(target.pid), "the probes to go")
    target.step("progress 1000", "stop")
    assert heapwatch.running

    printed = bytearray()
    os.set_blocking(reader, False)

    def has_ended() -> bool:
        was_running = heapwatch.running
        with contextlib.suppress(BlockingIOError):
            printed.extend(os.read(reader, 1 << 20))
        return not was_running

    heapwatch.wait_for(has_ended, "its end")
    assert heapwatch.wait() == 0
    assert b"heapwatch: attached" in printed and re.search(b'Detached|"totals"', printed)


def test_after_ctrl_s_the_target_is_let_go_and_a_signal_ends_heapwatch(lab: Lab) -> None:
    target = lab.workload("blocks")
    heapwatch = attach_writing_to(lab, stopped_terminal(lab), target)
    ledger = target.step("keep 100 48")
    heapwatch.signal(signal.SIGTERM)

    wait_for_report(heapwatch, lab.dir / "run.json").assert_totals_match(ledger)
    heapwatch.wait_for(lambda: not changed_code(target.pid), "the probes to go")

    def insist() -> bool:
        heapwatch.signal(signal.SIGTERM)
        return not heapwatch.running

    heapwatch.wait_for(insist, "its end")
    assert heapwatch.wait() == 1


def readerless_pipe(lab: Lab) -> int:
    reader, writer = os.pipe()
    os.close(reader)
    lab.callback(os.close, writer)
    return writer


@pytest.mark.parametrize("options", [[], ["--top"]])
def test_the_run_and_its_files_outlast_the_reader(lab: Lab, options: list[str]) -> None:
    target = lab.workload("blocks")
    heapwatch = attach_writing_to(lab, readerless_pipe(lab), target, *options)

    def snapshots() -> int:
        count = ["-cmd", ".timeout 60000", "run.hw", "SELECT max(id) FROM snapshots"]
        return int(lab.run("sqlite3", "-readonly", *count).stdout)

    heapwatch.wait_for(lambda: snapshots() > 5, "snapshots after the first that was printed")
    ledger = target.step("keep 100 48")
    target.finish()

    assert heapwatch.wait() == 0
    profile = wait_for_report(heapwatch, lab.dir / "run.json")
    profile.assert_totals_match(ledger)
    assert profile["end"]["reason"] == "exited"


def test_a_run_that_only_prints_ends_with_its_reader(lab: Lab) -> None:
    target = lab.workload("blocks")
    heapwatch = lab.run(HEAPWATCH, "-p", target.pid, "-i", "20ms", stdout=readerless_pipe(lab))
    assert heapwatch.wait() == 0
    target.assert_untouched()


def test_the_service_keeps_its_budget_while_its_log_is_stalled(lab: Lab) -> None:
    service = Service(lab, watch_section(lab, budget="10%"))
    service.stop()
    service.process = lab.spawn(*service.process.argv, stderr=full_pipe(lab)[1])
    service.process.wait_for(lambda: service.ask("status").wait() == 0, "the service")

    target = start_target(lab)
    target.begin("churn 100000000000 64")
    service.wait_for_state("over_budget", target.pid)
    service.process.wait_for(lambda: list(service.state.glob("*.html")), "the reports")
