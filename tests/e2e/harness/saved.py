"""Reports from captures and event logs."""

import json
import subprocess
from pathlib import Path
from typing import Any

from harness.lab import Lab, Result, Watch
from harness.machine import HEAPWATCH
from harness.process import Word
from harness.report import Json


def sql(lab: Lab, capture: Path, query: str) -> list[Json]:
    run = lab.run("sqlite3", "-readonly", "-json", "-cmd", ".timeout 60000", capture, query)
    assert (run.wait(), run.stderr) == (0, "")
    return list(json.loads(run.stdout or "[]"))


def wait_for_snapshot(lab: Lab, watch: Watch, capture: Path, condition: str) -> Json:
    query = f"SELECT * FROM snapshots WHERE {condition}"
    watch.process.wait_for(capture.exists, "the capture")
    return watch.process.wait_for(lambda: sql(lab, capture, query), condition)[0]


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
