"""Finds the code of a check. A result file says where, and is not trusted."""

import ast
import os
import textwrap
from contextlib import suppress
from functools import cache
from importlib.util import decode_source
from pathlib import Path
from typing import NamedTuple

from pinmatrix.base import files
from pinmatrix.base.errors import PinmatrixError
from pinmatrix_suite.protocol.catalogue import SUITE_ROOT, parse
from pinmatrix_suite.protocol.cells import Cell, Leg, is_feature

_LARGEST_FILE = 5 * files.MEGABYTE
_MOST_LINES = 200


class Source(NamedTuple):
    code: str = ""
    note: str = ""


class _Function(NamedTuple):
    name: str
    code: str


class Sources:
    """`project` is None outside a project. `suite` is the digest of the built-in checks here."""

    def __init__(self, project: Path | None, suite: str) -> None:
        self.project = project
        self.suite = suite
        # Each file is parsed once, however many cells it has and however they spell its path.
        self._locate = cache(_inside)
        self._read = cache(_functions)

    def of(self, leg: Leg, feature: str, cell: Cell) -> Source:
        is_built_in = cell.origin == "suite"
        if is_built_in and leg.suite != self.suite:
            return Source(note="Not shown: this leg ran another version of the built-in checks.")
        root = SUITE_ROOT if is_built_in else self.project
        if root is None:
            return Source(note="Not shown: this page was made outside the project.")
        path, _, line = cell.source.rpartition(":")
        file = self._locate(root, path)
        function = self._read(file).get(line) if file else None
        name = feature.partition("[")[0].rpartition("::")[2]
        if function is None and cell.origin == "package":
            return Source(note="Not shown: the check comes from a package that the group pins.")
        if function is None or not (is_feature(feature) or function.name == name):
            return Source(note="Not shown: the check was not there when this page was made.")
        return Source(function.code, "" if is_built_in else "As it was when this page was made.")


def _inside(root: Path, path: str) -> Path | None:
    """A plain Python file below the root, once every link is followed."""
    with suppress(OSError, ValueError):
        file = Path(os.path.realpath(root / path))
        if file.is_relative_to(root.resolve()) and file.suffix == ".py" and file.is_file():
            return file
    return None


def _functions(file: Path) -> dict[str, _Function]:
    """By line: pytest names that of the first decorator, and the catalogue that of the `def`."""
    try:
        source = decode_source(files.read_bytes(file, _LARGEST_FILE))
        module = parse(source)
    except (PinmatrixError, SyntaxError, ValueError, LookupError, RecursionError, MemoryError):
        return {}
    lines, found = source.split("\n"), {}
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            first = min(each.lineno for each in (node, *node.decorator_list))
            own = lines[first - 1 : node.end_lineno]
            more = f"\n... {len(own) - _MOST_LINES} more lines" if own[_MOST_LINES:] else ""
            function = _Function(node.name, textwrap.dedent("\n".join(own[:_MOST_LINES])) + more)
            found[str(first)] = found[str(node.lineno)] = function
    return found
