"""A launched command is profiled from its first constructor, however it comes to be loaded."""

from pathlib import Path

import pytest

from harness import Lab, Profile, workload_path

EARLY = workload_path("early")
GLIBC_LOADER = "/lib64/ld-linux-x86-64.so.2"
MUSL_LOADER = "/lib/ld-musl-x86_64.so.1"
AUDIT = workload_path("libaudit.so")

COMMANDS: dict[str, list[str | Path]] = {
    "ld.so": [GLIBC_LOADER, EARLY],
    "audit": [GLIBC_LOADER, "--audit", AUDIT, EARLY],
    "preload": [GLIBC_LOADER, "--preload", "libjemalloc.so.2", EARLY],
    "musl": [workload_path("early-musl")],
    "musl's ld.so": [MUSL_LOADER, workload_path("early-musl")],
    "static-pie": [workload_path("early-static-pie")],
    "norelro": [workload_path("early-norelro")],
}


def assert_whole(profile: Profile) -> None:
    assert profile.stack("library_constructor")["live_bytes"] == 1111
    assert profile.stack("program_constructor")["live_bytes"] == 2222


@pytest.mark.parametrize("kind", COMMANDS)
def test_any_way_of_loading(lab: Lab, kind: str) -> None:
    assert_whole(lab.launch(COMMANDS[kind]).profile)


@pytest.mark.parametrize("kind", ["ld.so", "audit", "preload", "musl's ld.so", "static-pie"])
def test_the_same_after_an_exec_under_a_leak_check(lab: Lab, kind: str) -> None:
    assert_whole(lab.launch(["env", *COMMANDS[kind]], "--leaks").profiles[-1])


def test_a_loader_may_make_any_system_call(lab: Lab) -> None:
    # It then asks for its pid, and opens a file to write.
    chatty = {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(lab.dir / "debug")}
    assert_whole(lab.launch([EARLY], env=chatty).profile)


def test_a_script_whose_interpreter_is_the_loader(lab: Lab) -> None:
    script = lab.dir / "script"
    script.write_text(f"#!{GLIBC_LOADER} {EARLY}\n")
    script.chmod(0o755)
    assert_whole(lab.launch([script]).profile)
