"""A check that was accepted and has stopped running is never a pass."""

import json

import pytest

from pinmatrix_suite.judge.rules import Expected, judge
from pinmatrix_suite.protocol.cells import Accepted, Cell, CheckResult, Leg

SCALE = '@pytest.mark.feature("demo.scale")\n'
PARTLY_SKIPPED = """
import demo
import pytest

@pytest.mark.feature("demo.partly", unsupported=(TypeError, "'factor'"))
@pytest.mark.parametrize("x", [2, pytest.param(3, marks=pytest.mark.skip(reason="never"))])
def test_partly(x):
    assert demo.scale(x) == 4
"""


def accepted(project, group="new"):
    return json.loads(project.read(f"constraints/{group}.verdicts.json"))


@pytest.fixture
def guarded(project):
    assert project.run("new").code == 0
    assert project.cli("accept").code == 0
    return project


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("checks/test_demo.py", "    assert demo.scale(2) ==", "    pytest.importorskip('no') #"),
        ("checks/test_demo.py", "import pytest\n", "import pytest\npytest.importorskip('no')\n"),
        ("checks/test_demo.py", SCALE, SCALE + "@pytest.mark.xfail(run=False)\n"),
        ("pyproject.toml", "[dep", '[tool.pytest.ini_options]\naddopts = "-k factor"\n[dep'),
    ],
    ids=["importorskip", "in the module", "xfail", "deselected"],
)
def test_an_accepted_feature_that_stops_running_exits_3(guarded, file, old, new):
    guarded.replace(file, old, new)
    ran = guarded.run("new")
    assert ran.code == 3
    assert ("no longer runs", "new", "demo.scale") in ran.findings()


def test_accept_keeps_such_a_verdict_until_it_is_told_to_forget_it(guarded):
    guarded.replace("checks/test_demo.py", SCALE, SCALE + "@pytest.mark.skip(reason='slow')\n")
    assert guarded.run("new", "--feature", "demo.factor").code == 0  # The user's own selection.
    assert "accept --forget --feature demo.scale" in guarded.run("new").text
    assert "left out cpu demo.scale: it no longer runs" in guarded.cli("accept").text
    assert "demo.scale" in accepted(guarded)["cpu"]
    assert guarded.cli("accept", "--forget").code == 0
    assert list(accepted(guarded)["cpu"]) == ["demo.factor"]
    assert guarded.run("new").code == 0


def test_a_feature_with_a_parameter_that_always_skips_is_accepted_and_guarded(project):
    project.write("checks/test_partly.py", PARTLY_SKIPPED)
    project.run("old")
    project.cli("accept")
    assert accepted(project, "old")["cpu"]["demo.partly"]["verdict"] == "supported"
    assert project.run("old").code == 0
    project.replace("checks/test_partly.py", "scale(x)", "scale(x, factor=2)")
    assert project.run("old").findings() == {("regression", "old", "demo.partly")}


def test_a_test_that_cannot_be_imported_is_no_verdict(guarded):
    before = accepted(guarded)
    guarded.replace("checks/test_demo.py", "import demo\n", "import demo, absent\n")
    assert guarded.run("new").code == 1
    ran = guarded.cli("accept")
    assert ran.code == 3
    assert "could not be imported" in ran.text
    assert accepted(guarded) == before


def test_a_leg_whose_accepted_checks_are_all_gone_is_not_forgotten(guarded):
    verdicts = accepted(guarded) | {
        "cuda": {"x.gpu": {"verdict": "supported", "origin": "project"}}
    }
    guarded.write("constraints/new.verdicts.json", json.dumps(verdicts))
    assert guarded.run("new").findings() == {("removed", "new", "x.gpu")}
    guarded.cli("accept")
    assert "cuda" not in accepted(guarded)


@pytest.mark.parametrize(
    ("now", "kinds"),
    [
        ({"b.py::p": "broken", "b.py::q": "supported"}, {"accepted"}),
        ({"a.py::p": "broken", "a.py::r": "supported"}, {"accepted"}),
        ({"b.py::r": "broken", "b.py::s": "supported"}, {"accepted"}),
        ({"b.py::p": "supported", "b.py::q": "broken"}, {"regression"}),
        ({"a.py::p": "broken", "b.py::r": "supported"}, {"accepted", "no longer runs"}),
    ],
    ids=["moved", "renamed", "both", "moved, and another fails", "dropped for another"],
)
def test_a_check_is_followed_to_its_new_name(now, kinds):
    was = Accepted("broken", origin="project", checks={"a.py::p": "broken", "a.py::q": "supported"})
    cell = Cell("broken", origin="project", checks=tuple(CheckResult(*e) for e in now.items()))
    leg = Leg(group="g", hardware="cpu", environment={}, features={"x.y": cell})
    assert {each.kind for each in judge([(Expected({"x.y": was}), leg)])} == kinds


def test_the_subtests_before_an_accepted_crash_are_guarded(project):
    head = "import os, pytest\n@pytest.mark.feature('x.sub')\ndef test_sub(subtests):\n"
    body = "    with subtests.test():\n        pass\n    os._exit(0)\n"
    project.write("checks/test_sub.py", head + body)
    project.run("new")
    project.cli("accept")
    assert project.run("new").code == 0
    project.replace("checks/test_sub.py", "pass", "pytest.skip('no')")
    assert project.run("new").findings() == {("no longer runs", "new", "x.sub")}
