"""Turns the results of `upgrade`, `diff` and `parity` into the parts of a page."""

from collections import Counter
from collections.abc import Iterator

from pinmatrix.formats import parity_results as parity
from pinmatrix.formats.comparisons import UpgradeResult
from pinmatrix.report import text, upgrade_page
from pinmatrix.report.html import parts

_SIGNS = {
    "OK": "supported",
    "GAP_CLOSED": "supported",
    "PROVIDER_GAP": "unsupported",
    "FAIL": "broken",
    "ERROR": "broken",
    "PROVIDER_UNBOUND": "broken",
}


def comparisons(result: UpgradeResult) -> Iterator[parts.Comparison]:
    for found in result.comparisons:
        said = upgrade_page.of(found)
        yield parts.Comparison(
            title=said.title,
            answer=said.answer,
            exit_code=found.exit_code,
            notes=list(filter(None, [*said.moves, said.basis])),
            gaps=said.gaps,
            ours=list(map(_table, said.ours)),
            folded=list(map(_table, said.folded)),
        )
    if result.notes:
        answer = text.ending(result.exit_code, [])
        yield parts.Comparison(
            title="Upgrade", answer=answer, exit_code=result.exit_code, notes=result.notes
        )


def _table(table: upgrade_page.Table) -> parts.Table:
    rows = [
        [(str(cell), isinstance(cell, upgrade_page.Code)) for cell in row] for row in table.rows
    ]
    return parts.Table(table.title, table.summary, table.head, rows)


def parity_part(report: parity.ParityResult) -> parts.Parity:
    statuses = Counter(case.status for case in report.cases)
    tally = ", ".join(f"{count} {status}" for status, count in statuses.items()) or "Nothing ran"
    notes = [text.facts(report.environment)]
    if problem := report.problem:
        notes += [f"Not every model ran: {problem.text}", problem.hint and f"hint: {problem.hint}"]
    return parts.Parity(
        title=f"Parity in {report.group}, against the unoptimised CPU provider",
        answer=f"{tally} (exit {report.exit_code}).",
        exit_code=report.exit_code,
        notes=list(filter(None, notes)),
        cases=list(map(_case, report.cases)),
    )


def _case(case: parity.CaseResult) -> parts.Case:
    nodes = ", ".join(f"{count} on {provider}" for provider, count in case.nodes.items())
    left = f" ({', '.join(case.left_behind)})" * bool(case.left_behind)
    drifts = [_drift(each.name, each, each, each.fault) for each in case.outputs]
    if (mode := case.default_mode) and mode.worst:
        for output in (each for each in case.outputs if each.name == mode.worst.output):
            label = f"{output.name}, default mode (TF32 {mode.tf32})"
            drifts.append(_drift(label, mode, output, mode.fault))
    return parts.Case(
        title=f"{case.name or case.model} on {case.provider}",
        status=case.status,
        verdict=_SIGNS.get(case.status, "not-run"),
        facts=[case.detail, f"nodes: {nodes}{left}; " * bool(nodes) + f"TF32: {case.tf32}"],
        drifts=drifts,
    )


def _drift(label: str, errors: parity.Errors, output: parity.Output, fault: str) -> parts.Drift:
    reference = errors.worst.expected if errors.worst else None
    size = abs(reference) if isinstance(reference, int | float) else 0
    bound = max(output.atol, output.rtol * size)
    return parts.Drift(
        output=label, worst=errors.max_abs, mean=errors.mean_abs, bound=bound, fault=fault
    )
