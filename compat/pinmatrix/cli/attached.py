"""Results of `upgrade`, `diff` and `parity` that go into a report. `report/` cannot import them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from rich.console import Console

from pinmatrix.base import files
from pinmatrix.base.errors import PinmatrixError, shown
from pinmatrix.formats import parity_results as parity
from pinmatrix.formats import result_files
from pinmatrix.formats.comparisons import FORMAT, UpgradeResult
from pinmatrix.report import parity_page, text, upgrade_formats, upgrade_page
from pinmatrix.report.html import parts
from pinmatrix_suite.judge.findings import Exit, gravest

_SIGNS = {
    "OK": "supported",
    "GAP_CLOSED": "supported",
    "PROVIDER_GAP": "unsupported",
    "FAIL": "broken",
    "ERROR": "broken",
    "PROVIDER_UNBOUND": "broken",
}


@dataclass
class Attached:
    upgrades: list[UpgradeResult] = field(default_factory=list)
    parities: list[parity.ParityResult] = field(default_factory=list)

    def read_upgrade(self, path: Path) -> None:
        found = files.read_stored(path, UpgradeResult, what="a result of upgrade", newest=FORMAT)
        legs = (leg for each in found.comparisons for leg in each.legs)
        result_files.check_environments(path, (leg.environment for leg in legs))
        found.exit_code = _gravest(path, found.exit_code, *(e.exit_code for e in found.comparisons))
        self.upgrades.append(found)

    def read_parity(self, path: Path) -> None:
        newest = parity.SCHEMA_VERSION
        found = files.read_stored(
            path, parity.ParityResult, what="a result of parity", newest=newest
        )
        result_files.check_environments(path, [found.environment])
        least = parity.exit_code(found.cases, complete=not found.problem, allow_missing=True)
        found.exit_code = _gravest(path, found.exit_code, least)
        self.parities.append(found)

    def failures(self) -> list[tuple[str, int]]:
        codes = [("upgrade", each.exit_code) for each in self.upgrades]
        codes += [("parity", each.exit_code) for each in self.parities]
        return [(kind, code) for kind, code in codes if code]

    def show(self, console: Console) -> None:
        for upgrade in self.upgrades:
            console.print()
            for line in upgrade_formats.as_lines(upgrade, console.width):
                console.print(line, soft_wrap=True)
        for report in self.parities:
            console.print()
            parity_page.show(report, console)

    def as_markdown(self) -> list[str]:
        return [
            *map(upgrade_formats.as_markdown, self.upgrades),
            *map(parity_page.as_markdown, self.parities),
        ]

    def comparison_parts(self) -> list[parts.Comparison]:
        return [part for each in self.upgrades for part in _comparisons(each)]

    def parity_parts(self) -> list[parts.Parity]:
        return list(map(_parity, self.parities))


def _gravest(path: Path, *codes: int) -> int:
    if unknown := set(codes) - set(Exit):
        raise PinmatrixError(f"{shown(path)} has the unknown `exit_code` {min(unknown)}")
    return gravest(codes)


def _comparisons(result: UpgradeResult) -> Iterator[parts.Comparison]:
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


def _parity(report: parity.ParityResult) -> parts.Parity:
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
