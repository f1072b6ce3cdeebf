import os
import shutil
import signal
import subprocess
from functools import cache
from pathlib import Path

import pytest

from pinmatrix.base import config, files
from pinmatrix.hosts import bundle, local, tasks
from pinmatrix.pins import lockfile
from pinmatrix.pins.records import Target
from pinmatrix_suite.checks.torchcodec import ffmpeg
from support import REPO, Sandbox, build_wheel

PYPROJECT = """\
[dependency-groups]
old = ["pinmatrix-demo==1.0"]
new = ["pinmatrix-demo==2.0"]

[tool.pinmatrix]
tests = ["checks"]

[tool.pinmatrix.groups.old]
[tool.pinmatrix.groups.new]
"""

CHECKS = '''\
import demo
import pytest


@pytest.mark.feature("demo.scale")
def test_scale():
    """Double a number."""
    assert demo.scale(2) == 4


@pytest.mark.feature("demo.factor", unsupported=(TypeError, "'factor'"))
def test_factor():
    """Scale by another factor."""
    assert demo.scale(2, factor=3) == 6
'''


@pytest.fixture(scope="session", autouse=True)
def _as_in_a_users_shell():
    os.environ.pop("PINMATRIX_NOX", None)
    # A background job ignores Ctrl-C, and would hand that down to the commands under test.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Some machines set this, and compiling pinmatrix for each command would double the tests' time.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    """Releases of `demo`: 2.0 adds the keyword `factor`."""
    folder = tmp_path_factory.mktemp("wheels")
    for version, source in {
        "1.0": "def scale(x):\n    return x * 2\n",
        "2.0": "def scale(x, factor=2):\n    return x * factor\n",
    }.items():
        build_wheel(folder, "pinmatrix-demo", version, {"demo/__init__.py": source})
    return folder


@pytest.fixture(scope="session")
def _locked(tmp_path_factory, wheels):
    env = {
        "PINMATRIX_CACHE_DIR": str(tmp_path_factory.mktemp("cache")),
        "UV_FIND_LINKS": str(wheels),
        "XDG_CONFIG_HOME": str(tmp_path_factory.mktemp("config")),
        "CUDA_VISIBLE_DEVICES": "",
    }
    box = Sandbox(tmp_path_factory.mktemp("locked"), env)
    box.write("pyproject.toml", PYPROJECT)
    box.write("checks/test_demo.py", CHECKS)
    ran = box.cli("lock")
    assert ran.code == 0, ran.err
    return box


@pytest.fixture
def project(_locked, tmp_path):
    """A locked project with the groups `old` and `new`, and two features in checks/."""
    return Sandbox(shutil.copytree(_locked.root, tmp_path / "project"), dict(_locked.env))


@pytest.fixture(scope="session")
def in_group(tmp_path_factory):
    """Runs the Python of one of this repository's real groups, with the suite on its path."""
    repository = config.parse(files.read_toml(REPO / "pyproject.toml"), REPO)

    @cache
    def prepare(group):
        lock = lockfile.load(repository, group)
        tasks.run(tasks.Task(Target.locked(lock), "pinmatrix_suite.libraries.fingerprint"), REPO)
        entries = tasks.ask(local.LocalHost(), REPO, "list")
        mine = [e for e in entries if e["lock"] == lock.digest and e["state"] == "ready"]
        venv = Path(max(mine, key=lambda entry: entry["used"])["path"])
        env = {
            "PYTHONPATH": str(files.cache_folder() / "suites" / bundle.digest()),
            "PYTHONPYCACHEPREFIX": str(venv.with_name("bytecode")),
            "PYTHONDONTWRITEBYTECODE": "",
            "OMP_NUM_THREADS": "1",
            "ORT_DISABLE_TELEMETRY": "1",
        }
        with pytest.MonkeyPatch.context() as patch:
            bundled = next(venv.glob("lib/*/site-packages/av.libs"), None)
            patch.setattr(ffmpeg, "bundled_folder", lambda: bundled)
            env |= ffmpeg.loader_variables(tmp_path_factory.mktemp(group))
        return venv / "bin" / "python", env

    def run(group, *arguments, env=None, cwd=None, timeout=900):
        python, base = prepare(group)
        merged = {**os.environ, **base, **(env or {})}
        if env and "PYTHONPATH" in env:
            merged["PYTHONPATH"] = f"{env['PYTHONPATH']}{os.pathsep}{base['PYTHONPATH']}"
        command = [python, *map(str, arguments)]
        return subprocess.run(
            command, env=merged, cwd=cwd, capture_output=True, text=True, timeout=timeout
        )

    return run


@pytest.fixture
def real(tmp_path):
    """A copy of this repository's groups, locks and accepted verdicts."""
    shutil.copytree(REPO / "constraints", tmp_path / "real/constraints")
    shutil.copy(REPO / "pyproject.toml", tmp_path / "real")
    return Sandbox(tmp_path / "real")
