"""The standard streams of a task that a person watches, such as `exec` or a run with `-s`.

On the client's own machine they are the client's, so a terminal stays a terminal. On any other
host there is no input, and the output crosses the link as `output` events.
"""

import codecs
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
    decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def send(data: bytes, is_last: bool = False) -> None:
        if text := decoder.decode(data, is_last):
            emit({"event": "output", "stream": name, "text": text})

    rest = b""
    while chunk := os.read(pipe, _CHUNK):
        rest += chunk
        end = max(rest.rfind(b"\n"), rest.rfind(b"\r")) + 1  # A progress bar ends no line.
        send(rest[:end])
        rest = rest[end:]
        if len(rest) > _CHUNK or (rest and not select.select([pipe], [], [], _LINE_SECONDS)[0]):
            send(rest)
            rest = b""
    send(rest, is_last=True)
    os.close(pipe)
