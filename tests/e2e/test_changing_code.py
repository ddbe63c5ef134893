"""Stacks and names are those of the code that was mapped at the allocation."""

import shutil
from pathlib import Path

import pytest

from harness import Lab, Workload, functions, workload_path
from harness.targets import private_copy, private_libc

NODE_SCRIPT = """
const held = [];
function fillCache() { held.push(Buffer.allocUnsafeSlow(54321)); }
function handleRequest() { for (let i = 0; i < 200; i++) fillCache(); }
process.stdin.on("data", () => { handleRequest(); console.log("holding", held.length); });
console.log("ready");
"""


def remove_perf_map_afterwards(lab: Lab, pid: int) -> None:
    lab.callback(Path(f"/tmp/perf-{pid}.map").unlink, missing_ok=True)


@pytest.mark.usefixtures("links")
def test_program_and_libc_replaced_on_disk(lab: Lab) -> None:
    program = private_copy(lab, "lifecycle")
    target = Workload(lab.spawn(program, env=private_libc(lab)))
    libc = lab.dir / "libc.so.6"
    for path in (program, libc):
        path.unlink()
        shutil.copy(workload_path("all_calls-static"), path)
    assert f"{libc} (deleted)" in Path(f"/proc/{target.pid}/maps").read_text()

    watch = lab.attach(target.pid)
    ledger = target.step("keep 10 100", "drop 3")
    profile = watch.stop().profile
    profile.assert_totals_match(ledger)
    stack = profile.stack("keep")
    assert stack["complete"]
    assert stack["frames"][0]["module"] == str(program)
    assert any(name.startswith("__libc_start_main") for name in functions(stack))


@pytest.mark.parametrize(
    "paused", [pytest.param(False, marks=pytest.mark.vm), True], ids=["keeping up", "behind"]
)
def test_a_library_loaded_where_another_was(lab: Lab, paused: bool) -> None:
    target = lab.workload("changing_code")
    # While heapwatch is paused each call sends a copy of the stack, of one or two pages by chance.
    watch = lab.attach(target.pid, "--ring-size", "256M" if paused else "64M")
    if paused:
        watch.process.pause()
    ledger = target.step("plugin 0 3000 10", "plugin 1 2000 20", "plugin 0 1000 30")
    watch.process.resume()
    profile = watch.stop().profile

    profile.assert_matches(ledger)
    for plugin in ledger:
        stack = profile.stack(plugin)
        assert functions(stack)[:2] == [plugin, "use_plugin"]
        assert stack["frames"][0]["module"].endswith(f"lib{plugin}.so")
        assert stack["complete"]


def test_jit_code_is_unwound_by_frame_pointer_and_named_by_perf_map(lab: Lab) -> None:
    target = lab.workload("changing_code")
    remove_perf_map_afterwards(lab, target.pid)
    watch = lab.attach(target.pid)
    ledger = target.step("compile", "announce", "run_jit 3000 10")
    profile = watch.stop().profile
    profile.assert_totals_match(ledger)
    assert functions(profile.stack("jit one"))[:2] == ["jit one", "run_jit"]
    assert profile.stack("jit one")["complete"]


@pytest.mark.parametrize("late", [False, True], ids=["mapped before", "mapped during"])
@pytest.mark.parametrize("memory", ["jit_memory 0", "jit_memory 1"], ids=["shared", "memfd"])
def test_jit_code_in_shared_memory_is_named(lab: Lab, memory: str, late: bool) -> None:
    target = lab.workload("changing_code")
    remove_perf_map_afterwards(lab, target.pid)
    if not late:
        target.step(memory, "compile")
    watch = lab.attach(target.pid)
    if late:
        target.step(memory, "compile")
    target.step("announce", "run_jit 30 10")
    stack = watch.stop().profile.stack("jit one")
    assert functions(stack)[:2] == ["jit one", "run_jit"]
    assert stack["complete"] and stack["live_bytes"] == 300


def test_jit_code_that_takes_the_place_of_other_code(lab: Lab) -> None:
    """A perf map has no times, so each step waits until heapwatch has had its look at the map."""
    target = lab.workload("changing_code")
    remove_perf_map_afterwards(lab, target.pid)
    watch = lab.attach(target.pid, "-i", "50ms")

    def wait_for_reports() -> None:
        for _ in range(3):
            seen = len(watch.process.stdout)
            watch.process.wait_for(lambda: len(watch.process.stdout) > seen, "a report")

    target.step("compile 0", "announce", "run_jit 30 10")
    wait_for_reports()
    target.step("compile 1", "announce")
    wait_for_reports()
    ledger = target.step("run_jit 20 20")
    watch.stop().profile.assert_totals_match(ledger)


def test_javascript_functions_are_named(lab: Lab) -> None:
    flags = ("--perf-basic-prof", "--interpreted-frames-native-stack")
    node = lab.spawn("node", *flags, "-e", NODE_SCRIPT)
    remove_perf_map_afterwards(lab, node.pid)
    node.wait_for_stdout("ready")
    watch = lab.attach(node.pid)
    node.send("")
    node.wait_for_stdout("holding 200")
    profile = watch.stop().profile

    buffers = [stack for stack in profile["stacks"] if stack["size"]["max"] == 54321]
    assert sum(stack["live_bytes"] for stack in buffers) == 200 * 54321
    assert all("handleRequest" in " ".join(functions(stack)) for stack in buffers)
    node.send("")
    node.wait_for_stdout("holding 400")
