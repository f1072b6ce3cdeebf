"""Gathers all the evidence on two sets of pins, and judges it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from typing import Any

from pinmatrix.base.errors import PinmatrixError
from pinmatrix.formats.comparisons import Comparison, Gap, Side
from pinmatrix.formats.snapshots import Snapshot
from pinmatrix.formats.verdict_files import Verdicts
from pinmatrix.jobs import scan, snapshotting
from pinmatrix.jobs.upgrade import (
    api_diff,
    feature_diff,
    numerics,
    package_diff,
    schema_diff,
    usage,
)
from pinmatrix.jobs.upgrade.candidate import Candidate
from pinmatrix.jobs.upgrade.sides import Bench, Pins
from pinmatrix_suite.judge.findings import Exit, gravest
from pinmatrix_suite.protocol.cells import Leg
from pinmatrix_suite.protocol.events import Emit
from pinmatrix_suite.protocol.job import matches
from pinmatrix_suite.protocol.uv_output import redacted


@dataclass(frozen=True)
class Question:
    before: Pins
    name: str
    candidate: Candidate
    # Verdicts that have been accepted for the new pins already.
    accepted: Verdicts = field(default_factory=Verdicts)
    gaps: tuple[Gap, ...] = ()

    @property
    def after(self) -> Pins:
        return Pins(self.name, self.candidate.lock)

    @property
    def is_idle(self) -> bool:
        """Both sides are one and the same environment."""
        old, new = self.before.lock, self.after.lock
        return (old.digest, old.group.python) == (new.digest, new.group.python)


class Evidence:
    """One part that fails leaves a gap, and the other parts still run."""

    def __init__(self, bench: Bench, question: Question) -> None:
        self.bench, self.question = bench, question
        self.project = bench.matrix.planner.project
        self.selection = bench.matrix.planner.selection
        self.waivers = self.project.section("upgrade", schema_diff.UpgradeSettings).waivers
        self.sides = before, after = question.before, question.after
        self.legs: list[list[Leg]] = [[], []]
        self.snapshots: list[Snapshot] = []
        self.scan: scan.Scan | None = None
        self.facts: list[dict[str, Any]] = [
            {"python_floor": side.lock.python_floor} for side in self.sides
        ]
        self.found = Comparison(
            group=after.lock.group.name,
            before=_side(before),
            after=_side(after),
            packages=package_diff.changes(before.lock, question.candidate),
            gaps=list(question.gaps),
        )

    def gather(self) -> Comparison:
        if not self.question.is_idle:
            self._features()
            problems = {p.kind for legs in self.legs for leg in legs for p in leg.problems}
            if "install" in problems:
                self.found.gaps.append(Gap("the API diff and the sweep", "an install failed"))
            else:
                self._api()
                self._numerics()
            self.found.platform = list(package_diff.platform(*self.facts))
            self._demand_evidence()
        self.found.exit_code = self._exit_code()
        return self.found

    def _features(self) -> None:
        found, question = self.found, self.question
        self.legs = old, new = [self.bench.legs(side) for side in self.sides]
        required = self.project.settings.require + question.after.lock.group.require
        self.bench.confirm(
            question.after, new, feature_diff.changes(old, new, required, question.accepted)
        )
        old, new = (
            [replace(leg, group=side.name) for leg in legs]
            for side, legs in zip(self.sides, self.legs, strict=True)
        )
        found.legs = old + new
        found.features = feature_diff.changes(old, new, required, question.accepted)
        found.cells_compared = len(feature_diff.compared(old, new))
        found.gaps += feature_diff.gaps(found.legs, self.selection.hardware)
        found.gaps += feature_diff.blind_spots(old, new, required)
        for facts, legs in zip(self.facts, self.legs, strict=True):
            for leg in reversed(legs):
                facts.update(leg.environment)

    def _api(self) -> None:
        found = self.found
        with self._part("the API diff and the scan of call sites"):
            self.snapshots = old, new = self.bench.both(self.sides, "API", self._snapshot)
            found.api = api_diff.changes(old, new)
            self.scan = scan.scan(self.project, {usage.BEFORE: old, usage.AFTER: new})
            found.call_sites = usage.call_sites(self.scan)
            found.files_scanned = self.scan.coverage.files
            found.gaps += usage.gaps(self.scan)
            usage.mark_api(found.api, self.scan, old)
        if self.scan and old.operators and new.operators:
            with self._part("the comparison of operator schemas"):
                run = partial(self.bench.answers, self.question.after)
                found.schemas, gaps = schema_diff.broken(old.operators, new.operators, run)
                found.gaps += gaps
                usage.mark_schemas(found.schemas, self.scan)
                schema_diff.waive(found.schemas, self.waivers, date.today())

    def _snapshot(self, pins: Pins, on_event: Emit) -> Snapshot:
        return snapshotting.stored(self.project, pins.lock) or snapshotting.take(
            pins.lock, self.project.root, on_event, self.bench.matrix.fleet.local
        )

    def _numerics(self) -> None:
        found = self.found
        versions = [side.lock.packages.get("torch") for side in self.sides]
        if None in versions or versions[0] == versions[1]:
            return
        with self._part("the numeric sweep"):
            old, new = sweeps = self.bench.both(self.sides, "sweep", self._sweep)
            pairs = numerics.comparable(old.calls, new.calls)
            found.numerics, found.calls_compared = numerics.changes(pairs), len(pairs)
            if count := len(old.calls) - len(pairs):
                why = "they give another answer each time, so they cannot be compared"
                found.gaps.append(Gap(f"{count} calls of the numeric sweep", why))
            for facts, sweep in zip(self.facts, sweeps, strict=True):
                facts.update(sweep.facts)
            if self.scan:
                usage.mark_numerics(found.numerics, self.scan, scan.files_of(self.project))
                found.numerics.sort(key=lambda change: not change.ours)

    def _sweep(self, pins: Pins, on_event: Emit) -> numerics.Sweep:
        return numerics.sweep(partial(self.bench.answers, pins, on_event=on_event))

    def _demand_evidence(self) -> None:
        """No pass without something that could have failed."""
        found = self.found
        if narrowed := ", ".join(self.selection.features):
            found.gaps.append(Gap("the other features and tests", f"--feature chose {narrowed}"))
        if self.selection.hardware:
            found.gaps.append(Gap("the other legs", f"--hardware chose {self.selection.hardware}"))
        if any(leg.status == "incomplete" for leg in found.legs):
            return
        cells = {name for leg in found.legs for name in leg.features}
        for pattern in self.selection.features:
            if not any(matches(name, [pattern]) for name in cells):
                why = f"`{pattern}` matches no feature"
                found.gaps.append(Gap("--feature", why, int(Exit.USAGE)))
        if not found.cells_compared:
            other_evidence = found.calls_compared or (self.scan and self.scan.symbols)
            why = "no check or test has a verdict on both sides"
            found.gaps.append(Gap("features", why, Exit.NO_EVIDENCE * (not other_evidence)))

    def _exit_code(self) -> int:
        found = self.found
        fails = [each.fails for each in found.features]
        fails += [each.fails for each in found.call_sites] + [e.fails for e in found.schemas]
        silenced = any(each.ours and each.kind == "no longer runs" for each in found.features)
        codes = [Exit.FAILED * any(fails), Exit.NO_EVIDENCE * silenced]
        return gravest(codes + [gap.exit_code for gap in found.gaps])

    @contextmanager
    def _part(self, what: str) -> Iterator[None]:
        try:
            yield
        except PinmatrixError as error:
            self.found.gaps.append(Gap(what, str(error), int(error.code), error.hint))


def _side(pins: Pins) -> Side:
    return Side(pins.name, pins.lock.digest, tuple(map(redacted, pins.lock.group.pins)))
