"""Finds the releases of a package at which a feature, a value or a test changes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from msgspec.structs import replace
from packaging.requirements import Requirement

from pinmatrix.base.errors import PinmatrixError, nearest
from pinmatrix.formats.comparisons import BisectResult, Change, Range, Release
from pinmatrix.jobs import snapshotting
from pinmatrix.jobs.upgrade import candidate
from pinmatrix.jobs.upgrade.sides import Bench, Pins
from pinmatrix.pins.compiler import NoSolutionError
from pinmatrix.pins.records import Lock
from pinmatrix_suite.judge import compare
from pinmatrix_suite.protocol.cells import Leg
from pinmatrix_suite.protocol.job import matches

Trial = Callable[[str], Release]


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
            yield Change(
                version=new.version,
                before=old.verdict,
                after=new.verdict,
                previous=old.version,
                before_value=old.value,
                after_value=new.value,
                untested=versions[versions.index(old.version) + 1 : versions.index(new.version)],
            )


def ranges(tried: Sequence[Release]) -> list[Range]:
    found: list[Range] = []
    for old, new in pairwise([None, *tried]):
        if old and new and agree(old, new):
            found[-1].last = new.version
        elif new:
            found.append(Range(new.version, new.version, new.verdict, new.value))
    return found


@dataclass(frozen=True)
class Trials:
    """Runs one feature in the group, with one package at another release."""

    bench: Bench
    lock: Lock
    package: str
    feature: str

    def __call__(self, version: str) -> Release:
        project = self.bench.matrix.planner.project
        asked = {self.package: Requirement(f"{self.package}=={version}")}
        try:
            # The question is what works with this group's torch, so a release that does not
            # load on it is stepped over.
            found = candidate.bump(project, self.lock, asked, torch_follows=False)
        except NoSolutionError as error:
            return Release(version=version, verdict="not-run", detail=str(error))
        legs = self.bench.legs(Pins(f"{self.package}-{version}", found.lock))
        release = self._observed(version, legs)
        if release.verdict == "broken" and (why := self._load_failure(found.lock, legs)):
            release = Release(version=version, verdict="not-run", detail=why)
        release.companions = {name: found.lock.packages[name] for name in found.companions}
        return release

    def _load_failure(self, lock: Lock, legs: list[Leg]) -> str:
        """Only the built-in checks load their library first. A project's test just fails."""
        if all(cell.origin == "suite" for leg in legs for cell in leg.features.values()):
            return ""
        alone = replace(lock, group=replace(lock.group, pins=(self.package,)))
        snapshot = snapshotting.take(alone, self.bench.matrix.planner.project.root)
        reasons = [snapshot.symbol(root).unread for root in snapshot.roots]
        return f"{self.package} does not load: {reasons[0]}" if reasons and all(reasons) else ""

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
                raise PinmatrixError(
                    f"no check or test is `{self.feature}` with {self.package} {version}"
                )
            return Release(version=version, verdict="not-run", detail=legs[0].reason or "")
        return Release(
            version=version,
            verdict=cell.verdict,
            detail=cell.detail,
            value=cell.value,
            tolerance=cell.tolerance,
        )


def lines(result: BisectResult) -> Iterator[str]:
    yield f"{result.feature} on {result.group}, by release of {result.package}:"
    width = max(len(each.version) for each in result.tried)
    for each in result.tried:
        state = "stepped over" if each.verdict == "not-run" else _state(each.verdict, each.value)
        moved = ", ".join(f"{name} {version}" for name, version in each.companions.items())
        detail = " ".join(each.detail.split())[:300]
        line = f"  {each.version:{width}}  {state}{f' (with {moved})' * bool(moved)}: {detail}"
        yield line.removesuffix(": ")
    yield f"Tried {len(result.tried)} of {len(result.releases)} releases."
    for span in result.ranges:
        releases = span.first if span.first == span.last else f"{span.first} to {span.last}"
        yield f"  {releases}: {_state(span.verdict, span.value)}"
    for change in result.changes:
        was, now = (
            _state(change.before, change.before_value),
            _state(change.after, change.after_value),
        )
        yield f"{result.package} {change.version}: {was} → {now}"
        if change.untested:
            yield f"  or already in {', '.join(change.untested)}, which could not be tried"
    if result.exit_code:
        yield "No answer: fewer than two releases could be tried (exit 3)."
    elif not result.changes:
        yield "No change." if result.ranges else "The two ends agree; --all tries those between."


def _state(verdict: str, value: object) -> str:
    return verdict if value is None else f"{verdict} with the value {compare.brief(value)}"
