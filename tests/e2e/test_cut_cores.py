"""A core that is cut short has lost the C library's variables, and so glibc's main arena."""

import os

import pytest

from harness import Lab
from test_cores import Dump, either, look_at, start, types_of

ORDER_FILLING = b"\xa5" * 200  # an Orphan has two of these
ORDER_BYTES = 216


@pytest.mark.unprivileged
@either
def test_it_gives_the_blocks_before_the_cut(lab: Lab, dump: Dump) -> None:
    core = dump(lab, start(lab, "order 95000"))
    os.truncate(core, 12 << 20)
    in_file = core.read_bytes().count(ORDER_FILLING) - 2 * 300

    process = look_at(lab, core)

    # gcore writes the names of the files last, so its Orders have only a size.
    types = types_of(process)
    orders = types.get("Order") or types[f"{ORDER_BYTES}-byte blocks"]
    assert 30_000 < in_file < 100_000
    assert orders["blocks"] == pytest.approx(in_file, abs=20)  # those in a page that is cut
    assert process["memory"]["resident"]["mapped_bytes"] < 1 << 20
