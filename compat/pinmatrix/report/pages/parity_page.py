"""The page of a parity check."""

from collections.abc import Iterator

from pinmatrix.formats.parity_results import CaseResult, Errors, ParityResult, Status
from pinmatrix.report import text
from pinmatrix.report.document import Figure, Headline, Item, Section, Span, Style, Table

_SIGNS: dict[Status, Style] = {
    "OK": "supported",
    "GAP_CLOSED": "supported",
    "PROVIDER_GAP": "unsupported",
    "FAIL": "broken",
    "ERROR": "broken",
    "PROVIDER_UNBOUND": "broken",
}
_HEAD = ("Model", "Status", "Worst error", "Mean error", "Nodes", "TF32")
_MOST_INPUTS = 6


def page(report: ParityResult) -> Section:
    """An overview, and then all that is known of each model."""
    rows, cases = [], []
    for case in report.cases:
        status = Span(case.status, _SIGNS.get(case.status, "not-run"))
        facts = (_number(case.max_abs), _number(case.mean_abs), _nodes(case) or "-", case.tf32)
        rows.append((Span(case.name or case.model, "code"), Span(case.status, "code"), *facts))
        name = f"{case.name} ({case.model})" if case.name else case.model
        lines = [Item(Span(f"{label}: {words}", "dim")) for label, words in _facts(case)]
        plot = Figure("plot", (case, report.cases))
        item = Item([status, f"  {name} on {case.provider}"], [Item(case.detail), *lines, plot])
        cases.append(Section("", [item]))
    about = f" ({setting})" if (setting := text.facts(report.environment)) else ""
    against = f"{report.group} on {report.host}{about}, against the unoptimised CPU provider"
    notes = [against, *text.evidence_of(report)]
    if problem := report.problem:
        notes.append(f"Not every model ran: {problem.text}")
        notes += [f"hint: {problem.hint}"] if problem.hint else []
    tally = text.tally(case.status for case in report.cases) or "Nothing ran"
    answer = Headline(f"{tally} (exit {report.exit_code}).", report.exit_code, [*map(Item, notes)])
    return Section("Provider parity", [Table(_HEAD, rows, most_in_terminal=0), *cases], answer)


def _facts(case: CaseResult) -> Iterator[tuple[str, str]]:
    if case.worst:
        yield "error", _errors(case)
    if case.nodes:
        left = f" ({', '.join(case.left_behind)})" if case.left_behind else ""
        yield "nodes", _nodes(case) + left
    yield "TF32", case.tf32
    if mode := case.default_mode:
        parts = [_errors(mode)] if mode.worst else []
        yield f"default mode (TF32 {mode.tf32})", "; ".join([*parts, mode.fault or "within bounds"])
    if case.inputs:
        inputs = [f"{name} {how}" for name, how in case.inputs.items()]
        more = [f"{len(inputs) - _MOST_INPUTS} more"] if len(inputs) > _MOST_INPUTS else []
        yield "inputs", "; ".join(inputs[:_MOST_INPUTS] + more)


def _errors(errors: Errors) -> str:
    worst = errors.worst
    where = f" at {worst.output}{worst.index}" if worst and errors.max_abs else ""
    where += f" on {worst.draw} inputs" if worst and where and worst.draw != "mixed" else ""
    return f"worst {_number(errors.max_abs)}{where}, mean {_number(errors.mean_abs)}"


def _nodes(case: CaseResult) -> str:
    """The target first, also when it took none."""
    counts = {case.provider: 0} | case.nodes if case.nodes else {}
    return ", ".join(f"{count} on {provider}" for provider, count in counts.items())


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.2g}"
