"""The files that travel to a host: those that git does not ignore, and those that a task names."""

import hashlib
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import unquote

from pinmatrix.base import git
from pinmatrix.base.errors import PinmatrixError, shown
from pinmatrix_suite.protocol.job import PROJECT_URL, Recipe


@dataclass
class Cargo:
    """Its paths start from a folder that holds the root and whatever a task names outside it."""

    root: str
    files: list[tuple[str, str, bool]] = field(default_factory=list)
    links: list[tuple[str, str]] = field(default_factory=list)
    by_digest: dict[str, Path] = field(default_factory=dict)

    def manifest(self) -> dict[str, Any]:
        return {"root": self.root, "files": self.files, "links": self.links}


def of(root: Path, named: Iterable[str] = ()) -> Cargo:
    wanted = {file for name in named for file in below(Path(os.path.normpath(root / name)))}
    # Outside a project, the current folder may be anything, such as a home.
    listed = set(git.unignored(root)) - wanted if (root / "pyproject.toml").is_file() else set()
    base = Path(os.path.commonpath([root.parent, *wanted]))
    cargo = Cargo(root.relative_to(base).as_posix())
    for path in sorted(listed | wanted):
        name = path.relative_to(base).as_posix()
        # A link stays a link, so that what it points to travels only by its own right.
        if path in listed and path.is_symlink():
            cargo.links.append((name, _target(path, root)))
        elif path.is_file():
            stat = path.stat()
            digest = _digest(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
            cargo.files.append((name, digest, bool(stat.st_mode & 0o100)))
            cargo.by_digest[digest] = path
    return cargo


def portable(recipe: Recipe, root: Path) -> tuple[Recipe, list[str]]:
    """The recipe as it holds in a copy of the project, and the project's wheels that it names."""
    pinned = map(unquote, re.findall(rf"{re.escape(PROJECT_URL)}/([^\s#]+)", recipe.requirements))
    options, wheels = [], [name for name in pinned if (root / name).is_file()]
    for option in recipe.uv_options:
        name, _, value = option.partition("=")
        folder = Path(os.path.normpath(root / value))
        if name == "--find-links" and "://" not in value and folder.is_relative_to(root):
            option = f"{name}=./{folder.relative_to(root).as_posix()}"
            found = (file for kind in ("*.whl", "*.tar.gz") for file in folder.glob(kind))
            wheels += [file.relative_to(root).as_posix() for file in found]
        options.append(option)
    return replace(recipe, uv_options=options), wheels


def below(path: Path) -> list[Path]:
    return list(path.rglob("*")) if path.is_dir() else [path]


def _target(link: Path, root: Path) -> str:
    target = link.readlink()
    inside = target.is_relative_to(root)
    return PurePath(os.path.relpath(target, link.parent) if inside else target).as_posix()


@lru_cache(100_000)
def _digest(path: Path, *_: int) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        hint = "have git ignore it, if no test needs it"
        raise PinmatrixError(f"cannot send {shown(path)}: {error.strerror}", hint=hint) from None
