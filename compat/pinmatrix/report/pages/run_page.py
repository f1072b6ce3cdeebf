"""The page of a run."""

from collections import Counter
from collections.abc import Iterator

from pinmatrix.base.errors import command
from pinmatrix.formats.runs import RunResult
from pinmatrix.report import document as doc
from pinmatrix.report import table, text
from pinmatrix_suite.judge.compare import listed
from pinmatrix_suite.judge.findings import Finding
from pinmatrix_suite.protocol.cells import Cell, Leg
from pinmatrix_suite.protocol.events import MACHINE_NEEDS, SKIPPED

_MOST_FINDINGS = 100
_MOST_WITH_LOGS = 10
_MOST_CHECKS = 20
_LOG_LINES = 12
_ACCEPTABLE = ("regression", "improvement", "changed cause", "changed value", "removed", "new")
# Where these only inform, the notes sum them up.
_SUMMED_UP = ("new", "accepted", "not checked", "nothing accepted")


def page(result: RunResult) -> doc.Section:
    """The failures, the features by groups, and the legs."""
    failures = [each for each in result.findings if each.exit_code]
    others = [f for f in result.findings if not f.exit_code and f.kind not in _SUMMED_UP]
    failed, are_many = list(_findings(failures, result)), len(failures) > _MOST_WITH_LOGS
    matrix = doc.Figure("matrix", result, table.grids(result))
    legs = doc.Figure("legs", result.legs, list(map(_leg, result.legs)))
    parts = [
        doc.Section("Failures", failed, anchor="failures", is_folded=are_many, is_urgent=True),
        doc.Section("Features", [matrix], anchor="features"),
        doc.Section("Legs", [legs], anchor="legs"),
        doc.Section("Findings that only inform", list(_findings(others, result)), is_folded=True),
    ]
    code = result.exit_code or 0
    notes = [doc.Paragraph(line, "dim") for line in text.evidence_of(result, *result.legs)]
    notes += [doc.Paragraph(line, "warning") for line in _notes(result)]
    answer = text.ending(code, [each.kind for each in failures], _scope(result))
    headline = doc.Headline(answer, code, notes)
    return doc.Section("Compatibility matrix", [part for part in parts if part.blocks], headline)


def _scope(result: RunResult) -> str:
    """What the outcome does not speak for."""
    ran = [leg for leg in result.legs if leg.status != "not-run"]
    covered = {leg.hardware for leg in ran}
    limits = []
    idle = text.grouped((leg.hardware, leg.group) for leg in result.legs if leg.status == "not-run")
    for hardware, groups in idle.items():
        some = f" for {listed(groups)}" if hardware in covered else ""
        limits.append(f"{hardware.upper()} did not run{some}")
    lacking = {}
    for leg in ran:
        for name, cell in leg.features.items():
            for each in cell.checks or (cell,):
                if each.cause in MACHINE_NEEDS:
                    lacking[name] = each.detail
    if lacking:
        needs = listed(sorted(set(filter(None, lacking.values()))), 2)
        names = text.joined(listed(sorted(lacking), 3), needs and f"({needs})", by=" ")
        limits.append(f"not run for a need of the machine: {names}")
    if skipped := sum(cell.cause == SKIPPED for leg in ran for cell in leg.features.values()):
        limits.append(f"{skipped} skipped")
    if others := result.selection.left_out:
        limits.append(f"not asked for: {listed(others, 3)}")
    if chosen := result.selection.hardware:
        limits.append(f"--hardware left out all but {chosen.upper()}")
    if globs := {*result.selection.features, *(glob for leg in ran for glob in leg.only)}:
        limits.append(f"--feature left out all but {listed(sorted(globs), 3)}")
    is_on_one = len(covered) == 1 and (chosen or idle.keys() - covered)
    return "; ".join([f" on {covered.pop().upper()}" if is_on_one else "", *limits])


def _notes(result: RunResult) -> Iterator[str]:
    """What a reader must know besides the failures, in as few lines as say it."""
    informing = text.grouped((f.kind, text.subject(f)) for f in result.findings if not f.exit_code)
    if new := len(informing.get("new", [])):
        yield f"{new} new {'cell has' if new == 1 else 'cells have'} no accepted verdict."
    if bare := ", ".join(informing.get("nothing accepted", [])):
        yield f"No accepted verdicts yet for {bare}: built-in checks only inform."
    if bare or any(finding.kind in _ACCEPTABLE for finding in result.findings):
        yield f"To accept this run's verdicts: {command('accept')}"
    if triage := Counter(finding.triage for finding in result.findings if finding.triage):
        named = {"accepted": "already accepted"}
        yield f"Failures: {', '.join(f'{n} {named.get(k, k)}' for k, n in triage.items())}."
    idle = (((e.hardware, e.reason), e.group) for e in result.legs if e.status == "not-run")
    for (hardware, reason), groups in text.grouped(idle).items():
        yield f"{hardware.upper()} did not run for {', '.join(groups)}: {reason}."


def _leg(leg: Leg) -> doc.Item:
    about = [doc.Paragraph(facts, "dim")] if (facts := text.fingerprint(leg)) else []
    return doc.Item(f"{text.heading(leg)} on {leg.hardware}: {text.counts(leg)}", about)


def _findings(findings: list[Finding], result: RunResult) -> Iterator[doc.Block]:
    legs = {(leg.group, leg.hardware): leg for leg in result.legs}
    for number, finding in enumerate(findings[:_MOST_FINDINGS]):
        leg = legs.get((finding.group or "", finding.hardware or "cpu"))
        cell = leg.features.get(finding.feature or "") if leg else None
        details: list[doc.Block] = [doc.Paragraph(text.cut(finding.text, 1000))]
        if hint := text.hint(finding):
            details.append(doc.Paragraph(f"hint: {hint}"))
        if cell and finding.exit_code and number < _MOST_WITH_LOGS:
            details += _tracebacks(cell)
        if leg and leg.log:
            details.append(doc.Item(["log:   ", doc.Span(leg.log, "code")]))
        if leg and cell and finding.feature:
            rerun = text.rerun(leg, finding.feature)
            details.append(doc.Item(["rerun: ", doc.Span(rerun, "code")]))
        is_bad = finding.exit_code and finding.kind != "improvement"
        title: list[str | doc.Span] = [doc.Span(finding.kind, "error" if is_bad else "strong")]
        if subject := text.subject(finding):
            title += [": ", doc.Span(subject, "code")]
        yield doc.Section("", [doc.Item(title, details)])
    if left := findings[_MOST_FINDINGS:]:
        yield doc.Item(text.more(len(left)))


def _tracebacks(cell: Cell) -> Iterator[doc.Block]:
    checks = text.failing_checks(cell)
    for check in checks[:_MOST_CHECKS]:
        if len(cell.checks) > 1:
            yield doc.Item([doc.Span(check.name, "code"), f": {text.cut(check.detail, 200)}"])
        # A crash's stack has the latest call first; pytest's traceback has it last.
        trace = [line for line in check.log.partition("\n--- ")[0].splitlines() if line.strip()]
        trace = trace[:_LOG_LINES] if "most recent call first" in check.log else trace[-_LOG_LINES:]
        if trace:
            yield doc.Verbatim("\n".join(text.cut(line, 200) for line in trace), "| ")
    if left := checks[_MOST_CHECKS:]:
        yield doc.Item(text.more(len(left)))
