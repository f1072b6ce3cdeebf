"""Holds a provider's outputs against the reference's."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinmatrix_suite.plugin.recording import plain
from pinmatrix_suite.tasks.parity.case import Case
from pinmatrix_suite.tasks.parity.tensors import Array

Outputs = dict[str, list[Any]]

# Every other type, from int64 to float8, is exact, and its bound goes by the name `integer`.
_BOUNDS = {"float64": 1e-6, "float32": 1e-4, "float16": 1e-2, "bfloat16": 8e-2}
_FLOATS = {"double": "float64", "float": "float32", "float16": "float16", "bfloat16": "bfloat16"}


@dataclass(frozen=True)
class _Pair:
    """Two tensors of one shape and type, flattened."""

    actual: Array
    expected: Array
    shape: tuple[int, ...]
    place: str

    def errors(self) -> tuple[Array, Array]:
        """How far apart each element is, and which differ by something that has no size."""
        actual, expected = self.actual, self.expected
        if expected.dtype.kind in "biu":
            # In float64, int64 values past 2**53 would lose the very digits that differ.
            high, low = (f(actual, expected).astype(np.uint64) for f in (np.maximum, np.minimum))
            return (high - low).astype(np.float64), np.zeros(expected.size, bool)
        if expected.dtype.kind != "f":
            return np.zeros(expected.size), actual != expected
        finite = np.isfinite(actual) & np.isfinite(expected)
        alike = finite | (actual == expected) | (np.isnan(actual) & np.isnan(expected))
        with np.errstate(all="ignore"):
            apart = np.abs(actual.astype(np.float64) - expected)
        return np.nan_to_num(np.where(finite, apart, 0)), ~alike

    def scale(self) -> Array:
        """What the relative bound is a share of: the element, or the output's small values.

        Rounding follows the size of a sum's terms, so a result near zero among large ones is as
        far off as they are. The lower quartile of the distinct sizes allows for that, and unlike
        the largest it is not carried away by a mask of -1e9.
        """
        if self.expected.dtype.kind not in "iuf":
            return np.zeros(self.expected.size)
        sizes = np.nan_to_num(np.abs(self.expected.astype(np.float64)), posinf=0)
        distinct = np.unique(sizes)
        return np.asarray(np.maximum(sizes, distinct[(len(distinct) - 1) // 4]))

    def locate(self, at: Any) -> dict[str, Any]:
        index = [int(each) for each in np.unravel_index(at, self.shape)]
        values = {"actual": plain(self.actual[at]), "expected": plain(self.expected[at])}
        return {"index": self.place + (str(index) if index else ""), **values}

    def describe(self, at: Any) -> str:
        return f"{self.locate(at)['index']} is {self.actual[at]!s}, not {self.expected[at]!s}"


@dataclass
class Output:
    """What is known of one output, over all the draws of the inputs."""

    name: str
    atol: float
    rtol: float
    count: int = 0
    total: float = 0.0
    has_evidence: bool = False
    worst: dict[str, Any] | None = None
    fault: str = ""
    # False once the two differ by something that has no size: a shape, a NaN, a string.
    measurable: bool = True

    def add(self, actual: Any, expected: Any, draw: str, place: str = "") -> None:
        """Compares one draw's value: a tensor, or a sequence, map or optional of them."""
        if not isinstance(expected, list | dict | type(None)):
            actual, expected = np.asarray(actual), np.asarray(expected)
        if _layout(actual) != _layout(expected):
            self._differs(f"{place} is {_layout(actual)}, not {_layout(expected)}")
        elif isinstance(expected, np.ndarray):
            self._add_pair(_Pair(actual.ravel(), expected.ravel(), expected.shape, place), draw)
        elif expected is not None:
            for key in expected if isinstance(expected, dict) else range(len(expected)):
                self.add(actual[key], expected[key], draw, f"{place}[{key!r}]")

    def _add_pair(self, pair: _Pair, draw: str) -> None:
        self.has_evidence |= bool((pair.expected == pair.expected).any())
        errors, unlike = pair.errors()
        if unlike.any():
            self._differs(f"{pair.describe(unlike.argmax())} ({_share(unlike)} differ so)")
        if not errors.size:
            return
        self.count += errors.size
        self.total += float(errors.sum())
        if self.worst is None or errors.max() > self.worst["error"]:
            self.worst = pair.locate(errors.argmax()) | {"error": float(errors.max()), "draw": draw}
        allowed = np.maximum(self.atol, self.rtol * pair.scale())
        if (over := errors > allowed).any() and not self.fault:
            at = np.where(over, errors, 0).argmax()
            self.fault = f"{self.name}{pair.describe(at)}: off by {errors[at]:.3g}, where "
            self.fault += f"{allowed[at]:.3g} is allowed ({_share(over)} are out of bounds)"

    def _differs(self, how: str) -> None:
        if self.measurable:
            self.fault, self.measurable = self.name + how, False

    def summary(self) -> dict[str, Any]:
        known = {"name": self.name, "atol": self.atol, "rtol": self.rtol, "fault": self.fault}
        return known | Comparison([self]).errors()


@dataclass(frozen=True)
class Comparison:
    outputs: list[Output]

    @property
    def fault(self) -> str:
        faults = [output.fault for output in self.outputs if output.fault]
        more = f"; {len(faults)} outputs differ" if len(faults) > 1 else ""
        return faults[0] + more if faults else ""

    def errors(self) -> dict[str, Any]:
        worst = [{"output": each.name, **each.worst} for each in self.outputs if each.worst]
        if not worst or not all(each.measurable for each in self.outputs):
            return {}
        place = max(worst, key=lambda each: each["error"])
        mean = sum(each.total for each in self.outputs) / sum(each.count for each in self.outputs)
        return {"max_abs": place.pop("error"), "mean_abs": mean, "worst": place}


def compare(declared: Sequence[Any], actual: Outputs, expected: Outputs, case: Case) -> Comparison:
    """`declared` is a session's get_outputs(). The others hold the outputs of each draw."""
    outputs = [Output(each.name, *_bounds(each.type, case)) for each in declared]
    for draw in actual:
        for output, got, wanted in zip(outputs, actual[draw], expected[draw], strict=True):
            output.add(got, wanted, draw)
    return Comparison(outputs)


def _bounds(kind: str, case: Case) -> tuple[float, float]:
    name = _FLOATS.get(re.findall(r"\w+", kind)[-1], "integer")
    default = _BOUNDS.get(name, 0.0)
    atol = case.atol.get(name, default)
    # Who tightens atol does not expect the relative part to undo that.
    return atol, case.rtol.get(name, min(default, atol))


def _layout(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}"
    if isinstance(value, dict):
        return f"a map of {sorted(value)}"
    return f"a sequence of {len(value)}" if isinstance(value, list) else "absent"


def _share(chosen: Array) -> str:
    return f"{np.count_nonzero(chosen)} of {chosen.size} values"
