"""The matrix as the page's script reads it. Each text is stored once, and named by its number."""

import json
import shlex

import msgspec
from msgspec import Struct

from pinmatrix.formats.runs import RunResult
from pinmatrix.report import table, text
from pinmatrix.report.html.check_code import Source, Sources
from pinmatrix_suite.protocol.cells import Leg

_LONGEST_TEXT = 20_000
# For the logs of failures, and again for the others. A run in which everything fails must open.
_LOG_BUDGET = 5_000_000
_LOG_LEFT_OUT = "This page has no room for more logs. The result file has them all."


class LegView(Struct):
    """`rerun` lacks only the feature."""

    fingerprint: str
    rerun: str
    log: str


class Column(Struct):
    """A group, with its legs by hardware."""

    group: str
    name: str
    pin: str
    legs: dict[str, LegView]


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


class Matrix:
    def __init__(self, result: RunResult, sources: Sources | None) -> None:
        self.sources = sources
        self.legs = {(text.heading(leg), leg.hardware): leg for leg in result.legs}
        self.findings = text.grouped(((f.group, f.hardware, f.feature), f) for f in result.findings)
        self.numbers = {"": 0}
        self.log_room = dict.fromkeys((True, False), _LOG_BUDGET)
        groups = text.grouped((text.heading(leg), leg) for leg in result.legs)
        self.columns = list(map(_column, groups.values()))
        self.rows = [self._row(row, list(groups)) for row in table.rows(result)]
        self.rows.sort(key=lambda row: (row.hardware, row.area))

    def as_json(self) -> str:
        """With no `<`, nothing in it can end its script element or open a comment."""
        texts = [text.printable(_shortened(words)) for words in self.numbers]
        data = {"columns": self.columns, "rows": self.rows, "texts": texts}
        return msgspec.json.encode(data).replace(b"<", b"\\u003c").decode()

    def _row(self, row: table.Row, names: list[str]) -> RowView:
        cells = [
            self._cell(self.legs[name, row.hardware], row.feature) if name in row.cells else None
            for name in names
        ]
        feature, area = text.printable(row.feature), text.printable(row.area)
        values = list(map(text.printable, row.values()))
        argument = shlex.quote(feature)
        return RowView(feature, argument, row.hardware, area, row.differs, values, cells)

    def _cell(self, leg: Leg, feature: str) -> CellView:
        cell = leg.features[feature]
        findings = self.findings.get((leg.group, leg.hardware, feature), [])
        detail = text.detail(cell)
        said = [f"{each.kind}: {each.text}".removesuffix(f": {detail}") for each in findings]
        source = self.sources.of(leg, feature, cell) if self.sources else Source()
        value = "" if cell.value is None else json.dumps(cell.value, ensure_ascii=False)
        texts = (text.verdict(cell), detail, "\n".join(said), cell.cause, value, cell.title)
        fails = any(each.exit_code for each in findings)
        log = self._log(text.log(cell), fails)
        numbers = map(self._number, (*texts, cell.source, *source, log))
        return CellView(cell.seconds, fails, *numbers)

    def _log(self, log: str, fails: bool) -> str:
        if log in self.numbers:
            return log
        self.log_room[fails] -= min(len(log), _LONGEST_TEXT)
        return log if self.log_room[fails] >= 0 else _LOG_LEFT_OUT

    def _number(self, words: str) -> int:
        return self.numbers.setdefault(words, len(self.numbers))


def _column(legs: list[Leg]) -> Column:
    pins = [pin for leg in legs for pin in text.pins(leg.environment)] or [""]
    views: dict[str, LegView] = {}
    for leg in legs:
        facts = (text.fingerprint(leg), text.rerun(leg, "FEATURE").removesuffix("FEATURE"), leg.log)
        views[leg.hardware] = LegView(*(text.printable(fact or "") for fact in facts))
    group, name, pin = map(text.printable, (legs[0].group, text.heading(legs[0]), pins[0]))
    return Column(group, name, pin, views)


def _shortened(words: str) -> str:
    """Both ends stay: a crash's stack has its cause first, and a traceback has it last."""
    if (over := len(words) - _LONGEST_TEXT) <= 0:
        return words
    half = _LONGEST_TEXT // 2
    return f"{words[:half]}\n... {over} characters left out ...\n{words[-half:]}"
