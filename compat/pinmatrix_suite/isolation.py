"""Runs work in a child process, so that a crash or a hang costs that work alone.

The work is a function of one argument, its connection to the parent. What it sends there reaches
the parent even if it dies later. No child outlives its `with` block, or its parent.
"""

import contextlib
import faulthandler
import os
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from multiprocessing.connection import Connection, Pipe
from typing import IO, Any, NoReturn

from pinmatrix_suite import processes

Work = Callable[[Connection], None]

_POLL_SECONDS = 0.02
_TAIL_BYTES = 8000
_START = "import sys; sys.path[:] = sys.argv[1:]; import pinmatrix_suite.isolation as i; i._main()"


class Step(str):
    """A message that names what the child does next. Each step gets the time limit anew."""


class _Returned:
    """The last message. Without it, even an exit with status 0 is a death."""


class Died(Exception):
    """The work did not return. The text goes after a subject: "was killed by SIGSEGV"."""


class Hung(Died):
    """The work ran out of time."""


class Child(contextlib.AbstractContextManager["Child"]):
    """A running child. `step` is the last that it named, and `code` its exit code once it ends."""

    def __init__(self, pid: int, connection: Connection, output: IO[bytes] | None = None) -> None:
        self._pid, self._connection, self._output = pid, connection, output
        self.step = ""
        self.code: int | None = None

    def send(self, message: object) -> None:
        with contextlib.suppress(ConnectionError):  # `messages` will say how it died.
            self._connection.send(message)

    def messages(self, timeout: float | None = None) -> Iterator[Any]:
        """What the work sends, until it returns. Raises Died if it does not."""
        started = time.monotonic()
        while True:
            for message in self.poll(_POLL_SECONDS):
                if message is _Returned:
                    return
                if isinstance(message, Step):
                    self.step, started = str(message), time.monotonic()
                else:
                    yield message
            if self.code is not None:
                raise Died(processes.describe_exit(self.code))
            if timeout and time.monotonic() - started > timeout:
                raise Hung(processes.describe_hang(timeout))

    def poll(self, seconds: float = 0) -> Iterator[Any]:
        """Sets `code`, and gives what has arrived, until `seconds` pass with no message."""
        self._reap(os.WNOHANG)  # The death first and messages second, so that none is missed.
        try:
            while self._connection.poll(seconds):
                yield self._connection.recv()
        except (EOFError, OSError):
            time.sleep(seconds)  # Its connection closes a moment before it ends.

    def tail(self) -> str:
        """The end of what it printed, if it was started with `capture`."""
        if self._output is None:
            return ""
        size = os.fstat(self._output.fileno()).st_size
        start = max(0, size - _TAIL_BYTES)
        return os.pread(self._output.fileno(), _TAIL_BYTES, start).decode(errors="replace")

    def kill(self, number: int = signal.SIGKILL) -> None:
        if self.code is None:
            os.kill(self._pid, number)

    def __exit__(self, *_: object) -> None:
        self.kill()
        processes.kill_group(self._pid)
        self._reap(0)
        self._connection.close()
        if self._output:
            self._output.close()

    def _reap(self, options: int) -> None:
        if self.code is None:
            has_ended, status = os.waitpid(self._pid, options)
            if has_ended:
                self.code = os.waitstatus_to_exitcode(status)


def spawn(work: Work, env: dict[str, str], *, capture: bool = False) -> Child:
    """Starts a new Python with these variables and our `sys.path`. `work` goes there pickled."""
    ours, theirs = Pipe()
    output = tempfile.TemporaryFile() if capture else None  # noqa: SIM115 (the Child closes it)
    redirections = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0)]
    if output:
        redirections += [(os.POSIX_SPAWN_DUP2, output.fileno(), number) for number in (1, 2)]
    command = [sys.executable, "-u", "-c", _START, *map(str, sys.path)]
    with theirs:
        pid = os.posix_spawn(sys.executable, command, env, file_actions=redirections)
    child = Child(pid, ours, output)
    child.send(work)
    return child


def fork(work: Work) -> Child:
    """Starts a copy of this process. It has imported all that we have, but has no other thread."""
    ours, theirs = Pipe()
    if (pid := os.fork()) == 0:
        ours.close()
        faulthandler.disable()  # Its file holds the parent's stacks.
        _live(work, theirs)
    theirs.close()
    return Child(pid, ours)


def for_each(
    function: Callable[[Any], Any],
    items: Sequence[Any],
    timeout: float | None = None,
    on_result: Callable[[], None] = lambda: None,
) -> list[Any]:
    """Each item's result, or the Died that it caused. A fork serves items until one kills it."""
    results: list[Any] = []
    while (first := len(results)) < len(items):
        with fork(partial(_send_results, function, items[first:])) as child:
            try:
                for result in child.messages(timeout):
                    results.append(result)
                    on_result()
            except Died as death:
                # An earlier item may have done the damage, so only a fork's first is blamed.
                if len(results) == first:
                    results.append(death)
                    on_result()
    return results


def _send_results(function: Callable[[Any], Any], items: Sequence[Any], parent: Connection) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # These crashes are expected.
    for item in items:
        parent.send(Step())
        parent.send(function(item))


def _main() -> NoReturn:
    """Where a spawned child starts. Its standard input is the connection."""
    os.setsid()  # A group of its own, which ends with it.
    del sys.argv[1:]  # Some modules parse the command line as they are imported.
    faulthandler.enable()
    connection = Connection(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    _live(lambda parent: parent.recv()(parent), connection)


def _live(work: Work, parent: Connection) -> NoReturn:
    try:
        processes.signal_on_parent_death(signal.SIGKILL)
        os.register_at_fork(after_in_child=parent.close)  # A fork of the work cannot speak for it.
        work(parent)
        parent.send(_Returned)
    except BaseException:
        if not parent.closed:
            traceback.print_exc()
            os._exit(1)
    finally:
        os._exit(0)  # Neither wait for stray threads, nor risk a library's teardown.
