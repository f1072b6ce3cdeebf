"""What a rank says about itself, and which of several failures caused the others."""

import contextlib
import pickle
import re
import signal
import time
import traceback
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum

import pytest

from pinmatrix_suite.processes import describe_exit
from pinmatrix_suite.wording import text_of

# What gloo, NCCL and the store say on a healthy rank once another has gone.
_LOST_PEER = re.compile(
    r"(?i)(gloo|nccl|socket|store).*(connection (closed|reset|refused)|broken pipe|socket closed"
    r"|remote process exit|communicator was aborted|timed out waiting|failed to recv)",
    re.DOTALL,
)


class Ending(IntEnum):
    """How a rank ended, from the likeliest cause of a failure to the least likely."""

    FAILED = 0
    ABORTED = 1  # gloo aborts a rank whose collective meets a different one from a failed peer.
    SKIPPED = 2
    LOST_PEER = 3
    RETURNED = 4


@dataclass(frozen=True)
class Report:
    rank: int
    ending: Ending
    message: str = ""
    name: str = ""  # Of the exception's class. Empty if the rank raised none.
    bases: tuple[bytes, ...] = ()
    trace: str = ""
    result: bytes = b""
    unwinding: bool = False  # The exception has not left the function yet.
    time: float = field(default_factory=time.monotonic)

    def __str__(self) -> str:
        said = self.message.partition("\n")[0]
        return f"raised {self.name}: {said}".removesuffix(": ") if self.name else said


def of_death(rank: int, code: int, stack: str) -> Report:
    ending = Ending.ABORTED if code == -signal.SIGABRT else Ending.FAILED
    return Report(rank, ending, describe_exit(code), trace=stack)


def of_error(rank: int, error: BaseException) -> Report:
    """A rank whose error began as a lost connection is a victim of another's failure."""
    trace = "".join(traceback.format_exception(error))
    first = list(chain(error))[-1]
    ending = Ending.LOST_PEER if _lost_peer(first) else Ending.FAILED
    if ending is Ending.FAILED and _lost_peer(error):
        error = first  # Its clean-up failed too, as the peers had gone by then.
    if isinstance(error, pytest.skip.Exception):
        ending = Ending.SKIPPED
    kind = type(error)
    return Report(rank, ending, text_of(error), kind.__name__, _bases(kind), trace)


def chain(error: BaseException | None) -> Iterator[BaseException]:
    """The exception, then each one that was being handled when the one before was raised."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__context__


def by_blame(reports: Iterable[Report]) -> list[Report]:
    """The cause first. Of ranks that fail alike, the lowest stands for all, on every run."""
    ordered = sorted(reports, key=lambda report: (report.ending, report.time))
    first = str(ordered[0])
    return sorted(ordered, key=lambda report: (str(report) != first, report.rank))


def _lost_peer(error: BaseException) -> bool:
    return isinstance(error, RuntimeError) and bool(_LOST_PEER.search(text_of(error)))


def _bases(kind: type[BaseException]) -> tuple[bytes, ...]:
    """Classes travel rather than the exception, which often cannot be pickled or rebuilt."""
    found = []
    for base in kind.__mro__:
        # Raised again as itself, a SystemExit or KeyboardInterrupt would end pytest.
        if issubclass(base, Exception):
            with contextlib.suppress(Exception):
                found.append(pickle.dumps(base))
    return tuple(found)
