"""Signatures of C functions: from stub files, from docstrings, and from operator schemas."""

import ast
import inspect
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pinmatrix_suite.tasks.snapshot.portable import scrubbed

Signature = list[str]

_PARAMETER = re.compile(r"(\*{0,2}\w*|/)\s*(?::.*?)?(?:=\s*(.*))?", re.DOTALL)


@dataclass
class Declared:
    """One function's overloads, `self` left out, and the classes that they return."""

    signatures: list[Signature] = field(default_factory=list)
    returns: list[object] = field(default_factory=list)


class Stubs:
    """Matches by identity, so that a stub serves its function under every name it has."""

    def __init__(self, files: dict[str, Path], operators: list[str]) -> None:
        self._declared: dict[int, tuple[object, Declared]] = {}
        self._schemas: dict[str, list[str]] = {}
        for schema in operators:
            if match := re.match(r"aten::(\w+)", schema):
                self._schemas.setdefault(match[1], []).append(schema)
        for module, path in sorted(files.items()):
            if (owner := _find(module)) is None:
                continue
            try:
                tree = ast.parse(path.read_bytes())
            except (OSError, SyntaxError, ValueError):
                continue
            self._read(tree.body, owner, module)

    def declared(self, function: object) -> Declared | None:
        return self._declared.get(id(function), (None, None))[1]

    def of_operator(self, name: str, *, is_method: bool) -> list[Signature]:
        """A guess at the Python form of the `aten` operator of this name."""
        signatures = []
        for schema in self._schemas.get(name, []):
            signature = []
            for item in _split(schema[schema.index("(") + 1 :]):
                head, equals, value = item.partition("=")
                word = head.split()[-1]
                if not (is_method and word == "self"):
                    signature.append(("input" if word == "self" else word) + equals + value)
            signatures.append(signature)
        return signatures

    def _read(self, body: list[ast.stmt], owner: object, module: str) -> None:
        for node in body:
            if isinstance(node, ast.If):
                self._read(node.body + node.orelse, owner, module)
            elif isinstance(node, ast.ClassDef):
                if isinstance(inner := _member(owner, node.name), type):
                    self._read(node.body, inner, module)
            elif isinstance(node, ast.FunctionDef):
                self._add(node, owner, module)

    def _add(self, node: ast.FunctionDef, owner: object, module: str) -> None:
        # Stubs say `__init__` also of a C class that does its work in `__new__`.
        name = "__new__" if node.name == "__init__" and node.name not in vars(owner) else node.name
        function = _member(owner, name)
        if function is None or function is vars(object).get(name):
            return
        signature = _from_arguments(node.args)
        is_static = any(ast.unparse(each) == "staticmethod" for each in node.decorator_list)
        if isinstance(owner, type) and not is_static:
            signature = without_self(signature)
        declared = self._declared.setdefault(id(function), (function, Declared()))[1]
        declared.signatures.append(signature)
        returns = ast.unparse(node.returns) if node.returns else ""
        root = module.partition(".")[0]
        declared.returns.append(_find(f"{module}.{returns}") or _find(f"{root}.{returns}"))


def without_self(signature: Signature) -> Signature:
    if not signature or signature[0].startswith("*"):
        return signature
    return signature[2:] if signature[1:2] == ["/"] else signature[1:]


def from_docstring(name: str, doc: object) -> list[Signature]:
    """Reads a first line such as `name(a, b=1) -> T`, or pybind11's numbered overloads."""
    if not isinstance(doc, str):
        return []
    if "\nOverloaded function." in doc:
        heads = list(re.finditer(rf"^\d+\. {re.escape(name)}\(", doc, re.MULTILINE))
    else:
        head = re.match(r"\s*(?:\w+\.)*(\w+)\(", doc)
        heads = [head] if head and name.endswith(head[1]) else []
    signatures = []
    for head in heads:
        found = [_PARAMETER.fullmatch(item.replace("\\", "")) for item in _split(doc[head.end() :])]
        if all(each and each[1] for each in found):
            signatures.append([_written(each[1], each[2]) for each in found if each])
    return signatures


def _split(text: str) -> Iterator[str]:
    """The items up to the bracket that closes the list."""
    depth = start = 0
    for match in re.finditer(r"""'[^'\n]*'|"[^"\n]*"|->|[][(){}<>,]""", text):
        mark = match[0]
        depth += (mark in "([{<") - (mark in ")]}>")
        if depth < 0 or (depth == 0 and mark == ","):
            if item := text[start : match.start()].strip():
                yield item
            start = match.end()
        if depth < 0:
            return


def _written(name: str, default: str | None) -> str:
    return name if default is None else f"{name}={scrubbed(default)}"


def _from_arguments(arguments: ast.arguments) -> Signature:
    def written(names: list[ast.arg], defaults: list[Any]) -> Signature:
        padded = [None] * (len(names) - len(defaults)) + defaults
        pairs = zip(names, padded, strict=True)
        return [_written(name.arg, value and ast.unparse(value)) for name, value in pairs]

    signature = written(arguments.posonlyargs + arguments.args, arguments.defaults)
    if arguments.posonlyargs:
        signature.insert(len(arguments.posonlyargs), "/")
    if arguments.vararg or arguments.kwonlyargs:
        signature.append("*" + (arguments.vararg.arg if arguments.vararg else ""))
    signature += written(arguments.kwonlyargs, arguments.kw_defaults)
    return signature + ([f"**{arguments.kwarg.arg}"] if arguments.kwarg else [])


def _member(owner: object, name: str) -> object:
    if isinstance(owner, type):
        return inspect.getattr_static(owner, name, None)
    try:
        return getattr(owner, name, None)
    except Exception:
        return None


def _find(dotted: str) -> object:
    if dotted in sys.modules:
        return sys.modules[dotted]
    parent, _, name = dotted.rpartition(".")
    owner = _find(parent) if parent and name.isidentifier() else None
    return None if owner is None else _member(owner, name)
