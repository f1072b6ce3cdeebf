"""A model's errors against their bounds, on a logarithmic axis."""

import math
from typing import NamedTuple

from pinmatrix.formats.parity_results import CaseResult, DefaultMode, Output

# In per cent of the plot's width. Zero has no logarithm, so it gets a place of its own.
_ZERO, _FIRST, _LAST = 3, 14, 95
_MOST_TICKS = 5


class Drift(NamedTuple):
    """The errors of one output. `fault` is empty if the gate found it within its bounds."""

    output: str
    worst: float | None
    mean: float | None
    bound: float
    fault: str


def drifts(case: CaseResult) -> list[Drift]:
    found = [_drift(each.name, each, each) for each in case.outputs]
    if (mode := case.default_mode) and mode.worst:
        for output in (each for each in case.outputs if each.name == mode.worst.output):
            found.append(_drift(f"{output.name}, default mode (TF32 {mode.tf32})", mode, output))
    return found


def _drift(label: str, errors: Output | DefaultMode, output: Output) -> Drift:
    reference = errors.worst.expected if errors.worst else None
    size = abs(reference) if isinstance(reference, int | float) else 0
    bound = max(output.atol, output.rtol * size)
    return Drift(label, errors.max_abs, errors.mean_abs, bound, errors.fault)


class Axis:
    def __init__(self, cases: list[CaseResult]) -> None:
        shown = (drift for case in cases for drift in drifts(case))
        sizes = (size for each in shown for size in (each.worst, each.mean, each.bound))
        powers = [math.log10(size) for size in sizes if size and 0 < size < math.inf] or [0]
        self.low = math.floor(min(powers))
        span = max(math.ceil(max(powers)) - self.low, 1)
        self.step = math.ceil(span / (_MOST_TICKS - 1))
        self.span = self.step * math.ceil(span / self.step)

    def x(self, size: float) -> str:
        return self._at(math.log10(size)) if size > 0 else f"{_ZERO}%"

    @property
    def ticks(self) -> list[tuple[str, str]]:
        powers = range(self.low, self.low + self.span + 1, self.step)
        return [(self.x(0), "0")] + [(self._at(p), f"1e{p}" if p else "1") for p in powers]

    def _at(self, power: float) -> str:
        return f"{_FIRST + (_LAST - _FIRST) * min((power - self.low) / self.span, 1):.1f}%"
