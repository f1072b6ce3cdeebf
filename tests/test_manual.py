"""Follows the tutorial and the how-to pages, with pinmatrix installed outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pinmatrix.base import process
from support import REPO, Sandbox

GIT = "git -c user.name=t -c user.email=t@example.invalid"


def blocks(page):
    text = (REPO / "docs" / page).read_text(encoding="utf-8")
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def shell(box, command, code=0):
    done = subprocess.run(
        ["bash", "-c", command],
        cwd=box.root,
        env=box.env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == code, f"{command}\n{done.stdout}"
    return " ".join(done.stdout.split())


def follow(box, steps):
    """Writes each file, runs each command, and finds each line shown in what it printed."""
    for language, text in steps:
        if language != "console":
            box.write(text.partition("\n")[0].removeprefix("# "), text)
            continue
        for command, *shown in map(str.splitlines, re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]):
            said = shell(box, command, int(command.partition("# exits ")[2] or 0))
            assert [line for line in shown if " ".join(line.split()) not in said] == [], said


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    shutil.copytree(REPO / "compat", folder / "compat", ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(REPO / name, folder)
    return folder


@pytest.fixture
def newcomer(tmp_path, tmp_path_factory):
    """An empty repository, and a PATH with uv and no pinmatrix."""
    tools = tmp_path / "bin"
    tools.mkdir()
    (tools / "uv").symlink_to(process.uv())
    path = [each for each in os.get_exec_path() if not Path(each, "pinmatrix").exists()]
    dropped = ("PYTHON", "VIRTUAL_ENV", "PYTEST_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    env |= {
        "PATH": os.pathsep.join([str(tools), *path]),
        "UV_TOOL_DIR": str(tmp_path / "tools"),
        "UV_TOOL_BIN_DIR": str(tools),
        "UV_PYTHON": sys._base_executable,
        "UV_PYTHON_DOWNLOADS": "never",
        "PINMATRIX_CACHE_DIR": str(tmp_path_factory.getbasetemp() / "manual-cache"),
        "XDG_CONFIG_HOME": str(tmp_path / "config"),
        "CUDA_VISIBLE_DEVICES": "",
        "COLUMNS": "100",
    }
    (tmp_path / "mon dépôt/.git").mkdir(parents=True)
    return Sandbox(tmp_path / "mon dépôt", env)


def test_the_tutorial_from_a_wheel(newcomer, source, tmp_path):
    shell(newcomer, f"uv build --wheel --out-dir {tmp_path}/dist {source}")
    (wheel,) = tmp_path.glob("dist/*.whl")
    newcomer.env["SOURCE"] = str(wheel)
    follow(newcomer, blocks("tutorial.md"))


def test_a_first_matrix_and_then_tox_from_a_git_address(newcomer, source):
    shell(newcomer, f"cd {source} && git init -q && git add . && {GIT} commit -qm one")
    newcomer.env["SOURCE"] = f"git+{source.as_uri()}"
    steps = blocks("tutorial.md")
    first_run = next(n for n, (_, text) in enumerate(steps) if "$ pinmatrix run" in text)
    follow(newcomer, steps[: first_run + 1])
    shell(newcomer, "uv tool install tox --with tox-uv")
    follow(newcomer, blocks("tox.md"))


def test_moving_over_from_a_noxfile_and_from_a_tox_ini(newcomer, source):
    shell(newcomer, f"git init -q && uv tool install {source} --with-executables-from nox")
    follow(newcomer, blocks("migrate.md"))


def test_adding_a_library_from_outside(newcomer, source):
    shell(newcomer, f"git init -q && uv tool install {source}")
    follow(newcomer, blocks("libraries.md"))
