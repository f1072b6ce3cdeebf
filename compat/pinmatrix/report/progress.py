"""Shows what each leg is doing: live in a terminal, and as a few plain lines in a log."""

import math
import shutil
import sys
import threading
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pinmatrix.report.text import counted, joined, printable
from pinmatrix_suite.protocol.events import Event

if TYPE_CHECKING:
    from rich.live import Live
    from rich.text import Text

_LOG_EVERY_SECONDS = 15
_TOO_BRIEF_TO_LOG = ("waiting", "loading")
# A brief log has this many lines on single legs. Its lines on all of them come ever more seldom:
# nine in the first quarter of an hour, and twenty in a day.
_MOST_BRIEF_STAGES = 14
_BRIEF_SLOWDOWN = 1.5


@dataclass
class _State:
    stage: str = ""
    # What the log last heard of the stage, and how far the stage has come.
    logged_stage: str = ""
    extent: str = ""
    has_ended: bool = False
    checks: set[str] = field(default_factory=set)
    done: set[str] = field(default_factory=set)
    broken: int = 0
    logged: float = field(default_factory=time.monotonic)

    def __str__(self) -> str:
        count = f"{len(self.done)}/{len(self.checks)} checks" if self.checks else ""
        return joined(
            self.extent or self.stage, count, f"{self.broken} broken" if self.broken else ""
        )


class Progress(AbstractContextManager["Progress"]):
    """A listener for the events of legs and tasks, by name. Use it in a `with` block.

    A `notice` event is printed as it is. Until the first event comes, this costs nothing.
    With `is_brief`, a log gets few lines, however many legs there are and however long they take.
    """

    def __init__(self, *, is_brief: bool = False) -> None:
        self.is_brief = is_brief
        # The lines that stay on standard error, and so leave less room for the report.
        self.printed = 0
        self.stages_logged = 0
        self.pause: float = _LOG_EVERY_SECONDS
        self.summed_up = time.monotonic()
        self.states: dict[str, _State] = {}
        # Starting the display draws it, in the thread that holds this lock.
        self.lock = threading.RLock()
        self.live: Live | None = None

    def __exit__(self, *_: object) -> None:
        if self.live:
            self.live.stop()

    def __call__(self, name: str, event: Event) -> None:
        if event["event"] == "notice":
            self._print(event["text"])  # The display redirects it.
            return
        with self.lock:
            if event["event"] == "attached":
                # The terminal is about to belong to a command, so plain lines must do from now on.
                self.__exit__()
                self.live = None
                self.states.setdefault(name, _State())
            if not self.states:
                self._start_display()
            state = self.states.setdefault(name, _State())
            is_new_stage = self._update(state, name, event)
            if not self.live and (is_new_stage or event["event"] in ("outcome", "progress")):
                self._log(name, state, is_new_stage)

    def _log(self, name: str, state: _State, is_new_stage: bool) -> None:
        now = time.monotonic()
        if not self.is_brief:
            if is_new_stage or now - state.logged > _LOG_EVERY_SECONDS:
                state.logged = now
                self._print(f"{name}: {state}")
        elif is_new_stage and self.stages_logged < _MOST_BRIEF_STAGES:
            self.stages_logged += 1
            self._print(f"{name}: {state}")
            if self.stages_logged == _MOST_BRIEF_STAGES:
                self._print("From here on, the legs are counted together.")
        elif now - self.summed_up > self.pause:
            self.summed_up, self.pause = now, self.pause * _BRIEF_SLOWDOWN
            self._print(self._summary())

    def _summary(self) -> str:
        running = {name: state for name, state in self.states.items() if not state.has_ended}
        each = "; ".join(f"{name}: {state}" for name, state in running.items())
        if 0 < len(each) <= 80:
            return each
        states = self.states.values()
        done, known = sum(len(s.done) for s in states), sum(len(s.checks) for s in states)
        broken = sum(state.broken for state in states)
        legs = f"{counted(len(running), 'leg')} running, {len(states) - len(running)} done"
        return joined(f"{legs}: {done}/{known} checks", f"{broken} broken" if broken else "")

    def _print(self, words: str) -> None:
        lines, width = printable(words), shutil.get_terminal_size().columns
        self.printed += sum(math.ceil(len(line) / width) or 1 for line in lines.split("\n"))
        print(lines, file=sys.stderr)

    def _start_display(self) -> None:
        from rich.console import Console
        from rich.live import Live

        if (console := Console(stderr=True, soft_wrap=True)).is_interactive:
            self.live = Live(console=console, get_renderable=self._view, transient=True)
            self.live.start()

    def _update(self, state: _State, name: str, event: Event) -> bool:
        """Returns whether it has reached a stage that a log should hear of."""
        kind = event["event"]
        if kind == "stage":
            state.stage, state.extent, state.has_ended = event["text"], "", False
            if state.stage.startswith(_TOO_BRIEF_TO_LOG):
                return False
            state.logged_stage = state.stage
            return True
        if kind == "done":
            state.stage, state.extent = f"done in {event['seconds']:g} s", ""
            state.has_ended = True
            return True
        if kind == "environment" and name.endswith(("/cpu", "/cuda")) and not state.checks:
            # A leg's first word from inside its environment: what came before is over.
            was, state.stage, state.logged_stage = state.logged_stage, "running pytest", ""
            return bool(was) and not was.startswith("starting")
        if kind == "progress":
            state.extent = event["text"]
        elif kind == "check" and bool(event["need"]) == name.endswith("/cuda"):
            state.stage = ""
            state.checks.add(event["id"])
        elif kind == "outcome":
            state.stage = ""
            state.done.add(event["id"])
            state.broken += event["verdict"] == "broken"
        return False

    def _view(self) -> "Text":
        from rich.text import Text

        with self.lock:
            width = max(map(len, self.states), default=0)
            rows = [f"{name:{width}}  {state}" for name, state in self.states.items()]
        return Text(printable("\n".join(rows)), no_wrap=True, overflow="ellipsis")
