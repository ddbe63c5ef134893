"""A real run, replayed as if it had kept to a schedule, so that no verdict depends on the clock."""

import contextlib
import math
import re
import sqlite3
import struct
import time
from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.lab import Lab, Result, Watch
from harness.process import Word
from harness.saved import report
from harness.workload import Workload

LOG_NAME = "recorded.syscap"
CAPTURE_NAME = "recorded.hw"
FILE_HEADER_BYTES = 256
FRAME = struct.Struct("<HhiqI4x")  # length, cpu, pid, time, type
METADATA_ID_BYTES = 40
# Memory is read by the test, after each step. Resident pages were read by the real clock.
LEFT_OUT = (b"heapwatch.memory", b"heapwatch.resident")
LOOK = b"heapwatch.look"
OF_A_COUNT = (b"heapwatch.kind", b"heapwatch.share", LOOK)
PAUSE = b"heapwatch.pause"
BURST_SHARE_OF_STEP = 1e-4
# By the wall clock, which is the only one that a capture has.
LATEST_LOOK_NS = """SELECT max(time_ns) + (SELECT min(wall_time_ns - duration_ns)
    FROM processes JOIN snapshots ON id = snapshot) FROM looks"""


def metadata_id(frame: bytes) -> bytes:
    return frame[FRAME.size : FRAME.size + METADATA_ID_BYTES].partition(b"\0")[0]


def time_of(frame: bytes) -> int:
    return int(FRAME.unpack_from(frame)[3])


def at_time(frame: bytes, time_ns: int) -> bytes:
    length, cpu, pid, _, kind = FRAME.unpack_from(frame)
    return FRAME.pack(length, cpu, pid, time_ns, kind) + frame[FRAME.size :]


def words_of(frame: bytes) -> list[bytes]:
    """Of a metadata frame. The first is its program's number."""
    return frame[FRAME.size + METADATA_ID_BYTES :].partition(b"\0")[0].split()


def fact(like: bytes, name: bytes, *words: bytes) -> bytes:
    """A metadata frame with the program and the time of another."""
    text = b" ".join((words_of(like)[0], *words)) + b"\0"
    body = name.ljust(METADATA_ID_BYTES, b"\0") + text + bytes(-len(text) % 8)
    _, *rest = FRAME.unpack_from(like)
    return FRAME.pack(FRAME.size + len(body), *rest) + body


def memory_frame(program: bytes, status: str) -> bytes:
    kib = {name: int(value) for name, value in re.findall(r"(\w+):\s*(\d+) kB", status)}
    figures = (b"%d" % (1024 * kib[name]) for name in ("VmRSS", "RssAnon"))
    return fact(program, b"heapwatch.memory", *figures)


def wait_for_look(watch: Watch, capture: Path, after_wall_ns: int) -> None:
    """Until one that began after that time is done."""
    # The views are there once the file has a snapshot, which comes before the first brief.
    watch.process.wait_for_stdout(r"^\[\d")
    with contextlib.closing(sqlite3.connect(f"file:{capture}?mode=ro", 60, uri=True)) as database:
        watch.process.wait_for(
            lambda: (database.execute(LATEST_LOOK_NS).fetchall()[0][0] or 0) > after_wall_ns,
            "a look",
        )


@dataclass
class Rest:
    """The time before the first step, or after any."""

    began_ns: int
    status: str | None = None  # the target's
    look_by_ns: float = 0  # a look that began in the rest, and before this, saw the target idle


class Recording:
    """An event log, and when its target rested."""

    @classmethod
    def of_steps(
        cls,
        lab: Lab,
        target: Workload,
        steps: Sequence[str],
        *options: Word,
        steps_per_look: int = 0,
    ) -> "Recording":
        """Only with `steps_per_look` does it have looks, from before the first step on."""
        pace = ("100ms", "-o", CAPTURE_NAME) if steps_per_look else ("1h",)
        watch = lab.attach(target.pid, "--interval", *pace, "-o", LOG_NAME, *options)
        rests = []
        for number, step in enumerate((None, *steps)):
            if step:
                target.step(step)
            rest = Rest(time.monotonic_ns(), Path(f"/proc/{target.pid}/status").read_text())
            rests.append(rest)
            if steps_per_look and number == len(steps):
                rest.look_by_ns = math.inf  # the end of a run brings one
            elif steps_per_look and number % steps_per_look == 0:
                wait_for_look(watch, lab.dir / CAPTURE_NAME, time.time_ns() if step else 0)
                rest.look_by_ns = time.monotonic_ns()
        watch.stop().profile.assert_nothing_lost()
        return cls(lab, rests)

    @classmethod
    def of_command(cls, lab: Lab, program: Path) -> "Recording":
        """Its whole run is one step, with no readings of memory."""
        before = Rest(time.monotonic_ns())
        lab.launch([program], "--interval", "1h", "-o", LOG_NAME).profile.assert_nothing_lost()
        return cls(lab, [before, Rest(time.monotonic_ns())])

    def __init__(self, lab: Lab, rests: list[Rest]) -> None:
        self.lab, self._rests = lab, rests
        data = (lab.dir / LOG_NAME).read_bytes()
        self._header, self._frames, at = data[:FILE_HEADER_BYTES], [], FILE_HEADER_BYTES
        while at < len(data):
            length = FRAME.unpack_from(data, at)[0]
            self._frames.append(data[at : at + length])
            at += length

    def _count_in(self, rest: Rest, rows: list[bytes]) -> list[bytes]:
        """The frames of its first look; a later one may have run on into the next step.

        Nothing changed while it read, so it is made to take no time.
        """
        from_ns = 0 if rest is self._rests[0] else rest.began_ns
        rows = [row for row in rows if from_ns <= time_of(row) < rest.look_by_ns]
        return [
            fact(row, LOOK, *words_of(row)[1:3], b"0") if metadata_id(row) == LOOK else row
            for row in rows
            if time_of(row) == time_of(rows[0])
        ]

    def _scheduled(self, seconds: float, pause_seconds: float, busy_share: float) -> list[bytes]:
        first, *frames, last = self._frames
        [program] = [frame for frame in frames if metadata_id(frame) == b"heapwatch.program"]
        rows = [frame for frame in frames if metadata_id(frame) in OF_A_COUNT]
        times_ns = [rest.began_ns for rest in self._rests]
        steps: list[list[bytes]] = [[] for _ in range(len(times_ns) + 1)]
        for frame in sorted(frames, key=time_of):
            if metadata_id(frame) == PAUSE:
                frame = fact(frame, PAUSE, b"%d" % (pause_seconds * 1e9))
            if metadata_id(frame) not in LEFT_OUT + OF_A_COUNT:
                steps[bisect(times_ns, time_of(frame))].append(frame)

        start_ns, step_ns = times_ns[0], seconds * 1e9 / (len(times_ns) - 1)
        out = [at_time(first, start_ns)]
        for number, (step, rest) in enumerate(zip(steps, self._rests)):
            if rest.status:
                step.append(memory_frame(program, rest.status))
            for rank, frame in enumerate(step, 1):
                steps_done = max(number - busy_share * (1 - rank / len(step)), 0)
                out.append(at_time(frame, start_ns + int(steps_done * step_ns)))
            rested_ns = start_ns + int(number * step_ns)
            out += [at_time(row, rested_ns) for row in self._count_in(rest, rows)]
        end_ns = start_ns + int((seconds + pause_seconds) * 1e9)
        return out + [at_time(frame, end_ns) for frame in (*steps[-1], last)]

    def replay(
        self,
        seconds: float,
        *options: Word,
        in_bursts: bool = False,
        pause_seconds: float = 0,
        edit: Callable[[bytes], bytes] = lambda frame: frame,
    ) -> Result:
        """Each step takes an equal share of the time, and its events are spread evenly over it.

        With `in_bursts` they come together at its end, as in a program that mostly sleeps. A leak
        scan at the end takes `pause_seconds` more. Each frame goes through `edit`.
        """
        frames = self._scheduled(seconds, pause_seconds, BURST_SHARE_OF_STEP if in_bursts else 1)
        log = self.lab.dir / "scheduled.syscap"
        log.write_bytes(self._header + b"".join(map(edit, frames)))
        return report(self.lab, log, *options)
