"""Joins what pytest-cov measured in a leg's rounds, and sends it as one `coverage` event.

The event has pytest-cov's `options` and the `data` of a data file, whose paths start at the
project's root. If there is an `error`, the data lacks what that names. tasks/combine.py takes it.
"""

import base64
import inspect
import json
import os
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from pinmatrix_suite.protocol.catalogue import SUITE_ROOT
from pinmatrix_suite.protocol.events import Emit
from pinmatrix_suite.protocol.project import Installed

# In a round's folder. plugin/measuring.py fills it, if the round measures coverage.
FOLDER, OPTIONS, DATA = "coverage", "options.json", "data"
# The name of all measured files that are no part of the project. No such file exists.
_NOT_THE_PROJECTS = "/dev/null/pinmatrix.py"


def send(scratch: Path, root: Path, emit: Emit) -> None:
    folders = [file.parent for file in scratch.glob(f"*/{FOLDER}/{OPTIONS}")]
    if not folders:
        return
    import coverage

    joined, error = coverage.CoverageData(str(scratch / "joined")), ""
    portable = partial(_portable, root.resolve(), scratch.resolve(), built_copies())
    for folder in folders:
        for file in folder.glob(f"{DATA}*"):
            try:
                add(joined, file, portable)
            except coverage.CoverageException as fault:
                error = str(fault)
    data = Path(joined.data_filename()).read_bytes() if joined else b""
    options = json.loads((folders[0] / OPTIONS).read_bytes())
    packed = base64.b64encode(zlib.compress(data)).decode()
    emit({"event": "coverage", "options": options, "data": packed, "error": error})


def add(data: Any, file: Path, rename: Callable[[str], str]) -> None:
    """Adds a data file to a CoverageData, with another name for each measured file."""
    part = type(data)(str(file))
    part.read()
    if part:
        # Earlier releases take an object in place of the function.
        takes_function = "map_path" in inspect.signature(data.update).parameters
        data.update(part, rename if takes_function else SimpleNamespace(map=rename))


def unpacked(data: str) -> bytes:
    return zlib.decompress(base64.b64decode(data))


def built_copies() -> dict[Path, Path]:
    """With `install`, each package or module that the tests import, and its source."""
    copies: dict[Path, Path] = {}
    if not (installed := Installed.inherited()):
        return copies
    for module, source in installed.modules.items():
        built = Path(installed.site, *module.split(".")).resolve()
        if source and built.is_dir():
            copies[built] = Path(source)
        elif source:
            copies[Path(f"{built}.py")] = Path(f"{source}.py")
    return copies


def _portable(root: Path, scratch: Path, copies: dict[Path, Path], name: str) -> str:
    path = Path(os.path.normpath(root / name))
    for built, source in copies.items():
        if path.is_relative_to(built):
            path = source / path.relative_to(built)
    # A bare `--cov` measures all that is not in site-packages.
    if path.is_relative_to(SUITE_ROOT) or path.is_relative_to(scratch):
        return _NOT_THE_PROJECTS
    return str(path.relative_to(root) if path.is_relative_to(root) else path)
