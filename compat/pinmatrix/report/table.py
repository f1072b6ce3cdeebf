"""Lays a result out as features by groups, with the differences first."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from pinmatrix.formats.runs import Result
from pinmatrix.report import text
from pinmatrix_suite.judge import compare
from pinmatrix_suite.protocol.cells import Cell, is_feature
from pinmatrix_suite.protocol.events import Hardware

# Above this many, the rows of one area that are supported everywhere become one row.
_FOLD_ABOVE = 25
_MOST_REMARKS = 6


@dataclass(frozen=True)
class Row:
    feature: str
    hardware: Hardware
    cells: dict[str, Cell]

    @property
    def area(self) -> str:
        if is_feature(self.feature):
            return self.feature.rpartition(".")[0] or self.feature
        return self.feature.partition("::")[0]

    @cached_property
    def differs(self) -> bool:
        """Whether the groups that have evidence differ in verdict or value."""
        ran = [cell for cell in self.cells.values() if cell.verdict != "not-run"]
        return any(compare.change(ran[0], cell) not in (None, "changed cause") for cell in ran[1:])

    def remarks(self) -> list[str]:
        """What lies behind the verdicts: each cause, or the values that differ."""
        said: dict[str, list[str]] = {}
        for group, cell in self.cells.items():
            if cell.flaky:
                said.setdefault(text.both_runs(cell), []).append(group)
            elif cell.verdict in ("broken", "unsupported") or cell.cause == "skipped":
                said.setdefault(cell.detail, []).append(group)
        return self.values() + _by_groups(said)

    def values(self) -> list[str]:
        """Each group's value, where nothing else differs."""
        ran = {group: cell for group, cell in self.cells.items() if cell.verdict != "not-run"}
        said: dict[str, list[str]] = {}
        if all(cell.verdict == "supported" for cell in ran.values()) and self.differs:
            first, *others = ran.values()
            other = next(cell for cell in others if compare.change(first, cell))
            where, one, two = compare.first_difference(first.value, other.value, other.tolerance)
            for group, cell in ran.items():
                part = one if cell is first else two if cell is other else None
                shown = f"{where} = {compare.brief(part)}" if where and part is not None else ""
                said.setdefault(shown or compare.brief(cell.value), []).append(group)
        return _by_groups(said)


def _by_groups(said: dict[str, list[str]]) -> list[str]:
    lines = [f"{', '.join(groups)}: {remark}" for remark, groups in said.items()]
    more = len(lines) - _MOST_REMARKS
    return lines[:_MOST_REMARKS] + [f"and {more} more"] * (more > 0)


@dataclass(frozen=True)
class Section:
    """Rows that have cells in the same groups, so that no column is empty."""

    title: str
    groups: tuple[str, ...]
    rows: list[Row]


def rows(result: Result) -> list[Row]:
    found: dict[tuple[Hardware, str], Row] = {}
    for leg in result.legs:
        column = text.heading(leg)
        for name, cell in leg.features.items():
            if (key := (leg.hardware, name)) not in found:
                found[key] = Row(name, leg.hardware, {})
            found[key].cells[column] = cell
    return [found[key] for key in sorted(found)]


def sections(result: Result) -> list[Section]:
    grouped: dict[tuple[bool, Hardware, tuple[str, ...]], list[Row]] = {}
    for row in rows(result):
        grouped.setdefault((not row.differs, row.hardware, tuple(row.cells)), []).append(row)
    return [
        Section(
            hardware.upper() + ("" if same else ": differences"),
            groups,
            _folded(members) if same else members,
        )
        for (same, hardware, groups), members in sorted(grouped.items(), key=lambda each: each[0])
    ]


def _folded(members: list[Row]) -> list[Row]:
    def is_plain(row: Row) -> bool:
        return all(text.verdict(cell) == "supported" for cell in row.cells.values())

    sizes = Counter(row.area for row in members if is_plain(row))
    kept, folded = [], {}
    for row in members:
        if is_plain(row) and sizes[row.area] > _FOLD_ABOVE:
            label = f"{row.area} ({sizes[row.area]} of them)"
            folded[label] = Row(label, row.hardware, row.cells)
        else:
            kept.append(row)
    return sorted([*kept, *folded.values()], key=lambda row: row.feature)
