"""One test's temporary folder and processes."""

import contextlib
import json
import os
import re
import signal
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from harness.machine import HEAPWATCH, workload_path
from harness.process import PATIENCE_SECONDS, Process, Word
from harness.report import Profile
from harness.workload import Workload

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass(repr=False)
class Result:
    """A finished run of heapwatch."""

    status: int
    stdout: str
    stderr: str
    json_path: Path

    @cached_property
    def profiles(self) -> list[Profile]:
        report = json.loads(self.json_path.read_bytes())
        assert report["schema"] == 1
        return [Profile(process) for process in report["processes"]]

    @property
    def profile(self) -> Profile:
        """The only one."""
        assert len(self.profiles) == 1, [(p["pid"], p["comm"]) for p in self.profiles]
        return self.profiles[0]


@dataclass(repr=False)
class Watch:
    """A heapwatch whose probes are live, and which will write a JSON report."""

    process: Process
    json_path: Path

    def wait(self, status: int = 0, seconds: float = PATIENCE_SECONDS) -> Result:
        """Waits for it to end by itself, with this status."""
        assert self.process.wait(seconds) == status, self.process.stderr
        return Result(status, self.process.stdout, self.process.stderr, self.json_path)

    def catch_up(self) -> None:
        """Waits until the ring has been read up to now. The run needs a short --interval."""

        def briefs() -> int:
            return len(re.findall(r"^\[\d", self.process.stdout, re.M))

        # The next one may be under way already.
        due = briefs() + 2
        self.process.wait_for(lambda: briefs() >= due, "two more intervals")

    def stop(self, number: int = signal.SIGINT) -> Result:
        self.process.signal(number)
        return self.wait()


class Lab(contextlib.ExitStack):
    """Leaving it kills, by id, every process that was started through it."""

    def __init__(self) -> None:
        super().__init__()
        self.dir = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="heapwatch-test-")))
        self.dir.chmod(0o755)
        # Nothing is inherited: not sudo's variables, and no program but the distribution's.
        self.env = {"PATH": SYSTEM_PATH, "LANG": "C.UTF-8", "HOME": str(self.dir)}
        self.processes: list[Process] = []
        self._names = 0

    def __exit__(self, *failure: Any) -> None:  # type: ignore[override]
        """Tells the type checker that no exception is swallowed."""
        super().__exit__(*failure)

    def _new_path(self, suffix: str = "") -> Path:
        self._names += 1
        return self.dir / f"run{self._names}{suffix}"

    def spawn(self, *argv: Word, env: dict[str, str] | None = None, **popen: Any) -> Process:
        """Starts any program in the lab's folder. `env` is added to the lab's own."""
        popen.setdefault("cwd", self.dir)
        process = Process(argv, self._new_path(), self.env | (env or {}), **popen)
        self.callback(process.kill)
        self.processes.append(process)
        return process

    def adopt(self, pid: int) -> None:
        """Also kills this process in the end: a daemon that left its parent's group."""
        pidfd = os.pidfd_open(pid)

        @self.callback
        def end() -> None:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(pidfd, signal.SIGKILL)
            os.close(pidfd)

    def run(self, *argv: Word, **spawn: Any) -> Process:
        """Runs any program to its end, whatever its status."""
        process = self.spawn(*argv, **spawn)
        process.close_stdin()
        process.wait()
        return process

    def workload(self, name: str, **spawn: Any) -> Workload:
        """Starts a program of tests/workloads, and returns once it waits for commands."""
        return Workload(self.spawn(workload_path(name), **spawn))

    def watch(self, *args: Word, default_budget: bool = False, **spawn: Any) -> Watch:
        """Starts heapwatch with any arguments, and returns once its probes are live.

        Most workloads do nothing but allocate, so there is no budget unless the test gives one.
        """
        json_path = self._new_path(".json")
        budget = [] if default_budget else ["--budget", "none"]
        process = self.spawn(HEAPWATCH, "-o", json_path, *budget, *args, **spawn)
        process.wait_for_stderr("^heapwatch: attached")
        return Watch(process, json_path)

    def attach(self, pid: int, *options: Word, **spawn: Any) -> Watch:
        return self.watch("-p", pid, *options, **spawn)

    def launch(
        self, command: Sequence[Word], *options: Word, status: int = 0, **spawn: Any
    ) -> Result:
        """Profiles a command from its start to its end."""
        watch = self.watch(*options, "--", *command, **spawn)
        watch.process.close_stdin()
        return watch.wait(status)
