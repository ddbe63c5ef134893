"""One leak is one row, however often a runtime compiles its code again."""

import os
import re
import shutil
from pathlib import Path

import pytest

from harness import Json, Lab, Profile, functions, workload_path

JAVAS = os.environ.get("HEAPWATCH_JAVAS", "java").split()
JAVA_SOURCE = Path(__file__).parent.parent / "workloads/java/Leaks.java"
# Each compilation is waited for, and comes early.
QUICK_TIERS = ["-Xbatch", "-XX:CompileThresholdScaling=0.05", "-XX:+PrintCompilation"]

NODE_SCRIPT = """\
const kept = [];
function upload() { kept.push(Buffer.alloc(1208)); }
function thumbnail() { kept.push(Buffer.alloc(1216)); }
function handle() { upload(); thumbnail(); }
%NeverOptimizeFunction(handle);
function serve() { for (let i = 0; i < 100; i++) handle(); }
%NeverOptimizeFunction(serve);
process.stdin.on("data", () => {
  %PrepareFunctionForOptimization(upload);
  serve();
  %OptimizeFunctionOnNextCall(upload);
  serve();
  console.log("holding", kept.length);
});
console.log("ready");
"""


def only_stack(profile: Profile, size: int, through: str = "") -> Json:
    """A runtime's own blocks may have that size too, but do not come through the function."""
    stack: Json
    [stack] = [
        stack
        for stack in profile["stacks"]
        if size in (stack["size"]["min"], stack["size"]["max"])
        and any(through in (frame["function"] or "") for frame in stack["frames"])
    ]
    return stack


def lines_in(stack: Json, file: str) -> list[tuple[str, int]]:
    return [(each["function"], each["line"]) for each in stack["frames"] if each["file"] == file]


def java_line(comment: str) -> int:
    lines = JAVA_SOURCE.read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if line.endswith(f"// {comment}"))


@pytest.mark.parametrize("java", JAVAS)
@pytest.mark.parametrize(
    "flags", ["", "-XX:+PreserveFramePointer"], ids=["as it comes", "frame pointers"]
)
def test_a_java_leak_is_one_row_with_its_lines(lab: Lab, java: str, flags: str) -> None:
    classes = workload_path("Leaks.class").parent
    jvm = lab.spawn(java, *QUICK_TIERS, *flags.split(), "-cp", classes, "Leaks")
    jvm.wait_for_stdout("ready")
    watch = lab.attach(jvm.pid, "--min-size", "1208", "--max-size", "1216")
    for done in (2000, 4000):
        jvm.send("2000")
        jvm.wait_for_stdout(f"holding {2 * done}")
    profile = watch.stop().profile

    after_attach = jvm.stdout[jvm.stdout.index("ready") :]
    assert re.search(r" 3 +Leaks::handle", after_attach), "C1 did not compile it"
    assert re.search(r" 4 +Leaks::handle", after_attach), "C2 did not compile it"
    for leak, size in (("upload", 1208), ("thumbnail", 1216)):
        stack = only_stack(profile, size, "Unsafe.allocateMemory0")
        assert stack["complete"] and stack["live_blocks"] == 4000
        assert stack["frames"][0]["module"].endswith("/libjvm.so")
        assert "java.nio.ByteBuffer.allocateDirect" in functions(stack)
        assert lines_in(stack, "Leaks.java") == [
            (f"Leaks.{leak}", java_line(leak)),
            ("Leaks.handle", java_line(f"calls {leak}")),
            ("Leaks.serve", java_line("calls handle")),
            ("Leaks.main", java_line("calls serve")),
        ]


@pytest.mark.parametrize("options", ["", "-XX:+PreserveFramePointer"])
def test_a_jvm_that_cannot_be_read_needs_frame_pointers(lab: Lab, options: str) -> None:
    library = shutil.copy(workload_path("libplugin_one.so"), lab.dir / "libjvm.so")
    env = {"LD_PRELOAD": str(library), "JAVA_TOOL_OPTIONS": options}
    target = lab.workload("changing_code", env=env)
    watch = lab.attach(target.pid)
    target.step("compile", "run_jit 30 10")
    result = watch.stop()

    stack = only_stack(result.profile, 10)
    assert stack["complete"] == ("run_jit" in functions(stack)) == bool(options)
    assert ("start it with -XX:+PreserveFramePointer" in result.stderr) == (not options)


def test_a_javascript_leak_is_one_row_with_its_file_and_line(lab: Lab) -> None:
    script = lab.dir / "my service.js"
    script.write_text(NODE_SCRIPT)
    flags = ("--perf-basic-prof", "--interpreted-frames-native-stack", "--allow-natives-syntax")
    node = lab.spawn("node", *flags, f"--logfile={lab.dir}/v8.log", script)
    perf_map = Path(f"/tmp/perf-{node.pid}.map")
    lab.callback(perf_map.unlink, missing_ok=True)
    node.wait_for_stdout("ready")
    watch = lab.attach(node.pid, "--min-size", "1208", "--max-size", "1216")
    node.send("")
    node.wait_for_stdout("holding 400")
    profile = watch.stop().profile

    assert ":~upload " in perf_map.read_text() and ":*upload " in perf_map.read_text()
    for leak, size, line in (("upload", 1208, 2), ("thumbnail", 1216, 3)):
        stack = only_stack(profile, size, "BackingStore::Allocate")
        assert stack["complete"] and stack["live_blocks"] == 200
        own = lines_in(stack, str(script))
        assert own == [(leak, line), ("handle", 4), ("serve", 6), ("(anonymous)", 8)]
