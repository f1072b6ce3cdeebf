"""A project's settings for uv: sources, indexes, conflicts, and what else shapes a lock."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

from pinmatrix.base import files
from pinmatrix.base.config import dig, normal
from pinmatrix.base.errors import PinmatrixError, nearest, shown
from pinmatrix.base.settings import place
from pinmatrix.pins import uv_workspace
from pinmatrix.pins.requirements import portable
from pinmatrix.pins.tree import Tree, short_digest
from pinmatrix_suite.protocol.uv_io import redacted

# ("extra", NAME) or ("group", NAME).
Choice = tuple[str, str]

# uv reads these itself. They are listed so that a change in one makes the locks stale.
_INPUTS = (
    *("constraint-dependencies", "override-dependencies", "exclude-dependencies"),
    *("dependency-metadata", "environments", "exclude-newer", "exclude-newer-package"),
    *("index-strategy", "prerelease", "torch-backend"),
)
_DECISIVE = (
    *(*_INPUTS, "required-environments", "fork-strategy", "prerelease-package", "no-index"),
    *("no-build", "no-build-package", "no-binary", "no-binary-package", "only-binary"),
)
_OF_THE_PROJECT = ("sources", "index", "workspace", "conflicts", "environments")
# `uv lock` takes these from pyproject.toml, even beside a uv.toml.
_FROM_PYPROJECT = (
    *("constraint-dependencies", "override-dependencies", "exclude-dependencies"),
    *("build-constraint-dependencies", "environments", "required-environments"),
)
# They describe the project, and mean nothing to `uv pip`.
_NO_SETTINGS = (
    *("sources", "workspace", "conflicts", "managed", "package", "build-backend"),
    *("default-groups", "dependency-groups", "dev-dependencies"),
)
# No flag undoes these, and with them an environment would not equal its pins.
_REFUSED = ("target", "prefix", "no-emit-package")
_ADDRESSES = ("index-url", "extra-index-url", "find-links")


class ToolUv:
    """A folder's own table, and its workspace's. Local addresses are kept relative to `base`."""

    def __init__(self, tree: Tree, base: Path | None = None) -> None:
        self.tree, self.base = tree, base or tree.folder
        table = dig(tree.document, "tool.uv", dict)
        if (file := tree.folder / "uv.toml").is_file():
            # Then uv reads of [tool.uv] only what a uv.toml cannot hold.
            table = {key: table[key] for key in _OF_THE_PROJECT if key in table}
            table |= files.read_toml(file)
        self.table = table = table | dig(table, "pip", dict)
        self._sources = {normal(name): each for name, each in dig(table, "sources", dict).items()}
        self._indexes = dig(table, "index", list)
        self._adopted: dict[str, Any] = {}
        root = uv_workspace.root_of(tree)
        self.root: ToolUv = self if root is tree else ToolUv(root, self.base)

    def place(self, key: str) -> str:
        return place(self.tree.folder / "pyproject.toml", f"tool.uv.{key}")

    def adopt(self, table: dict[str, Any]) -> bool:
        """Takes another tool's indexes and sources, unless uv has been given some."""
        if self._indexes or self.root._indexes or self.addresses():
            return False
        self._sources = table["sources"] | self._sources
        self._indexes = table["index"]
        self._adopted = {key: table[key] for key in table if key != "sources"}
        return True

    def declaring(self, package: str) -> "ToolUv":
        """A member's sources for a package take the place of the root's."""
        return self if package in self._sources else self.root

    def sources(self, package: str, chosen: set[Choice]) -> list[dict[str, Any]]:
        """Those of a package that apply with these extras and groups."""
        found, table = [], self.declaring(package)
        for source in _as_list(table._sources.get(package, [])):
            if not isinstance(source, dict):
                raise PinmatrixError(f"{table.place('sources')}: {package}'s source is not a table")
            if _choices(source) <= chosen:
                found.append({key: source[key] for key in source if key not in ("extra", "group")})
        return found

    def source_folders(self) -> list[Tree]:
        """The projects on this machine that its sources, or its root's, point at."""
        found = []
        for package in sorted({*self._sources, *self.root._sources}):
            table = self.declaring(package)
            for source in _as_list(table._sources[package]):
                if dig(source, "workspace", bool):
                    found += [tree for tree in self.root.members if normal(tree.name) == package]
                elif (path := dig(source, "path", str)) and (table.tree.folder / path).is_dir():
                    found.append(Tree.at(table.tree.folder / path))
        return found

    def ignores_sources(self, package: str) -> bool:
        listed = map(str, _as_list(self.setting("no-sources-package") or []))
        return bool(self.setting("no-sources")) or package in map(normal, listed)

    def index(self, name: str) -> dict[str, Any]:
        for table in (self, self.root):
            in_pyproject = dig(table.tree.document, "tool.uv.index", list)
            for each in [*table._indexes, *in_pyproject]:
                if dig(each, "name", str) == name:
                    url = dig(each, "url", str)
                    if "://" not in url:
                        url = portable(table.tree.folder / url, self.base)
                    return {**each, "url": url}
        known = (dig(each, "name", str) for each in [*self._indexes, *self.root._indexes])
        message = f"{self.place('sources')}: there is no [[tool.uv.index]] named `{name}`"
        raise PinmatrixError(message, hint=nearest(name, filter(None, known)))

    def explicit(self) -> tuple[str, ...]:
        indexes = [*self._indexes, *self.root._indexes]
        names = (dig(each, "name", str) for each in indexes if dig(each, "explicit", bool))
        return tuple(dict.fromkeys(names))

    @cached_property
    def members(self) -> list[Tree]:
        return uv_workspace.members(self.root.tree)

    def member(self, package: str) -> Path:
        """The folder of a package of the workspace."""
        for tree in self.root.members:
            if normal(tree.name) == package:
                return tree.folder
        raise PinmatrixError(f"{self.place('sources')}: the workspace has no member `{package}`")

    def conflicts(self) -> list[set[Choice]]:
        """Those among this folder's own extras and groups."""
        found = []
        for table in dict.fromkeys((self, self.root)):
            for listed in dig(table.table, "conflicts", list):
                own: set[Choice] = set()
                for item in _as_list(listed):
                    package = dig(item, "package", str) or table.tree.name
                    if normal(package) == normal(self.tree.name):
                        own |= _choices(item)
                found.append(own)
        return found

    def check_conflicts(self, chosen: set[Choice], where: str) -> None:
        for conflict in self.conflicts():
            if len(together := sorted(conflict & chosen)) > 1:
                names = " and ".join(f"the {kind} `{name}`" for kind, name in together)
                message = f"{where}: {names} conflict, says {self.place('conflicts')}"
                raise PinmatrixError(message, hint="give each a group of its own")

    @cached_property
    def _home(self) -> Tree:
        """The folder whose settings uv takes: the first that has any, from the root up."""
        root = self.root.tree
        if _has_settings(root):
            return root
        return next(filter(_has_settings, uv_workspace.above(root.folder, "uv.toml")), root)

    @property
    def settings_file(self) -> str:
        file = self._home.folder / "uv.toml"
        return shown(file if file.is_file() else file.with_name("pyproject.toml"))

    @cached_property
    def _stated(self) -> dict[str, Any]:
        table = dig(self._home.document, "tool.uv", dict)
        if (file := self._home.folder / "uv.toml").is_file():
            kept = {key: table[key] for key in _FROM_PYPROJECT if key in table}
            table = files.read_toml(file) | kept
        table = json.loads(json.dumps(table, default=lambda date: date.isoformat()))
        return self._moved({key: table[key] for key in table if key not in _NO_SETTINGS})

    def settings(self) -> dict[str, Any]:
        """What uv would read, in a form that holds in any folder and on any host."""
        return self._moved(self._adopted) | self._stated

    def setting(self, key: str) -> Any:
        settings = self.settings()
        return dig(settings, "pip", dict).get(key, settings.get(key))

    def _moved(self, table: dict[str, Any]) -> dict[str, Any]:
        def moved(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(moved, value))
            if isinstance(value, dict) and "url" in value:
                return {**value, "url": moved(value["url"])}
            if isinstance(value, str) and not ("://" in value or value.startswith(("/", "file:"))):
                return portable(self._home.folder / value, self.base)
            return value

        found = table | {key: moved(table[key]) for key in ("index", *_ADDRESSES) if key in table}
        return found | ({"pip": self._moved(pip)} if (pip := dig(table, "pip", dict)) else {})

    def terms(self) -> list[str]:
        """Those of the folder's own settings that a lock's header lists as inputs."""
        if key := next(filter(self.setting, _REFUSED), ""):
            where = self.root.place(f"pip.{key}")
            message = f"{where}: uv's setting `{key}` would spoil every group"
            raise PinmatrixError(message, hint="remove it, and pass it to uv where you need it")
        return _spelt({key: self.table.get(key) for key in _INPUTS})

    def other_terms(self) -> list[str]:
        """All the other settings that decide a lock's content."""
        if self._home is not self.root.tree:
            return []  # The folder above a project may differ from one machine to the next.
        listed = self.terms()
        terms = [
            e for e in _spelt({key: self.setting(key) for key in _DECISIVE}) if e not in listed
        ]
        general = [e for e in _as_list(self.setting("index") or []) if not dig(e, "explicit", bool)]
        addresses = [general, *map(self.setting, _ADDRESSES)]
        if any(addresses):
            terms.append(f"indexes {short_digest(redacted(json.dumps(addresses, sort_keys=True)))}")
        return terms

    def addresses(self) -> list[str]:
        """Of the folder's own indexes that every package may come from."""
        urls = [dig(each, "url", str) for each in self._indexes if not dig(each, "explicit", bool)]
        return urls + [str(self.table[key]) for key in _ADDRESSES if key in self.table]


def _has_settings(tree: Tree) -> bool:
    return "uv" in dig(tree.document, "tool", dict) or (tree.folder / "uv.toml").is_file()


def _spelt(settings: dict[str, Any]) -> list[str]:
    terms = []
    for key in filter(settings.get, settings):
        for value in _as_list(settings[key]):
            text = value if isinstance(value, str) else json.dumps(value, default=str)
            terms.append(redacted(f"{key} {text}"))
    return terms


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _choices(table: object) -> set[Choice]:
    names = {kind: dig(table, kind, str) for kind in ("extra", "group")}
    return {(kind, normal(name)) for kind, name in names.items() if name}
