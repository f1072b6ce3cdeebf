"""The pages of `upgrade`, `diff` and `bisect`."""

from collections.abc import Iterator, Sequence

from pinmatrix.formats import comparisons
from pinmatrix.formats.comparisons import Comparison, UpgradeResult
from pinmatrix.report import text
from pinmatrix.report.document import Block, Headline, Item, Paragraph, Section, Span, Table, Words
from pinmatrix_suite.judge import compare

_NONE = "(none)"
# For a table that is there to be searched, not read through.
_BULK_ROWS_IN_A_TERMINAL = 10
_ANSWERS = {
    0: "Nothing regresses in what ran",
    1: "Regressions",
    2: "Not judged: the pins or the settings are wrong",
    3: "Not judged: evidence is missing",
}


def page(result: UpgradeResult) -> Section:
    """A section for each comparison, of `upgrade` or of `diff`."""
    parts = [_comparison(each, text.evidence_of(result)) for each in result.comparisons]
    notes = [Paragraph(note, "warning") for note in result.notes]
    codes = {each.exit_code for each in result.comparisons}
    if not result.exit_code or codes == {result.exit_code}:
        return Section("", [*parts, *notes])
    overall = f"All together: {text.ending(result.exit_code, [])}"
    return Section("", parts, Headline(overall, result.exit_code, notes))


def _comparison(found: Comparison, evidence: list[str]) -> Section:
    """What touches the project comes first."""
    blocks: list[Block] = []
    for each in found.packages:
        if each.role != "dependency":
            why = f", as a companion: {each.why}" if each.role == "companion" else ""
            blocks.append(Item(f"{each.name} {_move(each.before, each.after)}{why}"))
    parts = [
        Section("What touches this project", [table for table in _ours(found) if table.blocks]),
        Section("What did not run", _gaps(found), is_urgent=True),
        Section("The rest", [t._replace(is_folded=True) for t in _rest(found) if t.blocks]),
    ]
    blocks += [part for part in parts if part.blocks]
    basis = [*evidence, _basis(found)] if found.legs or found.files_scanned else []
    headline = Headline(_answer(found), found.exit_code, list(map(Paragraph, basis)))
    return Section(f"{found.before.name} → {found.after.name}", blocks, headline)


def _answer(found: Comparison) -> str:
    if not (found.exit_code or found.legs or found.gaps or found.packages or found.files_scanned):
        return "Nothing changes: both sides have the same lock."
    failing = {
        "feature or test": sum(each.fails and each.kind != "flaky" for each in found.features),
        "call site": sum(each.fails for each in found.call_sites),
        "operator schema": sum(each.fails for each in found.schemas),
    }
    lost = ", ".join(text.counted(number, what) for what, number in failing.items() if number)
    answer = "Failed" if found.exit_code == 1 and not lost else _ANSWERS[found.exit_code]
    unsure = text.tally(
        each.kind
        for each in found.features
        if each.kind == "flaky" or (each.kind == "no longer runs" and each.ours)
    )
    answer = text.joined(text.joined(answer, lost, by=": "), unsure, by="; ")
    return f"{answer} (exit {found.exit_code})."


def _ours(found: Comparison) -> Iterator[Section]:
    yield _features("Features and tests", [each for each in found.features if each.ours])
    yield _call_sites("Call sites", [each for each in found.call_sites if each.level != "warns"])
    yield _numerics("Operators that it calls", [each for each in found.numerics if each.ours])
    yield _schemas("Operator schemas", [each for each in found.schemas if each.ours])
    yield _api("API that it uses", [each for each in found.api if each.ours])


def _rest(found: Comparison) -> Iterator[Section]:
    yield _features("Other features", [each for each in found.features if not each.ours])
    yield _call_sites("New warnings", [each for each in found.call_sites if each.level == "warns"])
    summary = "; ".join(f"{e.name} {e.detail or _move(e.before, e.after)}" for e in found.platform)
    traits = [(each.name, _move(each.before, each.after)) for each in found.platform]
    yield _table("Platform", summary, ["What", "Change"], traits)
    kinds = (
        "changed" if e.before and e.after else "added" if e.after else "removed"
        for e in found.packages
    )
    packages = [(_code(each.name), _move(each.before, each.after)) for each in found.packages]
    yield _table("Packages", text.tally(kinds), ["Package", "Version"], packages)
    yield _api("API", [each for each in found.api if not each.ours], _BULK_ROWS_IN_A_TERMINAL)
    title = "Operator schemas with no backward-compatible successor"
    yield _schemas(title, [e for e in found.schemas if not e.ours], _BULK_ROWS_IN_A_TERMINAL)
    yield _numerics("Numeric changes", [each for each in found.numerics if not each.ours])
    yield _table(
        "Legs",
        text.tally(leg.status for leg in found.legs),
        ["Leg", "Cells", "Environment", "Log"],
        [(leg.name, text.counts(leg), text.fingerprint(leg), _code(leg.log)) for leg in found.legs],
    )


def _features(title: str, changes: Sequence[comparisons.FeatureChange]) -> Section:
    rows = []
    for each in changes:
        kind = each.kind + " on CUDA" * (each.hardware == "cuda") + ", accepted" * each.accepted
        verdicts = [text.verdict(cell) if cell else None for cell in (each.before, each.after)]
        rows.append((_code(each.feature), kind, _move(*verdicts), _cut(each.text)))
    head = ["Feature", "Change", "Verdict", "Detail"]
    return _table(title, text.tally(each.kind for each in changes), head, rows)


def _call_sites(title: str, sites: Sequence[comparisons.CallSite]) -> Section:
    rows = [(_code(text.place(e)), e.level, _code(e.symbol), _cut(e.detail)) for e in sites]
    head = ["Line", "Level", "Symbol", "Detail"]
    return _table(title, text.tally(each.level for each in sites), head, rows)


def _numerics(title: str, changes: Sequence[comparisons.NumericChange]) -> Section:
    rows = []
    for e in changes:
        change = f"{e.kind} in {text.counted(e.calls, 'call')}"
        rows.append((_code(e.operator), change, _move(e.before, e.after), _code(e.reproducer)))
    operators = text.grouped(dict.fromkeys((each.library, each.operator) for each in changes))
    summary = ", ".join(
        text.joined(text.counted(len(names), "operator"), library, by=" of ")
        for library, names in operators.items()
    )
    return _table(title, summary, ["Operator", "Change", "Example", "Reproducer"], rows)


def _schemas(title: str, schemas: Sequence[comparisons.BrokenSchema], most: int = 100) -> Section:
    rows = [(_code(e.before), _code(e.after) if e.after else "gone", e.waiver) for e in schemas]
    summary = text.tally(each.operator.partition("::")[0] for each in schemas)
    return _table(title, summary, ["Before", "After", "Waiver"], rows, most)


def _api(title: str, changes: Sequence[comparisons.ApiChange], most: int = 100) -> Section:
    rows = [(_code(each.name), each.kind, _cut(each.detail)) for each in changes]
    summary = text.tally(each.kind for each in changes)
    return _table(title, summary, ["Name", "Change", "Detail"], rows, most)


def _table(
    title: str, summary: str, head: list[str], rows: Sequence[Sequence[Words]], most: int = 100
) -> Section:
    return Section(title, [Table(head, rows, most)] if rows else [], summary=summary)


def _gaps(found: Comparison) -> list[Block]:
    """Two legs that did not run for one reason share a line."""
    gaps = sorted(found.gaps, key=lambda gap: not gap.exit_code)
    reasons = text.grouped((f"{g.why} ({g.hint})" if g.hint else g.why, g.what) for g in gaps)
    lines = [f"{_cut(', '.join(whats))}: {why}" for why, whats in reasons.items()]
    if names := [e.feature for e in found.features if e.kind == "no longer runs" and e.ours]:
        lines.insert(0, f"{_cut(', '.join(names))}: ran on the old pins, and not on the new")
    return [Item(Span(line, "warning")) for line in lines]


def _basis(found: Comparison) -> str:
    cells, files = found.cells_compared, found.files_scanned
    parts = [text.counted(cells, "cell"), f"{text.counted(files, 'file')} scanned"]
    swept = [f"{text.counted(n, 'call')} to {name}" for name, n in found.calls_by_library.items()]
    if found.calls_compared:
        calls = " and ".join(swept) or text.counted(found.calls_compared, "call")
        parts.append(f"{calls} on the CPU")
    return f"Compared: {', '.join(parts)}."


def _move(before: str | None, after: str | None) -> str:
    return f"{before or _NONE} → {after or _NONE}"


def _code(words: str | None) -> Span:
    return Span(words or "", "code")


def _cut(words: str) -> str:
    return text.cut(words, 240)


def bisect(result: comparisons.BisectResult) -> Section:
    """Each release that was tried, and those at which the answer changes."""
    width = max((len(each.version) for each in result.tried), default=0)
    tried = [Item(f"{each.version:{width}}  {_tried(each)}") for each in result.tried]
    ranges = []
    for span in result.ranges:
        releases = span.first if span.first == span.last else f"{span.first} to {span.last}"
        ranges.append(Item(f"{releases}: {_state(span.verdict, span.value)}"))
    items = [
        *map(Item, text.evidence_of(result)),
        Item(f"{result.feature} on {result.group}, by release of {result.package}:", tried),
        Item(f"Tried {len(result.tried)} of {len(result.releases)} releases.", ranges),
    ]
    for change in result.changes:
        was = _state(change.before, change.before_value)
        now = _state(change.after, change.after_value)
        untested = ", ".join(change.untested)
        doubt = [Item(f"or already in {untested}, which could not be tried")] if untested else []
        items.append(Item(f"{result.package} {change.version}: {was} → {now}", doubt))
    if result.exit_code:
        items.append(Item("No answer: fewer than two releases could be tried (exit 3)."))
    elif not result.changes:
        answer = "No change." if ranges else "The two ends agree; --all tries those between."
        items.append(Item(answer))
    return Section("Bisection", items)


def _tried(release: comparisons.Release) -> str:
    is_tried = release.verdict != "not-run"
    said = _state(release.verdict, release.value) if is_tried else "stepped over"
    if moved := ", ".join(f"{name} {version}" for name, version in release.companions.items()):
        said += f" (with {moved})"
    return f"{said}: {' '.join(release.detail.split())[:300]}".removesuffix(": ")


def _state(verdict: str, value: object) -> str:
    return verdict if value is None else f"{verdict} with the value {compare.brief(value)}"
