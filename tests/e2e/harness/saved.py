"""Reports from captures and event logs."""

import subprocess
from pathlib import Path
from typing import Any

from harness.lab import Lab, Result
from harness.machine import HEAPWATCH
from harness.process import Word


def report(lab: Lab, *args: Word, heapwatch: Word = HEAPWATCH, **spawn: Any) -> Result:
    """A `heapwatch report` that has to succeed."""
    json_path = lab.dir / f"report{len(lab.processes)}.json"
    run = lab.run(heapwatch, "report", *args, "-o", json_path, **spawn)
    assert run.wait() == 0, run.stderr
    return Result(0, run.stdout, run.stderr, json_path)


def refusal(lab: Lab, *args: Word, status: int = 1) -> str:
    """The one line with which heapwatch turns down these arguments."""
    run = lab.run(HEAPWATCH, *args)
    assert (run.wait(), run.stdout, run.stderr.count("\n")) == (status, "", 1), run.stderr
    return run.stderr


def contents(folder: Path) -> dict[str, tuple[int, bytes]]:
    return {path.name: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.iterdir()}


def refusal_of(lab: Lab, name: str, data: bytes) -> str:
    """What `heapwatch report` says of such a file, which it has to leave as it is."""
    folder = lab.dir / f"files{len(lab.processes)}"
    folder.mkdir()
    (folder / name).write_bytes(data)
    before = contents(folder)
    message = refusal(lab, "report", folder / name, "-o", folder / "out.json")
    assert contents(folder) == before
    assert name in message
    return message


def small_disk(lab: Lab, size: str) -> Path:
    folder = lab.dir / "disk"
    folder.mkdir()
    assert lab.run("mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder).wait() == 0
    lab.callback(subprocess.check_call, ["umount", "--lazy", folder])
    return folder
