"""Turns what a check records into plain JSON."""

import math
from collections.abc import Mapping
from typing import Any, Protocol

DEFAULT_TOLERANCE = 1e-5
# A value is stored inside a result, whose own nesting is limited.
_DEEPEST = 50


class RecordValue(Protocol):
    """The type of the `record_value` fixture."""

    def __call__(self, value: object, *, tolerance: float = DEFAULT_TOLERANCE) -> None: ...


def plain(value: Any, depth: int = 0) -> Any:
    if depth > _DEEPEST:
        raise ValueError(f"record_value takes no more than {_DEEPEST} levels of nesting")
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(each, depth + 1) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each, depth + 1) for each in value]
    if isinstance(value, set | frozenset):
        return sorted((plain(each, depth + 1) for each in value), key=repr)
    kind = type(value).__name__
    raise TypeError(f"record_value takes numbers, text, arrays, lists and dicts, not {kind}")
