"""Poetry's own tables, as standard requirements. poetry-core translates each entry."""

from typing import Any

from pinmatrix.base.config import dig, normal
from pinmatrix.base.errors import PinmatrixError
from pinmatrix.base.settings import place
from pinmatrix.pins.requirements import Line, requirement
from pinmatrix.pins.tree import Tree
from pinmatrix_suite.protocol.uv_io import redacted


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
            return _lines(tree, "dependencies", listed, optional=True)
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


def _lines(tree: Tree, key: str, table: dict[str, Any], *, optional: bool) -> list[Line]:
    from poetry.core.factory import Factory  # Slow to import, and few projects need it.

    where = place(tree.folder / "pyproject.toml", f"tool.poetry.{key}")
    lines = []
    for name, stated in table.items():
        for constraint in stated if isinstance(stated, list) else [stated]:
            if name.lower() == "python" or (dig(constraint, "optional", bool) and not optional):
                continue
            try:
                entry = Factory.create_dependency(name, constraint, root_dir=tree.folder)
                text = entry.to_pep_508(with_extras=False)
            except Exception as error:  # It checks no types, and its errors share no base.
                message = f"{where}: Poetry cannot read `{name}`: {redacted(str(error))}"
                raise PinmatrixError(message) from None
            lines.append(Line(str(requirement(text, where)), where))
    return lines
