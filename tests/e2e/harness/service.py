"""A `heapwatch daemon` of a test's own, which matches only programs that were copied for it."""

import http.client
import json
import re
import shutil
import signal
import socket
from pathlib import Path
from typing import Any

from harness.lab import Lab
from harness.machine import HEAPWATCH, workload_path
from harness.process import PATIENCE_SECONDS, Process, Word
from harness.report import Json, Profile
from harness.workload import Workload


def private_copy(lab: Lab, program: Path, name: str) -> Path:
    """So that `exe =` can match nothing else on the machine."""
    copy = lab.dir / "bin" / name
    if not copy.exists():
        copy.parent.mkdir(exist_ok=True)
        shutil.copy(program, copy)
    return copy


def start_target(lab: Lab, name: str = "app", workload: str = "blocks") -> Workload:
    return Workload(lab.spawn(private_copy(lab, workload_path(workload), name)))


def watch_section(lab: Lab, name: str = "app", **keys: Word) -> str:
    """Matches the copies whose names start with `name`. It is exact unless told otherwise."""
    keys = {"exe": f"{lab.dir}/bin/{name}*", "mode": "exact", "budget": "none"} | keys
    return section(f"watch {name}", keys)


def section(title: str, keys: dict[str, Word]) -> str:
    return f"[{title}]\n" + "".join(f"{key} = {value}\n" for key, value in keys.items())


def unused_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class Service:
    """Returns once it is ready. `keys` are those of [daemon]."""

    def __init__(
        self,
        lab: Lab,
        *watches: str,
        program: Path = HEAPWATCH,
        env: dict[str, str] | None = None,
        **keys: Word,
    ) -> None:
        self.lab = lab
        self.program = program
        self.state = lab.dir / "state"
        self.socket = lab.dir / "control.sock"
        self.config = lab.dir / "heapwatch.conf"
        self.configure(*watches, **keys)
        self.process = lab.spawn(program, "daemon", "-c", self.config, env=env)
        self.process.wait_for_stderr("^heapwatch: ready")

    def configure(self, *watches: str, **keys: Word) -> None:
        own: dict[str, Word] = {"state_dir": self.state, "socket": self.socket, "interval": "200ms"}
        self.config.write_text(section("daemon", own | keys) + "".join(watches))

    def reload(self) -> str:
        """Gives what it said meanwhile."""
        before = len(self.process.stderr)
        self.process.signal(signal.SIGHUP)
        self.process.wait_for(
            lambda: re.search("reloaded|stays in force", self.process.stderr[before:]), "a reload"
        )
        return self.process.stderr[before:]

    def stop(self) -> None:
        self.process.signal(signal.SIGTERM)
        assert self.process.wait() == 0

    def ask(self, *words: Word, **spawn: Any) -> Process:
        return self.lab.run(self.program, *words, "--socket", self.socket, **spawn)

    def ask_json(self, *words: Word) -> Json:
        asked = self.ask(*words, "-f", "json")
        assert asked.wait() == 0, asked.stderr
        self.lab.processes.remove(asked)  # a failure would print every poll
        answer: Json = json.loads(asked.stdout)
        return answer

    def states(self) -> dict[int, str]:
        return {row["pid"]: row["state"] for row in self.ask_json("status")["processes"]}

    def wait_for_state(self, state: str, *pids: int) -> None:
        wanted = dict.fromkeys(pids, state).items()
        self.process.wait_for(lambda: wanted <= self.states().items(), f"{pids} to be {state}")

    def profile(self, pid: int) -> Profile:
        [process] = self.ask_json("snapshot", "-p", pid)["processes"]
        return Profile(process)

    def wait_for_report(self, pid: int, how: str = "") -> Path:
        """Of a profile that ended in this way."""
        return Path(self.process.wait_for_stderr(rf"\({pid}\) {how}.*; report: (.*)")[1])

    def saved(self, capture: Path) -> Profile:
        report = self.lab.run(HEAPWATCH, "report", capture, "-f", "json")
        assert report.wait() == 0, report.stderr
        [process] = json.loads(report.stdout)["processes"]
        return Profile(process)

    @property
    def port(self) -> int:
        return int(re.findall(r"serving http://127.0.0.1:(\d+)/", self.process.stderr)[-1])

    def get(self, path: str, method: str = "GET") -> tuple[int, bytes]:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_SECONDS)
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read()

    def metrics(self) -> dict[str, float]:
        lines = self.get("/metrics")[1].decode().splitlines()
        pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {series.removeprefix("heapwatch_"): float(value) for series, value in pairs}

    def descriptors(self) -> int:
        return len(list(Path(f"/proc/{self.process.pid}/fd").iterdir()))

    def anonymous_bytes(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * sum(map(int, re.findall(r"(?:RssAnon|VmSwap):\s*(\d+)", status)))
