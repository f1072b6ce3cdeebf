"""Carries a function to another process, even one that was defined inside a test.

An inner function goes by value. Its module is imported anew on the other side, as pytest did it:
from its file, whatever the import mode, and with assertions that explain themselves.
"""

import ast
import importlib
import importlib.util
import io
import marshal
import pickle
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from _pytest.assertion.rewrite import AssertionRewritingHook, rewrite_asserts


def dumps(value: object) -> bytes:
    file = io.BytesIO()
    _Pickler(file).dump(value)
    return file.getvalue()


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            return importlib.import_module, (value.__name__,)
        if not isinstance(value, FunctionType) or _is_importable(value):
            return NotImplemented
        # The closure is filled in afterwards, since it may hold the function itself.
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        state = (cells, value.__defaults__, value.__kwdefaults__, vars(value))
        arguments = (marshal.dumps(value.__code__), value.__globals__["__name__"])
        return _function, arguments, state, None, None, _fill


def _is_importable(function: FunctionType) -> bool:
    found: Any = sys.modules.get(function.__module__)
    for part in function.__qualname__.split("."):
        found = getattr(found, part, None)
    return found is function


def _function(marshalled: bytes, module: str) -> FunctionType:
    code = marshal.loads(marshalled)
    cells = tuple(CellType() for _ in code.co_freevars)
    return FunctionType(code, vars(importlib.import_module(module)), closure=cells)


def _fill(function: FunctionType, state: Any) -> None:
    contents, function.__defaults__, function.__kwdefaults__, attributes = state
    vars(function).update(attributes)
    for cell, content in zip(function.__closure__ or (), contents, strict=True):
        cell.cell_contents = content


def rewritten_modules() -> dict[str, str]:
    """The file of each module that pytest imported in its own way: tests and conftests."""
    # Not by attribute, which would wake lazy modules.
    modules = [each for each in list(sys.modules.values()) if type(each) is ModuleType]
    specs = filter(None, (vars(each).get("__spec__") for each in modules))
    rewritten = (spec for spec in specs if isinstance(spec.loader, AssertionRewritingHook))
    return {spec.name: spec.origin for spec in rewritten}


def make_importable(modules: dict[str, str]) -> None:
    """Lets a rank import what `rewritten_modules` listed in pytest."""
    sys.meta_path.insert(0, _TestFinder(modules))
    sys.meta_path.append(_PackageFinder(modules))


class _Rewriter(SourceFileLoader):
    def get_code(self, fullname: str | None) -> CodeType:
        source = self.get_data(self.path)
        tree = ast.parse(source, self.path)
        rewrite_asserts(tree, source, self.path)
        return compile(tree, self.path, "exec", dont_inherit=True)


class _TestFinder:
    def __init__(self, modules: dict[str, str]) -> None:
        self.modules = modules

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if not (file := self.modules.get(name)):
            return None
        return importlib.util.spec_from_file_location(name, file, loader=_Rewriter(name, file))


class _PackageFinder(_TestFinder):
    """With `--import-mode=importlib`, the packages above a test need not be on the path."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        below = next((each for each in self.modules if each.startswith(f"{name}.")), None)
        if below is None:
            return None
        file = Path(self.modules[below])
        folder = file.parents[below.count(".") - name.count(".") - (file.stem != "__init__")]
        if (init := folder / "__init__.py").exists():
            return importlib.util.spec_from_file_location(name, init)
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(folder)]
        return spec
