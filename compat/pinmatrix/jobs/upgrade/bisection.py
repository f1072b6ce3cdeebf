"""Finds the releases of a package at which a feature, a value or a test changes."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from msgspec.structs import replace
from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from pinmatrix.base.config import Project
from pinmatrix.base.errors import PinmatrixError, nearest
from pinmatrix.formats.comparisons import BisectResult, Change, Range, Release
from pinmatrix.jobs.context import Context
from pinmatrix.jobs.upgrade import candidate
from pinmatrix.jobs.upgrade.sides import Pins, Sides
from pinmatrix.pins import resolve
from pinmatrix.pins.compiler import NoSolutionError
from pinmatrix.pins.records import Lock, Target
from pinmatrix_suite.judge import compare
from pinmatrix_suite.judge.findings import exit_code
from pinmatrix_suite.judge.rules import Expected, judge
from pinmatrix_suite.protocol.cells import Cell, Leg
from pinmatrix_suite.protocol.commit import commit_of
from pinmatrix_suite.protocol.node_ids import matches

Trial = Callable[[str], Release]


def bisect(
    context: Context, group: str, package: str, span: tuple[str, str], every: bool
) -> BisectResult:
    """The context selects one feature. `span` is the first and the last version."""
    lock, selection = context.lock(group), context.selection
    (package,), (feature,) = candidate.requests(lock, [package]), selection.features
    target = Target.locked(lock)
    context.expectations([target])  # For a typo in the feature.
    if not selection.hardware:
        legs = context.planner.legs([target])
        selection = replace(selection, hardware=legs[0].job.hardware if legs else "cpu")
    versions = _versions(context.project, lock, package, span)
    commit, dirty = commit_of(context.project.root)
    scheduler = dataclasses.replace(context, selection=selection).scheduler()
    trial = Trials(Sides(scheduler), lock, package, feature)
    tried = list(map(trial, versions)) if every else search(versions, trial)
    # Each release is a cell, and its verdict is an answer, whichever it is.
    cells = {each.version: Cell(each.verdict, each.detail) for each in tried}
    leg = Leg(group=target.name, hardware="cpu", environment={}, features=cells)
    result = BisectResult(feature, target.name, package, versions, tried, [])
    result.changes += changes(versions, tried)
    result.ranges = ranges(tried) if len(tried) == len(versions) else []
    result.commit, result.dirty = commit, dirty
    result.exit_code = exit_code(judge([(Expected(), leg)], at_least=2))
    return result


def _versions(project: Project, lock: Lock, package: str, span: tuple[str, str]) -> list[str]:
    first, last = map(_version, span)
    if first >= last:
        raise PinmatrixError(f"--from {first} is not older than --to {last}")
    found = resolve.releases(project, lock.group, package, first, last)
    if len(found) < 2:
        has = f"only the release {found[0]}" if found else "no release"
        raise PinmatrixError(f"{package} has {has} from {first} to {last}")
    return found


def _version(text: str) -> Version:
    try:
        return Version(text)
    except InvalidVersion:
        raise PinmatrixError(f"`{text}` is not a version") from None


def search(versions: Sequence[str], trial: Trial) -> list[Release]:
    """Halves each stretch whose ends differ. Returns the releases that it tried, oldest first."""
    tried: dict[int, Release] = {}

    def first_usable(places: Sequence[int]) -> int | None:
        for place in places:
            if place not in tried:
                tried[place] = trial(versions[place])
            if tried[place].verdict != "not-run":
                return place
        return None

    def narrow(low: int, high: int) -> None:
        if not agree(tried[low], tried[high]):
            inside = sorted(range(low + 1, high), key=lambda place: abs(2 * place - low - high))
            if (middle := first_usable(inside)) is not None:
                narrow(low, middle)
                narrow(middle, high)

    low = first_usable(range(len(versions)))
    if low is not None and (high := first_usable(range(len(versions) - 1, low, -1))):
        narrow(low, high)
    return [tried[place] for place in sorted(tried)]


def agree(one: Release, other: Release) -> bool:
    """The words of an error may change freely."""
    same_value = compare.same_value(one.value, other.value, other.tolerance)
    return one.verdict == other.verdict and same_value


def changes(versions: list[str], tried: Sequence[Release]) -> Iterator[Change]:
    for old, new in pairwise(each for each in tried if each.verdict != "not-run"):
        if not agree(old, new):
            between = versions[versions.index(old.version) + 1 : versions.index(new.version)]
            verdicts, values = (old.verdict, new.verdict), (old.value, new.value)
            yield Change(new.version, *verdicts, old.version, *values, between)


def ranges(tried: Sequence[Release]) -> list[Range]:
    found: list[Range] = []
    for old, new in pairwise([None, *tried]):
        if old and new and agree(old, new):
            found[-1].last = new.version
        elif new:
            found.append(Range(new.version, new.version, new.verdict, new.value))
    return found


@dataclasses.dataclass(frozen=True)
class Trials:
    """Runs one feature in the group, with one package at another release."""

    sides: Sides
    lock: Lock
    package: str
    feature: str

    def __call__(self, version: str) -> Release:
        project = self.sides.scheduler.planner.project
        asked = {self.package: Requirement(f"{self.package}=={version}")}
        try:
            # The question is what works with this group's torch, so a release that does not
            # load on it is stepped over.
            found = candidate.bump(project, self.lock, asked, partners_follow=False)
        except NoSolutionError as error:
            return Release(version, "not-run", str(error))
        legs = self.sides.legs(Pins(f"{self.package}-{version}", found.lock))
        release = self._observed(version, legs)
        # A project's test runs all the same, and its failure is then no verdict on the feature.
        unloaded = [each for leg in legs for each in leg.problems if each.kind == "load"]
        if release.verdict == "broken" and unloaded:
            release = Release(version, "not-run", unloaded[0].text)
        release.companions = {name: found.lock.packages[name] for name in found.companions}
        return release

    def _observed(self, version: str, legs: list[Leg]) -> Release:
        cells = {name: cell for leg in legs for name, cell in leg.features.items()}
        named = [self.feature] if self.feature in cells else list(cells)
        if len(matching := [name for name in named if matches(name, [self.feature])]) > 1:
            message = f"`{self.feature}` matches {len(matching)} features, and bisect follows one"
            raise PinmatrixError(message, hint=nearest("", matching))
        # A test file that fails as it is imported has one cell, in place of those of its tests.
        cell = next((cells[name] for name in matching or named), None)
        if cell is None:
            if not legs:
                message = f"no check or test is `{self.feature}` with {self.package} {version}"
                raise PinmatrixError(message)
            return Release(version, "not-run", legs[0].reason or "")
        return Release(version, cell.measured or "not-run", cell.detail, cell.value, cell.tolerance)
