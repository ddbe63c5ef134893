"""A real run, replayed as if it had kept to a schedule, so that no verdict depends on the clock."""

import re
import struct
import time
from bisect import bisect
from collections.abc import Sequence
from pathlib import Path

from harness.lab import Lab, Result
from harness.machine import HEAPWATCH
from harness.workload import Workload

LOG_NAME = "recorded.syscap"
FILE_HEADER_BYTES = 256
FRAME = struct.Struct("<HhiqI4x")  # length, cpu, pid, time, type
METADATA_ID_BYTES = 40
# Memory is read by the test, after each step. Resident pages were read by the real clock.
LEFT_OUT = (b"heapwatch.memory", b"heapwatch.resident")


def metadata_id(frame: bytes) -> bytes:
    return frame[FRAME.size : FRAME.size + METADATA_ID_BYTES].partition(b"\0")[0]


def time_of(frame: bytes) -> int:
    return int(FRAME.unpack_from(frame)[3])


def at_time(frame: bytes, time_ns: int) -> bytes:
    length, cpu, pid, _, kind = FRAME.unpack_from(frame)
    return FRAME.pack(length, cpu, pid, time_ns, kind) + frame[FRAME.size :]


def memory_frame(program: bytes, status: str) -> bytes:
    """`program` is the frame that begins it, whose text starts with its number."""
    number = program[FRAME.size + METADATA_ID_BYTES :].split()[0]
    kib = {name: int(value) for name, value in re.findall(r"(\w+):\s*(\d+) kB", status)}
    text = b"%s %d %d\0" % (number, 1024 * kib["VmRSS"], 1024 * kib["RssAnon"])
    body = b"heapwatch.memory".ljust(METADATA_ID_BYTES, b"\0") + text + bytes(-len(text) % 8)
    _, cpu, pid, _, kind = FRAME.unpack_from(program)
    return FRAME.pack(FRAME.size + len(body), cpu, pid, 0, kind) + body


class Recording:
    """An event log, with the times and the target's status before its first step and after each."""

    @classmethod
    def of_steps(cls, lab: Lab, target: Workload, steps: Sequence[str]) -> "Recording":
        watch = lab.attach(target.pid, "--interval", "1h", "-o", LOG_NAME)
        times_ns, statuses = [], []
        for step in (None, *steps):
            if step:
                target.step(step)
            statuses.append(Path(f"/proc/{target.pid}/status").read_text())
            times_ns.append(time.monotonic_ns())
        watch.stop().profile.assert_nothing_lost()
        return cls(lab, times_ns, statuses)

    @classmethod
    def of_command(cls, lab: Lab, program: Path) -> "Recording":
        """Its whole run is one step, with no readings of memory."""
        began_ns = time.monotonic_ns()
        lab.launch([program], "--interval", "1h", "-o", LOG_NAME).profile.assert_nothing_lost()
        return cls(lab, [began_ns, time.monotonic_ns()], [])

    def __init__(self, lab: Lab, times_ns: list[int], statuses: list[str]) -> None:
        self.lab, self._times_ns, self._statuses = lab, times_ns, statuses
        data = (lab.dir / LOG_NAME).read_bytes()
        self._header, self._frames, at = data[:FILE_HEADER_BYTES], [], FILE_HEADER_BYTES
        while at < len(data):
            length = FRAME.unpack_from(data, at)[0]
            self._frames.append(data[at : at + length])
            at += length

    def replay(self, seconds: float) -> Result:
        """Each step takes an equal share of the time, and its events are spread evenly over it."""
        frames = [frame for frame in self._frames if metadata_id(frame) not in LEFT_OUT]
        [program] = [frame for frame in frames if metadata_id(frame) == b"heapwatch.program"]
        steps: list[list[bytes]] = [[] for _ in range(len(self._times_ns) + 1)]
        for frame in sorted(frames[1:-1], key=time_of):
            steps[bisect(self._times_ns, time_of(frame))].append(frame)
        for step, status in zip(steps, self._statuses):
            step.append(memory_frame(program, status))

        start_ns, step_ns = self._times_ns[0], seconds * 1e9 / (len(steps) - 2)
        end_ns = start_ns + int(seconds * 1e9)
        before, *during, after = steps
        out = [at_time(frame, start_ns) for frame in (frames[0], *before)]
        for number, step in enumerate(during):
            for rank, frame in enumerate(step, 1):
                out.append(at_time(frame, start_ns + int((number + rank / len(step)) * step_ns)))
        out += [at_time(frame, end_ns) for frame in (*after, frames[-1])]

        log, json_path = (self.lab.dir / f"{seconds}s.{end}" for end in ("syscap", "json"))
        log.write_bytes(self._header + b"".join(out))
        report = self.lab.run(HEAPWATCH, "report", log, "-o", json_path)
        assert report.wait() == 0, report.stderr
        return Result(0, report.stdout, report.stderr, json_path)
