"""Steps that tests of changing processes share."""

import json
import re
import shutil
import signal
from pathlib import Path
from typing import Any

from harness.lab import Lab, Result, Watch
from harness.machine import HEAPWATCH, workload_path
from harness.process import Process, Word
from harness.report import Profile
from harness.workload import Workload, ledger_lines


def answering_pid(target: Workload) -> int:
    """The process that gave the latest reply: after a fork, the child."""
    return int(json.loads(ledger_lines(target.process.stdout)[-1])["pid"])


def fork(target: Workload, pid: int = 0) -> int:
    target.step(f"fork {pid}")
    return answering_pid(target)


def wait_for_probes(watch: Watch, pid: int, times: int = 1) -> None:
    """Until heapwatch has said, that many times, that its probes are live in the process."""
    line = re.compile(rf"^heapwatch: attached\b.*\b{pid}\b", re.M)
    watch.process.wait_for(
        lambda: len(line.findall(watch.process.stderr)) >= times, f"probes in {pid}"
    )


def wait_for_new_probes(watch: Watch, pid: int, library: str = "libc.so") -> None:
    """Until it has said so of a library, after an exec, a dlopen or the exit of a thread."""
    watch.process.wait_for_stderr(rf"\({pid}\) now has probes in .*{re.escape(library)}")


def profiles_of(result: Result, pid: int) -> list[Profile]:
    return [profile for profile in result.profiles if profile["pid"] == pid]


def warnings_of(profile: Profile) -> str:
    return "\n".join(profile["quality"]["warnings"])


def private_copy(lab: Lab, workload: str) -> Path:
    """A copy under a name that no other process has, short enough to be a whole `comm`."""
    return Path(shutil.copy(workload_path(workload), lab.dir / f"hw-{lab.dir.name[-8:]}"))


def private_libc(lab: Lab) -> dict[str, str]:
    """An environment that loads a copy. Probes belong to a file, so no other tracer shares its."""
    shutil.copy("/lib/x86_64-linux-gnu/libc.so.6", lab.dir)
    return {"LD_LIBRARY_PATH": str(lab.dir)}


def assert_refused(run: Process, *patterns: str) -> None:
    """heapwatch failed, with a message that has all the patterns, and printed no report."""
    assert run.wait() == 1, run.stderr
    assert "heapwatch: attached" not in run.stderr
    assert run.stdout == ""
    for pattern in patterns:
        assert re.search(pattern, run.stderr), run.stderr


def try_attach(lab: Lab, pid: int, *options: Word, **spawn: Any) -> Process:
    """Runs to its end an attach that is not expected to work."""
    return lab.run(HEAPWATCH, "-p", pid, "-d", "1", *options, **spawn)


def kill_at(lab: Lab, target: Workload, step: int) -> bool:
    """False if heapwatch had finished before that step."""
    env = {"LD_PRELOAD": str(workload_path("libkill_at.so")), "KILL_AT": str(step)}
    options = ["--inject", "--sample-bytes", "8k", "--ring-size", "1M", "-d", "10ms", "-q"]
    run = lab.run(HEAPWATCH, "-p", target.pid, *options, env=env)
    assert run.wait() in (0, -signal.SIGKILL), run.stderr
    lab.processes.remove(run)  # a failure would print every round
    return run.wait() != 0
