"""Runs a script's functions by name, and replies as tests/workloads/workload.h does."""

import ctypes
import json
import os
import sys
from typing import Any

DOMAINS = (0, 1, 2)
Table = ctypes.c_uint64 * 5

# Each reply has these, by name.
accounts: dict[str, dict[str, int]] = {}


def table(domain: int) -> "ctypes.Array[ctypes.c_uint64]":
    words = Table()
    ctypes.pythonapi.PyMem_GetAllocator(domain, words)
    return words


def tables() -> None:
    """Notes every word of the allocators' tables, and of that for arenas."""
    arena = (ctypes.c_uint64 * 3)()
    ctypes.pythonapi.PyObject_GetArenaAllocator(arena)
    words = [word for each in (*map(table, DOMAINS), arena) for word in each]
    accounts["tables"] = {str(number): word for number, word in enumerate(words)}


def reply() -> None:
    print(json.dumps({"pid": os.getpid(), "accounts": accounts}), flush=True)


def serve(functions: dict[str, Any]) -> None:
    reply()
    for line in sys.stdin:
        name, *arguments = line.split()
        {"tables": tables, **functions}[name](*map(int, arguments))
        reply()
