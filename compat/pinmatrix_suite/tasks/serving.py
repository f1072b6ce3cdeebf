"""The frame of a task: a module that pinmatrix runs inside an environment, as `python -m`.

A task reads its request from the JSON file named by its one argument, and writes events to its
standard output. Whatever else is printed, by Python or by C, goes to the log.
"""

import json
import os
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pinmatrix_suite import processes
from pinmatrix_suite.protocol.events import Emit, Event, encode

Task = Callable[[dict[str, Any], Path, Emit], None]


def take_stdout() -> Emit:
    """Keeps standard output for events alone."""
    stream = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    lock = threading.Lock()

    def emit(event: Event) -> None:
        with lock:
            stream.write(encode(event))
            stream.flush()

    return emit


def exit_on_signals() -> None:
    """Turns a request to stop into SystemExit, so that `finally` blocks run."""
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda number, _: sys.exit(128 + number))


def serve(task: Task) -> None:
    """Calls `task(request, scratch_folder, emit)`, and sends `end` only if it returns."""
    emit = take_stdout()
    exit_on_signals()
    processes.adopt_orphans()
    processes.signal_on_parent_death(signal.SIGTERM)
    request = Path(sys.argv[1])
    try:
        task(json.loads(request.read_bytes()), request.parent, emit)
    finally:
        processes.kill_descendants()
    emit({"event": "end"})
