"""The matrix as the page's script reads it. Each text is stored once, and named by its number."""

import json
import shlex
from collections import defaultdict

from msgspec import Struct

from pinmatrix.formats.runs import Result
from pinmatrix.report import table, text
from pinmatrix.report.html.check_code import Sources
from pinmatrix_suite.judge.findings import Finding
from pinmatrix_suite.protocol.cells import Cell, Leg

_LONGEST_TEXT = 20_000
# For the logs of failures, and again for the others. A run in which everything fails must open.
_LOG_BUDGET = 5_000_000
_LOG_LEFT_OUT = "This page has no room for more logs. The result file has them all."


class Column(Struct):
    """A group. `legs` has the numbers of its legs in the result, by hardware."""

    group: str
    name: str
    pin: str
    legs: dict[str, int]


class LegView(Struct):
    """`rerun` lacks only the feature."""

    fingerprint: str
    rerun: str
    log: str


class CellView(Struct, array_like=True, gc=False):
    """In the order of FIELDS in shared.js. All but the first two are numbers of texts."""

    seconds: float
    fails: bool
    verdict: int
    detail: int
    finding: int
    cause: int
    value: int
    title: int
    place: int
    code: int
    code_note: int
    log: int


class RowView(Struct, gc=False):
    """A cell is null where its group has none.

    `argument` is the feature as a shell takes it. `values` says where the groups' values differ.
    """

    feature: str
    argument: str
    hardware: str
    area: str
    differs: bool
    values: list[str]
    cells: list[CellView | None]


class Matrix(Struct):
    columns: list[Column]
    legs: list[LegView]
    rows: list[RowView]
    texts: list[str]


def of(result: Result, sources: Sources) -> Matrix:
    columns: dict[str, Column] = {}
    for number, leg in enumerate(result.legs):
        name = text.heading(leg)
        column = columns.setdefault(
            name, Column(text.printable(leg.group), text.printable(name), "", {})
        )
        column.pin = column.pin or text.printable(next(iter(text.pins(leg.environment)), ""))
        column.legs[leg.hardware] = number
    views = _Views(result, sources)
    rows = [views.row(row, columns) for row in table.rows(result)]
    rows.sort(key=lambda row: (row.hardware, row.area))
    return Matrix(list(columns.values()), list(map(_leg, result.legs)), rows, views.texts)


def _leg(leg: Leg) -> LegView:
    rerun = text.rerun(leg, "FEATURE").removesuffix("FEATURE")
    return LegView(*map(text.printable, (text.fingerprint(leg), rerun, leg.log or "")))


class _Views:
    def __init__(self, result: Result, sources: Sources) -> None:
        self.legs = result.legs
        self.sources = sources
        self.findings: dict[object, list[Finding]] = defaultdict(list)
        for finding in result.findings:
            self.findings[finding.group, finding.hardware, finding.feature].append(finding)
        self.texts = [""]
        self.numbers = {"": 0}
        self.log_room = dict.fromkeys((True, False), _LOG_BUDGET)

    def row(self, row: table.Row, columns: dict[str, Column]) -> RowView:
        cells = [
            self._cell(self.legs[column.legs[row.hardware]], row.feature, row.cells[name])
            if name in row.cells
            else None
            for name, column in columns.items()
        ]
        feature, area = text.printable(row.feature), text.printable(row.area)
        values = list(map(text.printable, row.values()))
        argument = shlex.quote(feature)
        return RowView(feature, argument, row.hardware, area, row.differs, values, cells)

    def _cell(self, leg: Leg, feature: str, cell: Cell) -> CellView:
        findings = self.findings.get((leg.group, leg.hardware, feature), [])
        detail = text.both_runs(cell) if cell.flaky else cell.detail
        said = [f"{each.kind}: {each.text}".removesuffix(f": {detail}") for each in findings]
        source = self.sources.of(leg, feature, cell)
        value = "" if cell.value is None else json.dumps(cell.value, ensure_ascii=False)
        texts = (text.verdict(cell), detail, "\n".join(said), cell.cause, value, cell.title)
        fails = any(each.exit_code for each in findings)
        numbers = map(self._number, (*texts, cell.source, *source, self._log(cell.log, fails)))
        return CellView(cell.seconds, fails, *numbers)

    def _log(self, log: str, fails: bool) -> str:
        if log in self.numbers:
            return log
        self.log_room[fails] -= min(len(log), _LONGEST_TEXT)
        return log if self.log_room[fails] >= 0 else _LOG_LEFT_OUT

    def _number(self, words: str) -> int:
        if (number := self.numbers.get(words)) is None:
            number = self.numbers[words] = len(self.texts)
            self.texts.append(text.printable(_shortened(words)))
        return number


def _shortened(words: str) -> str:
    """Both ends stay: a crash's stack has its cause first, and a traceback has it last."""
    if (over := len(words) - _LONGEST_TEXT) <= 0:
        return words
    half = _LONGEST_TEXT // 2
    return f"{words[:half]}\n... {over} characters left out ...\n{words[-half:]}"
