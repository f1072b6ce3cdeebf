"""Gathers all the evidence on two sets of pins, and judges it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from typing import Any

from pinmatrix.base.errors import PinmatrixError
from pinmatrix.formats.comparisons import Comparison, Gap, Side
from pinmatrix.formats.scans import ScanResult
from pinmatrix.formats.snapshots import Snapshot
from pinmatrix.formats.verdict_files import Verdicts
from pinmatrix.jobs import snapshotting
from pinmatrix.jobs.run.expectations import Expectations
from pinmatrix.jobs.scan import job as scan
from pinmatrix.jobs.upgrade import api_diff, numerics, package_diff, schema_diff, usage
from pinmatrix.jobs.upgrade.candidate import Candidate
from pinmatrix.jobs.upgrade.feature_diff import FeatureDiff
from pinmatrix.jobs.upgrade.sides import Pins, Sides
from pinmatrix_suite.judge.findings import Finding, exit_code, finding, gravest
from pinmatrix_suite.protocol.cells import Leg
from pinmatrix_suite.protocol.events import Emit
from pinmatrix_suite.protocol.node_ids import common, matches
from pinmatrix_suite.protocol.uv_io import redacted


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

    def __init__(self, sides: Sides, question: Question, expectations: Expectations) -> None:
        self.sides, self.question, self.expectations = sides, question, expectations
        self.project = sides.scheduler.planner.project
        self.selection = sides.scheduler.planner.selection
        self.waivers = self.project.section("upgrade", schema_diff.UpgradeSettings).waivers
        self.pins = pins = before, after = question.before, question.after
        self.legs: list[list[Leg]] = [[], []]
        self.snapshots: list[Snapshot] = []
        self.scan: ScanResult | None = None
        self.facts: list[dict[str, Any]] = [{"python_floor": p.lock.python_floor} for p in pins]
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
            self.found.exit_code = exit_code(self._judge())
        codes = [self.found.exit_code, *(gap.exit_code for gap in self.found.gaps)]
        self.found.exit_code = gravest(codes)
        return self.found

    def _features(self) -> None:
        self.legs = old, new = [self.sides.legs(pins) for pins in self.pins]
        self._leave_out_other_tests(old)
        self.sides.confirm(self.question.after, new, self._diff(old, new).findings)
        for facts, legs in zip(self.facts, self.legs, strict=True):
            for leg in reversed(legs):
                facts.update(leg.environment)

    def _leave_out_other_tests(self, old: list[Leg]) -> None:
        """Two groups may have different `tests`. What only the first one has is not lost."""
        before, after = (self.project.tests(pins.lock.group.name) for pins in self.pins)
        others = [entry for entry in before if not matches(entry, after)]
        if not others:
            return
        why = f"they are not all among the `tests` of {self.found.group}"
        self.found.gaps.append(Gap(f"the tests in {', '.join(others)}", why))
        for leg in old:
            for name, cell in list(leg.features.items()):
                tests = [check.name for check in cell.checks] or [name]
                if cell.origin == "project" and not any(common(each, after) for each in tests):
                    del leg.features[name]

    def _diff(self, old: list[Leg], new: list[Leg], at_least: int = 1) -> FeatureDiff:
        required = self.project.settings.require + self.question.after.lock.group.require
        accepted, hardware = self.question.accepted, self.selection.hardware
        known = self.project.group(self.found.group).known_failures
        return FeatureDiff(old, new, required, accepted, hardware, at_least, known)

    def _api(self) -> None:
        found = self.found
        with self._part("the API diff and the scan of call sites"):
            self.snapshots = old, new = self.sides.both(self.pins, "API", self._snapshot)
            found.api = api_diff.changes(old, new)
            self.scan = scan.scan(self.project, {usage.BEFORE: old, usage.AFTER: new})
            found.call_sites = usage.call_sites(self.scan)
            found.files_scanned = self.scan.coverage.files
            found.gaps += usage.gaps(self.scan)
            usage.mark_api(found.api, self.scan, old)
        if self.scan and old.operators and new.operators:
            with self._part("the comparison of operator schemas"):
                run = partial(self.sides.answers, self.question.after)
                found.schemas, gaps = schema_diff.broken(old.operators, new.operators, run)
                found.gaps += gaps
                usage.mark_schemas(found.schemas, self.scan)
                schema_diff.waive(found.schemas, self.waivers, date.today())

    def _snapshot(self, pins: Pins, on_event: Emit) -> Snapshot:
        lock, host = pins.lock, self.sides.scheduler.fleet.local
        stored = snapshotting.stored(self.project, lock)
        return stored or snapshotting.take(lock, self.project.root, on_event, host)

    def _numerics(self) -> None:
        before, after = (side.lock.packages for side in self.pins)
        folders = numerics.folders(before, after, self.project.settings.check_packages)
        for folder, name in folders.items():
            what = f"the numeric sweep of {name}"
            with self._part(what):
                old, new = self.sides.both(self.pins, f"{name} sweep", partial(self._sweep, folder))
                if old and new:
                    self._compare_sweeps(old, new)
                elif old or new:
                    self.found.gaps.append(Gap(what, "only one side has its sweep.py"))
        self.found.numerics.sort(key=lambda change: not change.ours)

    def _sweep(self, folder: str, pins: Pins, on_event: Emit) -> numerics.Sweep | None:
        # A check package may be part of the project.
        is_users = folder in self.project.settings.check_packages
        run = partial(self.sides.answers, pins, on_event=on_event, needs_project=is_users)
        packages = [side.lock.packages for side in self.pins]
        return numerics.sweep(run, folder, packages, pins.target.pins(self.project))

    def _compare_sweeps(self, old: numerics.Sweep, new: numerics.Sweep) -> None:
        found = self.found
        pairs, gaps = numerics.comparable(old, new)
        changes = numerics.changes(pairs, new.library, new.imports)
        if self.scan:
            usage.mark_numerics(changes, new.other_names, self.scan, scan.files_of(self.project))
        found.numerics += changes
        found.gaps += gaps
        found.calls_compared += len(pairs)
        counts = found.calls_by_library
        counts[new.library] = counts.get(new.library, 0) + len(pairs)
        for facts, sweep in zip(self.facts, (old, new), strict=True):
            facts.update(sweep.facts)

    def _judge(self) -> list[Finding]:
        found, legs = self.found, [*self.legs[0], *self.legs[1]]
        old = [replace(leg, group=found.before.name) for leg in self.legs[0]]
        new = [replace(leg, group=found.after.name) for leg in self.legs[1]]
        # With no check or test at all, the sweep or the scan may still have compared something.
        other_evidence = found.calls_compared or (self.scan and self.scan.symbols)
        diff = self._diff(old, new, at_least=0 if other_evidence and not legs else 1)
        found.legs, found.features = old + new, diff.changes()
        found.cells_compared = len(diff.compared())
        found.gaps[:0] = diff.gaps()
        if not (legs or diff.findings):
            found.gaps.append(Gap("features", "no check or test applies"))
        for typo in self.expectations.typos(legs, self.selection):
            found.gaps.append(Gap("a pattern", typo.text, typo.exit_code, typo.hint))
        if narrowed := ", ".join(self.selection.features):
            found.gaps.append(Gap("the other features and tests", f"--feature chose {narrowed}"))
        if self.selection.hardware:
            found.gaps.append(Gap("the other legs", f"--hardware chose {self.selection.hardware}"))
        lost = [site.symbol for site in found.call_sites if site.fails]
        lost += [schema.operator for schema in found.schemas if schema.fails]
        return [*diff.findings, *(finding("regression", name) for name in lost)]

    @contextmanager
    def _part(self, what: str) -> Iterator[None]:
        try:
            yield
        except PinmatrixError as error:
            self.found.gaps.append(Gap(what, str(error), int(error.code), error.hint))


def _side(pins: Pins) -> Side:
    return Side(pins.name, pins.lock.digest, tuple(map(redacted, pins.lock.group.pins)))
