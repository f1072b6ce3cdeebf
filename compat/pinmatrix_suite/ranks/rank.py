"""The life of one rank: join the group, call the function, and report before any clean-up."""

import faulthandler
import os
import pickle
import signal
import sys
import threading
import time
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

from pinmatrix_suite.ranks import pickling, reports, unwinding
from pinmatrix_suite.ranks.reports import Ending, Report

_WATCH_SECONDS = 0.05
# A finished rank stays this long, so that its peers can read what it sent last. Then it leaves,
# which frees a peer that waits for it in a collective that it never joined.
_LINGER_SECONDS = 2.0


@dataclass(frozen=True)
class Call:
    """One use of the fixture. `payload` is the function and its arguments, pickled."""

    folder: Path
    count: int
    backend: str
    modules: dict[str, str]
    payload: bytes
    # Modules that the server imports before it forks, so that not every rank has to.
    preload: tuple[str, ...] = ()

    def stack_file(self, rank: int) -> Path:
        return self.folder / f"{rank}.stack"

    def stack(self, rank: int) -> str:
        """Where a rank was when it crashed."""
        if not (file := self.stack_file(rank)).exists():
            return ""
        return file.read_text(errors="replace").partition("\nExtension modules")[0]


def run_rank(call: Call, rank: int, server: Connection) -> NoReturn:
    """Sends the server Reports, of which the last counts. None takes back the one before it."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    faulthandler.enable(os.open(call.stack_file(rank), os.O_WRONLY | os.O_CREAT), False)
    watcher = _Watcher(server, rank)
    watcher.start()
    report = _attempt(call, rank)
    if not server.closed:  # It is closed in a child that the function forked.
        watcher.finish(report)
        # A failed rank keeps its connections open, or every peer would fail and blame it.
        leaves = report.ending is Ending.RETURNED and call.backend == "gloo"
        threading.Event().wait(_LINGER_SECONDS if leaves else None)
    os._exit(0)


def _attempt(call: Call, rank: int) -> Report:
    try:
        result = pickling.dumps(_run(call, rank))
    except BaseException as error:
        return reports.of_error(rank, error)
    return Report(rank, Ending.RETURNED, "had returned", result=result)


def _run(call: Call, rank: int) -> object:
    import torch
    import torch.distributed as dist

    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank))
    os.environ.update(WORLD_SIZE=str(call.count), LOCAL_WORLD_SIZE=str(call.count))
    # Forked ranks would share one random stream, and so agree on weights without any exchange.
    torch.default_generator.seed()
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    options = {}
    if call.backend == "nccl":
        torch.cuda.set_device(rank)
        options["device_id"] = torch.device("cuda", rank)
    pickling.make_importable(call.modules)
    function, args = pickle.loads(call.payload)
    store = dist.FileStore(str(call.folder / "store"), call.count)
    dist.init_process_group(call.backend, store=store, rank=rank, world_size=call.count, **options)
    result = function(rank, *args)
    if call.backend == "nccl":
        torch.cuda.synchronize()  # Or a kernel that is yet to fail would pass.
    return result


class _Watcher(threading.Thread):
    """Reports an exception that is on its way out, in case the way is blocked."""

    def __init__(self, server: Connection, rank: int) -> None:
        super().__init__(name="pinmatrix-rank-watcher", daemon=True)
        self.server, self.rank = server, rank
        self.watched = threading.get_ident()
        self.lock = threading.Lock()
        self.sent: Report | None = None

    def run(self) -> None:
        known = None
        while True:
            time.sleep(_WATCH_SECONDS)
            with self.lock:
                if (error := unwinding.escaping(self.watched, _attempt.__code__)) is not known:
                    known, self.sent = error, None
                    if error is not None:
                        self.sent = replace(reports.of_error(self.rank, error), unwinding=True)
                    self.server.send(self.sent)

    def finish(self, report: Report) -> None:
        self.lock.acquire()  # For good: nothing may replace the last word.
        # A failure dates from the raise, not from the end of its clean-up.
        self.server.send(replace(report, time=(self.sent or report).time))
