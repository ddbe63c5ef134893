"""Allocates in greenlets that start at several depths, after the frames that started them are gone."""

import importlib
import sys
from typing import Any

greenlet = importlib.import_module("greenlet")
KEPT: list[bytes] = []
MAIN = greenlet.getcurrent()


def work() -> None:
    MAIN.switch()
    KEPT.append(bytes(200_000))


def start_at(depth: int) -> Any:
    if depth:
        return next(map(start_at, [depth - 1]))
    worker = greenlet.greenlet(work)
    worker.switch()
    return worker


def outside() -> None:
    KEPT.append(bytes(300_000))


WORKERS = [start_at(depth) for depth in range(8)]
print("ready", flush=True)
sys.stdin.readline()
for each in WORKERS:
    each.switch()
outside()
print("done", flush=True)
sys.stdin.readline()
