"""What has been written into a process's code, found by comparing it with the mapped files."""

from pathlib import Path

from harness.process import wait_until

PAGE = 4096


def live_thread(pid: int) -> int:
    """Once the main thread has left, only the others show the process's memory."""
    tids = sorted(int(task.name) for task in Path(f"/proc/{pid}/task").iterdir())
    # Once ids have wrapped around, a thread that is about to end can have the lowest.
    return next(tid for tid in (pid, *tids) if Path(f"/proc/{tid}/maps").read_text())


def changed_code(pid: int) -> dict[str, int]:
    """The process's byte, by "file+offset", wherever it is not the file's."""
    proc = Path(f"/proc/{live_thread(pid)}")
    changes = {}
    for line in (proc / "maps").read_text().splitlines():
        span, access, offset_text, _, _, *name = line.split(maxsplit=5)
        if "x" not in access or not name or not name[0].startswith("/"):
            continue
        start, end = (int(address, 16) for address in span.split("-"))
        offset = int(offset_text, 16)
        with open(proc / f"map_files/{start:x}-{end:x}", "rb") as file:
            file.seek(offset)
            on_disk = file.read(end - start)
        with open(proc / "mem", "rb") as memory:
            memory.seek(start)
            mapped = memory.read(len(on_disk))
        for page in range(0, len(on_disk), PAGE):
            if mapped[page : page + PAGE] != on_disk[page : page + PAGE]:
                for at in range(page, min(page + PAGE, len(on_disk))):
                    if mapped[at] != on_disk[at]:
                        changes[f"{name[0]}+{offset + at:#x}"] = mapped[at]
    return changes


def wait_until_unprobed(pid: int, seconds: float = 10) -> None:
    wait_until(lambda: not changed_code(pid), f"the breakpoints to leave {pid}", seconds)
