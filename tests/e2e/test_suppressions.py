"""Suppressions that were written for LeakSanitizer match the same leaks."""

import pytest

from harness import Lab, workload_path
from harness.leaks import culprits
from harness.targets import warnings_of

LOST = {"lose_plain", "lose_copy", "lose_zeroed", "lose_object", "lose_array", "lose_wrapped"}


@pytest.mark.parametrize("program", ["excused", "excused-got", "excused-fixed"])
@pytest.mark.parametrize(
    "patterns, excused",
    [
        (["__strdup", "^calloc$", "operator new[]"], {"lose_copy", "lose_zeroed", "lose_array"}),
        (["operator new", "aligned_alloc"], {"lose_object", "lose_array", "lose_wrapped"}),
        (["__interceptor_malloc"], {"lose_plain", "lose_copy"}),
    ],
)
def test_aliases_allocators_and_the_programs_own_list_match(
    lab: Lab, program: str, patterns: list[str], excused: set[str]
) -> None:
    (lab.dir / "known").write_text("".join(f"leak:{pattern}\n" for pattern in patterns))
    profile = lab.launch([workload_path(program)], "--leaks", "--suppressions=known").profile
    assert culprits(profile) == LOST - excused
    assert profile["leak_scan"]["suppressed"]["blocks"] == len(excused) + 1


def test_a_list_that_the_program_would_compute_gets_a_warning(lab: Lab) -> None:
    profile = lab.launch([workload_path("excused-computed")], "--leaks").profile
    assert culprits(profile) == LOST | {"lose_knowingly"}
    assert "__lsan_default_suppressions does not just return" in warnings_of(profile)
