"""Finds the project's tests, what they need installed, and the markers that mean a GPU."""

import re
from contextlib import suppress
from pathlib import Path

from pinmatrix.base.config import Project, dig
from pinmatrix.jobs.init.pin_sources import PinSource
from pinmatrix_suite.protocol.catalogue import source_of

_GPU_MARKER = re.compile(rb"\bmark\.((?:requires?_|needs_)?(?:multi_?)?gpus?)\b")
_FOR_TESTS = re.compile(r"(dev-|ci-)?test(s|ing)?(-dev)?")


def paths(project: Project) -> list[str]:
    """The first of the usual places that has test files."""
    pytest = dig(project.document, "tool.pytest", dict)
    configured = dig(pytest, "testpaths", list) or dig(pytest, "ini_options.testpaths", list)
    for entries in (["tests/compat"], configured, ["tests"], ["test"]):
        if found := [each for each in map(str, entries) if _test_files(project.root / each)]:
            return found
    return []


def gpu_markers(root: Path, folders: list[str]) -> dict[str, int]:
    """Each with the number of GPUs that its name implies."""
    names: set[str] = set()
    for file in (file for folder in folders for file in _test_files(root / folder)):
        with suppress(OSError, ValueError):  # A proposal can do without one file's markers.
            names.update(name.decode() for name in _GPU_MARKER.findall(source_of(file)))
    return {name: 2 if "multi" in name else 1 for name in sorted(names)}


def add_ons(sources: list[PinSource]) -> list[PinSource]:
    """Where the tests' own dependencies are, and a requirements.txt that all stacks share."""
    named = [each for each in sources if _FOR_TESTS.fullmatch(each.name)]
    tooling = [each for each in sources if each.is_tooling]
    with_pytest = [each for each in tooling if any(p.name.startswith("pytest") for p in each.pins)]
    files = [each for each in sources if each.entry == "requirements.txt"]
    return [each for each in files if not each.libraries] + (named or with_pytest)[:1]


def _test_files(folder: Path) -> list[Path]:
    found = [*folder.glob("**/test_*.py"), *folder.glob("**/*_test.py")]
    return list(filter(Path.is_file, found))
