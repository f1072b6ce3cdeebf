"""The project's own settings for uv: sources, indexes, conflicts, and what else shapes a lock."""

import json
from pathlib import Path
from typing import Any

from pinmatrix.base import files
from pinmatrix.base.config import dig, normal
from pinmatrix.base.errors import PinmatrixError, nearest
from pinmatrix.base.settings import place
from pinmatrix.pins.requirements import portable
from pinmatrix.pins.tree import Tree
from pinmatrix_suite.protocol.uv_io import redacted

# ("extra", NAME) or ("group", NAME).
Choice = tuple[str, str]

# uv reads these itself. They are listed so that a change in one makes the locks stale.
_DECISIVE = (
    "constraint-dependencies",
    "override-dependencies",
    "exclude-dependencies",
    "dependency-metadata",
    "environments",
    "exclude-newer",
    "exclude-newer-package",
    "index-strategy",
    "prerelease",
    "torch-backend",
)
_OF_THE_PROJECT = ("sources", "index", "workspace", "conflicts", "environments")
# No flag undoes these, and with them an environment would not equal its pins.
_REFUSED = ("target", "prefix", "no-emit-package")
_ADDRESSES = ("index-url", "extra-index-url", "find-links")


class ToolUv:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        table = dig(tree.document, "tool.uv", dict)
        if (file := tree.folder / "uv.toml").is_file():
            # Then uv reads of [tool.uv] only what a uv.toml cannot hold.
            table = {key: table[key] for key in _OF_THE_PROJECT if key in table}
            table |= files.read_toml(file)
        self.table = table = table | dig(table, "pip", dict)
        self._sources = {normal(name): each for name, each in dig(table, "sources", dict).items()}
        self._indexes = dig(table, "index", list)

    def place(self, key: str) -> str:
        return place(self.tree.folder / "pyproject.toml", f"tool.uv.{key}")

    def sources(self, package: str, chosen: set[Choice]) -> list[dict[str, Any]]:
        """Those of a package that apply with these extras and groups."""
        found = []
        for source in _as_list(self._sources.get(package, [])):
            if not isinstance(source, dict):
                raise PinmatrixError(f"{self.place('sources')}: {package}'s source is not a table")
            if _choices(source) <= chosen:
                found.append({key: source[key] for key in source if key not in ("extra", "group")})
        return found

    def forget_sources(self, packages: tuple[str, ...]) -> None:
        for package in packages:
            self._sources.pop(normal(package), None)

    def index(self, name: str) -> dict[str, Any]:
        known = {dig(each, "name", str): each for each in self._indexes}
        if name not in known:
            message = f"{self.place('sources')}: there is no [[tool.uv.index]] named `{name}`"
            raise PinmatrixError(message, hint=nearest(name, filter(None, known)))
        url = dig(known[name], "url", str)
        if "://" not in url:
            url = portable(self.tree.folder / url, self.tree.folder)
        return {**known[name], "url": url}

    def explicit(self) -> tuple[str, ...]:
        names = (dig(each, "name", str) for each in self._indexes if dig(each, "explicit", bool))
        return tuple(names)

    def member(self, package: str) -> Path:
        """The folder of a package of the workspace."""
        for pattern in dig(self.table, "workspace.members", list):
            for folder in sorted(self.tree.folder.glob(f"{pattern}/pyproject.toml")):
                if normal(Tree.at(folder.parent).name) == package:
                    return folder.parent
        raise PinmatrixError(f"{self.place('sources')}: the workspace has no member `{package}`")

    def conflicts(self) -> list[set[Choice]]:
        sets = [each for each in dig(self.table, "conflicts", list) if isinstance(each, list)]
        return [{choice for item in each for choice in _choices(item)} for each in sets]

    def check_conflicts(self, chosen: set[Choice], where: str) -> None:
        for conflict in self.conflicts():
            if len(together := sorted(conflict & chosen)) > 1:
                names = " and ".join(f"the {kind} `{name}`" for kind, name in together)
                message = f"{where}: {names} conflict, says {self.place('conflicts')}"
                raise PinmatrixError(message, hint="give each a group of its own")

    def terms(self) -> list[str]:
        """The settings that decide a lock's content, as its header lists them."""
        if key := next(filter(self.table.get, _REFUSED), ""):
            message = f"{self.place(f'pip.{key}')}: uv's setting `{key}` would spoil every group"
            raise PinmatrixError(message, hint="remove it, and pass it to uv where you need it")
        terms = []
        for key in filter(self.table.get, _DECISIVE):
            for value in _as_list(self.table[key]):
                text = value if isinstance(value, str) else json.dumps(value, default=str)
                terms.append(redacted(f"{key} {text}"))
        return terms

    def addresses(self) -> list[str]:
        """Of the indexes that every package may come from."""
        urls = [dig(each, "url", str) for each in self._indexes if not dig(each, "explicit", bool)]
        return urls + [str(self.table[key]) for key in _ADDRESSES if key in self.table]


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _choices(table: object) -> set[Choice]:
    names = {kind: dig(table, kind, str) for kind in ("extra", "group")}
    return {(kind, normal(name)) for kind, name in names.items() if name}
