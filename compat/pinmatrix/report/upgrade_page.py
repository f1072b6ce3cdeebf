"""What the page of a comparison says, in no format yet. What touches the project comes first."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from pinmatrix.formats.comparisons import (
    ApiChange,
    BrokenSchema,
    CallSite,
    Comparison,
    FeatureChange,
    NumericChange,
)
from pinmatrix.report import text
from pinmatrix_suite.protocol.cells import Cell

_LONGEST_DETAIL = 240
_NONE = "(none)"


class Code(str):
    """A cell that is shown as code, and never cut or wrapped."""


@dataclass(frozen=True)
class Table:
    title: str
    summary: str
    head: Sequence[str]
    rows: list[list[str]]
    # It is there to be searched, not read through.
    is_bulk: bool = False


@dataclass(frozen=True)
class Page:
    title: str
    answer: str
    moves: list[str]
    ours: list[Table]
    gaps: list[str]
    folded: list[Table]
    basis: str


def of(found: Comparison) -> Page:
    return Page(
        title=f"{found.before.name} → {found.after.name}",
        answer=_answer(found),
        moves=[
            f"{each.name} {each.before or _NONE} → {each.after or _NONE}"
            + (f", as a companion: {each.why}" if each.role == "companion" else "")
            for each in found.packages
            if each.role != "dependency"
        ],
        ours=[table for table in _ours(found) if table.rows],
        gaps=_gaps(found),
        folded=[table for table in _rest(found) if table.rows],
        basis=_basis(found),
    )


def _answer(found: Comparison) -> str:
    if not (found.legs or found.gaps or found.packages or found.files_scanned):
        return "Nothing changes: both sides have the same lock."
    failing = {
        "feature or test": sum(each.fails for each in found.features),
        "call site": sum(each.fails for each in found.call_sites),
        "operator schema": sum(each.fails for each in found.schemas),
    }
    counted = ", ".join(_count(number, what) for what, number in failing.items() if number)
    answers = {
        0: "Nothing regresses in what ran",
        1: "Regressions",
        2: "Not judged: the pins or the settings are wrong",
        3: "Not judged: evidence is missing",
    }
    return f"{answers[found.exit_code]}{': ' * bool(counted)}{counted} (exit {found.exit_code})."


def _ours(found: Comparison) -> Iterator[Table]:
    yield _features("Features and tests", [each for each in found.features if each.ours])
    yield _call_sites("Call sites", [each for each in found.call_sites if each.level != "warns"])
    yield _numerics("Operators that it calls", [each for each in found.numerics if each.ours])
    yield _schemas("Operator schemas", [each for each in found.schemas if each.ours])
    yield _api("API that it uses", [each for each in found.api if each.ours])


def _rest(found: Comparison) -> Iterator[Table]:
    yield _features("Other features", [each for each in found.features if not each.ours])
    yield _call_sites("New warnings", [each for each in found.call_sites if each.level == "warns"])
    yield Table(
        "Platform",
        "; ".join(f"{e.name} {e.detail or f'{e.before} → {e.after}'}" for e in found.platform),
        ["What", "Change"],
        [[each.name, f"{each.before} → {each.after}"] for each in found.platform],
    )
    yield Table(
        "Packages",
        _tally(
            "changed" if e.before and e.after else "added" if e.after else "removed"
            for e in found.packages
        ),
        ["Package", "Version"],
        [[Code(e.name), f"{e.before or _NONE} → {e.after or _NONE}"] for e in found.packages],
    )
    yield _api("API", [each for each in found.api if not each.ours])
    title = "Operator schemas with no backward-compatible successor"
    yield _schemas(title, [each for each in found.schemas if not each.ours])
    yield _numerics("Numeric changes", [each for each in found.numerics if not each.ours])
    yield Table(
        "Legs",
        _tally(leg.status for leg in found.legs),
        ["Leg", "Cells", "Environment", "Log"],
        [
            [leg.name, text.counts(leg), text.fingerprint(leg), Code(leg.log or "")]
            for leg in found.legs
        ],
    )


def _features(title: str, changes: Sequence[FeatureChange]) -> Table:
    def verdict(cell: Cell | None) -> str:
        return cell.verdict if cell else _NONE

    rows = [
        [
            Code(each.feature),
            each.kind + " on CUDA" * (each.hardware == "cuda") + ", accepted" * each.accepted,
            f"{verdict(each.before)} → {verdict(each.after)}",
            _cut(each.text),
        ]
        for each in changes
    ]
    head = ["Feature", "Change", "Verdict", "Detail"]
    return Table(title, _tally(each.kind for each in changes), head, rows)


def _call_sites(title: str, sites: Sequence[CallSite]) -> Table:
    rows = [
        [
            Code(f"{each.path}:{f'cell {each.cell}:' if each.cell else ''}{each.line}"),
            each.level,
            Code(each.symbol),
            _cut(each.detail),
        ]
        for each in sites
    ]
    return Table(title, _tally(e.level for e in sites), ["Line", "Level", "Symbol", "Detail"], rows)


def _numerics(title: str, changes: Sequence[NumericChange]) -> Table:
    rows = [
        [
            Code(each.operator),
            f"{each.kind} in {_count(each.calls, 'call')}",
            f"{each.before} → {each.after}",
            Code(each.reproducer),
        ]
        for each in changes
    ]
    summary = _count(len({each.operator for each in changes}), "operator")
    return Table(title, summary, ["Operator", "Change", "Example", "Reproducer"], rows)


def _schemas(title: str, schemas: Sequence[BrokenSchema]) -> Table:
    rows = [
        [Code(each.before), Code(each.after) if each.after else "gone", each.waiver]
        for each in schemas
    ]
    summary = _tally(each.operator.partition("::")[0] for each in schemas)
    return Table(title, summary, ["Before", "After", "Waiver"], rows, is_bulk=True)


def _api(title: str, changes: Sequence[ApiChange]) -> Table:
    rows = [[Code(each.name), each.kind, _cut(each.detail)] for each in changes]
    head = ["Name", "Change", "Detail"]
    return Table(title, _tally(each.kind for each in changes), head, rows, is_bulk=True)


def _gaps(found: Comparison) -> list[str]:
    """Two legs that did not run for one reason share a line."""
    by_reason: dict[str, list[str]] = {}
    for gap in sorted(found.gaps, key=lambda gap: not gap.exit_code):
        by_reason.setdefault(f"{gap.why} ({gap.hint})" if gap.hint else gap.why, []).append(
            gap.what
        )
    return [f"{_cut(', '.join(whats))}: {why}" for why, whats in by_reason.items()]


def _basis(found: Comparison) -> str:
    parts = [_count(found.cells_compared, "cell"), f"{_count(found.files_scanned, 'file')} scanned"]
    if found.calls_compared:
        parts.append(f"{_count(found.calls_compared, 'call')} to torch on the CPU")
    return f"Compared: {', '.join(parts)}." if found.legs or found.files_scanned else ""


def _tally(kinds: Iterable[str]) -> str:
    return ", ".join(f"{number} {kind}" for kind, number in Counter(kinds).items())


def _count(number: int, what: str) -> str:
    return f"{number:,} {what if number == 1 else what.replace(' or', 's or') + 's'}"


def _cut(words: str) -> str:
    return words if len(words) <= _LONGEST_DETAIL else f"{words[: _LONGEST_DETAIL - 3]}..."
