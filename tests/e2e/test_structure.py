"""The check of the code's structure refuses each thing that it is there for."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[2] / "scripts" / "check_layers.py"
SOUND = {
    "src/proc/one.h": "struct one { int n; };",
    "src/memory/two.h": '#include "proc/one.h"',
    "src/arch/x86_64/machine/three.h": "#define MACHINE EM_X86_64",
    "src/proc/one.c": "int one(void) { return 1; }",
    "src/proc/four.c": "int one(void); int four(void) { return one(); } /* not rsp */",
}


def complaints(root: Path, files: dict[str, str]) -> str:
    for name, text in files.items():
        for folder in (root, root / "obj"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
        if name.endswith(".c"):
            subprocess.run(["cc", "-c", name, "-o", f"obj/{name[:-1]}o"], cwd=root, check=True)
    command = [sys.executable, str(CHECK), "x86_64", "obj"]
    result = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert bool(result.returncode) == bool(result.stderr)
    return result.stderr


@pytest.mark.unprivileged
def test_a_sound_tree_passes(tmp_path: Path) -> None:
    assert complaints(tmp_path, SOUND) == ""


@pytest.mark.unprivileged
@pytest.mark.parametrize(
    "name, text, complaint",
    [
        ("src/proc/up.h", '#include "memory/two.h"', "proc may not use memory"),
        ("src/new/file.h", "", "add new to the table"),
        ("src/proc/one.h", '#include "proc/four.h"', "a circle"),
        ("src/proc/one.c", "int four(void); int one(void) { return four(); }", "a circle"),
        ("src/proc/five.h", "#define SP regs.rsp", "only a file under arch/ may have rsp"),
        ("bpf/six.h", "struct one { long n; };", "struct one has more than one meaning"),
    ],
)
def test_a_fault_is_named(tmp_path: Path, name: str, text: str, complaint: str) -> None:
    assert complaint in complaints(tmp_path, SOUND | {name: text})
