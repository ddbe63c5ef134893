"""Allocates through Python's allocator tables, and does to those tables what programs do."""

import ctypes
import mmap
import os
import signal
import sys
import threading
import time
import tracemalloc
from typing import Any

from commands import Table, accounts, reply, serve, table

RAW, MEMORY, OBJECT = range(3)
COUNT = 50
POINTER, SIZE = ctypes.c_void_p, ctypes.c_size_t

kept: list[Any] = []


def api(name: str, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(POINTER, *arguments)((name, ctypes.pythonapi))


object_malloc, memory_malloc = api("PyObject_Malloc", SIZE), api("PyMem_Malloc", SIZE)
object_calloc = api("PyObject_Calloc", SIZE, SIZE)
object_realloc = api("PyObject_Realloc", POINTER, SIZE)
object_free = api("PyObject_Free", POINTER)


def small() -> Any:
    return object_malloc(100)


def largest_small() -> Any:
    return object_malloc(512)


def smallest_large() -> Any:
    return object_malloc(513)


def small_memory() -> Any:
    return memory_malloc(200)


def small_zeroed() -> Any:
    return object_calloc(10, 30)


def large_zeroed() -> Any:
    return object_calloc(30, 30)


def from_null() -> Any:
    return object_realloc(None, 70)


def in_place() -> Any:
    return object_realloc(object_malloc(110), 100)


def to_other_pool() -> Any:
    return object_realloc(object_malloc(40), 400)


def to_large() -> Any:
    return object_realloc(object_malloc(100), 3000)


def to_small() -> Any:
    return object_realloc(object_malloc(3000), 100)


def large_to_large() -> Any:
    return object_realloc(object_malloc(1000), 5000)


def failed() -> Any:
    block = object_malloc(90)
    assert not object_realloc(block, 1 << 60)
    return block


# The sizes that each asks for, in turn.
CALLS = {
    small: [100],
    largest_small: [512],
    smallest_large: [513],
    small_memory: [200],
    small_zeroed: [300],
    large_zeroed: [900],
    from_null: [70],
    in_place: [110, 100],
    to_other_pool: [40, 400],
    to_large: [100, 3000],
    to_small: [3000, 100],
    large_to_large: [1000, 5000],
    failed: [90],
}


def calls() -> None:
    """Makes each kind of call, and frees a fifth of the blocks."""
    for function, sizes in CALLS.items():
        blocks = [function() for _ in range(COUNT)]
        for block in blocks[::5]:
            object_free(block)
        live = COUNT - len(blocks[::5])
        accounts[function.__name__] = {
            "allocs": COUNT * len(sizes),
            "alloc_bytes": COUNT * sum(sizes),
            "live_blocks": live,
            "live_bytes": live * sizes[-1],
        }


def keep(count: int) -> None:
    kept.append([bytes(300) for _ in range(count)])
    accounts["keep"] = {"live_bytes": count * sys.getsizeof(bytes(300))}


def native() -> None:
    ctypes.CDLL(None).malloc(1 << 20)


def drop() -> None:
    kept.clear()


class Order:
    def __init__(self, number: int) -> None:
        self.name = f"order {number}"


def grow(count: int) -> bytearray:
    grown = bytearray()
    for _ in range(count):
        grown += b"twenty bytes in all."
    return grown


def mixture() -> None:
    kept.append([str(number) * 20 for number in range(20_000)])
    kept.append([bytes(5000) for _ in range(1000)])
    kept.append([bytes(300 + number % 400) for number in range(10_000)])
    kept.append([Order(number) for number in range(30_000)])
    kept.append([{"id": number, "tags": [number]} for number in range(10_000)])
    kept.append([grow(number % 50) for number in range(5000)])


def start_tracing() -> None:
    tracemalloc.start()


def stop_tracing() -> None:
    tracemalloc.stop()


def traced_lines() -> None:
    """Notes the live bytes of each line of this file, as tracemalloc has them."""
    accounts["lines"] = {
        str(each.traceback[0].lineno): each.size
        for each in tracemalloc.take_snapshot().statistics("lineno")
        if each.traceback[0].filename == __file__
    }


saved = {domain: Table() for domain in (MEMORY, OBJECT)}


def save_tables() -> None:
    saved.update({domain: table(domain) for domain in saved})


def set_saved_tables() -> None:
    for domain, words in saved.items():
        ctypes.pythonapi.PyMem_SetAllocator(domain, words)


def fork() -> None:
    """The child takes the commands until it is told to leave."""
    child = os.fork()
    if child:
        assert os.waitpid(child, 0)[1] == 0


def leave() -> None:
    os._exit(0)


def run_again() -> None:
    os.execv(sys.executable, [sys.executable, "-B", __file__])


def stall_in_copy() -> None:
    """A thread faults halfway through a pointer of its copy of a table, and sleeps in the handler."""
    libc = ctypes.CDLL(None)
    pages = mmap.mmap(-1, 2 * mmap.PAGESIZE)
    second = ctypes.addressof(ctypes.c_char.from_buffer(pages)) + mmap.PAGESIZE
    libc.mprotect(POINTER(second), mmap.PAGESIZE, 0)
    libc.signal(signal.SIGSEGV, libc.pause)
    signal.signal(signal.SIGUSR1, lambda *_: None)
    copier = threading.Thread(target=libc.PyMem_GetAllocator, args=(OBJECT, POINTER(second - 12)))
    copier.start()

    def is_paused() -> bool:
        with open(f"/proc/self/task/{copier.native_id}/syscall", encoding="ascii") as call:
            return call.read().startswith("34 ")

    while not is_paused():
        time.sleep(0.001)
    reply()
    sys.stdin.readline()
    libc.mprotect(POINTER(second), mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE)
    signal.pthread_kill(copier.ident or 0, signal.SIGUSR1)
    copier.join()
    assert ctypes.string_at(second - 12, ctypes.sizeof(Table)) == bytes(table(OBJECT))


serve(globals())
