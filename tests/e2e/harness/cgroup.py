"""Control groups of a test's own, below those that the test runs in."""

import os
from pathlib import Path

from harness.lab import Lab
from harness.process import wait_until

CGROUPS = Path("/sys/fs/cgroup")


def own_group(controller: str) -> Path | None:
    """This process's group in a version 1 hierarchy, or with "" in the version 2 one."""
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers == controller:
            mount = CGROUPS / (controller or "unified")
            return (mount if mount.exists() else CGROUPS) / path.lstrip("/")
    return None


class Cgroup:
    """Make it before the processes that join it, so that they have ended when it is removed."""

    def __init__(self, lab: Lab, path: Path) -> None:
        self.path = path
        path.mkdir()
        lab.callback(self._remove)

    @classmethod
    def unified(cls, lab: Lab) -> "Cgroup":
        parent = own_group("")
        assert parent, "cgroup v2 is not mounted"
        return cls(lab, parent / lab.dir.name)

    @classmethod
    def with_memory_limit(cls, lab: Lab, limit_bytes: int) -> "Cgroup":
        if parent := own_group("memory"):
            group = cls(lab, parent / lab.dir.name)
            (group.path / "memory.swappiness").write_text("0")
        else:
            # Only the root may both hold processes and hand a controller down.
            (CGROUPS / "cgroup.subtree_control").write_text("+memory")
            group = cls(lab, CGROUPS / lab.dir.name)
            (group.path / "memory.swap.max").write_text("0")
        group.set_memory_limit(limit_bytes)
        return group

    def set_memory_limit(self, limit_bytes: int) -> None:
        name = "memory.limit_in_bytes" if own_group("memory") else "memory.max"
        (self.path / name).write_text(str(limit_bytes))

    def add(self, pid: int) -> None:
        (self.path / "cgroup.procs").write_text(str(pid))

    def _remove(self) -> None:
        wait_until(lambda: not (self.path / "cgroup.procs").read_text(), "an empty cgroup")
        os.rmdir(self.path)
