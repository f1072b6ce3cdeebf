"""Shows the result of any job, in any format."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from pinmatrix.formats.comparisons import UpgradeResult
from pinmatrix.formats.runs import ReportResult, RunResult
from pinmatrix.report import annotations, junit, markdown, pages, terminal
from pinmatrix.report.document import Item, Span

if TYPE_CHECKING:
    from pinmatrix.report.html.check_code import Sources

_LARGEST_INDENTED = 50_000_000


def show(result: Any, *, unchecked: bool = False, room: int | None = None, page: str = "") -> None:
    """Prints a result. With `unchecked`, a scan lists each use that it could not check.

    That of `run` or `report` takes at most `room` lines. `page` is where a run's HTML page is.
    """
    last = [Item(["Page: ", Span(page, "code")])] if page else []
    if room and isinstance(result, RunResult | ReportResult):
        from pinmatrix.report import brief

        terminal.show(brief.of(result, room, last))
        return
    document = pages.of(result, unchecked=unchecked)
    if headline := document.headline:
        document = document._replace(headline=headline._replace(notes=[*headline.notes, *last]))
    terminal.show(document)


def render(
    result: Any,
    form: str,
    *,
    unchecked: bool = False,
    prefix: str = "",
    sources: "Sources | None" = None,
    cache: Path | None = None,
) -> bytes:
    """UTF-8 for `terminal`, `markdown`, `html`, `json`, a run's `junit` or a scan's `github`."""
    if form in ("json", "junit") and isinstance(result, ReportResult) and result.run:
        result = result.run
    if form == "json":
        # Nobody reads a huge result by eye, and indenting it would take a second copy.
        data = msgspec.json.encode(result)
        is_huge = len(data) > _LARGEST_INDENTED
        return data if is_huge else msgspec.json.format(data, indent=1) + b"\n"
    if form == "junit":
        written = junit.render(result)
    elif form == "github":
        written = annotations.render(result, prefix, unchecked=unchecked)
    elif form == "html":
        from pinmatrix.report import html  # Slow to import.

        written = html.render(pages.of(result, unchecked=unchecked), sources, cache)
    elif form == "markdown":
        room = markdown.PULL_REQUEST if isinstance(result, UpgradeResult) else markdown.JOB_SUMMARY
        written = markdown.render(pages.of(result, unchecked=unchecked), room)
    else:
        written = terminal.render(pages.of(result, unchecked=unchecked))
    return written.encode("utf-8", "replace")
