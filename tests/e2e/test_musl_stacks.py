"""musl has no unwind tables, so its rules come from its code."""

import pytest

from harness import Lab, functions

CALLERS = {
    "copy_text": ["strdup", "copy_text", "all"],
    "format_text": ["vasprintf", "asprintf", "format_text", "all"],
    "fopen": ["fopen", "open_files", "all"],
    "opendir": ["opendir", "open_files", "all"],
    "compare": ["strdup", "compare", "sort", "all"],
    "handle": ["strdup", "handle", "raise", "interrupt", "all"],
    "thread_body": ["strdup", "thread_body"],
}
EXPECTED = {name for names in CALLERS.values() for name in names}


@pytest.mark.parametrize(
    "program, mode",
    [("musl", []), ("static-musl", []), ("musl", ["--inject", "--sample-bytes", "1K"])],
    ids=["shared", "static", "inject"],
)
def test_musls_functions_have_their_callers(lab: Lab, program: str, mode: list[str]) -> None:
    target = lab.workload(f"libc_callers-{program}")
    watch = lab.attach(target.pid, "--interval", "100ms", "--no-inspect", *mode)
    target.step("all")
    watch.catch_up()
    target.step("all")
    profile = watch.stop().profile

    assert profile["quality"]["incomplete_stacks"] == 0
    for function, callers in CALLERS.items():
        found = {tuple(n for n in functions(s) if n in EXPECTED) for s in profile.stacks(function)}
        assert found == {tuple(callers)}
    for section in ("mappings", "touches"):
        assert any("all" in functions(row) for row in profile[section])
        for row in profile.stacks("map_and_fill", section):
            assert row["complete"] and {"all", "main"} <= set(functions(row))
    assert profile.stack("map_and_fill", "mappings")["complete"]
