"""Reads a library's `sweep.py`. See docs/libraries.md.

CALLS        Expressions, as text or as the Calls of a table. The one name that is required.
IMPORT       The statement that they need. By default, `import` and the library's name.
OTHER_NAMES  For an operator, the other names under which a project reaches it.
describe     Writes down one result, if `outputs.describe` does not suit.
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pinmatrix_suite.library import Library
from pinmatrix_suite.tasks.sweep import outputs
from pinmatrix_suite.tasks.sweep.call_table import Call, named


@dataclass(frozen=True)
class Plan:
    calls: list[Call]
    imports: str
    other_names: dict[str, list[str]]
    describe: Callable[[Any], outputs.Output]


def read(library: Library) -> Plan:
    """Raises if the file cannot be used."""
    module = importlib.import_module(f"{library.folder}.sweep")
    entries = getattr(module, "CALLS", None)
    if not (isinstance(entries, list | tuple) and entries):
        raise ValueError("it must set CALLS to a list of expressions")
    calls = {call.text: call for call in map(_call, entries)}
    other_names = dict(getattr(module, "OTHER_NAMES", {}))
    for operator, names in other_names.items():
        if not (isinstance(names, list | tuple) and all(isinstance(e, str) for e in names)):
            raise ValueError(f"OTHER_NAMES[{operator!r}] must be a list of names")
    imports = getattr(module, "IMPORT", f"import {library.name}")
    describe = getattr(module, "describe", outputs.describe)
    return Plan(list(calls.values()), imports, other_names, describe)


def _call(entry: object) -> Call:
    if isinstance(entry, Call):
        return entry
    if not isinstance(entry, str):
        raise ValueError(f"CALLS holds {entry!r}, which is not the text of an expression")
    return Call(*named(entry.strip()))
