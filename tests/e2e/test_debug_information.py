"""Debug information is read, or else a notice says why not."""

import subprocess
from pathlib import Path

import pytest

from harness import Lab, workload_path


def test_libdw_0_189_and_later_give_lines_and_inlined_frames(lab: Lab) -> None:
    target = lab.workload("blocks")
    watch = lab.attach(target.pid, env={"LD_PRELOAD": str(workload_path("libnewer_libdw.so"))})
    target.step("keep 1 48")
    result = watch.stop()

    frames = result.profile.stack("keep")["frames"]
    assert frames[0]["file"].endswith("blocks.c") and frames[0]["line"] > 0
    assert any(frame["inlined"] for frame in frames)
    assert "frames in" not in result.stderr


def test_zstd_sections_give_lines_and_inlined_frames(lab: Lab) -> None:
    program = copy_with(lab, "--compress-debug-sections=zstd")
    result = lab.launch([program, "keep 1 48"])

    frames = result.profile.stack("keep")["frames"]
    assert frames[0]["file"].endswith("blocks.c") and frames[0]["line"] > 0
    assert any(frame["inlined"] for frame in frames)
    assert "frames in" not in result.stderr


def copy_with(lab: Lab, *options: str) -> Path:
    program = lab.dir / "blocks"
    subprocess.run(["objcopy", *options, workload_path("blocks"), program], check=True, cwd=lab.dir)
    return program


@pytest.mark.parametrize(
    "options, cause",
    [
        ("--update-section .debug_info=noise", "DWARF is damaged"),
        ("--update-section .debug_abbrev=noise", "DWARF is damaged"),
        ("--update-section .debug_line=noise", "DWARF is damaged"),
        ("--strip-debug --add-section .zdebug_info=packed", ".debug_info is damaged"),
        ("--strip-debug --add-section .gnu_debugdata=noise", "MiniDebugInfo is damaged"),
        ("--add-section .gnu_debugaltlink=link", ".gnu_debugaltlink names was not found"),
    ],
)
def test_what_cannot_be_read_gets_one_notice(lab: Lab, options: str, cause: str) -> None:
    (lab.dir / "noise").write_bytes(b"\xfe" * 64)
    (lab.dir / "packed").write_bytes(b"ZLIB" + (100).to_bytes(8, "big") + b"\xfe" * 64)
    (lab.dir / "link").write_bytes(b"absent.debug\0" + b"\xab" * 20)
    program = copy_with(lab, *options.split())
    result = lab.launch([program, "keep 1 48", "keep_more 1 48"])

    [notice] = [line for line in result.stderr.splitlines() if "frames in" in line]
    assert str(program) in notice and cause in notice
    assert result.profile.usage("keep")["live_bytes"] == 48
