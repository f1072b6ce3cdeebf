"""The agent's end of the link, after the request.

The client writes frames: a length on a line, then that many bytes. An empty line is a heartbeat,
and a length of 0 ends a file. When the frames stop, or the input closes, the client is gone, and
so is everything that was started for it.
"""

import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pinmatrix_suite import processes
from pinmatrix_suite.protocol.events import Emit
from pinmatrix_suite.protocol.job import HEARTBEAT_SECONDS

_CLEAR_UP_SECONDS = 7
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)


class Line:
    def __init__(self, emit: Emit, patience: float | None) -> None:
        self.emit, self._patience = emit, patience
        # Cleared when the heartbeats of another agent, further on, take the place of ours.
        self.beating = True
        self._heard = time.monotonic()
        self._closed = threading.Event()
        self._chunks: queue.Queue[bytes] = queue.Queue(maxsize=64)

    def open(self, forward: Callable[[bytes], None] | None = None) -> None:
        """With `forward`, each frame goes there as it came."""
        for number in _STOP_SIGNALS:
            signal.signal(number, _exit_once)
        for job in (lambda: self._listen(forward), self._watch, self._beat):
            threading.Thread(target=job, daemon=True).start()

    def receive(self, file: Path) -> None:
        """Saves the client's next answer to a `send` event."""
        with file.open("wb") as stream:
            stream.writelines(iter(self._chunks.get, b""))

    def _listen(self, forward: Callable[[bytes], None] | None) -> None:
        with suppress(OSError, ValueError), os.fdopen(os.dup(0), "rb") as frames:
            while head := frames.readline():
                chunk = frames.read(int(head.strip() or 0))
                if forward:
                    forward(head + chunk)
                elif head.strip():
                    self._chunks.put(chunk)
                self._heard = time.monotonic()
        self._closed.set()

    def _watch(self) -> None:
        while not self._closed.wait(0.5):
            if self._patience and time.monotonic() - self._heard > self._patience:
                break
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
        time.sleep(_CLEAR_UP_SECONDS)  # The main thread may be stuck on a link that nobody reads.
        processes.kill_descendants()
        os._exit(1)

    def _beat(self) -> None:
        with suppress(OSError, ValueError):
            while self.beating:
                self.emit({"event": "heartbeat"})
                time.sleep(HEARTBEAT_SECONDS)


def _exit_once(number: int, _: object) -> None:
    """Slurm's signal and the link's end come together: the second must not stop the clear-up."""
    for each in _STOP_SIGNALS:
        signal.signal(each, lambda *_: None)
    sys.exit(128 + number)
