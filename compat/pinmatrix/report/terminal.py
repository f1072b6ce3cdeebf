"""The result for a terminal. Every verdict is a word; colour only repeats it."""

import textwrap
from collections.abc import Iterable, Iterator
from itertools import islice

from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, Segments
from rich.text import Text

from pinmatrix.formats.runs import Result
from pinmatrix.report import table, text
from pinmatrix_suite.judge.findings import Finding
from pinmatrix_suite.protocol.cells import Leg

_STYLES = {
    "supported": "green",
    "unsupported": "yellow",
    "broken": "bold red",
    "flaky": "magenta",
    "not-run": "dim",
}
_LEAST_NAME_WIDTH = 26
_MOST_FINDINGS = 50
_LOG_LINES = 12


def show(result: Result, console: Console) -> None:
    # Console.print lays out each line that it is given, which is slow for 100,000 of them.
    pending = lines(result, console.width)
    while batch := list(islice(pending, 1000)):
        parts = (part for line in batch for part in _segments(line, console))
        console.print(Segments(parts), soft_wrap=True)


def _segments(line: Text, console: Console) -> Iterable[Segment]:
    if line.spans and console.color_system:
        return line.render(console, end="\n")
    return Segment(line.plain, console.get_style(line.style or "none")), Segment.line()


def render(result: Result) -> str:
    return "".join(f"{line.plain}\n" for line in lines(result, 80))


def lines(result: Result, width: int) -> Iterator[Text]:
    width = min(width, 120)
    for section in table.sections(result):
        for columns in _column_sets(section.groups, width):
            yield from _section(section, columns, width)
    for leg in result.legs:
        yield from wrapped(f"{text.heading(leg)} on {leg.hardware}: {text.counts(leg)}", width)
        if about := text.fingerprint(leg):
            yield from wrapped(about, width, "  ", "dim")
    legs = {(leg.group, leg.hardware): leg for leg in result.legs}
    failures = [finding for finding in result.findings if finding.exit_code]
    for number, finding in enumerate(failures[:_MOST_FINDINGS]):
        its_leg = legs.get((finding.group or "", finding.hardware or "cpu"))
        yield from _finding(finding, its_leg, width, with_log=number < 10)
    yield Text()
    if len(failures) > _MOST_FINDINGS:
        yield Text(f"... and {len(failures) - _MOST_FINDINGS} more; --json has them all.")
    for note in text.notes(result):
        yield from wrapped(note, width, style="yellow")
    yield from wrapped(
        text.outcome(result), width, style="bold red" if result.exit_code else "bold"
    )


def _column_width(group: str) -> int:
    return max(len(group), len("unsupported")) + 2


def _column_sets(groups: tuple[str, ...], width: int) -> Iterator[list[str]]:
    """As many groups as fit side by side."""
    columns: list[str] = []
    for group in groups:
        if columns and sum(map(_column_width, [*columns, group])) > width - _LEAST_NAME_WIDTH:
            yield columns
            columns = []
        columns.append(group)
    yield columns


def _section(section: table.Section, columns: list[str], width: int) -> Iterator[Text]:
    names = [_one_line(row.feature) for row in section.rows]
    room = width - sum(map(_column_width, columns))
    room = min(room, max(_LEAST_NAME_WIDTH, *map(cell_len, names)))
    titles = "".join(f"  {_one_line(g)}".ljust(_column_width(g)) for g in columns)
    yield Text((section.title.ljust(room) + titles).rstrip(), "bold")
    for name, row in zip(names, section.rows, strict=True):
        if cell_len(name) > room:  # Whole, on a line of its own, so that it can be copied.
            yield Text(name)
            name = ""
        line = Text(name + " " * (room - cell_len(name)))
        for group in columns:
            verdict = text.verdict(row.cells[group])
            line.append(f"  {verdict}".ljust(_column_width(group)), _STYLES[verdict])
        line.rstrip()
        yield line
        for remark in row.remarks() if columns[0] == section.groups[0] else ():
            yield from wrapped(_cut(" ".join(remark.split()), 2 * width - 30), width, "    ", "dim")
    yield Text()


def _finding(finding: Finding, leg: Leg | None, width: int, *, with_log: bool) -> Iterator[Text]:
    yield Text()
    title = _one_line(f"{finding.kind}: {text.subject(finding)}".removesuffix(": "))
    yield Text(title, "bold green" if finding.kind == "improvement" else "bold red")
    yield from wrapped(finding.text, width, "  ")
    if finding.hint:
        yield from wrapped(f"hint: {finding.hint}", width, "  ")
    cell = leg.features.get(finding.feature or "") if leg else None
    if cell and cell.verdict == "broken" and with_log:
        for line in _excerpt(text.printable(cell.log)):
            yield Text(_cut(f"  | {line.expandtabs()}".rstrip(), width), "dim")
    if leg and leg.log:
        yield Text(f"  log:   {_one_line(leg.log)}")
    if leg and cell and finding.feature:
        yield Text(f"  rerun: {_one_line(text.rerun(leg, finding.feature))}")


def _excerpt(log: str) -> list[str]:
    """A crash's stack has the latest call first; pytest's traceback has it last."""
    trace = [line for line in log.partition("\n--- ")[0].splitlines() if line.strip()]
    return trace[:_LOG_LINES] if "most recent call first" in log else trace[-_LOG_LINES:]


def _one_line(words: str) -> str:
    return text.printable(words).replace("\n", "\\n")


def _cut(line: str, width: int) -> str:
    return line if len(line) <= width else f"{line[: width - 3]}..."


def wrapped(words: str, width: int, indent: str = "", style: str = "") -> Iterator[Text]:
    for line in textwrap.wrap(
        text.printable(words),
        width,
        initial_indent=indent,
        subsequent_indent=indent or "  ",
        break_long_words=False,
        break_on_hyphens=False,
    ):
        yield Text(line, style)
