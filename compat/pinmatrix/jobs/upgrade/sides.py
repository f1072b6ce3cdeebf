"""Runs things in the environments of locks that need not be the project's own."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from pinmatrix.formats.comparisons import FeatureChange
from pinmatrix.formats.runs import Result
from pinmatrix.hosts import tasks
from pinmatrix.legs.recheck import recheck
from pinmatrix.legs.scheduler import Scheduler
from pinmatrix.pins.records import Lock, Target
from pinmatrix_suite.judge.findings import Exit, Finding
from pinmatrix_suite.protocol.cells import Leg
from pinmatrix_suite.protocol.events import Emit, Event

T = TypeVar("T")
# Runs a module of the suite, with these arguments, in one environment.
Runner = Callable[[str, dict[str, Any]], list[Event]]


@dataclass(frozen=True)
class Pins:
    """A lock, and what tells it from the other locks of its group. Settings go by the group."""

    name: str
    lock: Lock

    @property
    def target(self) -> Target:
        return Target.locked(self.lock)


@dataclass(frozen=True)
class Bench:
    matrix: Scheduler

    def legs(self, pins: Pins) -> list[Leg]:
        return self._own(pins).run([pins.target]).legs

    def confirm(self, pins: Pins, legs: list[Leg], changes: Sequence[FeatureChange]) -> None:
        """Runs the failing cells once more, and marks in place those that answer differently."""
        failure = partial(Finding, kind="regression", exit_code=Exit.FAILED, text="", triage="new")
        findings = [
            failure(group=pins.target.name, hardware=each.hardware, feature=each.feature)
            for each in changes
            if each.fails and each.after
        ]
        recheck(Result(legs=legs, findings=findings), self._own(pins), [pins.target])

    def answers(
        self, pins: Pins, module: str, arguments: dict[str, Any], on_event: Emit | None = None
    ) -> list[Event]:
        """Runs a task on the host that takes the CPU legs."""
        fleet = self.matrix.fleet
        with fleet.first_free(fleet.route(pins.target, "cpu").hosts, "cpu") as host:
            return tasks.run(tasks.Task(pins.target, module, arguments), fleet.root, host, on_event)

    def both(self, sides: Sequence[Pins], what: str, job: Callable[[Pins, Emit], T]) -> list[T]:
        """Does the job for each side at once."""

        def timed(pins: Pins) -> T:
            tell, started = partial(self.matrix.listener, f"{pins.name} {what}"), time.monotonic()
            answer = job(pins, tell)
            tell({"event": "done", "seconds": round(time.monotonic() - started, 1)})
            return answer

        with self.matrix.fleet.pool(len(sides)) as pool:
            wait(jobs := [pool.submit(timed, pins) for pins in sides])
        # Outside the block, where a failure would also close the links of all that comes after.
        return [each.result() for each in jobs]

    def _own(self, pins: Pins) -> Scheduler:
        logs = self.matrix.logs / pins.name
        logs.mkdir(exist_ok=True)
        return replace(
            self.matrix,
            logs=logs,
            listener=lambda leg, event: self.matrix.listener(
                leg.replace(f"{pins.target.name}/", f"{pins.name}/"), event
            ),
        )
