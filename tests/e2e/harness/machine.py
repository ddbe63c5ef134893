"""Where the build is, and what the running kernel has."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("HEAPWATCH_BUILD", ROOT / "build"))
HEAPWATCH = BUILD / "heapwatch"


def workload_path(name: str) -> Path:
    path = (BUILD / "workloads").resolve() / name
    assert path.exists(), f"{path} is missing; run `make workloads`"
    return path


def kernel_link_kinds() -> list[str]:
    """Asks the kernel's own type information, so that a fault in heapwatch cannot hide a kind."""
    btf = Path("/sys/kernel/btf/vmlinux")
    names = btf.read_bytes() if btf.exists() else b""
    return ["perf", "multi"] if b"\0BPF_TRACE_UPROBE_MULTI\0" in names else ["perf"]
