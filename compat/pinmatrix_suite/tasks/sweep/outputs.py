"""Writes a call's result down as plain JSON."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

Output = dict[str, Any]

MOST_VALUES = 256


def output(dtype: str, shape: Sequence[int], values: Any, strides: Sequence[int] = ()) -> Output:
    """`values` may be nested. `strides` count elements, and may be left out."""
    flat = list(islice(_flat(values), MOST_VALUES))
    return {"dtype": dtype, "shape": list(shape), "strides": list(strides), "values": flat}


def describe(result: Any) -> Output:
    """For a number, a text, a list or dict of them, or an array that has `tolist`."""
    if hasattr(result, "tolist"):
        dtype = str(getattr(result, "dtype", "")).rpartition(".")[2]
        return output(dtype, getattr(result, "shape", ()), result.tolist())
    shape = [len(result)] if isinstance(result, list | tuple | Mapping) else []
    kind = type(result).__name__
    # The values are flat, so they do not tell [[1, 2], [3]] from [[1], [2, 3]].
    if shape and (nesting := _nesting(result)).count("[") > 1:
        kind += f" {nesting}"
    return output(kind, shape, result)


def _nesting(value: Any) -> str:
    if not isinstance(value, list | tuple | Mapping):
        return "."
    inner = value.values() if isinstance(value, Mapping) else value
    return f"[{''.join(map(_nesting, islice(inner, MOST_VALUES)))}]"


def _flat(value: Any) -> Iterator[bool | int | float | str]:
    if isinstance(value, Mapping):
        yield from _flat(list(value.items()))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _flat(each)
    elif isinstance(value, complex):
        yield from _flat([value.real, value.imag])
    elif isinstance(value, float):
        # JSON has no NaN and no infinities.
        yield float(value) if math.isfinite(value) else repr(float(value))
    elif type(value) in (bool, int):
        yield value
    elif hasattr(value, "tolist") and type(plain := value.tolist()) is not type(value):
        yield from _flat(plain)
    elif isinstance(value, set | frozenset):
        yield from _flat(sorted(value, key=repr))
    else:
        yield re.sub(r" at 0x[0-9a-f]+", "", repr(value))
