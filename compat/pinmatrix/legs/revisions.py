"""Tells when a built-in check has changed.

A feature's revision is a digest of its checks' source, with all of the checks' own code that they
use: helpers, fixtures and constants. An edit elsewhere in the same file leaves it alone.
"""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from pinmatrix_suite.libraries import registry
from pinmatrix_suite.protocol import catalogue
from pinmatrix_suite.protocol.node_ids import matches

_CHECKS = "pinmatrix_suite.checks."
# pytest applies these to every test of their file.
_IMPLICIT = ("pytestmark", "pytest_generate_tests", "autouse")


def of(feature: str) -> str:
    """Empty if no built-in check has this id."""
    cells = _checks_by_cell()
    globs = [cell for cell in cells if "*" in cell and matches(feature, [cell])]
    return _digest(*([feature] if feature in cells else globs))


@cache
def of_format_1() -> frozenset[str]:
    """The revisions that a file of format 1, which names none, was accepted with."""
    return frozenset(Path(__file__).with_name("revisions-v1.txt").read_text("ascii").split())


@cache
def _checks_by_cell() -> dict[str, list[tuple[Path, int]]]:
    found: dict[str, list[tuple[Path, int]]] = {}
    for check in catalogue.built_in(registry.every_package()):
        found.setdefault(check.cell, []).append((catalogue.SUITE_ROOT / check.path, check.line))
    return found


@cache
def _digest(*cells: str) -> str:
    pending: list[tuple[Path, str]] = []
    for cell in cells:
        for file, line in _checks_by_cell()[cell]:
            pending += [(file, name) for name in (f"line {line}", *_IMPLICIT)]
    seen, texts = set(pending), set()
    for file, name in pending:
        for text, uses in _definitions(file).get(name, []):
            texts.add(text)
            pending += uses - seen
            seen |= uses
    return hashlib.sha256("".join(sorted(texts)).encode()).hexdigest()[:8] if cells else ""


@cache
def _definitions(file: Path) -> dict[str, list[tuple[str, set[tuple[Path, str]]]]]:
    """For each name of a module: the text of the statements that bind it, and what those use."""
    source = file.read_text("utf-8") if file.is_file() else ""
    lines, body = source.split("\n"), catalogue.parse(source).body
    imported: dict[str, tuple[Path, str]] = {}
    for node in body:
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith(_CHECKS):
            module = catalogue.SUITE_ROOT.parent.joinpath(*str(node.module).split("."))
            imported |= {each.asname or each.name: (module, each.name) for each in node.names}
    found: dict[str, list[tuple[str, set[tuple[Path, str]]]]] = {}
    for node in body:
        first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
        text = "".join("".join(lines[first - 1 : node.end_lineno]).split())
        uses = set(_uses(node, file, imported))
        for name in [*_bound(node), *(["autouse"] if "autouse=True" in text else [])]:
            found.setdefault(name, []).append((text, uses))
    return found


def _bound(statement: ast.stmt) -> Iterator[str]:
    """Its names and, since the catalogue knows a check by that, the line of each function."""
    nodes = list(ast.walk(statement))
    yield from (f"line {node.lineno}" for node in nodes if isinstance(node, ast.FunctionDef))
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        yield statement.name
        return
    for node in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id


def _uses(
    statement: ast.stmt, file: Path, imported: dict[str, tuple[Path, str]]
) -> Iterator[tuple[Path, str]]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in imported:
            package, module = imported[ast.unparse(node.value)]
            yield package / f"{module}.py", node.attr
        elif isinstance(node, ast.Name | ast.arg):  # An argument may be a fixture.
            name = node.id if isinstance(node, ast.Name) else node.arg
            home, name = imported.get(name, (file, name))
            yield home.with_suffix(".py"), name
