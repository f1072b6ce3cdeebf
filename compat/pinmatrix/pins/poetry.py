"""Poetry's own tables, as standard requirements. poetry-core translates each entry."""

from typing import TYPE_CHECKING, Any

from pinmatrix.base.config import dig, normal
from pinmatrix.base.errors import PinmatrixError
from pinmatrix.base.settings import place
from pinmatrix.pins.requirements import Line, requirement
from pinmatrix.pins.tree import Tree
from pinmatrix_suite.protocol.uv_io import redacted

if TYPE_CHECKING:
    from poetry.core.packages.dependency import Dependency


def dependencies(tree: Tree, extra: str) -> list[Line] | None:
    """Those of an extra, or with "" the project's own. None if Poetry's table lists none."""
    table = dig(tree.document, "tool.poetry.dependencies", dict)
    if not table:
        return None
    if not extra:
        return _lines(tree, "dependencies", table, optional=False)
    extras = dig(tree.document, "tool.poetry.extras", dict)
    for name, packages in extras.items():
        if normal(name) == extra and isinstance(packages, list):
            wanted = {normal(str(each).partition("[")[0]) for each in packages}
            listed = {name: each for name, each in table.items() if normal(name) in wanted}
            return _lines(tree, "dependencies", listed, optional=True, extra=name)
    return None


def groups(tree: Tree) -> dict[str, list[Line]]:
    """Poetry's dependency groups, which no installer but Poetry can name."""
    found = {}
    if table := dig(tree.document, "tool.poetry.dev-dependencies", dict):
        found["dev"] = _lines(tree, "dev-dependencies", table, optional=True)
    for name, group in dig(tree.document, "tool.poetry.group", dict).items():
        if table := dig(group, "dependencies", dict):
            lines = _lines(tree, f"group.{name}.dependencies", table, optional=True)
            found.setdefault(normal(name), []).extend(lines)
    return found


def as_tool_uv(tree: Tree) -> dict[str, Any]:
    """[[tool.poetry.source]] and each dependency's `source`, as [tool.uv] would say them."""
    listed = dig(tree.document, "tool.poetry.source", list)
    indexes = [
        {
            "name": dig(each, "name", str),
            "url": each["url"],
            "explicit": _priority(each) != "primary",
        }
        for each in listed
        if dig(each, "url", str)
    ]
    if not indexes:
        return {}
    table: dict[str, Any] = {"index": indexes, "sources": {}}
    if primary := [each for each in indexes if not each["explicit"]]:
        # Poetry takes the best version of all primary sources, and PyPI only if it is listed.
        table["index-strategy"] = "unsafe-best-match"
        primary[-1]["default"] = len(indexes) == len(listed)
    tables = [dig(tree.document, f"tool.poetry.{e}dependencies", dict) for e in ("", "dev-")]
    for group in dig(tree.document, "tool.poetry.group", dict).values():
        tables.append(dig(group, "dependencies", dict))
    names = {each["name"].lower(): each["name"] for each in indexes}
    for dependencies in tables:
        for name, stated in dependencies.items():
            if found := _sources(tree, name, stated, names):
                table["sources"].setdefault(normal(name), found)
    return table


def unasked(tree: Tree) -> list[str]:
    """uv has no index that comes after the default one."""
    return [
        f"Poetry's supplemental source `{each['name']}` serves only the packages that name it: "
        f'add `source = "{each["name"]}"` to each that must come from there'
        for each in dig(tree.document, "tool.poetry.source", list)
        if dig(each, "url", str) and dig(each, "name", str) and _priority(each) == "supplemental"
    ]


def _priority(source: object) -> str:
    """Older releases of Poetry have other words for the same."""
    stated = dig(source, "priority", str).lower()
    if stated == "secondary" or dig(source, "secondary", bool):
        return "supplemental"
    return "primary" if stated in ("", "default") else stated


def _sources(tree: Tree, name: str, stated: Any, indexes: dict[str, str]) -> list[dict[str, str]]:
    found = []
    for constraint in stated if isinstance(stated, list) else [stated]:
        if index := indexes.get(dig(constraint, "source", str).lower()):
            entry = _dependency(tree, name, constraint, "source")
            source = {"index": index}
            if not (marker := entry.marker.without_extras()).is_any():
                source["marker"] = str(marker)
            if _is_for(entry, ""):
                found.append(source)
            else:
                found += [{**source, "extra": e} for e in tree.extras or () if _is_for(entry, e)]
    return found


def _is_for(entry: "Dependency", extra: str) -> bool:
    """One package may be listed twice, for the extras `cpu` and `cuda`."""
    return entry.marker.only("extra").validate({"extra": {extra} if extra else set()})


def _dependency(tree: Tree, name: str, constraint: Any, key: str) -> "Dependency":
    from poetry.core.factory import Factory  # Slow to import, and few projects need it.

    try:
        entry = Factory.create_dependency(name, constraint, root_dir=tree.folder)
        entry.to_pep_508()
    except Exception as error:  # It checks no types, and its errors share no base.
        where = place(tree.folder / "pyproject.toml", f"tool.poetry.{key}")
        message = f"{where}: Poetry cannot read `{name}`: {redacted(str(error))}"
        raise PinmatrixError(message) from None
    return entry


def _lines(
    tree: Tree, key: str, table: dict[str, Any], *, optional: bool, extra: str = ""
) -> list[Line]:
    where = place(tree.folder / "pyproject.toml", f"tool.poetry.{key}")
    lines = []
    for name, stated in table.items():
        for constraint in stated if isinstance(stated, list) else [stated]:
            if name.lower() == "python" or (dig(constraint, "optional", bool) and not optional):
                continue
            entry = _dependency(tree, name, constraint, key)
            if _is_for(entry, extra):
                text = entry.to_pep_508(with_extras=False)
                lines.append(Line(str(requirement(text, where)), where))
    return lines
