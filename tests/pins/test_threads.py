"""A program may lock several projects at once, from any folder."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pinmatrix.base import config
from pinmatrix.pins import groups, resolve
from support import build_wheel


def test_each_project_is_locked_from_its_own_files_each_time(tmp_path):
    before = Path.cwd(), dict(os.environ)

    def lock(name, version):
        root = tmp_path / name
        (root / "wheels").mkdir(parents=True, exist_ok=True)
        for package in ("local-lib", "numpy", "pytest", "pytest-xdist"):
            build_wheel(root / "wheels", package, version, {})
        (root / "pins.txt").write_text(f"--no-index\n-f wheels\nlocal-lib=={version}\n")
        table = {"groups": {"only": {"requirements": ["pins.txt"]}}}
        project = config.parse({"tool": {"pinmatrix": table}}, root)
        return set(resolve.resolve(project, groups.read(project, "only")).packages.values())

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lock, "abc", ["11", "12", "13"])) == [{"11"}, {"12"}, {"13"}]
        assert list(pool.map(lock, "abc", ["21", "22", "23"])) == [{"21"}, {"22"}, {"23"}]
    assert (Path.cwd(), dict(os.environ)) == before
