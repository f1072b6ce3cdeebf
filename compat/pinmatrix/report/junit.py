"""The result as JUnit XML. Only a `supported` cell is a passed test case."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from pinmatrix.formats.runs import RunResult
from pinmatrix.report.text import hint, joined, log, narrowed, printable, rerun, subject
from pinmatrix_suite.judge.findings import Exit, Finding

# Later failures keep their message and their rerun command.
_MOST_LOGS = 2000
_TOTALS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render(result: RunResult) -> str:
    # Of two findings on one cell, its test case gets the graver, which comes first.
    failures = {(f.group, f.hardware, f.feature): f for f in result.findings[::-1] if f.exit_code}
    known = {
        (f.group, f.hardware, f.feature): f for f in result.findings if f.kind == "known failure"
    }
    scope = narrowed(result.selection.narrowed, *(leg.narrowed for leg in result.legs))
    root = Element("testsuites", name=printable(joined("pinmatrix", scope)))
    placed: set[int] = set()
    for leg in result.legs:
        suite = SubElement(root, "testsuite", name=printable(leg.name), time=str(leg.seconds))
        for name, cell in leg.features.items():
            finding = failures.get((leg.group, leg.hardware, name))
            case = _case(suite, f"{leg.group}.{leg.hardware}", name)
            case.set("time", str(cell.seconds))
            if finding:
                said = log(cell) if len(placed) <= _MOST_LOGS else ""
                _failure(case, finding, f"{said}\nrerun: {rerun(leg, name)}")
            elif excuse := known.get((leg.group, leg.hardware, name)):
                SubElement(case, "skipped", type=excuse.kind, message=printable(excuse.text))
            elif cell.verdict != "supported":
                message = printable(f"{cell.verdict}: {cell.detail}")
                SubElement(case, "skipped", type=cell.verdict, message=message)
            placed.add(id(finding))
    if rest := [f for f in result.findings if f.exit_code and id(f) not in placed]:
        suite = SubElement(root, "testsuite", name="run")
        for finding in rest:
            _failure(_case(suite, "run", subject(finding) or finding.kind), finding)
    for element in (*root, root):
        for total, tag in _TOTALS.items():
            element.set(total, str(sum(1 for _ in element.iter(tag))))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _case(suite: Element, classname: str, name: str) -> Element:
    return SubElement(suite, "testcase", classname=printable(classname), name=printable(name))


def _failure(case: Element, finding: Finding, body: str = "") -> None:
    tag = "failure" if finding.exit_code == Exit.FAILED else "error"
    element = SubElement(case, tag, type=finding.kind, message=printable(finding.text))
    element.text = printable(f"{body}\n{hint(finding)}".strip())
