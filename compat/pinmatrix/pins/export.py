"""A lock in the formats that other tools read."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

import tomlkit

from pinmatrix.base.config import Project, dig
from pinmatrix.base.errors import PinmatrixError
from pinmatrix.pins import indexes, lockfile
from pinmatrix.pins.compiler import Compiler
from pinmatrix.pins.records import Lock
from pinmatrix.pins.requirements import path_in
from pinmatrix_suite.judge.findings import Exit
from pinmatrix_suite.protocol.uv_io import FROM_DEFAULT_INDEX, redacted


def constraints(lock: Lock) -> str:
    """With no hashes: given any, pip refuses each package that the file does not list."""
    return "".join(f"{line}\n" for line in lockfile.entries(lock.requirements))


def pylock(project: Project, lock: Lock, folder: Path) -> str:
    """Asks the indexes for the addresses. Local files are named from `folder`, its place."""
    group = lock.group
    requirements = indexes.with_credentials(lock.requirements, group)
    own, _, added = requirements.partition(FROM_DEFAULT_INDEX)
    document: dict[str, Any] = {}
    for each, text in [(group, own), (indexes.on_default(group), added)]:
        if pins := lockfile.entries(text):
            part = tomllib.loads(Compiler(project, each, lock.python_floor, "export").pylock(pins))
            document = part | {"packages": [*document.get("packages", ()), *part["packages"]]}
    locked = set(re.findall(r"--hash=sha256:(\w+)", lock.requirements))
    for package in document.get("packages", ()):
        _keep_locked_files(package, locked)
        for file in [*package.get("wheels", ()), package.get("sdist"), package.get("archive")]:
            _make_relative(file or {}, folder)
    return redacted(tomlkit.dumps(document), indexes.secrets(group))


def _keep_locked_files(package: dict[str, Any], locked: set[str]) -> None:
    """An index may have gained or replaced files since the lock was made."""

    def is_locked(file: object) -> bool:
        return dig(file, "hashes.sha256", str) in locked

    if wheels := list(filter(is_locked, package.pop("wheels", ()))):
        package["wheels"] = wheels
    for key in ("sdist", "archive"):
        if not is_locked(package.get(key)):
            package.pop(key, None)
    if not package.keys() & {"wheels", "sdist", "archive", "vcs"}:
        message = f"no file of {package['name']} on its index has a hash that the lock holds"
        raise PinmatrixError(message, code=Exit.NO_EVIDENCE)


def _make_relative(file: dict[str, Any], folder: Path) -> None:
    if dig(file, "url", str).startswith("file:"):
        file["path"] = path_in(file.pop("url"))
    if Path(dig(file, "path", str)).is_absolute():
        file["path"] = os.path.relpath(file["path"], folder)
