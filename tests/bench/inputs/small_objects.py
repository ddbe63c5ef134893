"""small_objects.py WORK LIBSTEPS: prints the instructions that one round of the work takes.
Without LIBSTEPS it works for some seconds instead, and prints how many of them it had a CPU for."""

import ctypes
import json
import sys
import time

CPU_SECONDS = 3


class Order:
    def __init__(self, number: int) -> None:
        self.number = number
        self.name = f"order-{number}"
        self.lines = [(f"sku-{number}-{line}", line * 1.5) for line in range(3)]


def json_round_trip() -> object:
    rows = [{"id": i, "name": "n%d" % i, "tags": [str(j) for j in range(5)]} for i in range(20)]
    return [json.loads(json.dumps(rows)) for _ in range(3)]


def orders() -> object:
    book = {order.name: order for order in map(Order, range(1000, 1040))}
    return sorted((sum(price for _, price in order.lines), name) for name, order in book.items())


def bare_objects() -> object:
    return [object() for _ in range(1000)]


work = globals()[sys.argv[1]]
for _ in range(100):
    work()
if len(sys.argv) > 2:
    steps = ctypes.PyDLL(sys.argv[2])
    begin, end = steps.steps_begin, steps.steps_end
    end.restype = ctypes.c_long
    begin()
    work()
    print("instructions", end())
else:
    while time.process_time() < CPU_SECONDS:
        work()
    print("seconds", time.process_time())
