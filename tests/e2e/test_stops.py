"""The stops of --inject and --leaks change no result, errno or deadline of any system call."""

import json
import re
import signal
import subprocess
from pathlib import Path
from typing import Any

import pytest

from harness import HEAPWATCH, Lab, workload_path
from harness.breakpoints import changed_code

EVERY_BLOCK = ("--inject", "--sample-bytes", "1")
MODES = pytest.mark.parametrize("options", [EVERY_BLOCK, ("--leaks",)], ids=["inject", "leaks"])
# One for each way in which a process with no other thread comes by its gate.
LONE_KINDS = ["write_pipe", "epoll_wait_timed", "connect_timed", "uring_batch", "poll", "sigsuspend"]


def status(tid: int, field: str) -> str:
    match = re.search(rf"^{field}:\t(\S+)", Path(f"/proc/{tid}/status").read_text(), re.M)
    assert match
    return match[1]


class Sleepers:
    """tests/workloads/sleepers.c, once all its threads are asleep."""

    def __init__(self, lab: Lab, kind: str = "") -> None:
        program = workload_path("sleepers")
        count = 1 if kind else len(lab.run(program, "list").stdout.split())
        self.process = process = lab.spawn(program, *filter(None, [kind]))
        process.wait_for(lambda: process.stdout.count("asleep") == count, "its calls")
        self.tids = {k: int(tid) for k, tid in re.findall(r"asleep (\w+) (\d+)", process.stdout)}
        self.pid = process.pid
        self.wakes = self.count_wakes()

    def count_wakes(self) -> dict[str, str]:
        """Of the calls with a timeout that would start afresh, or be stretched."""
        for tid in self.tids.values():
            self.process.wait_for(lambda: status(tid, "State") == "S", "its sleep")
            # The kernel gives this only for a thread that has left the CPU.
            call = Path(f"/proc/{tid}/syscall")
            self.process.wait_for(lambda: call.read_text() != "running\n", "its sleep")
        timed = {kind: tid for kind, tid in self.tids.items() if kind.endswith("_timed")}
        return {kind: status(tid, "voluntary_ctxt_switches") for kind, tid in timed.items()}

    def assert_undisturbed(self) -> None:
        assert "result" not in self.process.stdout
        assert self.count_wakes() == self.wakes

    def results(self) -> list[str]:
        self.process.close_stdin()
        assert self.process.wait() == 0, self.process.stderr
        return sorted(re.findall(r"^result .*", self.process.stdout, re.M))


@pytest.mark.vm
@MODES
def test_a_thread_in_each_kind_of_call(lab: Lab, options: tuple[str, ...]) -> None:
    alone = Sleepers(lab).results()
    assert f"result write_pipe {1 << 20} 0" in alone and "result recvmmsg 2 0" in alone

    target = Sleepers(lab)
    profile = lab.attach(target.pid, *options).stop().profile
    assert "--leaks" not in options or profile["leak_scan"]["state"] == "whole"
    target.assert_undisturbed()
    assert target.results() == alone


@MODES
@pytest.mark.parametrize("kind", LONE_KINDS)
def test_the_only_thread_is_in_a_call(lab: Lab, kind: str, options: tuple[str, ...]) -> None:
    target = Sleepers(lab, kind)
    profile = lab.attach(target.pid, *options, "--leaks").stop().profile
    assert profile["leak_scan"]["state"] in ("whole", "subset")
    assert status(target.pid, "TracerPid") == "0" and changed_code(target.pid) == {}
    target.assert_undisturbed()
    assert target.results() == Sleepers(lab, kind).results()


@pytest.mark.parametrize(
    "kind", [pytest.param(LONE_KINDS[0], marks=pytest.mark.vm), *LONE_KINDS[1:]]
)
def test_the_gate_is_there_for_the_first_call_after_a_sleep(lab: Lab, kind: str) -> None:
    target = Sleepers(lab, kind)
    watch = lab.attach(target.pid, *EVERY_BLOCK)
    target.assert_undisturbed()
    assert target.results() == Sleepers(lab, kind).results()
    profile = watch.wait().profile
    assert profile.usage("after_waking")["alloc_bytes"] == 100
    assert not any("not seen" in warning for warning in profile["quality"]["warnings"])


@pytest.mark.parametrize("kind", ["write_pipe", "recv_all", "epoll_wait_timed"])
def test_an_ignored_signal_comes_while_the_thread_is_traced(lab: Lab, kind: str) -> None:
    target = Sleepers(lab, kind)
    watch = lab.attach(target.pid, "--inject")
    target.process.signal(signal.SIGCHLD)
    watch.process.wait_for(lambda: status(target.pid, "TracerPid") == "0", "the gate")
    watch.stop()
    assert target.results() == Sleepers(lab, kind).results()


def test_a_sleeper_outlives_a_heapwatch_that_waits_for_it(lab: Lab) -> None:
    target = Sleepers(lab, "write_pipe")
    lab.attach(target.pid, "--inject").process.kill()
    target.assert_undisturbed()
    assert target.results() == [f"result write_pipe {1 << 20} 0"]


@pytest.mark.parametrize(
    "commands",
    [["start"], ["block", "start"], ["block 1", "start 1"]],
    ids=["plain", "signals-blocked", "libc-signals-blocked"],
)
def test_threads_that_keep_entering_calls(lab: Lab, commands: list[str]) -> None:
    target = lab.workload("restless")
    target.step(*commands)
    for _ in range(2):
        result = lab.attach(target.pid, "--inject", "--leaks").stop()
        assert result.profile["leak_scan"]["state"] == "subset"
        target.step("progress")
    target.assert_untouched()
    for task in Path(f"/proc/{target.pid}/task").iterdir():
        assert int(status(int(task.name), "SigPnd"), 16) == 0
    assert target.finish() == 0


@MODES
def test_no_file_is_opened_during_a_stop(lab: Lab, options: tuple[str, ...]) -> None:
    target = lab.workload("restless")
    env = {"LD_PRELOAD": str(workload_path("libno_files_in_stop.so"))}
    watch = lab.attach(target.pid, *options, env=env | {"STOPPED_PID": str(target.pid)})
    stderr = watch.stop().stderr
    assert "/proc/" in stderr, "the library saw no stop"
    assert re.findall(r"^during a stop: (?!/proc/|/memfd:heapwatch-gate).*", stderr, re.M) == []


def test_a_thread_that_misses_the_stop_is_released(lab: Lab) -> None:
    """heapwatch stays, with its report stuck in a full pipe."""
    target = lab.workload("restless")
    target.begin("lend")
    target.process.wait_for(lambda: target.process.state == "D", "its vfork")
    fill = "import os; os.set_blocking(1, False); os.write(1, bytes(1 << 20))"
    script = f"python3 -c '{fill}; os.set_blocking(1, True)'; exec \"$@\""
    options = ["-p", str(target.pid), "--leaks", "-d", "10ms"]
    run = lab.spawn("sh", "-c", script, "sh", HEAPWATCH, *options, stdout=subprocess.PIPE)

    run.wait_for(lambda: status(target.pid, "TracerPid") != "0", "the stop")
    run.wait_for(lambda: status(target.pid, "TracerPid") == "0", "the release")
    target.process.send("")
    target.reply()
    assert run.running


def inspect_without_bpf(lab: Lab, pid: int, is_judged: bool = True) -> Any:
    limited = ("setpriv", "--bounding-set=-bpf,-perfmon,-sys_admin")
    run = lab.run(*limited, HEAPWATCH, "inspect", "-p", pid, "--leaks", "--format=json")
    assert run.wait() == (0 if is_judged else 1) and "libbpf" not in run.stderr, run.stderr
    assert status(pid, "TracerPid") == "0"
    [process] = json.loads(run.stdout)["processes"]
    return process


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param("write_pipe", marks=pytest.mark.vm),
        *["sendmsg", "recv_all", "epoll_wait", "poll", "ppoll_timed", "futex"],
    ],
)
def test_without_bpf_a_call_is_carried_on(lab: Lab, kind: str) -> None:
    target = Sleepers(lab, kind)
    for _ in range(2):
        assert inspect_without_bpf(lab, target.pid)["contents"]["stopped"]
    assert "result" not in target.process.stdout
    assert target.results() == Sleepers(lab, kind).results()


def test_without_bpf_threads_may_keep_entering_calls(lab: Lab) -> None:
    target = lab.workload("restless")
    target.step("start")
    for _ in range(3):
        assert inspect_without_bpf(lab, target.pid)["contents"]["stopped"]
        target.step("progress")
    assert target.finish() == 0


def test_without_bpf_a_timeout_is_not_cut_short(lab: Lab) -> None:
    target = lab.workload("reach")
    target.begin("time_out 500")
    assert inspect_without_bpf(lab, target.pid)["contents"]["stopped"]
    target.reply()
    assert target.finish() == 0


def test_without_bpf_a_timeout_of_unknown_start_is_left_alone(lab: Lab) -> None:
    target = Sleepers(lab, "epoll_wait_timed")
    process = inspect_without_bpf(lab, target.pid, is_judged=False)
    assert not process["contents"]["stopped"]
    assert any("would lengthen" in warning for warning in process["quality"]["warnings"])
    target.assert_undisturbed()


@pytest.mark.parametrize("kind, name", [("uring_batch", "io_uring"), ("aio_batch", "AIO")])
def test_without_bpf_requests_for_io_leave_a_doubt(lab: Lab, kind: str, name: str) -> None:
    target = Sleepers(lab, kind)
    process = inspect_without_bpf(lab, target.pid, is_judged=False)
    assert any(f"it uses {name}" in warning for warning in process["quality"]["warnings"])
    assert not process["contents"]["stopped"]
    target.assert_undisturbed()
    assert target.results() == Sleepers(lab, kind).results()


def test_without_bpf_what_epoll_holds_is_reachable(lab: Lab) -> None:
    target = lab.workload("reach")
    target.step("keep", "keep_oddly", "age 100", "orphan")
    contents = inspect_without_bpf(lab, target.pid)["contents"]
    assert sum(kind["unreachable_blocks"] for kind in contents["types"]) == 101
    assert any(holder["root"] == "epoll" for holder in contents["holders"])
