"""pytest's side: hands a call to the server, and turns the ranks' reports into a result."""

import contextlib
import os
import pickle
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from pinmatrix_suite import isolation
from pinmatrix_suite.protocol.events import Need
from pinmatrix_suite.ranks import RankDiedError, pickling, reports
from pinmatrix_suite.ranks.rank import Call
from pinmatrix_suite.ranks.reports import Ending, Report
from pinmatrix_suite.ranks.server import serve

_TIDYING_SECONDS = 15


class Launcher:
    """Keeps the server from one passing call to the next, since importing torch takes seconds."""

    def __init__(self, new_folder: Callable[[], Path]) -> None:
        self.new_folder = new_folder
        self.server: isolation.Child | None = None
        self.surroundings: object = None

    def run(
        self, need: Need | None, function: Callable[..., Any], count: int, /, *args: Any
    ) -> list[Any]:
        __tracebackhide__ = True
        if not callable(function) or type(count) is not int or count < 1:
            example = "ranks(train, 4)"
            raise ValueError(f"`ranks` takes a function and a count of 1 or more, as in {example}")
        if need and count > need.gpus:
            raise ValueError(f"{count} ranks need a GPU each: mark the test `cuda(gpus={count})`")
        backend = "nccl" if need else "gloo"
        modules = pickling.rewritten_modules()
        payload = _pack(function, args)
        heard = self._ask(Call(self.new_folder(), count, backend, modules, payload, _preload()))
        cause, *others = reports.by_blame(heard)
        if cause.ending is Ending.RETURNED:
            return [pickle.loads(report.result) for report in (cause, *others)]
        self.close()
        if cause.ending is Ending.SKIPPED:
            pytest.skip(cause.message)
        raise _error(cause, others, count)

    def close(self) -> None:
        if server := self.server:
            self.server = None
            with server, contextlib.suppress(isolation.Died):
                server.kill(signal.SIGTERM)  # It ends its ranks, and whatever they started.
                list(server.messages(_TIDYING_SECONDS))

    def _ask(self, call: Call) -> list[Report]:
        loopback = "lo" if sys.platform == "linux" else "lo0"
        env = {"OMP_NUM_THREADS": "1", **os.environ}
        env |= {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
        env.pop("PYTEST_CURRENT_TEST", None)
        # What a new process would inherit. torch reads much of it once, at import.
        surroundings = env, list(sys.path), Path.cwd()
        if not self.server or surroundings != self.surroundings:
            self.close()
            self.server, self.surroundings = isolation.spawn(serve, env), surroundings
        try:
            self.server.send(call)
            heard: list[Report] = next(self.server.messages())
        except isolation.Died as death:
            self.close()
            raise RankDiedError(f"the process that starts the ranks {death}") from None
        except BaseException:
            self.close()
            raise
        return heard


def _preload() -> tuple[str, ...]:
    """DDP, FSDP and the optimisers all import Dynamo, which takes as long as torch itself.

    With a GPU in sight, that import might start CUDA, which does not survive a fork.
    """
    is_safe = os.environ.get("CUDA_VISIBLE_DEVICES") == ""
    return ("torch._dynamo",) if is_safe and "torch._dynamo" in sys.modules else ()


def _pack(function: Callable[..., Any], args: tuple[Any, ...]) -> bytes:
    __tracebackhide__ = True
    try:
        return pickling.dumps((function, args))
    except Exception as error:
        raise ValueError(
            f"an argument or a variable of the function cannot be sent to a rank ({error}): "
            "make that object inside the function, and define classes at module level"
        ) from None


def _error(cause: Report, others: list[Report], count: int) -> Exception:
    where = f"rank {cause.rank} of {count}"
    if cause.name:
        error = _of_same_class(cause, f"{where}: {cause.message}".removesuffix(": "))
    else:
        error = RankDiedError(f"{where} {cause.message}")
    said = {report.rank: str(report) for report in others}
    notes = [f"\n{cause.trace}"] if cause.trace else []
    notes += [f"rank {cause.rank} was stopped in its clean-up"] if cause.unwinding else []
    for rank in range(count):
        if rank != cause.rank:
            notes.append(f"rank {rank} {said.get(rank, 'was stopped')}")
    # As notes, these show below the error, and no declared refusal can match them.
    vars(error)["__notes__"] = notes
    return error


def _of_same_class(report: Report, message: str) -> Exception:
    """An exception of the rank's own class, so that `unsupported=` and `pytest.raises` see it."""
    members = {
        "__module__": "builtins",
        "__init__": Exception.__init__,
        "__str__": Exception.__str__,
        "__repr__": Exception.__repr__,
        "msg": message,  # A SyntaxError is printed from this.
    }
    error: Exception = type(report.name, (Exception,), members)(message)
    for base in reversed(report.bases):  # The nearest one that can be built here is the last.
        with contextlib.suppress(Exception):
            error = type(report.name, (pickle.loads(base),), members)(message)
    return error
