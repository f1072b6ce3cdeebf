"""The standard streams of a task that a person watches, such as `exec` or a run with `-s`.

On the client's own machine they are the client's, so a terminal stays a terminal. On any other
host there is no input, and the output crosses the link as `output` events.
"""

import os
import select
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from pinmatrix_suite.protocol.events import Emit

# Holds the numbers of the input, output and error streams, in the task's environment.
VARIABLE = "PINMATRIX_STREAMS"
_CHUNK = 1 << 16
# How long the start of a line waits for its end. Whole lines let the client mask every secret.
_LINE_SECONDS = 0.2


@contextmanager
def streams(request: dict[str, Any], emit: Emit) -> Iterator[list[int]]:
    """None unless the request asks for them. End all that may write to them within the block."""
    if "streams" in request or not request["is_attached"]:
        yield request.get("streams", [])
        return
    with ExitStack() as stack:
        found = [stack.enter_context(open(os.devnull)).fileno()]  # noqa: PTH123
        for name in ("stdout", "stderr"):
            reading, writing = os.pipe()
            sender = threading.Thread(target=_send, args=(reading, name, emit), daemon=True)
            sender.start()
            stack.callback(sender.join)
            stack.callback(os.close, writing)
            found.append(writing)
        yield found


def inherited() -> list[int]:
    """In a task: the three streams, or none."""
    return [int(number) for number in os.environ.get(VARIABLE, "").split()]


def _send(pipe: int, name: str, emit: Emit) -> None:
    def send(data: bytes) -> None:
        if data:
            emit({"event": "output", "stream": name, "text": data.decode(errors="replace")})

    rest = b""
    while chunk := os.read(pipe, _CHUNK):
        lines, newline, rest = (rest + chunk).rpartition(b"\n")
        send(lines + newline)
        if len(rest) > _CHUNK or (rest and not select.select([pipe], [], [], _LINE_SECONDS)[0]):
            send(rest)
            rest = b""
    send(rest)
    os.close(pipe)
