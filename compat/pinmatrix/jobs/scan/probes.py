"""The standard ways to ask what a pin has: `hasattr`, `inspect`, `importlib` and versions."""

import ast
from collections.abc import Callable

from pinmatrix.base.config import normal
from pinmatrix.jobs.scan import conditions, dicts, members, uses
from pinmatrix.jobs.scan.flow import Attempt, Handler
from pinmatrix.jobs.scan.frame import Frame
from pinmatrix.jobs.scan.references import Ref
from pinmatrix.jobs.scan.values import (
    NONE,
    Arguments,
    Choice,
    Const,
    Fact,
    Instance,
    Test,
    Value,
    join,
    text_of,
)

Probe = Callable[[Frame, list[Value], ast.expr], Value]


def call(frame: Frame, name: str, arguments: Arguments, node: ast.expr) -> Value:
    pins, values = frame.world.pins, arguments.positional
    if probe := _PROBES.get(name):
        return probe(frame, values + [None] * (2 - len(values)), node)  # Each reads two at least.
    if name in ("dict", "collections.OrderedDict"):
        return dicts.made_from(arguments)
    if name == "super":
        is_own = not values or values[0] is frame.cls
        return Instance(frame.cls, is_super=True) if frame.cls and is_own else None
    if (function := conditions.FUNCTIONS.get(name)) and "." in name:
        frame.asks_about_pins = True
        if (text := text_of(next(iter(values), None))) is not None:
            return _constant(function, text)
    if fact := conditions.apply(function, values, pins):
        frame.asks_about_pins = True
        return fact
    frame.unknown_steps += 1
    return conditions.foreign_test(name, values, pins)


def _constant(function: Callable[[str], object], text: str) -> Value:
    try:
        return Const(function(text))
    except ValueError:
        return None


def _member(frame: Frame, owner: Value, name: Value) -> Ref | None:
    frame.asks_about_pins = True
    text = text_of(name)
    found = members.look_up(owner, text, frame.world.pins) if text else None
    return found if isinstance(found, Ref) and isinstance(owner, (Ref, Instance)) else None


def _has(ref: Ref) -> Test:
    return Test(~ref.missing, ~ref.present)


def _hasattr(frame: Frame, values: list[Value], node: ast.expr) -> Value:
    owner, name = values[:2]
    if isinstance(owner, Choice):
        return join((mask, _hasattr(frame, [each, name], node)) for mask, each in owner.options)
    if ref := _member(frame, owner, name):
        # An object's attribute that its class merely may assign proves nothing.
        return None if ref.bound and not ref.missing else _has(ref)
    return None


def _getattr(frame: Frame, values: list[Value], node: ast.expr) -> Value:
    owner, name = values[0], text_of(values[1])
    if name is None:
        frame.asks_about_pins = True
        if isinstance(owner, Ref) and owner.is_a("module") and frame.flow.live:
            ledger = frame.world.ledger
            ledger.note(ledger.references, frame.site(node), owner, "the member's name is computed")
        return None
    if len(values) < 3:
        return members.read(frame, owner, name, node)
    if not isinstance(owner, Ref) or not (ref := _member(frame, owner, values[1])):
        return None
    default = Attempt([Handler({"AttributeError"})], frame.flow.depth)
    with frame.under(frame.flow._replace(attempts=(default,))):
        members.read(frame, owner, name, node)
    test = _has(ref)
    return join([(test.yes, ref), (test.no, values[2])])


def _setattr(frame: Frame, values: list[Value], node: ast.expr) -> Value:
    if name := text_of(values[1]):
        members.assign(frame, values[0], name, values[-1], node)
    return None


def _signature(frame: Frame, values: list[Value], node: ast.expr) -> Value:
    frame.asks_about_pins = True
    function = values[0]
    if isinstance(function, Choice):
        refs = [each for _, each in function.options if isinstance(each, Ref)]
        function = refs[0] if len(refs) == 1 else None
    return members.signature(function, frame.world.pins) if isinstance(function, Ref) else None


def _dir(frame: Frame, values: list[Value], node: ast.expr) -> Value:
    if not isinstance(owner := values[0], Ref):
        return None
    pairs = zip(frame.world.pins.snapshots, owner.symbols, strict=True)
    names = (each.names(symbol) if symbol else conditions.ABSENT for each, symbol in pairs)
    return Fact(tuple(names), frozenset([owner.root]))


def _module(frame: Frame, name: Value) -> Ref | None:
    frame.asks_about_pins = True
    text, pins = text_of(name), frame.world.pins
    return pins.module(text) if text and text.partition(".")[0] in pins.roots else None


def _import_module(frame: Frame, values: list[Value], node: ast.expr) -> Value:
    if ref := _module(frame, values[0]):
        uses.reference(frame, ref, uses.site_of(frame, node), "ModuleNotFoundError")
    else:
        frame.unknown_steps += 1
    return ref


def _import_or_skip(frame: Frame, values: list[Value], node: ast.expr) -> Value:
    if ref := _module(frame, values[0]):
        frame.flow = frame.flow._replace(reach=frame.flow.reach & ~ref.missing)
    return ref


def _find_spec(frame: Frame, values: list[Value], node: ast.expr) -> Value:
    if not (ref := _module(frame, values[0])):
        return None
    test = _has(ref)
    return join([(test.yes, Const(True)), (test.no, NONE)])


def _installed_version(frame: Frame, values: list[Value], node: ast.expr) -> Value:
    frame.asks_about_pins = True
    package, snapshots = normal(text_of(values[0]) or ""), frame.world.pins.snapshots
    roots = {root for each in snapshots for root, owner in each.roots.items() if owner == package}
    versions = (each.packages.get(package, conditions.ABSENT) for each in snapshots)
    return Fact(tuple(versions), frozenset(roots)) if roots else None


_PROBES: dict[str, Probe] = {
    "hasattr": _hasattr,
    "getattr": _getattr,
    "setattr": _setattr,
    "dir": _dir,
    "inspect.signature": _signature,
    "inspect.getfullargspec": _signature,
    "importlib.import_module": _import_module,
    "importlib.util.find_spec": _find_spec,
    "importlib.metadata.version": _installed_version,
    "importlib_metadata.version": _installed_version,
    "pytest.importorskip": _import_or_skip,
    "callable": lambda frame, values, node: values[0] if isinstance(values[0], Choice) else None,
    "typing.cast": lambda frame, values, node: values[1],
    "copy.copy": lambda frame, values, node: values[0],
    "copy.deepcopy": lambda frame, values, node: values[0],
}
