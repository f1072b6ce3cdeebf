"""Runs things in the environments of locks that need not be the project's own."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from pinmatrix.hosts import tasks
from pinmatrix.legs.scheduler import Scheduler, recheck
from pinmatrix.pins.records import Lock, Target
from pinmatrix_suite.judge.findings import Finding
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
class Sides:
    """Runs legs and tasks for either side of a comparison."""

    scheduler: Scheduler

    def legs(self, pins: Pins) -> list[Leg]:
        return self._own(pins).run([pins.target]).legs

    def confirm(self, pins: Pins, legs: list[Leg], findings: list[Finding]) -> None:
        """Runs the failing cells once more, and marks in place those that answer differently.

        A test that fails only after others passes when it is alone, and is no less a regression.
        So where the answer differs, a second whole run has the last word.
        """
        recheck(legs, findings, self._own(pins), [pins.target])
        flaky = {(leg.hardware, n): c for leg in legs for n, c in leg.features.items() if c.flaky}
        if flaky:
            for leg in self.legs(replace(pins, name=f"{pins.name}-again")):
                for name, cell in leg.features.items():
                    if (leg.hardware, name) in flaky:
                        flaky.pop((leg.hardware, name)).other_verdict = cell.measured
        for cell in flaky.values():
            cell.other_verdict = None

    def answers(
        self,
        pins: Pins,
        module: str,
        arguments: dict[str, Any],
        on_event: Emit | None = None,
        *,
        needs_project: bool = False,
    ) -> list[Event]:
        """Runs a task on the host that takes the CPU legs."""
        fleet = self.scheduler.fleet
        task = tasks.Task(pins.target, module, arguments, needs_project=needs_project)
        with fleet.first_free(fleet.route(pins.target, "cpu").hosts, "cpu") as host:
            return tasks.run(task, fleet.root, host, on_event)

    def both(self, sides: Sequence[Pins], what: str, job: Callable[[Pins, Emit], T]) -> list[T]:
        """Does the job for each side at once."""

        def timed(pins: Pins) -> T:
            tell = partial(self.scheduler.listener, f"{pins.name} {what}")
            started = time.monotonic()
            answer = job(pins, tell)
            tell({"event": "done", "seconds": round(time.monotonic() - started, 1)})
            return answer

        with self.scheduler.fleet.pool(len(sides)) as pool:
            wait(jobs := [pool.submit(timed, pins) for pins in sides])
        # Outside the block, where a failure would also close the links of all that comes after.
        return [each.result() for each in jobs]

    def _own(self, pins: Pins) -> Scheduler:
        return self.scheduler.apart(pins.name, lambda leg: f"{pins.name}/{leg.rpartition('/')[2]}")
