"""What a Python function's body tells: that it only raises, that it warns, what it assigns.

The bytecode picks the few candidates. Parsing all of torch's source would double the cost.
"""

import ast
import dis
import inspect
import re
import sys
import textwrap
from functools import cache
from types import CodeType, FunctionType

from pinmatrix_suite.tasks.snapshot.portable import is_deprecation, scrubbed

_EXITS = [code for name, code in dis.opmap.items() if name.startswith(("RETURN_", "YIELD_"))]
_RAISE, _STORE_ATTR = dis.opmap["RAISE_VARARGS"], dis.opmap["STORE_ATTR"]
_IMPORT = dis.opmap["IMPORT_FROM"]
_PASSES_ON = re.compile(r"\(\s*(?:(?:self|cls),\s*)?\*(\w+),\s*\*\*(\w+),?\s*\)(?!\s*(?::|->))")
_MEANT_TO_RAISE = re.compile(r"raise|throw|fail|error|unimplemented|NoReturn|Never", re.IGNORECASE)


def raises(function: FunctionType, *, is_method: bool) -> str:
    """`Error: message`, if the function cannot return and raising is not its job."""
    if (target := _imported_delegate(function)) and target is not function:
        function, is_method = target, False
    operations = function.__code__.co_code[::2]
    if _RAISE not in operations or any(each in operations for each in _EXITS):
        return ""
    if is_method and "NotImplementedError" in function.__code__.co_names:
        return ""  # A subclass supplies it.
    body = _body(function)
    if not body or not isinstance(last := body[-1], ast.Raise) or last.exc is None:
        return ""
    message = _message(last.exc)
    returns = function.__annotations__.get("return", "")
    if _MEANT_TO_RAISE.search(f"{function.__name__} {returns}") and not is_deprecation("", message):
        return ""
    error = last.exc.func if isinstance(last.exc, ast.Call) else last.exc
    return scrubbed(f"{ast.unparse(error).rpartition('.')[2]}: {message}")


def deprecation(function: FunctionType) -> str:
    """The deprecation warning that every call gives."""
    code = function.__code__
    if "warn" not in code.co_names:
        return ""
    texts = " ".join(each for each in code.co_consts if isinstance(each, str))
    return _warning(_body(function)) if is_deprecation(" ".join(code.co_names), texts) else ""


def assigned_attributes(code: CodeType) -> set[str]:
    """Each `name` in an `anything.name = ...`, read from the bytecode."""
    raw, names = code.co_code, set()
    at = raw.find(_STORE_ATTR)
    while at >= 0:
        if at % 2 == 0:
            high = raw[at - 1] if raw[at - 2] == dis.EXTENDED_ARG else 0
            names.add(code.co_names[high << 8 | raw[at + 1]])
        at = raw.find(_STORE_ATTR, at + 1)
    return names


@cache
def passes_arguments_on(wrapper: CodeType) -> bool:
    """Whether a decorator's wrapper accepts just the calls that the function inside accepts."""
    source = _source(wrapper)
    if not (call := _PASSES_ON.search(source)):
        return False
    name = rf"\b(?:{call[1]}|{call[2]})\b"
    edit = rf"del {name}|{name}\.(?:pop|update|setdefault)|{name}(?:\[.*\]|, \w+)? [|+]?= "
    return not re.search(edit, source)


def _imported_delegate(function: FunctionType) -> FunctionType | None:
    """`f`, for a function that names nothing else: `from module import f; return f(...)`."""
    names = function.__code__.co_names
    if len(names) != 2 or _IMPORT not in function.__code__.co_code[::2]:
        return None
    target = getattr(sys.modules.get(names[0]), "__dict__", {}).get(names[1])
    return target if type(target) is FunctionType else None


def _source(code: CodeType) -> str:
    try:
        return inspect.getsource(code)
    except (OSError, SyntaxError):
        return ""


def _body(function: FunctionType) -> list[ast.stmt]:
    try:
        node = ast.parse(textwrap.dedent(_source(function.__code__))).body[0]
    except (SyntaxError, IndexError):
        return []
    return node.body if isinstance(node, ast.FunctionDef) else []


def _warning(body: list[ast.stmt]) -> str:
    for statement in body:
        if isinstance(statement, ast.If):
            if _warning(statement.body) and (message := _warning(statement.orelse)):
                return message
            if isinstance(statement.body[-1], ast.Return):
                return ""
        elif isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call):
            is_warning = ast.unparse(call.func).rpartition(".")[2] == "warn"
            if is_warning and is_deprecation(ast.unparse(call), _message(call)):
                return scrubbed(_message(call)) or "deprecated"
    return ""


def _message(call: ast.expr) -> str:
    first = call.args[0] if isinstance(call, ast.Call) and call.args else call
    parts = first.values if isinstance(first, ast.JoinedStr) else [first]
    return "".join(str(part.value) if isinstance(part, ast.Constant) else "..." for part in parts)
