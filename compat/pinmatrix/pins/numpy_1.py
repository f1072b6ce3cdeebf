"""Finds the locked packages that were compiled for NumPy 1, and do not say so."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pinmatrix.base.errors import PinmatrixError
from pinmatrix.pins import lockfile, release_files
from pinmatrix.pins.compiler import Compiler
from pinmatrix.pins.entries import Entry
from pinmatrix_suite.checks.numpy import interface
from pinmatrix_suite.libraries import registry
from pinmatrix_suite.protocol.scratch import scratch_folder

# NumPy 1 has no release for a later Python.
_LAST_PYTHON = 12
# By the end of the year of NumPy 2, a release either supported it or declared the limit.
_SUSPECT_BEFORE = datetime(2025, 1, 1, tzinfo=UTC)


def at_odds(compiler: Compiler, entries: Sequence[Entry]) -> dict[str, list[str]]:
    """For each Python that gets NumPy 2 on Linux, the releases that cannot run on it."""
    needed_by = {name for each in entries if each.name == "numpy" for name in each.needed_by}
    by_python = {}
    for python in compiler.pythons(_LAST_PYTHON):
        here = [each for each in entries if lockfile.applies(each.requirement, python)]
        if lockfile.has_numpy_2({each.name: each.version for each in here}):
            by_python[python] = here
    suspects = [each for here in by_python.values() for each in here if each.name in needed_by]
    tables = release_files.listed(compiler, list(dict.fromkeys(suspects)))
    found: dict[str, list[str]] = {}
    proven: dict[Entry, bool] = {}
    for python, here in by_python.items():
        known = registry.built_for_numpy_1(lockfile.packages_of(e.requirement for e in here))
        for entry in here:
            if not known and entry not in proven and _is_suspect(tables.get(entry, {}), python):
                proven[entry] = _imports_old_interface(compiler, entry, python)
            if entry.name in known or proven.get(entry):
                found.setdefault(python, []).append(f"{entry.name} {entry.version}".strip())
    return found


def _is_suspect(table: dict[str, Any], python: str) -> bool:
    """An old compiled wheel for Linux. Only these are worth a download."""
    for wheel in table.get("wheels", ()):
        name = str(wheel.get("name") or wheel.get("url") or wheel.get("path")).rpartition("/")[2]
        fits = "linux" in name and ("-abi3-" in name or f"-cp{python.replace('.', '')}-" in name)
        if fits and wheel.get("upload-time", _SUSPECT_BEFORE) < _SUSPECT_BEFORE:
            return True
    return False


def _imports_old_interface(compiler: Compiler, entry: Entry, python: str) -> bool:
    with scratch_folder() as folder, suppress(PinmatrixError):  # The doctor will see it later.
        compiler.unpack(f"{entry.name}=={entry.version}", python, Path(folder))
        return interface.is_only_for_numpy_1(Path(folder).rglob("*.so"))
    return False
