"""`upgrade --apply` changes all of its files or none, and no others."""

import json
import signal
import subprocess
import sys

import pytest

from pinmatrix.base.errors import PinmatrixError
from pinmatrix.jobs.upgrade import journal
from support import Sandbox

# Dies just before the given rename, of which each file and the journal take one.
KILLED = """
import os, signal, sys
from pathlib import Path
from pinmatrix.jobs.upgrade import journal

def die(event, arguments, left=[int(sys.argv[1])]):
    if event == "os.rename" and "__pycache__" not in str(arguments[1]):
        left[0] -= 1
        if left[0] < 0:
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(die)
journal.write_all(Path.cwd(), {Path.cwd() / "constraints" / name: b"new" for name in "abc"})
"""


@pytest.fixture
def box(tmp_path, monkeypatch):
    monkeypatch.setenv("PINMATRIX_CACHE_DIR", str(tmp_path / "cache"))
    box = Sandbox(tmp_path / "project")
    box.write("pyproject.toml", '[tool.pinmatrix.groups.g]\nrequirements = ["pins.txt"]\n')
    box.write("pins.txt", "-r more.txt\n")
    box.write("more.txt", "six\n")
    for name in "ab":
        box.write(f"constraints/{name}", "old")
    return box


def kill(box, renames):
    done = subprocess.run([sys.executable, "-c", KILLED, str(renames)], cwd=box.root)
    assert done.returncode == -signal.SIGKILL


def contents(box):
    return {
        path.name: path.read_text() for path in box.root.glob("constraints/*") if path.is_file()
    }


def naming(path, before=None):
    entry = {"path": path, "before": before, "after": "bmV3"}
    return json.dumps({"schema_version": 1, "entries": [entry]})


@pytest.mark.parametrize("renames", range(4))
def test_a_killed_apply_is_finished_or_never_began(box, renames):
    kill(box, renames)
    assert bool(journal.recover(box.root / "constraints")) == bool(renames)
    assert contents(box) == (dict.fromkeys("abc", "new") if renames else dict.fromkeys("ab", "old"))
    assert journal.recover(box.root) == ""


def test_an_edit_after_the_kill_is_not_lost(box):
    kill(box, 2)
    box.write("constraints/b", "mine")
    ran = box.cli("lock", "--check")
    assert (ran.code, box.read("constraints/b")) == (2, "mine")
    assert "was cut short, and constraints/b has changed since" in ran.text


def test_a_file_that_cannot_be_written_undoes_the_others(box):
    folder = box.root / "constraints"
    (folder / "folder").mkdir()
    with pytest.raises(PinmatrixError, match="nothing was applied"):
        journal.write_all(box.root, {folder / name: b"new" for name in ("a", "c", "folder")})
    assert contents(box) == dict.fromkeys("ab", "old")
    assert not journal.path(box.root).exists()


@pytest.mark.parametrize("path", ["../stray", ".git/config", "setup.py", "constraints/../x.py"])
def test_only_pins_and_constraints_are_restored(box, path):
    box.write(journal.path(box.root), naming(path))
    with pytest.raises(PinmatrixError, match=r"will not write|holds no pins"):
        journal.recover(box.root)
    assert not (box.root / path).exists()


def test_an_included_requirements_file_is_restored(box):
    box.write(journal.path(box.root), naming("more.txt", "c2l4Cg=="))
    assert "more.txt" in journal.recover(box.root)
    assert box.read("more.txt") == "new"


def test_a_cache_inside_the_project_holds_no_journal(box, tmp_path, monkeypatch):
    monkeypatch.setenv("PINMATRIX_CACHE_DIR", str(box.root / "cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    assert journal.path(box.root).is_relative_to(tmp_path / "state")
