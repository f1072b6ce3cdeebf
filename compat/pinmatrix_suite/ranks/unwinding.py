"""Tells whether an exception that another thread is still cleaning up after will escape.

To the interpreter, a `finally` that waits in a barrier and an `except` that recovers slowly look
the same. The source tells them apart. Where it leaves doubt, the exception counts as handled.
"""

import ast
import contextlib
import linecache
import sys
from collections.abc import Sequence
from functools import cache
from types import CodeType, FrameType
from typing import Any

from pinmatrix_suite.ranks.reports import chain

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef)
_LOOP_JUMPS = (ast.Break, ast.Continue)
_SWALLOWERS = ("suppress", "raises", "RaisesGroup", "assertRaises", "assertRaisesRegex")
_EXITS = ("exit", "_exit", "abort")


def escaping(thread: int, boundary: CodeType) -> BaseException | None:
    """The exception in flight on a thread, if nothing will stop it before `boundary`."""
    current: Any = sys._current_exceptions().get(thread)
    current = current[1] if isinstance(current, tuple) else current  # A triple before 3.12.
    frame, stack = sys._current_frames().get(thread), []
    while frame and frame.f_code is not boundary:
        # contextlib catches what a generator raises again, only to let it go on its way.
        if frame.f_globals is not vars(contextlib):
            stack.append(frame)
        frame = frame.f_back
    return next((error for error in chain(current) if _escapes(error, stack)), None)


def _escapes(error: BaseException, stack: list[FrameType]) -> bool:
    """Walks outwards from the frame that the error has reached, in search of what stops it."""
    head = error.__traceback__
    if head is None or head.tb_frame not in stack or isinstance(error, GeneratorExit):
        return False
    depth = stack.index(head.tb_frame)
    if not _source(head.tb_frame.f_code.co_filename) or any(map(_may_swallow, stack[:depth])):
        return False
    path = [(head.tb_frame, head.tb_lineno), *((f, f.f_lineno) for f in stack[depth + 1 :])]
    kind: type[BaseException] | None = type(error)
    for frame, line in path:
        for node in _enclosing(frame.f_code.co_filename, line):
            guards = _within(getattr(node, "body", []), line)
            handlers = getattr(node, "handlers", []) if guards else []
            handler = next((each for each in handlers if _catches(each, kind, frame)), None)
            if (handler and not _ends_in_failure(handler)) or _drops(node, line):
                return False
            if handler and not _raises_again(handler):
                kind = None  # Another exception goes on from here, which anything may catch.
    return True


def _drops(node: ast.stmt, line: int) -> bool:
    """Whether a statement ends an exception from this line other than by a plain `except`."""
    if isinstance(node, ast.With):
        return any(_called(item.context_expr) in _SWALLOWERS for item in node.items)
    if isinstance(node, ast.Try):
        return not _within(node.finalbody, line) and _jumps_out(node.finalbody)
    return type(node).__name__ == "TryStar"


@cache
def _source(filename: str) -> ast.Module | None:
    text = "".join(linecache.getlines(filename))
    try:
        return ast.parse(text) if text else None
    except (SyntaxError, ValueError):
        return None


@cache
def _enclosing(filename: str, line: int) -> list[ast.stmt]:
    """The statements that hold a line, from the innermost out to its function."""
    tree = _source(filename)
    found: list[ast.stmt] = []
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, ast.stmt) and _within([node], line):
            found = [node] if isinstance(node, _SCOPES) else [node, *found]
    return found


def _within(body: list[ast.stmt], line: int) -> bool:
    return bool(body) and body[0].lineno <= line <= (body[-1].end_lineno or 0)


def _called(node: ast.AST) -> str:
    """The last part of the name that a node calls, if it is a call."""
    return ast.unparse(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else ""


def _catches(handler: ast.ExceptHandler, kind: type | None, frame: FrameType) -> bool:
    if handler.type is None or kind is None or any(map(_called, ast.walk(handler.type))):
        return True
    try:
        caught = eval(ast.unparse(handler.type), frame.f_globals, dict(frame.f_locals))
        return issubclass(kind, caught)
    except Exception:
        return True


def _ends_in_failure(handler: ast.ExceptHandler) -> bool:
    last = handler.body[-1]
    exits = isinstance(last, ast.Expr) and _called(last.value) in _EXITS
    return (exits or isinstance(last, ast.Raise)) and not _jumps_out(handler.body)


def _raises_again(handler: ast.ExceptHandler) -> bool:
    last = handler.body[-1]
    return isinstance(last, ast.Raise) and (not last.exc or ast.unparse(last.exc) == handler.name)


def _jumps_out(body: Sequence[ast.AST], jumps: tuple[type, ...] = _LOOP_JUMPS) -> bool:
    """Whether a block may jump out of itself, which drops the exception."""
    for node in body:
        if isinstance(node, (ast.Return, *jumps)):
            return True
        inner = [each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.expr)]
        is_loop = isinstance(node, ast.For | ast.While)
        if not isinstance(node, _SCOPES) and _jumps_out(inner, () if is_loop else jumps):
            return True
    return False


def _may_swallow(frame: FrameType) -> bool:
    """Whether this is an `__exit__` that may return something true."""
    if frame.f_code.co_name != "__exit__":
        return False
    nodes = _enclosing(frame.f_code.co_filename, frame.f_lineno)
    return not nodes or any(
        isinstance(node, ast.Return) and node.value and getattr(node.value, "value", True)
        for node in ast.walk(nodes[-1])
    )
