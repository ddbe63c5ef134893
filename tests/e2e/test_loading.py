"""What a start loads into the kernel."""

import contextlib
import re
import resource
from pathlib import Path

from harness import Lab, Watch


def program_tags(watch: Watch) -> list[str]:
    """The kernel's hash of each program's instructions, which hold the offsets of its fields."""
    tags = []
    for path in Path(f"/proc/{watch.process.pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            tags += re.findall(r"\nprog_type:.*?\nprog_tag:\s*(\w+)", path.read_text(), re.S)
    return sorted(tags)


def limit_file_size() -> None:
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 30, 1 << 30))


def test_a_few_of_the_kernels_types_give_the_same_programs_as_all(lab: Lab) -> None:
    """Under a limit on the size of files, heapwatch writes no selection of them."""
    target = lab.workload("blocks")
    from_few = program_tags(lab.attach(target.pid, "--no-inspect"))
    from_all = program_tags(lab.attach(target.pid, "--no-inspect", preexec_fn=limit_file_size))
    assert len(from_few) >= 7
    assert from_few == from_all
