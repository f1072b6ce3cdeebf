"""Where a project's tests are, by pytest's own rules and settings."""

import configparser
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from pinmatrix.base import files
from pinmatrix.base.config import Project, dig
from pinmatrix.base.errors import PinmatrixError, shown
from pinmatrix_suite.protocol.catalogue import source_of

_NOT_SEARCHED = ("*.egg", ".*", "_darcs", "build", "CVS", "dist", "node_modules", "venv")
_HAS_TESTS = re.compile(rb"\bdef test|\bclass Test|\bTestCase\b")
_GPU_MARKER = re.compile(rb"\bmark\.((?:requires?_|needs_)?(?:multi_?)?gpus?)\b")


class Tests:
    """A path here is relative to the root, and may be a node id."""

    def __init__(self, project: Project) -> None:
        self.root = project.root
        self.settings = _pytest_settings(project)
        self._files: dict[str, set[str]] = {}

    def _setting(self, key: str) -> list[str]:
        return list(map(str, dig(self.settings, key, list))) or dig(self.settings, key, str).split()

    def files(self, paths: Iterable[str]) -> set[str]:
        """The files with tests that pytest would collect there."""
        found = set()
        for path in (each.partition("::")[0] for each in paths):
            if path not in self._files:
                self._files[path] = self._search(self.root / path)
            found |= self._files[path]
        return found

    def _search(self, path: Path) -> set[str]:
        if not path.resolve().is_relative_to(self.root.resolve()):
            return set()
        patterns = self._setting("python_files") or ["test_*.py", "*_test.py"]
        not_searched = self._setting("norecursedirs") or _NOT_SEARCHED
        found = [path] if path.is_file() else []
        for folder, inner, names in os.walk(path):
            inner[:] = [name for name in inner if not _matches(name, not_searched)]
            if "pyvenv.cfg" in names:
                inner.clear()
            found += [Path(folder, name) for name in names if _matches(name, patterns)]
        # A file such as `smoke_test.py` inside a package may be no test at all.
        is_apart = path.name in ("tests", "test", "compat")
        with_tests = [file for file in found if is_apart or _HAS_TESTS.search(_source(file))]
        return {Path(os.path.relpath(file, self.root)).as_posix() for file in with_tests}

    def usual(self) -> list[str]:
        """pytest's `testpaths`, or else `tests` and the tests that lie beside the code."""
        configured = []
        for pattern in self._setting("testpaths"):
            with suppress(ValueError, NotImplementedError, IndexError):  # Such as "" or "/x".
                configured += sorted(self.root.glob(pattern))
        packages = [*self.root.glob("*/__init__.py"), *self.root.glob("src/*/__init__.py")]
        others = [self.root / "tests", self.root / "test", *sorted(p.parent for p in packages)]
        others = [path for path in others if path.name not in ("examples", "benchmarks", "docs")]
        others += sorted([*self.root.glob("test_*.py"), *self.root.glob("*_test.py")])
        for paths in (configured, others):
            entries = [Path(os.path.relpath(path, self.root)).as_posix() for path in paths]
            if found := self.fewest(entries):
                return found
        return []

    def fewest(self, paths: Iterable[str]) -> list[str]:
        """Without those that have no test or lie in another. A folder stands for all its files."""
        kept = [path for path in dict.fromkeys(paths) if self.files([path])]
        whole = self.files(path for path in kept if "::" not in path)
        for folder in dict.fromkeys(
            str(Path(path).parent) for path in kept if path.endswith(".py")
        ):
            if folder != "." and len(self.files([folder])) > 2 and self.files([folder]) <= whole:
                kept.append(folder)
        kept = list(dict.fromkeys(kept))
        return [path for path in kept if not any(_is_inside(path, other) for other in kept)]

    def beside(self, paths: list[str], taken: list[str]) -> list[str]:
        """`paths`, but where one holds a folder that is `taken`, only the rest of it."""
        found = []
        for path in paths:
            if any(str(Path(each).parent) == path for each in taken):
                inner = sorted(f"{path}/{each.name}" for each in (self.root / path).iterdir())
                found += [each for each in inner if each not in taken]
            else:
                found.append(path)
        return self.fewest(found) or paths

    def gpu_markers(self, paths: list[str]) -> dict[str, int]:
        """Each with the number of GPUs that its name implies."""
        names: set[str] = set()
        for file in self.files(paths):
            names.update(name.decode() for name in _GPU_MARKER.findall(_source(self.root / file)))
        return {name: 2 if "multi" in name else 1 for name in sorted(names)}


def _source(file: Path) -> bytes:
    with suppress(OSError, ValueError):  # A proposal can do without one file.
        if file.suffix == ".py" and file.is_file():
            return source_of(file)
    return b""


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def _is_inside(path: str, other: str) -> bool:
    return path != other and (other == "." or path.startswith((f"{other}/", f"{other}::")))


def _pytest_settings(project: Project) -> dict[str, Any]:
    """From the first file that configures pytest, in pytest's own order."""
    for name in ("pytest.toml", ".pytest.toml"):
        if (file := project.root / name).is_file():
            return dig(files.read_toml(file), "pytest", dict)
    for name in ("pytest.ini", ".pytest.ini"):
        if (file := project.root / name).is_file():
            return _section(file, "pytest")
    if table := dig(project.document, "tool.pytest", dict):
        return dig(table, "ini_options", dict) or table
    in_tox_ini = _section(project.root / "tox.ini", "pytest")
    return in_tox_ini or _section(project.root / "setup.cfg", "tool:pytest")


def _section(file: Path, name: str) -> dict[str, Any]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    text = files.read_text(file) if file.is_file() else ""
    try:
        parser.read_string(text if f"[{name}]" in text else "", shown(file))
    except configparser.Error as error:
        raise PinmatrixError(" ".join(str(error).split())) from None
    return dict(parser[name]) if name in parser else {}
