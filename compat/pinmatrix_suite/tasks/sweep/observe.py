"""Makes one call, and writes down what came of it.

An observation has `outputs`, or `error` (the exception's classes, nearest first) and `message`,
or `died`. An output is a tensor's dtype, shape, strides and values, or any other object's text.
"""

from __future__ import annotations

import math
from types import ModuleType
from typing import Any

Observation = dict[str, Any]

_MOST_VALUES = 256


def observe(text: str, torch: ModuleType) -> Observation:
    try:
        result = eval(text, {"torch": torch})
        results = result if isinstance(result, tuple | list) else [result]
        return {"outputs": [_output(each, torch) for each in results]}
    except Exception as error:
        classes = [each.__name__ for each in type(error).__mro__[:-2]]
        return {"error": classes, "message": str(error).partition("\n")[0][:160]}


def _output(result: Any, torch: ModuleType) -> dict[str, Any]:
    if not isinstance(result, torch.Tensor):
        return {"dtype": "", "shape": [], "strides": [], "values": [repr(result)]}
    # A gradient that is known to be zero has no storage until it is cloned.
    values = result.detach().clone().reshape(-1)[:_MOST_VALUES].tolist()
    if result.is_complex():
        values = [part for value in values for part in (value.real, value.imag)]
    return {
        "dtype": str(result.dtype).removeprefix("torch."),
        "shape": list(result.shape),
        "strides": list(result.stride()),
        # JSON has no NaN and no infinities.
        "values": [value if math.isfinite(value) else repr(value) for value in values],
    }
