"""Adds a leg's events up to its cells. A check with no outcome is `not-run`."""

from collections.abc import Iterable, Iterator
from typing import Any, get_args

from pinmatrix_suite.protocol import events
from pinmatrix_suite.protocol.cells import Cell, CheckResult, Leg, is_feature
from pinmatrix_suite.protocol.events import (
    Check,
    Event,
    Hardware,
    Origin,
    Outcome,
    Problem,
    payload,
)

# A feature is supported only if every one of its checks ran and passed.
_WORST_FIRST = ("broken", "unsupported", "not-run", "supported")


class Tally:
    def __init__(self, hardware: Hardware) -> None:
        self.hardware = hardware
        self.checks: dict[str, Check] = {}
        self.elsewhere: dict[str, Check] = {}
        self.outcomes: dict[str, Outcome] = {}
        self.problems: list[Problem] = []
        self.environment: dict[str, Any] = {}
        self.ended = False

    def add(self, event: Event) -> None:
        kind = event["event"]
        if kind == "check":
            check = Check.from_event(event)
            (self.checks if check.hardware == self.hardware else self.elsewhere)[check.id] = check
        elif kind == "outcome":
            # A plugin may run one item twice, and a later pass must not hide a failure.
            outcome = Outcome(**payload(event))
            earlier = self.outcomes.get(outcome.id, outcome)
            self.outcomes[outcome.id] = min(earlier, outcome, key=rank)
        elif kind == "problem" and (problem := Problem(**payload(event))) not in self.problems:
            self.problems.append(problem)
        elif kind == "environment":
            self.environment.update(event["facts"])
        elif kind == "end":
            self.ended = True

    def expect(self, *sources: Iterable[Check]) -> None:
        """Adds the cells that nothing has declared yet, each from the first source that has it."""
        for checks in sources:
            known = {check.cell for check in self.checks.values()}
            known |= {cell.partition("[")[0] for cell in known}
            for check in checks:
                if check.hardware == self.hardware and check.cell not in known:
                    self.checks.setdefault(check.id, check)

    def cells(self, reason: str, cause: str = events.MISSING) -> dict[str, Cell]:
        """`reason` and `cause` stand for the checks that have no outcome."""
        by_cell: dict[str, list[tuple[Check, Outcome]]] = {}
        for check in self.checks.values():
            outcome = self.outcomes.get(check.id) or Outcome(check.id, "not-run", reason, cause)
            by_cell.setdefault(check.cell, []).append((check, outcome))
        return {cell: _fold(by_cell[cell]) for cell in sorted(by_cell)}

    def leg(self, group: str, absent: str = "") -> Leg:
        """`absent` says why no host could take the leg, if none could."""
        environment = {"packages": {}, **self.environment}
        leg = Leg(group=group, hardware=self.hardware, environment=environment, features={})
        if absent:
            leg.status, leg.reason = "not-run", absent
            leg.features = self.cells(absent, events.NO_HARDWARE)
            return leg
        leg.problems = list(self.problems)
        if not leg.problems and not (self.ended and self.outcomes.keys() >= self.checks.keys()):
            leg.problems = [Problem("pytest", "the leg stopped before every check had reported")]
        if leg.problems:
            leg.status = "incomplete"
            leg.reason = "; ".join(problem.text for problem in leg.problems)
        leg.lists_cuda_checks = any(check.need for check in self.elsewhere.values())
        leg.features = self.cells(leg.reason or "")
        return leg


def rank(outcome: Outcome) -> int:
    return _WORST_FIRST.index(outcome.verdict)


def _fold(results: list[tuple[Check, Outcome]]) -> Cell:
    """One cell from all of its checks."""
    results.sort(key=lambda pair: (rank(pair[1]), pair[0].id))
    check, worst = results[0]
    outcomes = [outcome for _, outcome in results]
    deciding = [outcome for outcome in outcomes if outcome.verdict == worst.verdict]
    recorded = [outcome for outcome in outcomes if outcome.value is not None]
    cell = Cell(
        verdict=worst.verdict,
        detail=worst.detail,
        value=_value(recorded),
        cause="; ".join(sorted({outcome.cause for outcome in deciding})),
        tolerance=min((outcome.tolerance for outcome in recorded), default=0.0),
        title=min((each for each, _ in results), key=lambda c: (c.path, c.line)).title,
        origin=max((each.origin for each, _ in results), key=get_args(Origin).index),
        source=f"{check.path}:{check.line}",
        log=worst.log,
        excerpt=worst.excerpt,
        seconds=round(sum(outcome.seconds for outcome in outcomes), 3),
        collected=all(outcome.collected for outcome in deciding),
        in_fixture=all(outcome.in_fixture for outcome in deciding),
    )
    if all(outcome.flaky for outcome in deciding):
        cell.flaky, cell.other_verdict = worst.flaky, "supported"
    if len(deciding) > 1 and worst.verdict in ("broken", "unsupported"):
        cell.cause += f" ({len(deciding)} checks)"  # Or one more could fail behind an accepted one.
    if len(results) > 1 and worst.verdict != "supported":
        cell.detail += f" ({len(deciding)} of {len(results)} checks)"
    if len(logged := [outcome for outcome in outcomes if outcome.log]) > 1:
        cell.log = "\n\n".join(f"=== {_name(each)}\n{each.log}" for each in logged)
    if len(results) > 1 or worst.subtests or is_feature(check.cell):
        cell.checks = tuple(each for outcome in outcomes for each in _check_results(outcome))
    return cell


def _name(outcome: Outcome) -> str:
    return outcome.id.partition(":")[2]


def _check_results(outcome: Outcome) -> Iterator[CheckResult]:
    said = (outcome.detail, outcome.cause, outcome.log, outcome.excerpt)
    yield CheckResult(_name(outcome), outcome.verdict, *said)
    for number, subtest in enumerate(outcome.subtests, 1):
        yield CheckResult(f"{_name(outcome)} (subtest {number})", *subtest)


def _value(recorded: list[Outcome]) -> Any:
    """The one value that was recorded, or each by the shortest name that tells them apart."""
    if len(recorded) < 2:
        return recorded[0].value if recorded else None
    values = {outcome.id.rpartition("::")[2]: outcome.value for outcome in recorded}
    if len(values) < len(recorded):
        values = {_name(outcome): outcome.value for outcome in recorded}
    return values
