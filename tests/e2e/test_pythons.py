"""Each Python of the harness is the build that other tests take it for."""

import json

from harness import Json, Lab
from harness.pythons import Python


def describe(lab: Lab, python: Python) -> Json:
    run = lab.run(*python.command("describe.py"))
    assert (run.wait(), run.stderr) == (0, "")
    facts: Json = json.loads(run.stdout)
    assert (facts["pid"], facts["minor"]) == (run.pid, python.minor)
    return facts


def test_each_version_is_there_static_and_with_libpython(lab: Lab, python: Python) -> None:
    assert not describe(lab, python)["has_libpython"]
    assert describe(lab, python.with_libpython())["has_libpython"]


def test_the_unsupported_builds_differ(lab: Lab, unsupported_python: Python) -> None:
    facts = describe(lab, unsupported_python)
    assert facts["is_debug"] or facts["is_free_threaded"]
