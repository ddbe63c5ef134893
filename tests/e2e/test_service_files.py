"""Files that are deleted, a disk that is full, a power cut, and a reload that takes long."""

import ctypes
import fcntl
import json
import os
import re
import shutil
import signal
import socket
import struct
import subprocess
from pathlib import Path

import pytest
from harness import HEAPWATCH, Lab, Profile
from harness.process import PATIENCE_SECONDS
from harness.service import Service, start_target, watch_section

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
WAIT_FOR_THREADS = 0x40000000
EXT4_IOC_SHUTDOWN, WITHOUT_FLUSHING_THE_LOG = 0x8004587D, 2


def mount(lab: Lab, folder: Path, *options: str | Path) -> None:
    folder.mkdir(exist_ok=True)
    subprocess.check_call(["mount", *options, folder])
    lab.callback(lambda: subprocess.call(["umount", "--lazy", "--quiet", folder]))


@pytest.mark.parametrize("deleted", ["capture", "state_dir"])
def test_what_is_deleted_is_written_again(lab: Lab, deleted: str) -> None:
    target = start_target(lab)
    service = Service(lab, watch_section(lab))
    [capture] = service.process.wait_for(lambda: list(service.state.glob("*.hw")), "a capture")
    ledger = target.step("keep 100 48")

    service.process.pause()
    if deleted == "capture":
        capture.unlink()
    else:
        shutil.rmtree(service.state)
    service.process.resume()
    service.process.wait_for(capture.exists, "the capture to be back")
    service.process.wait_for_stderr("starting it again")

    target.finish()
    assert service.wait_for_report(target.pid).with_suffix(".hw") == capture
    service.saved(capture).assert_totals_match(ledger)


def test_a_process_that_ends_while_the_disk_is_full_is_saved_later(lab: Lab) -> None:
    state = lab.dir / "state"
    mount(lab, state, "-t", "tmpfs", "-o", "size=2m", "tmpfs")
    lab.run("dd", "if=/dev/zero", f"of={state}/filler")
    target = start_target(lab)
    service = Service(lab, watch_section(lab))
    service.wait_for_state("profiled", target.pid)
    ledger = target.step("keep 100 48")
    target.finish()
    service.process.wait_for_stderr(rf"\({target.pid}\) exited.*not saved yet")
    assert "Saving fails" in service.ask("status").stdout

    (state / "filler").unlink()
    report = service.wait_for_report(target.pid, "has its files now")
    assert " keep " in report.read_text()
    assert report.with_suffix(".html").read_text().rstrip().endswith("</html>")
    service.saved(report.with_suffix(".hw")).assert_totals_match(ledger)
    service.process.wait_for_stderr("works again")


def test_reports_survive_a_power_cut(lab: Lab) -> None:
    image, disk = lab.dir / "image", lab.dir / "disk"
    subprocess.check_call(["/sbin/mkfs.ext4", "-q", image, "16M"])
    mount(lab, disk, "-o", "loop", image)
    target = lab.workload("blocks")
    watch = lab.attach(target.pid, *(f"-o{disk}/run.{end}" for end in ("json", "hw", "syscap")))
    ledger = target.step("keep 100 48")
    watch.stop()

    root = os.open(disk, os.O_RDONLY)
    fcntl.ioctl(root, EXT4_IOC_SHUTDOWN, struct.pack("I", WITHOUT_FLUSHING_THE_LOG))
    os.close(root)
    subprocess.check_call(["umount", disk])
    mount(lab, disk, "-o", "loop", image)

    saved = (lab.run(HEAPWATCH, "report", disk / f, "-f", "json") for f in ("run.hw", "run.syscap"))
    for text in ((disk / "run.json").read_text(), *(run.stdout for run in saved)):
        Profile(json.loads(text)["processes"][0]).assert_totals_match(ledger)


def test_the_watchdog_is_fed_while_a_reload_waits(lab: Lab) -> None:
    systemd = lab.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    lab.env["NOTIFY_SOCKET"] = str(lab.dir / "notify")
    systemd.bind(lab.env["NOTIFY_SOCKET"])
    systemd.settimeout(PATIENCE_SECONDS)
    service = Service(lab, watch_section(lab, when_growing="1G/1h"))

    tasks = Path(f"/proc/{service.process.pid}/task")

    def thread(name: str) -> int:
        named = [task for task in tasks.iterdir() if (task / "comm").read_text() == f"{name}\n"]
        return int(named[0].name) if named else 0

    # A profiler that takes long to finish, as one does that has large files to name stacks from.
    profiler = service.process.wait_for(lambda: thread("profiler"), "its profiler")
    ptrace = ctypes.CDLL(None).ptrace
    assert ptrace(PTRACE_SEIZE, profiler, 0, 0) == ptrace(PTRACE_INTERRUPT, profiler, 0, 0) == 0
    os.waitpid(profiler, WAIT_FOR_THREADS)
    try:
        service.configure(watch_section(lab, "other"))
        service.process.signal(signal.SIGHUP)
        service.process.wait_for(lambda: "other" in service.ask("status").stdout, "the new watch")
        systemd.sendto(b"now", lab.env["NOTIFY_SOCKET"])
        while systemd.recv(999) != b"now":
            continue
        assert [systemd.recv(999) for _ in range(2)] == [b"WATCHDOG=1"] * 2
    finally:
        ptrace(PTRACE_DETACH, profiler, 0, 0)
    service.process.wait_for_stderr("reloaded")


def test_status_and_metrics_agree_on_growth_by_mmap(lab: Lab) -> None:
    target = start_target(lab, workload="mapper")
    service = Service(lab, watch_section(lab), listen="127.0.0.1:0")
    service.wait_for_state("profiled", target.pid)

    def shows_growth() -> bool:
        target.step("map 0 64")
        target.step("write 0 64")
        return bool(re.search(r" \+[\d.]+ .iB/h ", service.ask("status").stdout))

    service.process.wait_for(shows_growth, "a rate in the status")

    def has_rate() -> bool:
        target.step("map 0 64")
        target.step("write 0 64")
        return any(rate for name, rate in service.metrics().items() if name.startswith("growing"))

    service.process.wait_for(has_rate, "a rate in the metrics")
