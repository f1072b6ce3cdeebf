"""Compares the legs of two sets of pins, cell by cell."""

from collections.abc import Iterator, Sequence
from typing import get_args

from pinmatrix.formats.comparisons import FeatureChange, FeatureKind, Gap
from pinmatrix.formats.verdict_files import Verdicts
from pinmatrix_suite.judge import compare
from pinmatrix_suite.judge.findings import Exit
from pinmatrix_suite.protocol.cells import Cell, Leg
from pinmatrix_suite.protocol.job import matches

_KINDS: dict[str, FeatureKind] = {
    "regression": "lost",
    "improvement": "gained",
    "changed value": "changed value",
    "changed cause": "changed cause",
}


def changes(
    before: Sequence[Leg], after: Sequence[Leg], required: Sequence[str], accepted: Verdicts
) -> list[FeatureChange]:
    """A verdict in `accepted` does not fail, unless the feature is required."""
    found = []
    for old, new in _paired(before, after):
        hardware = (old or new or after[0]).hardware
        for name in sorted({*_cells(old), *_cells(new)}):
            was, now = _cells(old).get(name), _cells(new).get(name)
            if _is_unknown(old, was) or _is_unknown(new, now) or not (kind := _kind(was, now)):
                continue
            is_required = matches(name, required)
            is_own = any(cell and cell.origin == "project" for cell in (was, now))
            fails = _fails(kind, was, now, is_required, is_own)
            known = accepted.of(hardware).get(name)
            is_accepted = bool(fails and known and now and not compare.change(known, now))
            is_accepted &= not is_required
            found.append(
                FeatureChange(
                    feature=name,
                    hardware=hardware,
                    kind=kind,
                    text=_text(kind, was, now),
                    before=was,
                    after=now,
                    ours=fails or is_own or is_required,
                    fails=fails and not is_accepted,
                    accepted=is_accepted,
                )
            )
    return sorted(found, key=lambda change: get_args(FeatureKind).index(change.kind))


def compared(before: Sequence[Leg], after: Sequence[Leg]) -> list[tuple[str, Cell, Cell]]:
    """The cells that have a verdict on both sides."""
    return [
        (name, was, now)
        for old, new in _paired(before, after)
        for name, was in _cells(old).items()
        if (now := _cells(new).get(name)) and "not-run" not in (was.verdict, now.verdict)
    ]


def gaps(legs: Sequence[Leg], asked_for: str | None) -> Iterator[Gap]:
    for leg in legs:
        for problem in leg.problems:
            code = Exit.USAGE if problem.kind == "usage" else Exit.NO_EVIDENCE
            yield Gap(leg.name, problem.text, int(code), problem.hint)
        if leg.status != "ran" and not leg.problems:
            needed = leg.status == "incomplete" or leg.hardware == asked_for
            yield Gap(leg.name, leg.reason or "", Exit.NO_EVIDENCE * needed)


def blind_spots(
    before: Sequence[Leg], after: Sequence[Leg], required: Sequence[str]
) -> Iterator[Gap]:
    """Cells that did not change, and that still say nothing in favour of the new pins."""
    failing = [
        name
        for name, was, now in compared(before, after)
        if was.verdict == now.verdict != "supported"
        and (matches(name, required) or (now.origin == "project" and now.verdict == "broken"))
    ]
    if failing:
        yield Gap("required features and tests that fail on both sides", _listed(failing))
    for old, new in _paired(before, after):
        if old and new and old.host and new.host and old.host != new.host:
            why = f"they ran on {old.host} and {new.host}, which may differ more than the pins do"
            yield Gap(f"{old.name} and {new.name} on one host", why, hint="choose one with --on")
    for leg in after:
        idle = [name for name, cell in leg.features.items() if cell.verdict == "not-run"]
        if needed := [name for name in idle if matches(name, required)]:
            yield Gap(f"required features on {leg.name}", _listed(needed), int(Exit.NO_EVIDENCE))
        if leg.status == "ran" and (skipped := [name for name in idle if name not in needed]):
            yield Gap(f"skipped on {leg.name}", _listed(skipped))


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "")


def _paired(before: Sequence[Leg], after: Sequence[Leg]) -> list[tuple[Leg | None, Leg | None]]:
    old, new = ({leg.hardware: leg for leg in side} for side in (before, after))
    return [(old.get(hardware), new.get(hardware)) for hardware in sorted(old | new)]


def _cells(leg: Leg | None) -> dict[str, Cell]:
    return leg.features if leg else {}


def _is_unknown(leg: Leg | None, cell: Cell | None) -> bool:
    """A leg that did not run whole is one gap, and not a change to each of its cells."""
    return bool(leg and leg.status != "ran" and (cell is None or cell.verdict == "not-run"))


def _kind(was: Cell | None, now: Cell | None) -> FeatureKind | None:
    if was is None or was.verdict == "not-run":
        return "new" if now and now.verdict != "not-run" else None
    if now is None:
        return "no longer runs" if was.origin == "project" else "removed"
    if now.verdict == "not-run":
        return "no longer runs"
    return _KINDS.get(compare.change(was, now) or "")


def _fails(
    kind: FeatureKind, was: Cell | None, now: Cell | None, is_required: bool, is_own: bool
) -> bool:
    if kind == "new" and now:
        return (is_own and now.verdict == "broken") or (is_required and now.verdict != "supported")
    if kind == "removed" and was:
        return is_required and was.verdict == "supported"
    return kind == "lost"


def _text(kind: FeatureKind, was: Cell | None, now: Cell | None) -> str:
    if kind == "changed value" and was and now:
        where, one, other = compare.first_difference(was.value, now.value, now.tolerance)
        return f"{where} was {compare.brief(one)}, now {compare.brief(other)}".strip()
    told = was if kind == "gained" or now is None else now
    detail = f"{'was: ' * (told is was)}{told.detail}" if told and told.detail else ""
    return detail + (f" (flaky: another run gave {now.flaky})" if now and now.flaky else "")
