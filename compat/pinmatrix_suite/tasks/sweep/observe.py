"""Makes calls in forks, and writes down what came of each.

An observation has `outputs`, or `error` (the exception's classes, nearest first) and `message`,
or `died`. An output is a tensor's dtype, shape, strides and values, or any other object's text.
"""

import ctypes
import itertools
import math
import os
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from pinmatrix_suite import isolation
from pinmatrix_suite.libraries import loading, registry
from pinmatrix_suite.protocol.events import Emit, event_of

Observation = dict[str, Any]
Observer = Callable[[str], Observation]

_MOST_VALUES = 256
_CALLS_PER_EVENT = 500
_M_PERTURB = -6


def load_torch(emit: Emit) -> ModuleType | None:
    """Loads torch so that it answers alike on any machine. None, after a `problem`, if it fails."""
    os.environ.update(CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")
    if problem := loading.load_one(registry.named("torch"), "cpu", emit):
        emit(event_of(problem))
        return None
    return sys.modules["torch"]


def observe_all(
    texts: Sequence[str], observer: Observer, timeout: float, emit: Emit = lambda _: None
) -> list[Observation]:
    """Makes each call twice. One whose answers differ, as unset memory does, is `unsteady`.

    The caller must have run no operator: a fork of a process with running threads can deadlock.
    """
    made = itertools.count(1)

    def count_call() -> None:
        if (number := next(made)) % _CALLS_PER_EVENT == 0:
            emit({"event": "progress", "text": f"{number // 2:,}/{len(texts):,} calls"})

    seen = _once(texts, observer, timeout, 0x55, count_call)
    survivors = [text for text in texts if "died" not in seen[text]]
    for text, again in _once(survivors, observer, timeout, 0xBE, count_call).items():
        # Not the message, which may hold an address.
        if any(again.get(key) != seen[text].get(key) for key in ("outputs", "error")):
            seen[text] = {"unsteady": True}
    return [seen[text] for text in texts]


def _once(
    texts: Sequence[str],
    observer: Observer,
    timeout: float,
    filler: int,
    on_call: Callable[[], None],
) -> dict[str, Observation]:
    mallopt = getattr(ctypes.CDLL(None), "mallopt", lambda *_: 0)

    def call(text: str) -> Observation:
        # glibc then fills new memory with this byte, which shows a read of what was never set.
        mallopt(_M_PERTURB, filler)
        return observer(text)

    seen = dict(zip(texts, isolation.for_each(call, texts, timeout, on_call), strict=True))
    for text, result in seen.items():
        if isinstance(result, isolation.Died):
            seen[text] = {"died": "hung" if isinstance(result, isolation.Hung) else str(result)}
    return seen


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
