"""Allocates from many kinds of frame. For each command it prints, by block size, the frames that
Python itself sees there."""

import asyncio
import ctypes
import json
import os
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType, FunctionType
from typing import Any, Optional

LIBC = ctypes.CDLL(None)
KEPT: list[object] = []
SEEN: dict[int, list[tuple[str, str, int]]] = {}


def note(size: int) -> int:
    frame: Optional[FrameType] = sys._getframe(1)
    SEEN[size] = []
    while frame:
        name = getattr(frame.f_code, "co_qualname", frame.f_code.co_name)
        SEEN[size].append((name, frame.f_code.co_filename, frame.f_lineno))
        frame = frame.f_back
    return size


def size_of(length: int) -> int:
    return length + sys.getsizeof(b"")


def define(source: str, file: str) -> Any:
    names = dict(globals())
    exec(compile(source, file, "exec"), names)
    return names.pop("result")


class Order:
    def __init__(self) -> None:
        self.parts = bytes(100_001), note(size_of(100_001))

    @property
    def größe(self) -> object:
        return [(bytes(n), note(size_of(n))) for n in [100_002]]


def rows() -> Iterator[object]:
    yield None
    yield bytes(100_003), note(size_of(100_003))


def more_rows() -> Iterator[object]:
    yield from rows()


async def fetch() -> object:
    await asyncio.sleep(0)
    return bytes(100_004), note(size_of(100_004))


async def serve() -> None:
    KEPT.append(await fetch())


def without_the_gil() -> None:
    for size in range(100_100, 100_120):
        KEPT.append((LIBC.malloc(size), note(size)))


def compare(left: int, right: int) -> int:
    KEPT.append((bytes(100_005), note(size_of(100_005))))
    return 0


def kinds() -> None:
    order = Order()
    KEPT.extend((order, order.größe))
    KEPT.extend(more_rows())
    asyncio.run(serve())

    worker = threading.Thread(target=without_the_gil)
    worker.start()
    while worker.is_alive():
        assert order

    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    LIBC.qsort((ctypes.c_int * 2)(), 2, 4, callback)

    for length, name, file in [
        (100_006, "分配", "/srv/注文.py"),
        (100_007, "𠀀", "/srv/🧀.py"),
        (100_008, "long" * 300, "/srv" * 300),
    ]:
        body = f"def {name}():\n return bytes({length}), note(size_of({length}))\nresult = {name}"
        KEPT.append(define(body, file)())

    # Its line table comes in several pieces.
    padding = "".join(f" x = str({i})\n\n" for i in range(3000))
    body = f"def result():\n{padding} return bytes(100_009), note(size_of(100_009))"
    KEPT.append(define(body, "<long>")())


def replaced() -> None:
    """The codes differ in only one respect, and in none of their lengths."""
    addresses = set()
    for i in range(300):
        name, file, blanks = [(i, 100, 0), (100, i, 0), (100, 100, 3 + i // 3 % 25)][i % 3]
        call = f"bytes({200_000 + i}), note(size_of({200_000 + i}))"
        source = f"def f{name:03}():\n" + "\n" * blanks + f" return {call}\nresult = f{name:03}"
        function = define(source, f"<{file:03}>")
        addresses.add(id(function.__code__))
        KEPT.append(function())
        function.__globals__.clear()
        del function
    assert len(addresses) < 100, "few code objects came to lie where another had"


def keep(length: int) -> None:
    if length:
        KEPT.append((bytes(length), note(size_of(length))))
    else:
        bytes(1000)


def replaced_callers() -> None:
    """Most are not compiled, so that the thread allocates nothing between one and the next."""
    template = define("def result(n):\n keep(n)", "<000>").__code__
    addresses = set()
    for i in range(200):
        if i >= 180:
            function = define(f"def f{i:03}(n):\n keep(n)\nresult = f{i:03}", "<000>")
        else:
            function = FunctionType(template.replace(co_filename=f"<{i:03}>"), globals())
        addresses.add(id(function.__code__))
        function(300_000 + i)
        for _ in range(20):
            function(0)
        function.__globals__.pop(f"f{i:03}", None)
        del function
    assert len(addresses) < 100, "few code objects came to lie where another had"


def recurse(depth: int) -> None:
    if depth:
        recurse(depth - 1)
    else:
        KEPT.append((bytes(100_010), note(size_of(100_010))))


def recurse_natively(depth: int) -> None:
    if depth:
        list(map(recurse_natively, [depth - 1]))
    else:
        KEPT.append((bytes(100_011), note(size_of(100_011))))


def deep() -> None:
    recurse(400)
    recurse_natively(200)


def hot() -> None:
    """Its calls are specialized meanwhile."""

    def inner() -> object:
        return LIBC.malloc(100_012), note(100_012)

    for _ in range(200):
        KEPT.append(inner())


def fork() -> None:
    if os.fork():
        os.wait()
        sys.exit()


COMMANDS: dict[str, Callable[[], None]] = {
    f.__name__: f for f in (kinds, replaced, replaced_callers, deep, hot, fork)
}

print("ready", flush=True)
while command := sys.stdin.readline().strip():
    SEEN.clear()
    COMMANDS[command]()
    print(command, os.getpid(), json.dumps(SEEN), flush=True)
