"""The other side of tests/workloads/workload.h."""

import json

from harness.breakpoints import changed_code
from harness.process import Process

# By function: allocs, frees, alloc_bytes, live_blocks and live_bytes, as the program counted them.
Ledger = dict[str, dict[str, int]]


def ledger_lines(output: str) -> list[str]:
    lines = output.splitlines(keepends=True)
    return [line for line in lines if line.startswith('{"pid"') and line.endswith("\n")]


def last_ledger(output: str) -> Ledger:
    accounts: Ledger = json.loads(ledger_lines(output)[-1])["accounts"]
    return accounts


class Workload:
    """Drives a program through `process`: the program itself, or a heapwatch that launched it."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self._replies_due = 1
        self.reply()
        self.pid: int = json.loads(ledger_lines(process.stdout)[0])["pid"]

    def begin(self, command: str) -> None:
        self.process.send(command)
        self._replies_due += 1

    def reply(self) -> Ledger:
        """Waits until every command sent so far has finished."""
        self.process.wait_for(
            lambda: len(ledger_lines(self.process.stdout)) >= self._replies_due, "its reply"
        )
        return last_ledger(self.process.stdout)

    def step(self, *commands: str) -> Ledger:
        for command in commands:
            self.begin(command)
        return self.reply()

    def assert_untouched(self) -> None:
        """No breakpoint is left in its code, which is byte for byte what its files hold."""
        assert changed_code(self.pid) == {}

    def finish(self) -> int:
        """Lets the program return from main, and gives its status."""
        self.process.close_stdin()
        return self.process.wait()
