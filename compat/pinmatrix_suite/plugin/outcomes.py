"""Turns pytest's reports on one check into its outcome."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import pytest

from pinmatrix_suite.plugin.markers import Refusal
from pinmatrix_suite.protocol.events import SKIPPED, Outcome
from pinmatrix_suite.wording import DETAIL_LIMIT, cause_of, clipped, one_line

Report = pytest.TestReport | pytest.CollectReport


def failure(check_id: str, report: Report, error: BaseException | None) -> Outcome:
    output = "".join(f"\n--- {title} ---\n{clipped(text)}" for title, text in report.sections)
    log = clipped(clipped(report.longreprtext) + output)
    if error is None:
        said = report.longreprtext.strip().rpartition("\n")[2][:DETAIL_LIMIT]
        return Outcome(check_id, "broken", said or "failed", "failed", log=log)
    when = f" (in {report.when})" if report.when in ("setup", "teardown") else ""
    return Outcome(check_id, "broken", one_line(error) + when, cause_of(error), log=log)


def skip(check_id: str, report: Report) -> Outcome:
    if hasattr(report, "wasxfail"):
        reason = f"expected to fail: {report.wasxfail}".removesuffix(": ")
    else:
        said = report.longrepr[2] if isinstance(report.longrepr, tuple) else str(report.longrepr)
        reason = said.removeprefix("Skipped: ").strip().partition("\n")[0] or "skipped"
    return Outcome(check_id, "not-run", reason[:DETAIL_LIMIT], SKIPPED)


def of_check(
    check_id: str,
    reports: Sequence[tuple[pytest.TestReport, BaseException | None]],
    refusal: Refusal | None,
) -> Outcome:
    for report, error in reports:
        if report.failed:
            return failure(check_id, report, error)
    for report, error in reports:
        if str(report.outcome) == "rerun":  # pytest-rerunfailures tried again, with more luck.
            return replace(failure(check_id, report, error), flaky="it did not fail")
    skipped = [(report, error) for report, error in reports if report.skipped]
    for report, error in skipped:
        if refusal and error and refusal.covers(error):
            log = clipped(report.longreprtext)
            return Outcome(check_id, "unsupported", _refused(error, refusal), str(refusal), log=log)
    if skipped:
        return skip(check_id, skipped[0][0])
    if any(report.when == "call" and report.passed for report, _ in reports):
        return Outcome(check_id, "supported")
    return Outcome(check_id, "not-run", "pytest did not call the test", SKIPPED)


def _refused(error: BaseException, refusal: Refusal) -> str:
    """The error from the line that holds the declared text, with no build path before it."""
    line = next((each for each in str(error).splitlines() if refusal.text in each), refusal.text)
    before, _, after = line.strip().partition(refusal.text)
    if len(before) > 100 or re.search(r"/\S+/", before):
        before = "... "
    return f"{type(error).__name__}: {before}{refusal.text}{after}"[:DETAIL_LIMIT]
