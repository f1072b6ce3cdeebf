"""Writes the pages of a result as Markdown, or for a terminal."""

import html
from collections.abc import Iterator

from rich.text import Text

from pinmatrix.formats.comparisons import UpgradeResult
from pinmatrix.report import markdown, upgrade_page
from pinmatrix.report.terminal import wrapped
from pinmatrix.report.text import printable
from pinmatrix.report.upgrade_page import Code, Page, Table

# GitHub refuses a pull request's description, or a comment, of more than 65,536 characters.
_LONGEST_PAGE = 60_000
_MOST_ROWS = 100
_BULK_ROWS_IN_A_TERMINAL = 10


def as_markdown(result: UpgradeResult) -> str:
    """Cuts the longest tables until it fits a pull request, and those that are folded first."""
    pages = [upgrade_page.of(each) for each in result.comparisons]
    most = _MOST_ROWS
    while True:
        parts = [part for each in pages for part in _markdown(each, most)]
        text = "\n\n".join([*parts, *map(markdown.escaped, result.notes)]) + "\n"
        if len(text) <= _LONGEST_PAGE or most == 1:
            return text
        most = max(1, most * 4 // 5)


def _markdown(shown: Page, most: int) -> Iterator[str]:
    escaped = markdown.escaped
    yield from (f"## {escaped(shown.title)}", f"**{escaped(shown.answer)}**")
    if shown.moves:
        yield _bullets(shown.moves)
    if shown.ours:
        yield "### What touches this project"
    for table in shown.ours:
        yield f"**{escaped(table.title)}**: {escaped(table.summary)}"
        yield _table(table, 3 * most)
    if shown.gaps:
        yield from ("### What did not run", _bullets(shown.gaps))
    if shown.folded:
        yield "### The rest"
    for table in shown.folded:
        # Markdown is not read inside a summary, so this needs HTML's escapes alone.
        summary = html.escape(printable(f"{table.title}: {table.summary}"))
        yield from (f"<details><summary>{summary}</summary>", _table(table, most), "</details>")
    if shown.basis:
        yield escaped(shown.basis)


def _bullets(lines: list[str]) -> str:
    return "\n".join(f"- {markdown.escaped(line)}" for line in lines)


def _table(table: Table, most: int) -> str:
    def cell(words: str) -> str:
        return (
            markdown.code(words) if words and isinstance(words, Code) else markdown.escaped(words)
        )

    rows = [markdown.table_row(map(cell, row)) for row in table.rows[:most]]
    more = f"\n\n{_more(table, most)}" if table.rows[most:] else ""
    return "\n".join([markdown.table_head(table.head), *rows]) + more


def _more(table: Table, most: int) -> str:
    return f"... and {len(table.rows) - most} more; --json has them all."


def as_lines(result: UpgradeResult, width: int) -> Iterator[Text]:
    """The answer comes last, where a terminal leaves the eye."""
    width = min(width, 120)
    for found in result.comparisons:
        shown = upgrade_page.of(found)
        yield Text(printable(shown.title), "bold")
        for move in shown.moves:
            yield from wrapped(move, width, "  ")
        for title, tables in {
            "What touches this project": shown.ours,
            "The rest": shown.folded,
        }.items():
            if tables:
                yield from (Text(), Text(title, "bold underline"))
            for table in tables:
                is_cut = table.is_bulk and tables is shown.folded
                yield from _listing(
                    table, _BULK_ROWS_IN_A_TERMINAL if is_cut else _MOST_ROWS, width
                )
        if shown.gaps:
            yield from (Text(), Text("What did not run", "bold underline"))
        for gap in shown.gaps:
            yield from wrapped(gap, width, "  ", "yellow")
        yield Text()
        yield from wrapped(shown.basis, width)
        yield from wrapped(shown.answer, width, style="bold red" if found.exit_code else "bold")
    for note in result.notes:
        yield from wrapped(note, width, style="yellow")


def _listing(table: Table, most: int, width: int) -> Iterator[Text]:
    yield Text()
    yield from wrapped(f"{table.title}: {table.summary}", width, style="bold")
    for first, *rest in table.rows[:most]:
        cells = list(filter(None, rest))
        line = "  ".join([f"  {first}", *cells])
        if len(line) <= width:
            yield Text(printable(line).replace("\n", " "))
            continue
        yield Text(printable(f"  {first}").replace("\n", " "))
        yield from wrapped("; ".join(c for c in cells if not isinstance(c, Code)), width, "    ")
        yield from (Text(printable(f"    {c}"), "dim") for c in cells if isinstance(c, Code))
    if table.rows[most:]:
        yield Text(f"  {_more(table, most)}", "dim")
