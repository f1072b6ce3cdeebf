"""Hands the models of a parity result to the judge, as the cells of one leg."""

from pinmatrix.formats.parity_results import ParityResult, Status
from pinmatrix_suite.judge.findings import Finding
from pinmatrix_suite.judge.rules import Expected, judge
from pinmatrix_suite.protocol.cells import Cell, Leg
from pinmatrix_suite.protocol.events import MACHINE_LACKS, Problem, Verdict

# Any other status is no verdict.
_VERDICTS: dict[Status, Verdict] = {
    "OK": "supported",
    "GAP_CLOSED": "supported",
    "PROVIDER_GAP": "unsupported",
    "FAIL": "broken",
    "ERROR": "broken",
}


def findings(result: ParityResult, *, allow_missing: bool) -> list[Finding]:
    """Every model must get a verdict, unless its provider is allowed to be missing."""
    leg = Leg(group=result.group, hardware=result.hardware, environment={}, features={})
    leg.problems += filter(None, [result.problem])
    for number, case in enumerate(result.cases):
        cell = Cell(_VERDICTS.get(case.status, "not-run"), case.detail, origin="project")
        if case.status == "MISSING_PROVIDER" and allow_missing:
            cell.cause = MACHINE_LACKS
        elif case.status == "BAD_FIXTURE":
            leg.problems.append(Problem("usage", case.detail))
        leg.features[f"{case.model}::{number}"] = cell
    at_least = 0 if result.cases else 1
    return judge([(Expected(must_run=["*"]), leg)], at_least=at_least)
