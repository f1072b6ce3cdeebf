"""Gives outcomes to the checks that pytest never collected, by reading which ones there are."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from pinmatrix_suite.protocol import catalogue, events
from pinmatrix_suite.protocol.cells import is_feature
from pinmatrix_suite.protocol.events import Check, Emit, Origin, Outcome, event_of
from pinmatrix_suite.protocol.job import Job
from pinmatrix_suite.protocol.node_ids import is_within
from pinmatrix_suite.protocol.tally import Tally


class Uncollected:
    """`tally` holds what the leg has seen so far, and `emit` adds to it."""

    def __init__(self, job: Job, built_in: Iterable[Check], tally: Tally, emit: Emit) -> None:
        self.job, self.built_in, self.tally, self.emit = job, built_in, tally, emit
        self.root, self.discovery = Path.cwd(), catalogue.Discovery()

    def listed(self, paths: list[str]) -> catalogue.Catalogue:
        """The wanted checks in the source: the libraries', and the project's under `paths`."""
        own = catalogue.of_project(self.root, paths, self.job.markers, self.discovery)
        return catalogue.Catalogue((*self.built_in, *own)).select(self.job)

    def account_for(self, paths: list[str], collected: set[str]) -> None:
        """Gives an outcome to what a project's source lists, and pytest passed over in silence."""
        files = {test.partition("::")[0] for test in collected}
        reason = "not collected: a conftest or the project's pytest settings leave it out"
        for check in self.listed(paths).checks:
            test = check.node_id.partition("#")[0]
            # Beside collected tests, an unmarked function that only looks like one is a helper.
            is_helper = check.path in files and not is_feature(check.cell.replace("*", "_"))
            if check.origin == "project" and test not in collected and not is_helper:
                self._conclude(check, Outcome("", "not-run", reason, events.SKIPPED))

    def settle(self, origin: Origin, path: str, outcome: Outcome) -> None:
        """Gives one outcome to every check under a path."""
        known = (self.tally.checks | self.tally.elsewhere).values()
        file = path.partition("::")[0]
        named = [each for each in self.job.tests if is_within(each, path)] or [file]
        listed = self.listed(named if origin == "project" else [])
        checks = _inside(known, origin, path) or _inside(listed.checks, origin, path)
        # A failure must show on this leg, even if the source names no check for it.
        name = path if path.endswith(".py") or "::" in path else f"{path}/"
        stand_in = Check(f"{origin}:{name}", name, origin, file)
        unseen = not any(map(self._is_mine, checks)) if outcome.verdict == "broken" else not checks
        if unseen and outcome.cause != events.MISSING and self.job.hardware == "cpu":
            checks += [stand_in] if checks or self.job.wants(stand_in) else []
        for check in checks:
            self._conclude(check, outcome)

    def _conclude(self, check: Check, outcome: Outcome) -> None:
        """Gives the outcome to a check that pytest did not collect, unless it has one."""
        if check.id not in self.tally.outcomes:
            # In a file that could not be parsed, no check has a name of its own.
            cell = check.path if check.cell == f"{check.path}*" else check.cell
            self.emit(event_of(replace(check, cell=cell)))
            if self._is_mine(check):
                self.emit(event_of(replace(outcome, id=check.id, collected=False)))

    def _is_mine(self, check: Check) -> bool:
        return check.hardware == self.job.hardware


def _inside(checks: Iterable[Check], origin: Origin, path: str) -> list[Check]:
    """`path` is a file, a folder, or the node id of a class."""
    return [
        check
        for check in checks
        if check.id.startswith(f"{origin}:{path}::")
        or (check.origin == origin and Path(check.path).is_relative_to(path))
    ]
