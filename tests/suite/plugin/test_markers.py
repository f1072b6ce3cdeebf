"""A marker means the same in the source and to pytest, and other people's are left alone."""

import json
import subprocess
import sys
from dataclasses import asdict

from pinmatrix_suite.protocol import catalogue
from pinmatrix_suite.protocol.events import MACHINE_LACKS, Check, Need
from pinmatrix_suite.protocol.job import Job

MAPPED = {"gpus": {}, "hopper": {"capability": 9.0}}
MARKED = """
import pytest
from pytest import mark, param

class allure:
    feature = cuda = staticmethod(lambda name: lambda function: function)

feature = pytest.mark.feature

@pytest.mark.gpus(0)
def test_none(): ...

@mark.gpus(gpus=0)
def test_none_by_name(): ...

@pytest.mark.gpus(True)
def test_no_count(): ...

@pytest.mark.hopper
@pytest.mark.gpus(2)
@pytest.mark.cuda(memory_gb=40)
def test_largest(): ...

@allure.feature("Login page")
def test_allure(): ...

@allure.feature("login")
@allure.cuda("x")
def test_allure_with_a_dotted_id(): ...

@feature("far")
@feature("near")
@pytest.mark.parametrize("n", [pytest.param(1, marks=feature("case"))])
def test_closest(n): ...

@feature("outer")
class TestClass:
    @pytest.mark.parametrize("a", [1, 2])
    @pytest.mark.parametrize("b", [pytest.param(1, marks=[mark.cuda, feature("stacked")])])
    def test_stacked(self, a, b): ...

    @mark.parametrize("n", [param(0, marks=mark.gpus(0)), param(3, marks=mark.gpus(3))])
    def test_cases(self, n): ...
"""


def test_the_source_and_pytest_agree(tmp_path):
    (tmp_path / "test_it.py").write_text(MARKED)
    job = Job(suite=[], tests=["test_it.py"], markers=MAPPED)
    (tmp_path / "job.json").write_text(json.dumps(asdict(job)))
    command = [sys.executable, "-m", "pinmatrix_suite.leg.supervisor", "job.json"]
    lines = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    events = [json.loads(line) for line in lines.splitlines()]
    collected = [Check.from_event(event) for event in events if event["event"] == "check"]
    for checks in collected, catalogue.of_project(tmp_path, job.tests, MAPPED):
        assert {(check.cell.removeprefix("test_it.py::"), check.need) for check in checks} == {
            ("test_none", None),
            ("test_none_by_name", None),
            ("test_no_count", Need()),
            ("test_largest", Need(2, 9.0, 40)),
            ("test_allure", None),
            ("test_allure_with_a_dotted_id", None),
            ("near", None),
            ("stacked", Need()),
            ("outer", None),
            ("outer", Need(3)),
        }


def test_a_mapped_marker_that_asks_for_no_gpu_makes_no_cuda_leg(project):
    project.setting("markers = { gpus = {} }")
    project.write("checks/test_it.py", "import pytest\n@pytest.mark.gpus(0)\ndef test_it(): ...")
    ran = project.run("new")
    assert (ran.code, [leg["hardware"] for leg in ran.result["legs"]]) == (0, ["cpu"])


def test_plain_pytest_leaves_other_peoples_markers_alone(tmp_path):
    (tmp_path / "test_it.py").write_text(
        """
import pytest

@pytest.mark.cuda(reason="slow")
@pytest.mark.feature("Login page", owner="web")
@pytest.mark.parametrize("is_right", [True, False])
def test_theirs(is_right):
    assert is_right

@pytest.mark.cuda(gpus=99)
def test_ours(): ...

@pytest.mark.needs_machine("a camera", False)
def test_camera(): ...
"""
    )
    command = [sys.executable, "-m", "pytest", "-q", "-rs"]
    out = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "1 failed, 1 passed, 2 skipped in" in out
    assert "needs 99 GPUs" in out
    assert "needs a camera" in out


NEEDY = """
import os, pytest

HAS = "NO_CAMERA" not in os.environ

@pytest.mark.feature("needs.marker")
@pytest.mark.needs_machine("a camera", HAS)
def test_marker(): ...

@pytest.mark.feature("needs.function")
@pytest.mark.needs_machine(what="a camera", present=lambda: HAS)
def test_function(): ...

@pytest.fixture(scope="session")
def camera(needs_machine):
    needs_machine("a camera", HAS)

@pytest.mark.feature("needs.fixture")
@pytest.mark.parametrize("n", [1, 2])
def test_fixture(camera, n): ...

@pytest.mark.feature("needs.subtest")
def test_subtest(subtests, needs_machine):
    with subtests.test():
        needs_machine("a camera", HAS)

@pytest.mark.feature("skips")
def test_skip():
    HAS or pytest.skip("needs a camera")
"""


def test_a_declared_need_of_the_machine_is_excused_unless_required(project):
    project.write("checks/test_needy.py", NEEDY)
    assert project.run("new").code == project.cli("accept").code == 0
    lacking = {"NO_CAMERA": "1"}
    ran = project.run("new", "--workers", 2, env=lacking)
    assert (ran.code, ran.findings()) == (3, {("no longer runs", "new", "skips")})
    for way in "marker", "function", "fixture", "subtest":
        cell = ran.cells("new")[f"needs.{way}"]
        assert (cell["verdict"], cell["cause"]) == ("not-run", MACHINE_LACKS)
        assert cell["detail"].startswith("needs a camera")
    selection = ("new", "--feature", "needs.*", "--feature", "demo.*")
    assert project.run(*selection, env=lacking).code == 0
    project.setting("require = ['needs.marker']")
    ran = project.run(*selection, env=lacking)
    assert (ran.code, ran.findings()) == (3, {("required", "new", "needs.marker")})


def test_a_need_with_no_condition_fails_its_test(project):
    project.write(
        "checks/test_it.py", "import pytest\n@pytest.mark.needs_machine('x')\ndef test_it(): ..."
    )
    ran = project.run("new")
    assert ran.code == 1
    assert "'present'" in ran.cells("new")["checks/test_it.py::test_it"]["detail"]
