"""Turns pytest's reports on one check into its outcome."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pytest

from pinmatrix_suite import excerpts
from pinmatrix_suite.plugin.shadowing import unbuilt_hint
from pinmatrix_suite.protocol.events import SKIPPED, Outcome
from pinmatrix_suite.protocol.markers import Refusal
from pinmatrix_suite.protocol.tally import rank
from pinmatrix_suite.wording import DETAIL_LIMIT, cause_of, clipped, one_line

Report = pytest.TestReport | pytest.CollectReport
Reported = tuple[pytest.TestReport, BaseException | None]


def failure(check_id: str, report: Report, error: BaseException | None) -> Outcome:
    output = "".join(f"\n--- {title} ---\n{clipped(text)}" for title, text in report.sections)
    log = clipped(clipped(report.longreprtext) + output)
    if error is None:
        said = report.longreprtext.strip().rpartition("\n")[2][:DETAIL_LIMIT]
        return Outcome(check_id, "broken", said or "failed", "failed", log=log)
    when = f" (in {report.when})" if report.when in ("setup", "teardown") else ""
    detail, excerpt = one_line(error) + when + unbuilt_hint(error), excerpts.of_error(error)
    if isinstance(error, pytest.FixtureLookupError):
        # Its own text names the test, which would make each test a cause of its own.
        said = getattr(report.longrepr, "errorstring", "").partition("\n")[0]
        detail = said[:DETAIL_LIMIT] or detail
    return Outcome(check_id, "broken", detail, cause_of(error), log=log, excerpt=excerpt)


def skip(check_id: str, report: Report, error: BaseException | None) -> Outcome:
    if hasattr(report, "wasxfail"):
        reason = f"expected to fail: {report.wasxfail}".removesuffix(": ")
    else:
        said = report.longrepr[2] if isinstance(report.longrepr, tuple) else str(report.longrepr)
        reason = said.removeprefix("Skipped: ").strip().partition("\n")[0] or "skipped"
    cause = getattr(error, "pinmatrix_cause", SKIPPED)
    return Outcome(check_id, "not-run", reason[:DETAIL_LIMIT], cause)


def is_subtest(report: pytest.TestReport) -> bool:
    """pytest 9 and pytest-subtests each have a class of their own for these."""
    return type(report).__name__.lower() == "subtestreport"


def of_check(check_id: str, reports: Sequence[Reported], refused: Sequence[Refusal]) -> Outcome:
    """The worst of its phases and subtests. A skipped subtest decides only if none ran."""
    counted, subtests = [], []
    for report, error in reports:
        outcome = _of_report(check_id, report, error, refused)
        if is_subtest(report):
            log = outcome.log and f"--- {report.head_line} ---\n{outcome.log}"
            outcome = replace(outcome, log=log)
            subtests.append(outcome)
            if report.skipped and not hasattr(report, "wasxfail"):
                continue
        if report.when == "call" or not report.passed:
            counted.append(outcome)
    if all(each.verdict == "not-run" for each in subtests):
        counted += subtests
    uncalled = Outcome(check_id, "not-run", "pytest did not call the test", SKIPPED)
    worst = min(counted, key=lambda each: (rank(each), bool(each.flaky)), default=uncalled)
    return replace(
        worst,
        log=clipped("\n\n".join(each.log for each in counted if each.log)),
        subtests=[(e.verdict, e.detail, e.cause, e.log, e.excerpt) for e in subtests],
    )


def _of_report(
    check_id: str, report: Report, error: BaseException | None, refused: Sequence[Refusal]
) -> Outcome:
    if report.failed:
        return failure(check_id, report, error)
    if str(report.outcome) == "rerun":  # pytest-rerunfailures tried again.
        return replace(failure(check_id, report, error), flaky="it did not fail")
    if not report.skipped:
        return Outcome(check_id, "supported")
    for refusal in refused:
        if error and refusal.covers(error):
            log = clipped(report.longreprtext)
            return Outcome(check_id, "unsupported", _refused(error, refusal), str(refusal), log=log)
    return skip(check_id, report, error)


def _refused(error: BaseException, refusal: Refusal) -> str:
    """The error from the line that holds the declared text, with no build path before it."""
    line = next((each for each in str(error).splitlines() if refusal.text in each), refusal.text)
    before, _, after = line.strip().partition(refusal.text)
    if len(before) > 100 or re.search(r"/\S+/", before):
        before = "... "
    return f"{type(error).__name__}: {before}{refusal.text}{after}"[:DETAIL_LIMIT]
