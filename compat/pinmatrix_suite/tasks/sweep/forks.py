"""Makes calls in a fork, so that one that kills the process costs a fork and not an import.

The parent must run no operator itself: a fork of a process with running threads can deadlock.
"""

from __future__ import annotations

import ctypes
import json
import os
import resource
import signal
from collections.abc import Callable, Sequence
from typing import BinaryIO, NoReturn

from pinmatrix_suite import processes
from pinmatrix_suite.tasks.sweep.observe import Observation

Observer = Callable[[str], Observation]

_M_PERTURB = -6


def observe_all(texts: Sequence[str], observer: Observer, timeout: float) -> list[Observation]:
    """Makes each call twice. One whose answers differ, as unset memory does, is `unsteady`."""
    first = _once(texts, observer, timeout, filler=0x55)
    survivors = [text for text, seen in zip(texts, first, strict=True) if "died" not in seen]
    second = dict(zip(survivors, _once(survivors, observer, timeout, filler=0xBE), strict=True))
    return [
        seen if _gist(seen) == _gist(second.get(text, seen)) else {"unsteady": True}
        for text, seen in zip(texts, first, strict=True)
    ]


def _gist(seen: Observation) -> object:
    return seen.get("outputs"), seen.get("error")  # A message may hold an address.


def _once(
    texts: Sequence[str], observer: Observer, timeout: float, filler: int
) -> list[Observation]:
    seen: list[Observation] = []
    while len(seen) < len(texts):
        made, code = _fork(texts[len(seen) :], observer, timeout, filler)
        seen += made
        # An earlier call may have done the damage, so blame only the first call of a fork.
        if not made:
            how = "hung" if code == -signal.SIGALRM else processes.describe_exit(code)
            seen.append({"died": how})
    return seen


def _fork(
    texts: Sequence[str], observer: Observer, timeout: float, filler: int
) -> tuple[list[Observation], int]:
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        os.close(reading)
        _serve(texts, observer, timeout, filler, os.fdopen(writing, "wb"))
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        lines = pipe.read().split(b"\n")[:-1]
    return list(map(json.loads, lines)), os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _serve(
    texts: Sequence[str], observer: Observer, timeout: float, filler: int, pipe: BinaryIO
) -> NoReturn:
    try:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGALRM, signal.SIG_DFL)  # Its default action ends even a hang in C.
        # glibc then fills new memory with this byte, which shows a read of what was never set.
        getattr(ctypes.CDLL(None), "mallopt", lambda *_: 0)(_M_PERTURB, filler)
        for text in texts:
            signal.setitimer(signal.ITIMER_REAL, timeout)
            pipe.write(json.dumps(observer(text)).encode() + b"\n")
            pipe.flush()
    finally:
        os._exit(0)
