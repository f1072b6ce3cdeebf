"""The process that forks the ranks, watches them, and outlives neither them nor pytest."""

import contextlib
import importlib
import os
import signal
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from typing import NoReturn

from pinmatrix_suite import isolation, processes
from pinmatrix_suite.libraries.loading import without_garbage_collection
from pinmatrix_suite.ranks import reports
from pinmatrix_suite.ranks.rank import Call, run_rank
from pinmatrix_suite.ranks.reports import Ending, Report

_POLL_SECONDS = 0.01
# After a failure, the time for an earlier one to be heard of. If all that is known is that a peer
# has gone, that peer gets longer to say why.
_SETTLE_SECONDS = 0.3
_PEER_SECONDS = 1.5
# The time that a failed rank gets for its own clean-up.
_CLEAN_UP_SECONDS = 2.0


def serve(launcher: Connection) -> None:
    """Answers each Call with the ranks' reports, until it is told to stop or pytest is gone."""
    pytest_pid = os.getppid()

    def listen(seconds: float) -> bool:
        # A killed pytest may leave a fork of its own, which holds the connection open.
        if os.getppid() != pytest_pid:
            _tidy_and_exit()
        return launcher.poll(seconds)

    processes.signal_on_parent_death(0)  # None: this process has to tidy up after pytest.
    processes.adopt_orphans()
    signal.signal(signal.SIGTERM, lambda *_: _tidy_and_exit())
    _import("torch.distributed")
    try:
        while True:
            if listen(0.5):
                call = launcher.recv()
                _import(*call.preload)
                heard = _run_ranks(call, listen)
                processes.kill_descendants()
                launcher.send(heard)
    except (EOFError, ConnectionError):
        _tidy_and_exit()
    finally:
        processes.kill_descendants()


def _import(*modules: str) -> None:
    """Each rank will meet an error of these imports again, and report it."""
    with without_garbage_collection(), contextlib.suppress(Exception):
        for module in modules:
            importlib.import_module(module)


def _tidy_and_exit() -> NoReturn:
    processes.kill_descendants()
    # Where there is no /proc, the group is all that there is to go by.
    processes.kill_group(os.getpid())
    os._exit(0)


def _run_ranks(call: Call, listen: Callable[[float], bool]) -> list[Report]:
    """Returns once every rank has returned, or a failure's cause is known."""
    heard: dict[int, Report] = {}
    with contextlib.ExitStack() as stack:
        forks = (isolation.fork(partial(run_rank, call, rank)) for rank in range(call.count))
        children = list(map(stack.enter_context, forks))
        while not _is_over(list(heard.values()), call.count):
            if listen(_POLL_SECONDS):  # During a call, only the connection's end can come.
                _tidy_and_exit()
            for rank, child in enumerate(children):
                for report in child.poll():
                    if report is None:
                        del heard[rank]
                    else:
                        heard[rank] = report
                if child.code is not None:
                    last = heard.get(rank) or reports.of_death(rank, child.code, call.stack(rank))
                    heard[rank] = replace(last, unwinding=False)
    return list(heard.values())


def _is_over(heard: list[Report], count: int) -> bool:
    if sum(not report.unwinding for report in heard) == count:
        return True
    failures = (report for report in heard if report.ending is not Ending.RETURNED)
    return any(time.monotonic() - report.time > _patience(report) for report in failures)


def _patience(report: Report) -> float:
    if report.unwinding:
        return _CLEAN_UP_SECONDS
    return _PEER_SECONDS if report.ending is Ending.LOST_PEER else _SETTLE_SECONDS
