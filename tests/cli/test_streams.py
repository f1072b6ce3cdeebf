"""A command's exit code is its own, whatever becomes of its output."""

import os
import shlex
import subprocess
import sys

import pytest

LOCALE_C = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}


def shell(project, line):
    command = f"set -o pipefail; {shlex.quote(sys.executable)} -P -m pinmatrix {line}"
    env = os.environ | project.env
    done = subprocess.run(["bash", "-c", command], cwd=project.root, env=env, capture_output=True)
    assert b"Traceback" not in done.stderr
    assert b"Exception ignored" not in done.stderr
    return done.returncode


@pytest.mark.parametrize("fails", [False, True])
def test_output_that_nobody_reads(project, fails):
    project.write("checks/test_more.py", f"def test_more(): assert not {fails}")
    assert shell(project, "run old 2>&1 | true") == fails
    report = "report .pinmatrix/last-run.json --partial"
    for ending in (">&-", ">&- 2>&-", "| true", "--format html | true", "--format json >&-"):
        assert shell(project, f"{report} {ending}") == fails, ending


def test_output_that_is_lost_is_no_pass(project):
    assert shell(project, "export old > /dev/full") == 3


def test_names_that_the_locale_cannot_encode(project, tmp_path):
    project.write("checks/test_größe.py", "def test_größe(): assert False")
    project.write("größe.py", "import demo\ndemo.absent\n")
    ran = project.run("old", env=LOCALE_C)
    assert ran.code == 1
    assert any(name.endswith("::test_größe") for *_, name in ran.findings())
    assert project.json("scan", "--group", "old", env=LOCALE_C).code == 1
    project.replace("pyproject.toml", '["checks"]', '["checks/test_größe.py"]')
    ran = project.cli("run", "old", env=LOCALE_C)
    assert ran.code == 2
    assert "UTF-8" in ran.text


def test_a_name_that_is_not_utf_8(project):
    (project.root / os.fsdecode(b"caf\xe9.py")).write_text("import demo\ndemo.absent\n")
    (project.root / os.fsdecode(b"checks/test_caf\xe9.py")).write_text("def test_it(): assert 0")
    assert project.json("scan", "--group", "old").code == 1
    assert project.run("old").code == 1
