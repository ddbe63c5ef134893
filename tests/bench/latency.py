"""How long a person waits for heapwatch."""

import re
import signal
import subprocess
import time
from collections.abc import Callable

from figures import interleave, print_table
from harness import HEAPWATCH, Lab, wait_until


def ms_until_attached(*args: object) -> float:
    with Lab() as lab:
        target = lab.workload("blocks")
        argv = [target.pid if arg == "PID" else arg for arg in args]
        began = time.monotonic()
        stderr = lab.spawn(HEAPWATCH, *argv, stderr=subprocess.PIPE).popen.stderr
        assert stderr and stderr.readline().startswith(b"heapwatch: attached")
        return (time.monotonic() - began) * 1000


def ms_to_stop_a_flood() -> float:
    with Lab() as lab:
        target = lab.workload("contention")
        # The flood may hold nothing at the end, and would then not be listed by live bytes.
        heapwatch = lab.spawn(HEAPWATCH, "-p", target.pid, "--budget", "none", "--sort", "allocs")
        heapwatch.wait_for_stderr("^heapwatch: attached")
        target.step("flood 8")
        time.sleep(1)
        began = time.monotonic()
        heapwatch.signal(signal.SIGINT)
        assert heapwatch.popen.wait() == 0 and "flooder" in heapwatch.stdout
        return (time.monotonic() - began) * 1000


def start_and_stop(rounds: int) -> None:
    """Starting and stopping"""
    cases: dict[str, Callable[[], float]] = {
        "until probes are live, attaching": lambda: ms_until_attached("-p", "PID"),
        "until probes are live, launching": lambda: ms_until_attached("--", "cat"),
        "from Ctrl-C to exit, while 8 threads allocate flat out": ms_to_stop_a_flood,
    }
    print_table(["", "ms"], interleave(rounds, cases, lambda name: cases[name]()).items())


# Each key, in this order, and what the screen shows once it has been answered.
KEYS = {
    "A": ("sort by allocations", r"^ *# +ALLOCS"),
    "L": ("sort by live bytes", r"^ *# +LIVE"),
    "Enter": ("a whole stack", r"\b_start\b"),
    "2": ("functions", r"\bFUNCTION\b"),
    "3": ("the call tree", r"> spell\b"),
    "1": ("stacks", r"^ *# +LIVE"),
}


def top(rounds: int) -> None:
    """--top with 100,000 stacks and a million blocks, as seen through tmux"""
    with Lab() as lab:
        socket = lab.dir / "tmux"
        lab.spawn("tmux", "-D", "-f", "/dev/null", "-S", socket)
        wait_until(socket.exists, "tmux")

        def tmux(*args: object) -> str:
            argv = ["tmux", "-S", *map(str, (socket, *args))]
            return subprocess.check_output(argv, env=lab.env, text=True)

        def expect(pattern: str) -> re.Match[str]:
            return wait_until(lambda: re.search(pattern, tmux("capture-pane", "-p"), re.M), pattern)

        def press(key: str) -> float:
            time.sleep(0.13)  # out of step with the refresh, which some keys then meet
            began = time.monotonic()
            tmux("send-keys", key)
            expect(KEYS[key][1])
            return (time.monotonic() - began) * 1000

        target = lab.workload("frames")
        window = ["-d", "-x", 100, "-y", 30, "-P", "-F", "#{pane_pid}"]
        command = [HEAPWATCH, "--top", "--budget", "none", "-p", target.pid]
        lab.adopt(int(tmux("new-session", *window, *command)))
        expect("glibc")
        target.step("spell 100000 5 10")
        expect(r"in 1,000,000 blocks|\d dropped")
        ms = interleave(rounds, KEYS, press)
        print_table(["key", "ms"], [[f"{key}: {KEYS[key][0]}", ms[key]] for key in KEYS])
        print(f"Its header, afterwards: `{expect('^.*dropped.*')[0].strip()}`\n")
