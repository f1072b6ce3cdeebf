import json
import subprocess
import sys

import pytest

THREE_LINES = "from pinmatrix.nox import add_sessions\n\nadd_sessions()\n"
THEIRS = """
@nox.session(python=False)
def lock(session):
    print("their lock")

@nox.session(name="old", python=False, default=False)
def something(session):
    print("their old")
"""


def nox(box, *arguments):
    command = [sys.executable, "-W", "error", "-m", "nox", *arguments]
    done = subprocess.run(command, cwd=box.root, capture_output=True, text=True)
    return done.stdout + done.stderr


@pytest.mark.parametrize("parts", [(THREE_LINES, THEIRS), (THEIRS, THREE_LINES)])
def test_a_noxfile_keeps_its_names_and_its_defaults(project, parts):
    project.write("noxfile.py", "\n".join(["import nox", *parts]))
    assert [each["session"] for each in json.loads(nox(project, "-l", "--json"))] == ["lock"]
    said = nox(project, "-s", "lock", "old")
    assert ("their lock" in said, "their old" in said) == (True, True)
    project.replace("pyproject.toml", "==1.0", "==1.1")
    said = nox(project, "-s", "pinmatrix-lock", "--", "--check")
    assert "new: up to date" in said
    assert "hint: run `pinmatrix lock old`" in said


def test_listing_loads_nothing_heavy_and_survives_a_broken_pyproject(project):
    project.write("noxfile.py", THREE_LINES + "import sys\nprint('msgspec' in sys.modules)")
    project.write("pyproject.toml", "[broken")
    said = nox(project, "-l")
    assert said.startswith("False")
    assert "* matrix" in said
