"""Runs the numeric sweep, and says which calls two pins answer differently."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, get_args

import msgspec
from msgspec import Struct

from pinmatrix.formats.comparisons import NumericChange, NumericKind
from pinmatrix.jobs.upgrade.sides import Runner

_SECONDS_PER_CALL = 30
_SHOWN_VALUES = 8

# The relative difference that rounding explains, and the smallest normal number.
_PRECISION = {
    "float64": (1e-11, 2.3e-308),
    "complex128": (1e-11, 2.3e-308),
    "float32": (1e-5, 1.2e-38),
    "complex64": (1e-5, 1.2e-38),
    "float16": (4e-3, 6.2e-5),
    "complex32": (4e-3, 6.2e-5),
    "bfloat16": (3e-2, 1.2e-38),
}

Value = bool | int | float | str


class Output(Struct, gc=False):
    dtype: str
    shape: list[int]
    strides: list[int]
    values: list[Value]


class Answer(Struct, gc=False):
    """A call and what came of it. See pinmatrix_suite/tasks/sweep/observe.py."""

    operator: str
    text: str
    is_gradient: bool = False
    is_exact: bool = False
    outputs: list[Output] = []
    error: list[str] = []
    message: str = ""
    died: str = ""
    unsteady: bool = False


class Sweep(Struct):
    calls: list[Answer]
    # About torch's build, as in a leg's environment.
    facts: dict[str, Any]


def sweep(run: Runner) -> Sweep:
    answers = run("pinmatrix_suite.tasks.sweep", {"timeout": _SECONDS_PER_CALL})
    events = {event["event"]: event for event in answers}
    return msgspec.convert(events["environment"] | events["sweep"], Sweep)


def comparable(before: Sequence[Answer], after: Sequence[Answer]) -> list[tuple[Answer, Answer]]:
    pairs = zip(before, after, strict=True)
    return [(old, new) for old, new in pairs if not (old.unsteady or new.unsteady)]


def changes(pairs: Sequence[tuple[Answer, Answer]]) -> list[NumericChange]:
    """One for each operator and kind of change, the gravest operator first."""
    found: dict[tuple[str, NumericKind], list[tuple[Answer, Answer]]] = defaultdict(list)
    for old, new in pairs:
        if kind := difference(old, new):
            found[old.operator, kind].append((old, new))
    kinds = get_args(NumericKind)
    order = sorted(found, key=lambda key: (kinds.index(key[1]), key[0]))
    operators = list(dict.fromkeys(operator for operator, _ in order))
    order.sort(key=lambda key: operators.index(key[0]))
    return [_summary(operator, kind, found[operator, kind]) for operator, kind in order]


def difference(old: Answer, new: Answer) -> NumericKind | None:
    if old.died and new.died:
        return None
    if old.died or new.died:
        return "crashes" if new.died else "no longer crashes"
    if old.error and new.error:
        # A subclass is still caught by every handler that caught the old error.
        return None if old.error[0] in new.error else "error type"
    if old.error or new.error:
        return "raises" if new.error else "no longer raises"
    if [each.shape for each in old.outputs] != [each.shape for each in new.outputs]:
        return "shape"
    pairs = list(zip(old.outputs, new.outputs, strict=True))
    if any(one.dtype != other.dtype for one, other in pairs):
        return "dtype"
    if any(_first_unequal(one, other, old.is_exact) is not None for one, other in pairs):
        return "gradient" if old.is_gradient else "value"
    return "strides" if any(_layout(one) != _layout(other) for one, other in pairs) else None


def _layout(output: Output) -> list[int]:
    """The strides that mean something: not that of a dimension with one element."""
    strides = zip(output.strides, output.shape, strict=True)
    return [] if 0 in output.shape else [stride for stride, size in strides if size > 1]


def _first_unequal(one: Output, other: Output, is_exact: bool) -> int | None:
    relative, least = _PRECISION.get(one.dtype, (0.0, 0.0))
    if not is_exact:
        # A sum that cancels leaves an error the size of its terms' last places, not of its own.
        sizes = (abs(value) for value in one.values if isinstance(value, float))
        least = relative * max(1.0, max(sizes, default=0.0))
    for place, (a, b) in enumerate(zip(one.values, other.values, strict=True)):
        if not (isinstance(a, float) and isinstance(b, float)):
            same = a == b
        elif is_exact and a == b == 0:
            same = math.copysign(1, a) == math.copysign(1, b)
        else:
            same = math.isclose(a, b, rel_tol=relative, abs_tol=least)
        if not same:
            return place
    return None


def _summary(operator: str, kind: NumericKind, pairs: list[tuple[Answer, Answer]]) -> NumericChange:
    old, new = min(pairs, key=lambda pair: _oddness(pair[0]))
    start = 0
    if kind in ("value", "gradient") and len(old.outputs) == 1:
        place = _first_unequal(old.outputs[0], new.outputs[0], old.is_exact) or 0
        start = place - place % _SHOWN_VALUES
    was, now = _described(old, kind, start), _described(new, kind, start)
    return NumericChange(
        operator=operator, kind=kind, calls=len(pairs), reproducer=old.text, before=was, after=now
    )


def _oddness(answer: Answer) -> tuple[bool, int]:
    """The best example has everyday inputs, and is short."""
    odd = ("torch.nan", "torch.inf", "e3", "e-3", "**", "[]", "[-0.]")
    return any(each in answer.text for each in odd), len(answer.text)


def _described(answer: Answer, kind: NumericKind, start: int) -> str:
    if answer.died:
        return f"the process {answer.died}"
    if answer.error:
        return f"{answer.error[0]}: {answer.message}"
    if kind in ("dtype", "shape", "strides"):
        return ", ".join(str(getattr(output, kind)) for output in answer.outputs)
    return ", ".join(_values(output, start) for output in answer.outputs)


def _values(output: Output, start: int) -> str:
    end = start + _SHOWN_VALUES
    words = [f"{v:.7g}" if isinstance(v, float) else str(v) for v in output.values[start:end]]
    if start:
        words.insert(0, "...")
    if len(output.values) > end:
        words.append("...")
    return f"[{', '.join(words)}]" if output.shape or len(words) != 1 else words[0]
