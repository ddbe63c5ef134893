"""A child process whose output can be waited for."""

import contextlib
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
Word = object  # of a command line: anything that str() spells, such as a number or a path

PATIENCE_SECONDS = 60
# How many times slower than real hardware this machine is, if it is emulated.
TIME_SCALE = float(os.environ.get("HEAPWATCH_TIME_SCALE", 1))


def scaled(seconds: float) -> float:
    """A time limit, stretched for a slow machine."""
    return seconds * TIME_SCALE


def lighter(count: int) -> int:
    """An amount of work, cut down for a slow machine."""
    return int(count / TIME_SCALE)


def wait_until(check: Callable[[], T | None], what: str, seconds: float = PATIENCE_SECONDS) -> T:
    """Returns the first true value that `check` gives."""
    deadline = time.monotonic() + scaled(seconds)
    pause = 0.001
    while not (value := check()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(scaled(pause))
        pause = min(pause * 1.5, 0.02)
    return value


def wait_until_asleep(pid: int) -> None:
    """Until each thread has left the CPU to sleep. A program's reply comes a little before that."""

    def is_asleep(task: Path) -> bool:
        state = (task / "stat").read_text().rpartition(")")[2].split()[0]
        return state == "S" and (task / "syscall").read_text() != "running\n"

    wait_until(lambda: all(map(is_asleep, Path(f"/proc/{pid}/task").iterdir())), f"{pid} to sleep")


def open_files(pid: int) -> list[str]:
    """What its descriptors lead to, but for those that it closes meanwhile."""
    paths = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            paths.append(os.readlink(link))
    return paths


class Process:
    """Leads a process group of its own. Its output goes to files, so it never blocks on a pipe."""

    def __init__(
        self, argv: Sequence[Word], stem: Path, env: Mapping[str, str], **popen: Any
    ) -> None:
        self.argv = [str(word) for word in argv]
        self._stdout = stem.with_suffix(".stdout")
        self._stderr = stem.with_suffix(".stderr")
        with self._stdout.open("ab") as stdout, self._stderr.open("ab") as stderr:
            defaults: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": stdout, "stderr": stderr}
            self.popen: subprocess.Popen[bytes] = subprocess.Popen(
                self.argv, env=env, bufsize=0, start_new_session=True, **(defaults | popen)
            )
        self.pid = self.popen.pid

    @property
    def stdout(self) -> str:
        return self._stdout.read_bytes().decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self._stderr.read_bytes().decode(errors="replace")

    @property
    def running(self) -> bool:
        return self.popen.poll() is None

    @property
    def state(self) -> str:
        """The kernel's letter for it: R, S, T, Z..."""
        return Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[0]

    def send(self, line: str) -> None:
        assert self.popen.stdin
        self.popen.stdin.write(f"{line}\n".encode())

    def close_stdin(self) -> None:
        if self.popen.stdin:
            self.popen.stdin.close()

    def signal(self, number: int) -> None:
        self.popen.send_signal(number)

    def pause(self) -> None:
        """Returns once every thread has stopped."""
        self.signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def resume(self) -> None:
        self.signal(signal.SIGCONT)

    def wait(self, seconds: float = PATIENCE_SECONDS) -> int:
        """The exit status, or minus the signal that killed it."""
        return self.popen.wait(scaled(seconds))

    def wait_for(
        self, check: Callable[[], T | None], what: str, seconds: float = PATIENCE_SECONDS
    ) -> T:
        """Like wait_until, but fails at once if the process ends first."""

        def check_while_running() -> T | None:
            was_running = self.running
            value = check()
            assert value or was_running, (
                f"{self.argv[0]} ended with {self.popen.returncode} before {what}:\n{self.stderr}"
            )
            return value

        return wait_until(check_while_running, what, seconds)

    def wait_for_stdout(self, pattern: str) -> re.Match[str]:
        return self.wait_for(lambda: re.search(pattern, self.stdout, re.M), repr(pattern))

    def wait_for_stderr(self, pattern: str) -> re.Match[str]:
        return self.wait_for(lambda: re.search(pattern, self.stderr, re.M), repr(pattern))

    def kill(self) -> None:
        """Ends it and whatever is left in its group."""
        # Once it is reaped and its group is empty, the id may come to be a stranger's.
        if self.popen.returncode is None or not Path(f"/proc/{self.pid}").exists():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self.close_stdin()
        self.wait()
