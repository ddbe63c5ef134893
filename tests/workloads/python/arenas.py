"""Has an extension fill new arenas with small objects, and another map as much as an arena itself."""

import mmap
import sys
from decimal import Decimal

KEPT: list[object] = []


def fill() -> None:
    for number in range(60_000):
        KEPT.append(Decimal(number))


def map_own() -> None:
    KEPT.append(mmap.mmap(-1, 1 << 20, mmap.MAP_PRIVATE))


print("ready", flush=True)
sys.stdin.readline()
fill()
map_own()
print("done", flush=True)
sys.stdin.readline()
