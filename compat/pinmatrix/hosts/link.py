"""One exchange with a host's agent: a request and files out, events back.

pinmatrix_suite/agent/line.py is the other end, and describes the frames.
"""

import json
import queue
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from pinmatrix.base.errors import PinmatrixError
from pinmatrix.hosts import bundle, retry, upload, uv_builds
from pinmatrix.hosts.local import Host
from pinmatrix_suite.protocol import events
from pinmatrix_suite.protocol.events import Emit, Event, Problem, decode, event_of, payload
from pinmatrix_suite.protocol.job import HEARTBEAT_SECONDS
from pinmatrix_suite.protocol.uv_output import redacted

_STOP_SECONDS = 8
# A login, and Python's start from a network file system, come before the first heartbeat.
_FIRST_WORD_FACTOR = 3
_CHUNK = 1 << 16
# A shell's exit statuses for a program that it cannot run, or find.
_NO_PYTHON = (126, 127)
# How ssh and Slurm give a cause, the most telling first.
_CAUSES = (
    r"\*\*\* .*CANCELLED|allocation .*revoked|REMOTE HOST IDENTIFICATION HAS CHANGED|execve\(\)",
    r"\bssh: |Host key verification|srun: error",
    r"Connection .*(closed|reset)|Timeout, server",
)


def exchange(
    host: Host,
    root: Path,
    request: dict[str, Any],
    on_event: Emit,
    log: Path | None = None,
    files: tuple[str, ...] = (),
) -> None:
    """Passes on each event. The last is `end`, or else a `problem` says why there is none."""
    head = {**host.request(root), **request, "patience": host.patience}
    with log.open("ab+") if log else tempfile.TemporaryFile() as errors:
        start = errors.seek(0, 2)
        try:
            travels = request["action"] == "task" and "folder" not in head
            link = _Link(host, root, upload.of(root, files) if travels else None, errors)
        except PinmatrixError as error:
            on_event(event_of(Problem("host", str(error), error.hint)))
            return
        if failure := link.converse(head, on_event):
            errors.seek(max(start, errors.seek(0, 2) - 4000))
            said = redacted(errors.read().decode(errors="replace")).strip()
            on_event(event_of(retry.coded(link.explained(failure, said))))


class _Link:
    def __init__(
        self, host: Host, root: Path, load: upload.Cargo | None, errors: IO[bytes]
    ) -> None:
        self.host, self.root, self.cargo = host, root, load
        self.agent = host.start(errors)
        self.inbox: queue.Queue[Event | None] = queue.Queue()
        # Short, so that a large file is never in memory.
        self.outbox: queue.Queue[bytes] = queue.Queue(maxsize=16)
        self.done = threading.Event()
        self.was_under_way = False

    def converse(self, head: dict[str, Any], on_event: Emit) -> Problem | None:
        """Returns the host's failure, if any: its cause may be printed only as the link closes."""
        archive = bundle.archive()
        head |= {"suite": bundle.digest(), "suite_bytes": len(archive)}
        head |= {"manifest": self.cargo.manifest()} if self.cargo else {}
        self.outbox.put(bundle.bootstrap() + json.dumps(head).encode() + b"\n" + archive)
        for job in (self._read, self._write):
            threading.Thread(target=job, daemon=True).start()
        last, failure = "", None
        try:
            for event in self._events():
                last = event["event"]
                self.was_under_way |= last not in ("stage", "problem")
                if last == "send":
                    threading.Thread(target=self._supply, args=(event,), daemon=True).start()
                elif last == "problem" and event["kind"] == "host":
                    failure = failure or Problem(**payload(event))
                elif last == "problem":
                    on_event(event_of(retry.coded(Problem(**payload(event)))))
                else:
                    on_event(event)
                if last == "end":
                    return failure
        finally:
            self._stop()
        if failure or last == "problem":
            return failure
        status = self.agent.returncode
        code = events.REFUSED if status in _NO_PYTHON else events.LINK_CLOSED
        return Problem("host", f"the link closed (exit status {status})", code=code)

    def explained(self, failure: Problem, said: str) -> Problem:
        """Adds to a host's failure the line of its output that gives the cause."""
        lines = [line.strip("@ \r") for line in said.splitlines() if line.strip()]
        found = (re.search(f"({sign}).*", line) for sign in _CAUSES for line in lines)
        causes = [match[0] for match in found if match]
        # The last line is only a cause if nothing was under way, or if the task itself died.
        if not self.was_under_way or failure.code == events.TASK_DIED:
            causes += lines[-1:]
        # After a silence, the words are those of our own clear-up.
        is_told = failure.hint or failure.code == events.LINK_SILENT
        cause = "" if is_told or not causes else f": {causes[0][:300]}"
        hint = failure.hint or self.host.hint(said)
        return Problem("host", failure.text + cause, hint, said, failure.code)

    def _events(self) -> Iterator[Event]:
        patience = self.host.patience or float("inf")
        limit, heard = patience * _FIRST_WORD_FACTOR, time.monotonic()
        while not self.host.stopping.is_set():
            try:
                event = self.inbox.get(timeout=0.1)
            except queue.Empty:
                if time.monotonic() - heard > limit:
                    self.agent.terminate()
                    text = f"the link was silent for {limit:g} s"
                    yield event_of(Problem("host", text, code=events.LINK_SILENT))
                    return
                continue
            if event is None:
                return
            if event["event"] != "heartbeat":
                yield event
            limit, heard = patience, time.monotonic()

    def _read(self) -> None:
        assert self.agent.stdout
        with self.agent.stdout as lines:
            for event in filter(None, map(decode, lines)):
                self.inbox.put(event)
        self.inbox.put(None)

    def _write(self) -> None:
        assert self.agent.stdin
        with suppress(OSError), self.agent.stdin as frames:
            while not self.done.is_set():
                try:
                    frames.write(self.outbox.get(timeout=HEARTBEAT_SECONDS / 2))
                except queue.Empty:
                    frames.write(b"\n")
                frames.flush()

    def _supply(self, wish: Event) -> None:
        """Answers a `send`. What cannot be read arrives empty, and the agent refuses it."""
        if "uv" in wish:
            self.inbox.put({"event": "stage", "text": "sending uv"})
            try:
                self._send(uv_builds.for_target(wish["uv"], self.root))
            except (PinmatrixError, OSError) as error:
                self.inbox.put({"event": "stage", "text": str(error)})
                self._post(b"")
        elif self.cargo and wish["files"]:
            count = len(wish["files"])
            self.inbox.put({"event": "stage", "text": f"sending {count} file{'s' * (count > 1)}"})
            for digest in wish["files"]:
                self._send(self.cargo.by_digest[digest])

    def _send(self, path: Path) -> None:
        with suppress(OSError), path.open("rb") as file:
            while not self.done.is_set() and (chunk := file.read(_CHUNK)):
                self._post(chunk)
        self._post(b"")

    def _post(self, chunk: bytes) -> None:
        while not self.done.is_set():
            with suppress(queue.Full):
                self.outbox.put(b"%d\n%b" % (len(chunk), chunk), timeout=0.5)
                return

    def _stop(self) -> None:
        self.done.set()
        with suppress(queue.Full):
            self.outbox.put_nowait(b"")  # Wakes the writer, which closes the agent's input.
        try:
            self.agent.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.agent.kill()
            self.agent.wait()
