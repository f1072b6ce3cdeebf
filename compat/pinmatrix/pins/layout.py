"""Where a source folder keeps its packages, and what an install of it would declare.

Unless `install` is set, this stands in for a build. An editable install would give the same, but
would write into the checkout, and make an environment differ from its lock.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from pinmatrix.base import files
from pinmatrix.base.config import dig, normal
from pinmatrix.pins.tree import Tree, assignments, constants, syntax
from pinmatrix_suite.protocol.job import Checkout

# Settings that name a folder of packages, and settings that name the packages themselves.
_ROOTS = (
    "setuptools.packages.find.where",
    "hatch.build.targets.wheel.sources",
    "hatch.build.sources",
    "hatch.build.dev-mode-dirs",
    "pdm.build.package-dir",
    "uv.build-backend.module-root",
    "maturin.python-source",
)
_PACKAGES = (
    "hatch.build.targets.wheel.packages",
    "hatch.build.packages",
    "scikit-build.wheel.packages",
)
_VERSION_FILES = (
    "hatch.version.path",
    "hatch.build.hooks.vcs.version-file",
    "pdm.version.path",
    "setuptools_scm.version_file",
    "setuptools_scm.write_to",
)


def checkout(tree: Tree, root: Path) -> Checkout:
    mapped = [(name, tree.folder / str(path)) for name, path in _package_folders(tree)]
    roots = [folder for name, folder in mapped if not name]
    roots += [folder for folder in (tree.folder / "src", tree.folder) if folder.is_dir()]
    renamed = {name: folder for name, folder in mapped if name}
    return Checkout(
        name=tree.name,
        version=_version(tree, roots, renamed),
        roots=list(dict.fromkeys(os.path.relpath(folder, root) for folder in roots)),
        renamed={name: os.path.relpath(folder, root) for name, folder in renamed.items()},
        entry_points=_entry_points(tree),
    )


def _package_folders(tree: Tree) -> Iterator[tuple[str, object]]:
    """Each package's name and folder. With no name, a folder of packages."""
    tools = dig(tree.document, "tool", dict)
    yield from dig(tools, "setuptools.package-dir", dict).items()
    yield from dig(tree.setup, "package_dir", dict).items()
    for key in _ROOTS:
        yield from (("", path) for path in dig(tools, key, list) or [dig(tools, key, str)] if path)
        yield from ((name, path) for path, name in dig(tools, key, dict).items())
    for key in _PACKAGES:
        yield from (("", Path(str(path)).parent) for path in dig(tools, key, list))
        yield from dig(tools, key, dict).items()
    yield from (("", dig(each, "from", str)) for each in dig(tools, "poetry.packages", list))


def _version(tree: Tree, roots: list[Path], renamed: dict[str, Path]) -> str:
    """As the build back ends find it: in a setting, in a text file, or in a module's constant."""
    for key in ("project.version", "tool.poetry.version"):
        if stated := dig(tree.document, key, str):
            return stated
    kind, _, value = dig(tree.setup, "version", str).rpartition(":")
    if value and not kind:
        return value
    dynamic = dig(tree.document, "tool.setuptools.dynamic.version", dict) or {kind: value.strip()}
    for name in dig(dynamic, "file", list) or [dig(dynamic, "file", str)]:
        if (file := tree.folder / str(name)).is_file():
            return files.read_text(file).strip()
    candidates = [tree.folder / dig(tree.document, f"tool.{key}", str) for key in _VERSION_FILES]
    module, _, variable = dig(dynamic, "attr", str).rpartition(".")
    top, *rest = (module or normal(tree.name).replace("-", "_")).split(".")
    for package in [renamed[top]] if top in renamed else [root / top for root in roots]:
        stem = package.joinpath(*rest)
        candidates += [Path(f"{stem}.py"), stem / "__init__.py"]
        candidates += sorted([*stem.glob("*version*.py"), *stem.glob("__about__.py")])
    for file in filter(Path.is_file, candidates):
        found = constants(syntax(file))
        for name in (variable, "__version__", "VERSION", "version"):
            if re.match(r"v?\d", dig(found, name, str)):
                return str(found[name])
    return "0+unknown"


def _entry_points(tree: Tree) -> dict[str, dict[str, str]]:
    tables = dig(tree.setup, "entry_points", dict)
    found = {group: dict(assignments(lines)) for group, lines in tables.items()}
    for table in ("tool.poetry.plugins", "project.entry-points"):
        found |= dig(tree.document, table, dict)
    for table in ("tool.poetry.scripts", "project.scripts"):
        if scripts := dig(tree.document, table, dict):
            found["console_scripts"] = scripts
    return {
        group: {name: target for name, target in points.items() if isinstance(target, str)}
        for group, points in found.items()
        if isinstance(points, dict)
    }
