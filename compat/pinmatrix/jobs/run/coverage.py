"""Gathers what pytest-cov measured in a run's legs, and has it combined in the checkout."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from pinmatrix.base import files
from pinmatrix.base.config import Project
from pinmatrix.base.errors import PinmatrixError
from pinmatrix.formats import result_files
from pinmatrix.formats.runs import Coverage, RunResult
from pinmatrix.hosts import tasks
from pinmatrix.hosts.local import LOCAL
from pinmatrix.pins import lockfile
from pinmatrix.pins.records import Target
from pinmatrix.pins.requirements import logical_lines
from pinmatrix_suite.protocol.cells import Leg
from pinmatrix_suite.protocol.events import Event, Listener

# The lines of a lock for coverage.py, for its plugins, and for what they import.
_FOR_COVERAGE = re.compile(r"(cov[\w.-]*|[\w.-]*coverage[\w.-]*|packaging|tomli)(==| @ )")


class _Kept(Struct):
    """A leg's events, for `--reuse`, and the `created` of their run."""

    created: str
    events: list[Event]


class Collector:
    """A listener that keeps the `coverage` events, and passes the others on."""

    def __init__(self, project: Project, listener: Listener) -> None:
        self.project, self.listener = project, listener
        self.heard: dict[str, list[Event]] = {}

    def __call__(self, name: str, event: Event) -> None:
        if event["event"] == "coverage":
            self.heard.setdefault(name, []).append(event)
        else:
            self.listener(name, event)

    def combine(self, result: RunResult, targets: Sequence[Target]) -> Coverage | None:
        """None if no leg measured. A fault here is a note, and changes no verdict."""
        # A second run of changed cells is heard under another name, and so is left out.
        events = {leg.name: self._events_of(leg, result) for leg in result.legs}
        legs = [leg for leg in result.legs if events[leg.name]]
        if not legs:
            return None
        folder = result_files.last_run(self.project).parent
        for old in folder.glob("coverage.*"):
            old.unlink(missing_ok=True)
        request = {
            "legs": {leg.name: events[leg.name] for leg in legs},
            "keep": {e.name: str(folder / f"coverage.{e.group}-{e.hardware}") for e in legs},
            "failed": bool(result.exit_code),
        }
        task = tasks.Task(_target(legs, targets), "pinmatrix_suite.tasks.combine", request)
        try:
            (answer,) = tasks.run(task, self.project.root)
        except PinmatrixError as error:
            return Coverage(problems=[str(error)])
        return msgspec.convert(answer, Coverage)

    def _events_of(self, leg: Leg, result: RunResult) -> list[Event]:
        if leg.reused:
            with suppress(OSError, msgspec.DecodeError):
                kept = msgspec.json.decode(self._kept(leg).read_bytes(), type=_Kept)
                return kept.events if kept.created == leg.reused else []
        events = self.heard.get(leg.name, [])
        if events and not result.selection.narrowed:
            with suppress(PinmatrixError):
                files.write(self._kept(leg), msgspec.json.encode(_Kept(result.created, events)))
        return events

    def _kept(self, leg: Leg) -> Path:
        return files.project_cache(self.project.root) / f"coverage-{leg.group}-{leg.hardware}.json"


def _target(legs: list[Leg], targets: Sequence[Target]) -> Target:
    """An environment with coverage.py on this machine, where the source and the reports are."""
    leg = next((leg for leg in legs if leg.host == LOCAL), legs[0])
    target = next(target for target in targets if target.name == leg.group)
    if leg.host == LOCAL or not target.lock:
        return target
    # All ran on other hosts, and the whole group may be gigabytes.
    lines = [line for _, line in logical_lines(target.lock.requirements)]
    needed = "".join(f"{line}\n" for line in lines if _FOR_COVERAGE.match(line))
    group = structs.replace(target.lock.group, name="coverage")
    return Target.locked(lockfile.make(group, target.lock.python_floor, needed))
