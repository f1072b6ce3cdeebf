"""Runs one round of pytest and watches it from outside, where no crash or held GIL can reach."""

import contextlib
import math
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from pinmatrix_suite import excerpts, processes
from pinmatrix_suite.agent import attached
from pinmatrix_suite.leg.rounds import ROUND_VARIABLE, Round
from pinmatrix_suite.protocol.events import Emit, Event, Outcome, Subtest, decode

_POLL_SECONDS = 0.02
_OUTPUT_LIMIT = 2_000_000
# The least time that a step gets, whatever the limit per check: a cold import of torch is slow.
_LEAST_SECONDS = {"check": 0.0, "collect": 60.0, "load": 300.0, "": 120.0}
# The lines of a stack that say nothing about a test.
_PLUMBING = re.compile(r"^Extension modules|/(_?pytest|pluggy|xdist|execnet)/|<frozen |<string>")
# The cause of a fault in which pytest was through, and its process did not end.
LINGERED = "did not exit"
_Culprit = tuple[int, str, str]  # A pid, and the detail and cause of its fault.


@dataclass
class _Process:
    worker: str | None
    since: float
    step: str = ""
    name: str = ""
    fixture: str = ""
    # pytest's own exit status, once it is through.
    status: int | None = None
    subtests: list[Subtest] = field(default_factory=list)


@dataclass(frozen=True)
class Fault:
    """How a round ended early. `step` is empty if no process was inside one."""

    step: str
    # Its id is the name of the step: a library, a path or a check.
    outcome: Outcome
    # The shared fixture that was being set up, if any.
    fixture: str = ""


class Watchdog:
    def __init__(self, round_: Round, handle: Emit) -> None:
        self.round = round_
        self.handle = handle
        self.watched: dict[int, _Process] = {}
        self.codes: dict[str | None, int] = {}
        self.tail: deque[bytes] = deque(maxlen=64)
        self.heard = time.monotonic()
        self.tainted = False
        self.disagreed = False
        self.has_failures = False
        self.partial = b""
        self.code: int | None = None

    def run(self, command: list[str], cwd: Path, env: dict[str, str]) -> Fault | None:
        self.round.events.touch()
        env = env | {ROUND_VARIABLE: str(self.round.write())}
        env.pop(attached.VARIABLE, None)
        unwatched = [subprocess.DEVNULL, subprocess.PIPE, subprocess.STDOUT]
        stdin, stdout, stderr = attached.inherited() or unwatched
        pytest = subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
        copier = threading.Thread(target=self._copy_output, args=(pytest.stdout,), daemon=True)
        copier.start()
        try:
            with self.round.events.open("rb") as events:
                culprit = self._watch(pytest, events)
        finally:
            processes.kill_group(pytest.pid)
            self.code = pytest.wait()
            processes.kill_descendants()
        copier.join(2)
        return self._fault(*culprit) if culprit else None

    @property
    def output(self) -> str:
        return b"".join(self.tail).decode(errors="replace")[-4000:]

    @property
    def had_workers(self) -> bool:
        return any(process.worker for process in self.watched.values())

    def _watch(self, pytest: subprocess.Popen[bytes], events: IO[bytes]) -> _Culprit | None:
        while True:
            # Deaths first and events second, so that no process is blamed for a step it finished.
            code = pytest.poll()
            deaths = {pid: processes.has_died(pid) for pid in self.watched if pid != pytest.pid}
            deaths[pytest.pid] = (code is not None, code)
            self._read(events)
            now = time.monotonic()
            for pid, process in self.watched.items():
                dead, status = deaths.get(pid, (False, None))
                if dead and process.step:
                    if status is None:
                        time.sleep(0.5)  # For xdist to tell us.
                        self._read(events)
                    how = processes.describe_exit(self.codes.get(process.worker, status))
                    return pid, f"the process {how}", f"crash: {how}"
                if process.step and now - process.since > (limit := self._limit(process.step)):
                    self._ask_for_stack(pid)
                    return pid, processes.describe_hang(limit), "hang"
            if self.tainted:
                return None
            if code is not None:
                return self._unexplained_exit(pytest.pid, code)
            is_idle = not any(process.step for process in self.watched.values())
            if pytest.pid in self.watched and self.watched[pytest.pid].status is not None:
                if now - self.heard >= self.round.exit_seconds:
                    return self._unexplained_exit(pytest.pid, None)
            elif is_idle and now - self.heard > self._limit(""):
                self._ask_for_stack(pytest.pid)
                return pytest.pid, f"pytest stood still for {self._limit(''):g} s", "hang"
            time.sleep(_POLL_SECONDS)

    def _unexplained_exit(self, main: int, code: int | None) -> _Culprit | None:
        """The first process that ended badly, for a reason that no check's outcome shows."""
        # 5: this round had no test to run. 2: a plugin stopped at a failure.
        explained = (0, 5, 1, 2) if self.has_failures else (0, 5)
        lingered = None
        for pid, process in (self.watched or {main: _Process(None, 0)}).items():
            ended = code if pid == main else self.codes.get(process.worker)
            # xdist kills a worker that outlasts its time.
            if ended is None or (pid != main and ended == -signal.SIGKILL):
                lingered = pid, f"pytest did not exit in {self.round.exit_seconds:g} s", LINGERED
                ended = None
            if process.status not in explained or ended not in (None, 0, process.status):
                how = processes.describe_exit(ended or process.status or code or None)
                return pid, f"pytest {how}", "crash"
        return lingered

    def _limit(self, step: str) -> float:
        return max(self.round.job.timeout, _LEAST_SECONDS[step])

    def _read(self, events: IO[bytes]) -> None:
        *lines, self.partial = (self.partial + events.read()).split(b"\n")
        for event in filter(None, map(decode, lines)):
            self.heard = time.monotonic()
            self._note(event)
            self.handle(event)

    def _note(self, event: Event) -> None:
        process = self.watched.setdefault(event["pid"], _Process(event.get("worker"), self.heard))
        if event["event"] in ("busy", "idle"):
            process.since, process.subtests = self.heard, []
            process.step, process.name = event.get("step", ""), event.get("name", "")
        elif event["event"] == "fixture":
            # With a time limit of its own, it is not blamed for what another took.
            process.since, process.fixture = max(process.since, self.heard), event["name"]
        elif event["event"] == "debugging":
            process.since = math.inf
        elif event["event"] == "subtest":
            process.subtests.append(event["result"])
        elif event["event"] == "exited":
            self.codes[event["worker"]] = event["code"]
        elif event["event"] == "finished":
            process.status = event["status"]
        self.has_failures |= event.get("outcome", event).get("verdict") == "broken"
        self.disagreed |= event["event"] == "disagreed"
        self.tainted |= event["event"] == "tainted"

    def _ask_for_stack(self, pid: int) -> None:
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGUSR1)
        deadline = time.monotonic() + 2
        while not processes.has_died(pid)[0] and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)

    def _fault(self, pid: int, detail: str, cause: str) -> Fault:
        process = self.watched.get(pid, _Process(None, 0))
        stack = ""
        with contextlib.suppress(OSError):
            stack = self.round.stack_file(pid).read_text(errors="replace")
        own = [line for line in stack.splitlines() if not _PLUMBING.search(line)]
        current = "\n".join(own).rpartition("Current thread")[2]
        if frame := re.search(r'File "(.*)", line (\d+) in (.*)', current):
            detail += f", in {frame[3]} ({Path(frame[1]).name}:{frame[2]})"
        log = "\n".join(own[:200]) + f"\n--- last output ---\n{self.output}"
        outcome = Outcome(process.name, "broken", detail, cause, log=log.strip())
        outcome = replace(outcome, subtests=process.subtests, excerpt=excerpts.of_stack(stack))
        outcome = replace(outcome, in_fixture=bool(process.fixture) and cause == "hang")
        return Fault(process.step, outcome, process.fixture)

    def _copy_output(self, stream: IO[bytes] | None) -> None:
        if stream is None:
            return
        copied = 0
        with stream:
            while chunk := os.read(stream.fileno(), 65536):
                self.tail.append(chunk)
                if copied < _OUTPUT_LIMIT:
                    copied += len(chunk)
                    sys.stderr.buffer.write(chunk)
                    sys.stderr.buffer.flush()
