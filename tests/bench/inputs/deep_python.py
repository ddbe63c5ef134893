"""deep_python.py DEPTH: prints the nanoseconds that a block and its free take under that many frames."""

import sys
import time
from typing import Any

BLOCKS = 50_000


def allocate() -> float:
    began = time.perf_counter_ns()
    for _ in range(BLOCKS):
        bytes(1000)
    return (time.perf_counter_ns() - began) / BLOCKS


outermost = allocate
for level in range(int(sys.argv[1])):
    names: dict[str, Any] = {"callee": outermost}
    source = f"def handler_{level}():\n" + " str(1)\n" * 8 + " return callee()"
    exec(compile(source, f"/usr/lib/python3/dist-packages/framework/part{level // 2}.py", "exec"), names)
    outermost = names[f"handler_{level}"]
print("nanoseconds", min(outermost() for _ in range(3)))
