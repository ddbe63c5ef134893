"""Event logs keep the names that a replay could find in no file."""

import shutil
from pathlib import Path

import pytest

from harness import Json, Lab, Profile, workload_path
from harness.pythons import DEBIAN12
from harness.saved import report

LOG = "run.syscap"
LOGGED = ("-o", LOG, "--no-inspect", "--no-touches")
# More lines than one of Sysprof's jitmap frames holds, in a file with an awkward name.
PYTHON_SCRIPT = """
import sys
kept = []
lines = "def fill():\\n" + "    kept.append(bytes(100000))\\n" * 600
exec(compile(lines, "/app/caf\\u00e9\\t\\\\.py", "exec"))
print("ready", flush=True)
for _ in sys.stdin:
    fill()
    print("filled", flush=True)
"""


def named_stacks(profile: Profile) -> list[Json]:
    def place(frame: Json) -> Json:
        return {key: value for key, value in frame.items() if key != "offset"}

    return sorted(
        (
            {"frames": [place(frame) for frame in stack["frames"]], "bytes": stack["live_bytes"]}
            for stack in profile["stacks"]
        ),
        key=repr,
    )


def titles_in_sysprof(lab: Lab) -> set[str]:
    """Of the frames in backtraces, as Sysprof's own reader finds them."""
    reader = lab.run(workload_path("read_syscap"), LOG)
    assert reader.wait() == 0
    rows = [line.split(" ", 2) for line in reader.stdout.splitlines()]
    titles = {row[1]: row[2] for row in rows if row[0] == "name"}
    return {titles[row[1]] for row in rows if row[0] == "uses"}


def test_python_frames_are_replayed_and_named_for_sysprof(lab: Lab) -> None:
    target = lab.spawn(*DEBIAN12.argv("-c", PYTHON_SCRIPT))
    target.wait_for_stdout("ready")
    watch = lab.attach(target.pid, *LOGGED, "--min-size", "100000")
    target.send("")
    target.wait_for_stdout("filled")
    live = watch.stop().profile

    assert len(live["stacks"]) == 600
    assert named_stacks(report(lab, LOG).profile) == named_stacks(live)
    copy = shutil.copy(lab.dir / LOG, lab.dir / "copy.syscap")
    assert len(report(lab, LOG, copy, "--merge").profile["stacks"]) == 600
    expected = {f"fill (/app/café\t\\.py:{line})" for line in range(2, 602)}
    assert titles_in_sysprof(lab) == expected | {"<module> (<string>:8)"}


@pytest.mark.parametrize("late", [False, True], ids=["named at once", "named later"])
def test_jit_names_are_replayed(lab: Lab, late: bool) -> None:
    target = lab.workload("changing_code")
    lab.callback(Path(f"/tmp/perf-{target.pid}.map").unlink, missing_ok=True)
    watch = lab.attach(target.pid, *LOGGED, "-i", "50ms")
    target.step("compile", *([] if late else ["announce"]), "run_jit 30 10")
    if late:
        watch.process.wait_for(lambda: "[jit]" in watch.process.stdout, "an unnamed frame")
        target.step("announce")
    watch.process.wait_for(lambda: "jit one" in watch.process.stdout, "the name")
    live = watch.stop().profile

    replayed = report(lab, LOG).profile
    assert replayed.stack("jit one")["frames"] == live.stack("jit one")["frames"]
    assert replayed.stack("jit one")["live_bytes"] == 300
    assert titles_in_sysprof(lab) == (set() if late else {"jit one"})
