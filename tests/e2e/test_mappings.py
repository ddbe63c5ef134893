"""Private anonymous memory that the program maps itself."""

import pytest

from harness import Json, Lab, Profile

PAGE = 4096
PYTHON_SCRIPT = """
import sys
print("ready", flush=True)
input()
held = [(number, number) for number in range(1000, 301_000)]
sys._debugmallocstats()
print("done", flush=True)
input()
"""


def own_function(mapping: Json) -> str:
    own = [frame for frame in mapping["frames"] if frame["module"].endswith("/mapper")]
    return str(own[0]["function"])


def mapped(profile: Profile) -> dict[str, tuple[int, float]]:
    """Live ranges and their pages, by the program's function that mapped them."""
    live = [mapping for mapping in profile["mappings"] if mapping["count"]]
    found = {own_function(each): (each["count"], each["live_bytes"] / PAGE) for each in live}
    assert len(found) == len(live)
    return found


@pytest.mark.vm
def test_maps_remaps_and_partial_unmaps(lab: Lab) -> None:
    target = lab.workload("mapper")
    target.step("map 7 50")
    watch = lab.attach(target.pid)
    target.step("unmap 7 0 50")  # from before the attach
    target.step("map 0 100 5", "unmap 0 0 10", "unmap 0 40 20", "unmap 0 95 5")  # 30 and 35 stay
    target.step("map 1 8", "fail 1", "remap 1 8 3000", "remap 1 3000 1000")
    target.step("map 2 16", "unmap 2 0 16")
    target.step("map 3 30", "cover 3 0 7", "cover_with_file 3 28 2")  # 21 stay
    target.step("map_zero 4 9")
    profile = watch.stop().profile

    assert mapped(profile) == {
        "map_region": (3, 30 + 35 + 21),
        "remap_region": (1, 1000),
        "cover_region": (1, 7),
        "map_zero": (1, 9),
    }
    assert profile["totals"]["alloc_bytes"] == 0


@pytest.mark.parametrize(
    "library", ["", "libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"]
)
def test_the_allocators_own_mappings_are_not_counted_again(lab: Lab, library: str) -> None:
    target = lab.workload("mapper", env={"LD_PRELOAD": library})
    watch = lab.attach(target.pid)
    ledger = target.step("big_blocks", "map 0 12")
    profile = watch.stop().profile
    profile.assert_totals_match(ledger)
    assert mapped(profile) == {"map_region": (1, 12)}


def test_pythons_arenas_are_mappings_unless_a_look_reads_them(lab: Lab) -> None:
    python = lab.spawn("/usr/bin/python3", "-c", PYTHON_SCRIPT)
    python.wait_for_stdout("ready")
    watch = lab.attach(python.pid, "--no-inspect")
    python.send("")
    python.wait_for_stdout("done")
    profile = watch.stop().profile

    arenas = int(python.wait_for_stderr(r"arenas allocated current += +(\d+)")[1])
    found = profile.stacks("<module>", "mappings")
    # The interpreter had an arena or two before the attach.
    assert 20 < arenas - 2 <= sum(mapping["live_bytes"] for mapping in found) >> 20 <= arenas
