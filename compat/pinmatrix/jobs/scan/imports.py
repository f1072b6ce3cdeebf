"""`import` and `from ... import`."""

import ast
from dataclasses import replace

from pinmatrix.jobs.scan import members, uses
from pinmatrix.jobs.scan.frame import Frame
from pinmatrix.jobs.scan.references import Ref
from pinmatrix.jobs.scan.values import Foreign, Module, Value


def plain(frame: Frame, node: ast.Import) -> None:
    for alias in node.names:
        module, top = _load(frame, alias.name, 0, alias), alias.name.partition(".")[0]
        frame.bind(alias.asname or top, module if alias.asname else _find(frame, top, 0))


def from_(frame: Frame, node: ast.ImportFrom) -> None:
    module = _load(frame, node.module or "", node.level, node)
    for alias in node.names:
        if alias.name == "*":
            _bind_all(frame, module)
            continue
        value = members.look_up(module, alias.name, frame.world.pins)
        if isinstance(module, Ref) and isinstance(value, Ref):
            uses.reference(frame, value, frame.site(alias), "ImportError")
            if module.missing:
                # So that a use of it knows where it is lacking, with no second finding here.
                value = replace(value, missing=value.missing | module.missing)
        frame.bind(alias.asname or alias.name, value)


def _load(frame: Frame, name: str, level: int, node: ast.alias | ast.stmt) -> Value:
    module, pins = _find(frame, name, level), frame.world.pins
    if not isinstance(module, Ref):
        frame.unknown_steps += 1
        return module
    uses.reference(frame, module, frame.site(node), "ModuleNotFoundError")
    # A group that does not pin the package may have it or not.
    if caught := frame.flow.catcher("ModuleNotFoundError"):
        _, handler = caught
        unsure = ~pins.having(module.root) | module.where(lambda s: bool(s.unread))
        handler.possible |= frame.flow.reach & unsure
    return module


def _find(frame: Frame, name: str, level: int) -> Value:
    if own := frame.world.find_module(frame.source, name, level):
        return own
    if level:
        return None
    pins = frame.world.pins
    return pins.module(name) if name.partition(".")[0] in pins.roots else Foreign(name)


def _bind_all(frame: Frame, module: Value) -> None:
    names: set[str] = set()
    if isinstance(module, Module):
        names = set(module.names)
    elif isinstance(module, Ref):
        # Not what would hide another name, since `__all__` may leave that out.
        names = {name for _, symbol in module.each() for name in symbol.members}
        names = {name for name in names if frame.look_up(name) is None}
    for name in sorted(names):
        if not name.startswith("_"):
            frame.bind(name, members.look_up(module, name, frame.world.pins))
