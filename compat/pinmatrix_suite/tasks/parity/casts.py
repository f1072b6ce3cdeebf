"""Runs a model whatever its element types, with float32 standing in for those that NumPy lacks.

The runtime's own Cast converts them, since a group need hold nothing but onnxruntime.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

import onnxruntime as ort

from pinmatrix_suite.tasks.parity import sessions
from pinmatrix_suite.tasks.parity.case import BadFixture
from pinmatrix_suite.tasks.parity.tensors import PACKED

_FLOAT = 1
# The first IR version and opset whose Cast has the types up to each code.
_VERSIONS = {16: (8, 13), 20: (9, 19), 22: (10, 21), 24: (12, 24), 26: (13, 25)}


def run(session: sessions.Session, feeds: Mapping[str, Any]) -> list[Any]:
    kinds = {each.name: each.type for each in session.raw.get_inputs()}
    values = {name: _narrowed(value, kinds[name]) for name, value in feeds.items()}
    if not any(each.type in PACKED for each in session.raw.get_outputs()):
        return session.run(values)
    for each in (*session.raw.get_inputs(), *session.raw.get_outputs()):
        if not each.type.startswith("tensor(") or "string" in each.type:
            limit = "onnxruntime cannot return a type that NumPy lacks from a model that also has"
            raise BadFixture(f"{limit} a {each.type} (`{each.name}`)")
    values = {name: _wrapped(value) for name, value in values.items()}
    return [_widened(each) for each in session.raw.run_with_ort_values(None, values)]


def cast_model(source: int = _FLOAT, target: int = _FLOAT) -> bytes:
    """y = Cast(x), of any shape. The numbers are the field numbers of onnx.proto."""
    ir, opset = next(pair for last, pair in _VERSIONS.items() if max(source, target) <= last)
    to = _field(1, b"to") + _field(3, target) + b"\xa0\x01\x02"  # Field 20: its type is INT.
    node = _field(1, b"x") + _field(2, b"y") + _field(4, b"Cast") + _field(5, to)
    x, y = (
        _field(1, name) + _field(2, _field(1, _field(1, code)))
        for name, code in ((b"x", source), (b"y", target))
    )
    graph = _field(1, node) + _field(2, b"g") + _field(11, x) + _field(12, y)
    return _field(1, ir) + _field(7, graph) + _field(8, _field(2, opset))


def _field(number: int, value: int | bytes) -> bytes:
    """Protobuf, for field numbers below 16, and values and lengths below 128."""
    if isinstance(value, int):
        return bytes([number << 3, value])
    return bytes([number << 3 | 2, len(value)]) + value


@cache
def _caster(source: int, target: int) -> sessions.Session:
    return sessions.create(cast_model(source, target), optimise=False)


def _wrapped(value: Any) -> Any:
    return value if isinstance(value, ort.OrtValue) else ort.OrtValue.ortvalue_from_numpy(value)


def _narrowed(value: Any, kind: str) -> Any:
    if kind not in PACKED:
        return value
    caster = _caster(_FLOAT, PACKED[kind].code)
    return caster.raw.run_with_ort_values(None, {"x": _wrapped(value)})[0]


def _widened(value: Any) -> Any:
    if packing := PACKED.get(value.data_type()):
        return _caster(packing.code, _FLOAT).run({"x": value})[0]
    return value.numpy().copy()
