"""Shows what each leg is doing: live in a terminal, and as a few plain lines in a log."""

import sys
import threading
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pinmatrix.report.text import joined, printable
from pinmatrix_suite.protocol.events import Event

if TYPE_CHECKING:
    from rich.live import Live
    from rich.text import Text

_LOG_EVERY_SECONDS = 15
_TOO_BRIEF_TO_LOG = ("waiting", "loading")


@dataclass
class _State:
    stage: str = ""
    checks: set[str] = field(default_factory=set)
    done: set[str] = field(default_factory=set)
    broken: int = 0
    logged: float = field(default_factory=time.monotonic)

    def __str__(self) -> str:
        count = f"{len(self.done)}/{len(self.checks)} checks" if self.checks else ""
        return joined(self.stage, count, f"{self.broken} broken" if self.broken else "")


class Progress(AbstractContextManager["Progress"]):
    """A listener for the events of legs and tasks, by name. Use it in a `with` block.

    A `notice` event is printed as it is. Until the first event comes, this costs nothing.
    """

    def __init__(self) -> None:
        self.states: dict[str, _State] = {}
        # Starting the display draws it, in the thread that holds this lock.
        self.lock = threading.RLock()
        self.live: Live | None = None

    def __exit__(self, *_: object) -> None:
        if self.live:
            self.live.stop()

    def __call__(self, name: str, event: Event) -> None:
        if event["event"] == "notice":
            print(printable(event["text"]), file=sys.stderr)  # The display redirects it.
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
            if self._update(state, name, event) and not self.live:
                state.logged = time.monotonic()
                print(printable(f"{name}: {state}"), file=sys.stderr)

    def _start_display(self) -> None:
        from rich.console import Console
        from rich.live import Live

        if (console := Console(stderr=True, soft_wrap=True)).is_interactive:
            self.live = Live(console=console, get_renderable=self._view, transient=True)
            self.live.start()

    def _update(self, state: _State, name: str, event: Event) -> bool:
        """Returns whether a log should hear of it."""
        kind = event["event"]
        if kind == "stage":
            state.stage = event["text"]
            return not state.stage.startswith(_TOO_BRIEF_TO_LOG)
        if kind == "done":
            state.stage = f"done in {event['seconds']:g} s"
            return True
        if kind == "check" and bool(event["need"]) == name.endswith("/cuda"):
            state.stage = ""
            state.checks.add(event["id"])
        elif kind == "outcome":
            state.stage = ""
            state.done.add(event["id"])
            state.broken += event["verdict"] == "broken"
            return time.monotonic() - state.logged > _LOG_EVERY_SECONDS
        return False

    def _view(self) -> "Text":
        from rich.text import Text

        with self.lock:
            width = max(map(len, self.states), default=0)
            rows = [f"{name:{width}}  {state}" for name, state in self.states.items()]
        return Text(printable("\n".join(rows)), no_wrap=True, overflow="ellipsis")
