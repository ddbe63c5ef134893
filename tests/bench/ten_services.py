"""Five programs that grow and five that are level, and what the service makes of them."""

import itertools
import random
import re
import shutil
import signal
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from figures import number, print_table
from harness import BUILD, Lab
from harness.report import Json
from harness.service import Service, section
from service import MB, cpu_seconds

POSTGRES = Path("/usr/lib/postgresql/15/bin")
NOBODY = 65534
HEAD_START_SECONDS = 45
POLL_SECONDS = 5


def repeat(lab: Lab, per_second: int, step: Callable[[int], object]) -> None:
    """On a thread, and by the clock, so that a busy machine does not bend the curves."""
    ended = threading.Event()

    def run() -> None:
        began = time.monotonic()
        for count in itertools.count():
            if ended.wait(began + count / per_second - time.monotonic()):
                return
            step(count)

    thread = threading.Thread(target=run)
    thread.start()
    lab.callback(thread.join)
    lab.callback(ended.set)


def redis(lab: Lab, name: str, *options: str) -> tuple[int, Callable[[list[str]], None]]:
    path = lab.dir / f"{name}.sock"
    server = lab.spawn("redis-server", "--port", 0, "--unixsocket", path, "--save", "", *options)
    server.wait_for_stdout("(?i)ready to accept connections")
    client = lab.enter_context(socket.socket(socket.AF_UNIX))
    client.connect(str(path))
    client.sendall(b"client reply off\r\n")
    return server.pid, lambda lines: client.sendall("\r\n".join([*lines, ""]).encode())


def redis_backlog(lab: Lab) -> int:
    pid, send = redis(lab, "backlog")
    push = "rpush jobs " + "j" * 1000
    send([push] * 20_000)
    repeat(lab, 10, lambda _: send([push] * 10 + ["lpop jobs"] * 9))
    return pid


def redis_cache(lab: Lab) -> int:
    pid, send = redis(lab, "cache", "--maxmemory", "20mb", "--maxmemory-policy", "allkeys-lru")
    dice = random.Random(1)

    def put(count: int) -> None:
        send([f"set {dice.getrandbits(48)} {'v' * dice.randint(200, 2000)}" for _ in range(count)])

    put(60_000)
    repeat(lab, 10, lambda _: put(10))
    return pid


def postgres(lab: Lab, prepares: bool) -> int:
    """A backend of the lab's one server."""
    folder = lab.dir / "postgres"
    if not folder.exists():
        folder.mkdir()
        shutil.chown(folder, NOBODY)
        nobody: dict[str, Any] = {"user": NOBODY, "group": NOBODY, "extra_groups": [], "cwd": folder}
        assert lab.run(POSTGRES / "initdb", "--no-sync", "-U", "bench", "data", **nobody).wait() == 0
        server = lab.spawn(POSTGRES / "postgres", "-D", "data", "-k", folder, "-h", "", **nobody)
        # Its children leave its process group, and only it removes its shared memory.
        lab.callback(server.wait)
        lab.callback(server.signal, signal.SIGQUIT)
        server.wait_for_stderr("ready to accept connections")

    client = lab.spawn(POSTGRES / "psql", "-h", folder, "-U", "bench", "-qAt", "postgres")
    table = f"orders{client.pid}"
    client.send(f"create table {table} as select n, n % 97 buyer from generate_series(1, 5000) n;")
    client.send(f"create index on {table} (n); analyze {table}; select 'backend', pg_backend_pid();")
    backend = int(client.wait_for_stdout(r"backend\|(\d+)\n")[1])

    def query(count: int) -> None:
        select = f"select buyer, count(*) from {table} where n < {count % 500} group by 1 limit 1;"
        is_new = prepares and count % 10 == 0
        client.send(f"prepare q{count} as {select} execute q{count};" if is_new else select)

    repeat(lab, 10, query)
    return backend


def own(*argv: object) -> Callable[[Lab], int]:
    def start(lab: Lab) -> int:
        process = lab.spawn(*map(str, argv))
        process.wait_for_stdout("^ready")
        return process.pid

    return start


@dataclass
class Program:
    title: str
    start: Callable[[Lab], int]
    culprit: str | None = None  # a pattern for the stack that grows
    pid: int = 0
    status_right_at: float | None = None  # and ever since
    journal_right_at: float | None = None
    wrong_polls: int = 0

    def is_status_right(self, answer: Json) -> bool:
        if not self.culprit:
            return bool(answer["verdict"] == "level")
        return any(re.search(self.culprit, cause["place"]) for cause in answer["causes"][:1])

    def entries(self, journal: str) -> list[str]:
        return re.findall(rf"\({self.pid}\) (is (?:no longer (?:known to )?)?grow.*)", journal)

    def is_journal_right(self, journal: str) -> bool:
        """A level program must never have been announced, nor a culprit withdrawn."""
        if not self.culprit:
            return not self.entries(journal)
        named = [entry for entry in self.entries(journal) if re.search(self.culprit, entry)]
        return bool(named) and not any("no longer" in entry for entry in named)

    def observe(self, seconds: float, answer: Json | None, journal: str) -> None:
        is_right = answer is not None and self.is_status_right(answer)
        self.status_right_at = (self.status_right_at or seconds) if is_right else None
        is_right = self.is_journal_right(journal)
        self.journal_right_at = (self.journal_right_at or seconds) if is_right else None
        if answer:
            self.wrong_polls += answer["verdict"] == ("level" if self.culprit else "growing")

    @property
    def is_right(self) -> bool:
        return bool(self.status_right_at and self.journal_right_at)

    def row(self, answer: Json | None, looks: int) -> list[object]:
        def since(seconds: float | None) -> str:
            return f"{seconds:.0f} s" if seconds else "-"

        return [
            self.title,
            "growing" if self.culprit else "level",
            looks,
            answer["verdict"] if answer else "-",
            since(self.status_right_at),
            f"{self.wrong_polls * POLL_SECONDS} s",
            since(self.journal_right_at) if self.culprit else "-" if self.journal_right_at else "warned",
            "right" if self.is_right else "WRONG",
        ]


def ten_programs() -> list[Program]:
    built, sources = BUILD / "bench", Path(__file__).resolve().parent / "services"
    return [
        Program("Redis, a list with a backlog", redis_backlog, "quicklist|lpInsert|[pP]ush"),
        Program("PostgreSQL, prepared statements", partial(postgres, prepares=True), "Prepare|CachedPlan|ExecuteQuery|ProcessUtility|PortalRun"),
        Program("Rust, a channel with a backlog", own(built / "channel", 90), "submit_job"),
        Program("C++, an audit trail beside a cache", own(built / "orders", "audit"), "record_audit"),
        Program("C, shared memory never unmapped", own(built / "shared_frames"), "share_frame"),
        Program("Redis, a full cache", redis_cache),
        Program("PostgreSQL, steady queries", partial(postgres, prepares=False)),
        Program("Rust, a channel that keeps up", own(built / "channel", 100)),
        Program("C++, a full cache", own(built / "orders")),
        Program("Node, a sawtooth of buffers", own("node", sources / "thumbnails.js")),
    ]


def looks_at(service: Service, pid: int) -> int:
    contents = service.profile(pid)["contents"]
    return int(contents["looks"]) if contents else 0


def service_verdicts(minutes: int) -> None:
    """The service's verdicts on ten programs, with default settings (--rounds is minutes)"""
    programs = ten_programs()
    with Lab() as lab:
        for program in programs:
            program.pid = program.start(lab)
        time.sleep(HEAD_START_SECONDS)

        watches = [section(f"watch w{n}", {"pid": each.pid}) for n, each in enumerate(programs)]
        began = time.monotonic()
        service = Service(lab, *watches, interval="10s")  # the harness has a shorter one
        for due in range(POLL_SECONDS, 60 * minutes + 1, POLL_SECONDS):
            time.sleep(max(began + due - time.monotonic(), 0))
            answers = {row["pid"]: row["answer"] for row in service.ask_json("status")["processes"]}
            for program in programs:
                program.observe(time.monotonic() - began, answers[program.pid], service.process.stderr)
        share = cpu_seconds(service.process.pid) / (time.monotonic() - began)

        print_table(
            ["Program", "Truth", "Looks", "Status", "Right since", "Wrong for", "In the journal", "At the end"],
            [program.row(answers[program.pid], looks_at(service, program.pid)) for program in programs],
        )
        print(
            f"{sum(program.is_right for program in programs)} of {len(programs)} are right after "
            f"{minutes} minutes. The service took {number(100 * share)}% of a core, its start and "
            f"these polls included, and {number(service.anonymous_bytes() / MB)} MB.\n"
        )
        entries = [f"{each.title}: {entry}\n" for each in programs for entry in each.entries(service.process.stderr)]
        print(f"```text\n{service.ask('status').stdout}\n{''.join(entries)}```\n")
