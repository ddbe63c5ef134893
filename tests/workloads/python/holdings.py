"""Keeps known numbers of objects in known places. Each line of input is a function and its numbers,
and is answered with a line of JSON."""

import collections
import ctypes
import functools
import gc
import json
import os
import sys
import tempfile
import threading
import time
import weakref
from typing import Any


class Session:
    def __init__(self, number: int) -> None:
        self.user = f"user {number}"
        self.roles = [number + 0.5]


class Point:
    __slots__ = ("x",)

    def __init__(self, number: int) -> None:
        self.x = number + 0.5


class Quote:
    pass


class Recent:
    pass


class Member:
    pass


class Plugin:
    loaded: "list[Plugin]" = []


class Knot:
    def __init__(self) -> None:
        self.own = self


class Local:
    pass


class Slotted:
    __slots__ = ("next",)

    def __init__(self, after: Any) -> None:
        self.next = after


class Plain:
    def __init__(self, after: Any) -> None:
        self.next = after


class Paired:
    pass


class Copied:
    pass


class Nested(Plain):
    pass


SLOTTED: Any = None
PLAIN: Any = None
PAIRS: Any = None
COPIES: "list[Copied]" = []
OWNER = Plain(None)
SESSIONS: "dict[str, Session]" = {}
POINTS: "list[Point]" = []
RECENT: "collections.deque[Recent]" = collections.deque(maxlen=300)
MEMBERS: "set[Member]" = set()
WATCHED: "weakref.WeakSet[Member]" = weakref.WeakSet()
BLOBS: "list[bytes]" = []
BUFFERS: "list[bytearray]" = []


@functools.lru_cache(maxsize=500)
def quote(number: int) -> Quote:
    return Quote()


def fill(count: int) -> None:
    """In turns, so that the collector's lists lead from each holder's objects to another's."""
    for number in range(len(POINTS), len(POINTS) + count):
        SESSIONS[f"key {number}"] = Session(number)
        POINTS.append(Point(number))
        RECENT.append(Recent())
        quote(number)
        member = Member()
        MEMBERS.add(member)
        WATCHED.add(member)
        Plugin.loaded.append(Plugin())


def sessions(count: int) -> None:
    for number in range(count):
        SESSIONS[f"more {number}"] = Session(number)


def large(count: int) -> None:
    BLOBS.extend(bytes([number % 256]) * 5000 for number in range(count))
    BUFFERS.extend(bytearray(3000) for _ in range(count))


def thin(one_in: int) -> None:
    """Leaves most pools with a few objects each."""
    for key in [key for number, key in enumerate(SESSIONS) if number % one_in]:
        del SESSIONS[key]


def knots(count: int) -> None:
    """Garbage that only the collector could free."""
    for _ in range(count):
        Knot()


def lose(count: int) -> None:
    """As an extension does that forgets to give up a reference."""
    for number in range(count):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(complex(number, 1)))


def in_thread(count: int) -> None:
    def keep() -> None:
        kept = [Local() for _ in range(count)]
        is_ready.set()
        while kept:
            time.sleep(1000)

    is_ready = threading.Event()
    threading.Thread(target=keep, daemon=True).start()
    is_ready.wait()


def replace(count: int) -> None:
    global SLOTTED, PLAIN, PAIRS, COPIES
    for _ in range(count):
        SLOTTED = Slotted(SLOTTED)
        PLAIN = Plain(PLAIN)
        PAIRS = (Paired(), PAIRS)
        OWNER.next = Nested(OWNER.next)
    COPIES = COPIES + [Copied() for _ in range(count)]


def keep_replacing() -> None:
    def run() -> None:
        while True:
            replace(3)
            time.sleep(0.002)

    threading.Thread(target=run, daemon=True).start()


def pools() -> str:
    """The allocator's own account, which it writes only to standard error."""
    with tempfile.TemporaryFile("w+") as file:
        saved = os.dup(2)
        os.dup2(file.fileno(), 2)
        sys._debugmallocstats()
        os.dup2(saved, 2)
        os.close(saved)
        file.seek(0)
        return file.read()


def tracked() -> "dict[str, int]":
    return dict(collections.Counter(type(one).__name__ for one in gc.get_objects()))


def main() -> None:
    gc.disable()
    for line in sys.stdin:
        name, *numbers = line.split()
        result: Any = globals()[name](*map(int, numbers))
        print(json.dumps({"done": name, "result": result}), flush=True)


main()
