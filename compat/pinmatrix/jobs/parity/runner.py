"""Runs cases in a group's environment, on the host of that group's leg."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec

from pinmatrix.formats import parity_results
from pinmatrix.formats.parity_results import CaseResult, ParityResult
from pinmatrix.hosts import tasks
from pinmatrix.hosts.local import Host
from pinmatrix.hosts.routing import Fleet
from pinmatrix.jobs.parity.cases import Case
from pinmatrix.pins.records import Target
from pinmatrix_suite.protocol.events import Emit, Event, Hardware, Need, Problem
from pinmatrix_suite.protocol.job import DEFAULT_TIMEOUT


@dataclass(frozen=True)
class Gate:
    """`timeout` is for each model."""

    target: Target
    fleet: Fleet
    timeout: float = DEFAULT_TIMEOUT
    measure_tf32: bool = False
    allow_missing: bool = False

    def run(self, cases: list[Case], listener: Emit = lambda _: None) -> ParityResult:
        """The cases share one provider."""
        host, hardware, why_not = self._route(cases[0].hardware)
        events: list[Event] = []

        def on_event(event: Event) -> None:
            events.append(event)
            listener(event)

        with self.fleet.reserve(host, hardware):
            tasks.stream(self._task(cases, hardware), cases[0].root, host, on_event)
        found = [event["facts"] for event in events if event["event"] == "case"]
        results = [_result(*pair, why_not) for pair in zip(cases, found, strict=False)]
        last = {event["event"]: event for event in events}
        problem = msgspec.convert(last["problem"], Problem) if "problem" in last else None
        complete = len(results) == len(cases)
        return ParityResult(
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            group=self.target.name,
            hardware=hardware,
            host=host.name,
            environment=last.get("environment", {}).get("facts", {}),
            problem=problem,
            exit_code=parity_results.exit_code(
                results, complete=complete, allow_missing=self.allow_missing
            ),
            cases=results,
        )

    def _route(self, wanted: Hardware) -> tuple[Host, Hardware, str]:
        """With no GPU, the CPU leg still finds bad fixtures, and gets the runtime's answer."""
        route = self.fleet.route(self.target, wanted, [Need()] if wanted == "cuda" else [])
        if route.hosts:
            return route.hosts[0], wanted, ""
        return self.fleet.route(self.target, "cpu").hosts[0], "cpu", route.reason

    def _task(self, cases: list[Case], hardware: Hardware) -> tasks.Task:
        files = tuple(file for case in cases for file in case.files())
        arguments = {
            "cases": [case.request() | {"measure_tf32": self.measure_tf32} for case in cases],
            "hardware": hardware,
            "timeout": self.timeout,
        }
        return tasks.Task(self.target, "pinmatrix_suite.tasks.parity.isolation", arguments, files)


def _result(case: Case, facts: dict[str, Any], why_no_gpu: str) -> CaseResult:
    known = {"model": case.path, "name": case.name, "provider": case.provider}
    found = msgspec.convert(known | facts, CaseResult)
    if why_no_gpu and found.status == "PROVIDER_UNBOUND":
        found.detail = f"{why_no_gpu}, and {found.detail}"
    return found
