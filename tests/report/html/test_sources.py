"""A check's code comes from the project or the suite, whatever a result file says."""

import os

import pytest

from pinmatrix.report.html.check_code import Sources
from pinmatrix_suite.protocol import catalogue
from pinmatrix_suite.protocol.cells import Cell, Leg

CODE = "class TestIt:\n    @mark\n    def test_it(self):\n        assert 'é'\n"
LEG = Leg(group="g", hardware="cpu", suite="digest", environment={}, features={})


def code(root, source, feature="a.b", origin="project", suite="digest"):
    cell = Cell("supported", origin=origin, source=source)
    found = Sources(root, suite).of(LEG, feature, cell)
    assert found.code or found.note.startswith("Not shown")
    return found.code


@pytest.mark.parametrize("line", [2, 3])
@pytest.mark.parametrize("saved", [CODE.encode(), CODE.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_function_is_found_by_its_decorator_or_its_def(tmp_path, saved, line):
    (tmp_path / "t.py").write_bytes(saved)
    assert code(tmp_path, f"t.py:{line}") == "@mark\ndef test_it(self):\n    assert 'é'"


def test_another_function_on_that_line_is_not_shown(tmp_path):
    (tmp_path / "t.py").write_bytes(CODE.encode())
    assert code(tmp_path, "t.py:2", "t.py::TestIt::test_it[a::b]")
    assert not code(tmp_path, "t.py:2", "t.py::TestIt::test_gone")


def test_built_in_code_needs_the_same_suite():
    check = catalogue.built_in({"torch": "2"})[0]
    place = f"{check.path}:{check.line}"
    assert "def test_" in code(None, place, origin="suite")
    assert not code(None, place, origin="suite", suite="another")


@pytest.mark.parametrize("origin", ["project", "suite"])
def test_nothing_else_is_read(tmp_path, origin):
    root, outside = tmp_path / "project", tmp_path / "project-secrets.py"
    root.mkdir()
    for file in (outside, root / "notes.txt"):
        file.write_bytes(CODE.encode())
    (root / "link.py").symlink_to(outside)
    (root / "loop.py").symlink_to("loop.py")
    (root / "bad.py").write_bytes(b"def (\xff")
    os.mkfifo(root / "pipe.py")
    climbing = [os.path.relpath(outside, start) for start in (root, catalogue.SUITE_ROOT)]
    own = ["link.py", "loop.py", "bad.py", "pipe.py", "notes.txt", "\0.py", "x" * 5000, ""]
    assert [p for p in (outside, *climbing, *own) if code(root, f"{p}:2", origin=origin)] == []
    assert not code(None, f"{outside}:2", origin=origin)
