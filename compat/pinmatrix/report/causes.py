"""Sorts a run's findings by cause, so that one error in many tests and groups is told once.

These causes are for reading. They are finer than a cell's stored `cause`, in which every failed
assertion is a "wrong result".
"""

import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pinmatrix.report import text
from pinmatrix_suite.judge.findings import Finding
from pinmatrix_suite.protocol.cells import Cell, CheckResult, Leg

# The findings that are about the error of a broken cell, if the cell is broken.
_ABOUT_AN_ERROR = ("test failed", "regression", "required", "new", "changed cause", "flaky")
_ASSERTIONS = ("AssertionError", "Failed")
# What differs from one group or process to the next.
_INCIDENTAL = re.compile(r"0x[0-9a-f]{6,}|/\S+/(?=site-packages/)")
_PLACE = re.compile(r"^(\S.*:\d+): in ", re.MULTILINE)


class Case(NamedTuple):
    """A finding or, where that is about a broken cell, one of the cell's failing checks."""

    finding: Finding
    leg: Leg | None
    cell: Cell | None = None
    check: CheckResult | None = None

    @property
    def words(self) -> str:
        """A finding tells the error of its cell's first check alone."""
        if self.cell and self.check and self.check.detail not in self.cell.detail:
            return self.check.detail
        return self.finding.text

    @property
    def places(self) -> list[str]:
        """The user's frames, outermost first. Without any, the test stands for them."""
        if self.check and (places := _PLACE.findall(self.check.excerpt)):
            return places
        name = self.check.name if self.check else ""
        return [(name or self.finding.feature or "").partition("[")[0]]


@dataclass
class Cause:
    cases: list[Case]

    @property
    def first(self) -> Case:
        return self.cases[0]

    @cached_property
    def kinds(self) -> list[str]:
        return list(dict.fromkeys(case.finding.kind for case in self.cases))

    @cached_property
    def legs(self) -> list[str]:
        return list(filter(None, dict.fromkeys(text.leg_of(case.finding) for case in self.cases)))

    @cached_property
    def features(self) -> dict[str, list[Case]]:
        """The cases of each test or feature."""
        return text.grouped((c.finding.feature, c) for c in self.cases if c.finding.feature)

    @cached_property
    def wordings(self) -> int:
        """In how many ways the error is put, as when it quotes a test's parameter."""
        return len({_message(case.check) for case in self.cases if case.check})


def of(findings: Iterable[Finding], legs: Iterable[Leg]) -> list[Cause]:
    """The gravest first, as the findings are, and among those the one with the most cases."""
    causes: dict[Hashable, list[Case]] = {}
    for key, cases in text.grouped((_origin(c), c) for c in _cases(findings, legs)).items():
        # An error that is the same word for word is one cause, wherever it was raised.
        if (check := cases[0].check) and Cause(cases).wordings == 1:
            place = cases[0].places[-1] if _is_assertion(check) else ""
            key = (cases[0].finding.kind == "flaky", _message(check), place)
        causes.setdefault(key, []).extend(cases)
    codes = list(dict.fromkeys(cases[0].finding.exit_code for cases in causes.values()))
    found = [Cause(cases) for cases in causes.values()]
    found.sort(key=lambda cause: (codes.index(cause.first.finding.exit_code), -len(cause.cases)))
    return found


def _cases(findings: Iterable[Finding], legs: Iterable[Leg]) -> Iterator[Case]:
    by_name = {(leg.group, leg.hardware): leg for leg in legs}
    for finding in findings:
        leg = by_name.get((finding.group or "", finding.hardware or "cpu"))
        cell = leg.features.get(finding.feature or "") if leg else None
        checks = text.failing_checks(cell) if cell and finding.kind in _ABOUT_AN_ERROR else []
        for check in checks:
            yield Case(finding, leg, cell, check)
        if not checks:
            yield Case(finding, leg, cell)


def _origin(case: Case) -> Hashable:
    """The same for the cases of one cause, whatever values their messages quote."""
    finding, check = case.finding, case.check
    if check is None:
        return (finding.kind, finding.text, finding.hint)
    # Two tests that assert through one helper still assert two things.
    places = case.places if _is_assertion(check) else case.places[-1:]
    return (finding.kind == "flaky", check.cause or check.detail, *places)


def _message(check: CheckResult) -> str:
    return _INCIDENTAL.sub("", check.detail)


def _is_assertion(check: CheckResult) -> bool:
    return check.detail.partition(":")[0].partition(" ")[0] in _ASSERTIONS
