"""Shows the result of any job, in any format."""

import importlib
import sys
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import msgspec

from pinmatrix.formats.reports import ReportResult
from pinmatrix.report import document, text

if TYPE_CHECKING:
    from rich.console import Console

    from pinmatrix.report.html.check_code import Sources

_LARGEST_INDENTED = 50_000_000
# Only the page that is asked for is imported, so that a quick job starts quickly.
_PAGES = {
    "AcceptResult": "accept_page",
    "BisectResult": "bisect_page",
    "DoctorResult": "doctor_page",
    "EnvsResult": "envs_page",
    "HostsResult": "hosts_page",
    "InitResult": "init_page",
    "LanesResult": "lanes_page",
    "LockResult": "lock_page",
}


def show(result: msgspec.Struct, *, unchecked: bool = False) -> None:
    """Prints a result. With `unchecked`, a scan lists each use that it could not check."""
    if type(result).__name__ in _PAGES:
        for line, is_diagnostic in _lines(_page(result)):
            print(line, file=sys.stderr if is_diagnostic else sys.stdout, flush=True)
        return
    from rich.console import Console

    _show(result, Console(), unchecked)


def render(
    result: msgspec.Struct,
    form: str,
    *,
    unchecked: bool = False,
    prefix: str = "",
    sources: "Sources | None" = None,
) -> bytes:
    """A result as `terminal`, `markdown`, `html`, `json`, `junit` or `github`, in UTF-8."""
    if form in ("json", "junit") and isinstance(result, ReportResult) and result.run:
        result = result.run
    if form == "json":
        # Nobody reads a huge result by eye, and indenting it would take a second copy.
        data = msgspec.json.encode(result)
        return (
            data if len(data) > _LARGEST_INDENTED else msgspec.json.format(data, indent=1) + b"\n"
        )
    return _render(result, form, unchecked, prefix, sources).encode("utf-8", "replace")


def _page(result: object) -> document.Section:
    module = importlib.import_module(f"pinmatrix.report.pages.{_PAGES[type(result).__name__]}")
    page: document.Section = module.page(result)
    return page


def _lines(block: document.Block, indent: str = "") -> Iterator[tuple[str, bool]]:
    if isinstance(block, document.Section):
        for number, each in enumerate(block.blocks):
            if number and isinstance(each, document.Section | document.Verbatim):
                yield "", False
            yield from _lines(each)
    elif isinstance(block, document.Item):
        line = "".join(span.text for span in document.spans(block.words))
        yield indent + text.printable(line), isinstance(block, document.Diagnostic)
        for each in block.blocks:
            yield from _lines(each, indent + "  ")
    elif isinstance(block, document.Verbatim):
        yield textwrap.indent(text.printable(block.text), " " * block.indent), False


def _as_report(result: Any) -> ReportResult:
    kind, code = type(result).__name__, result.exit_code or 0
    if isinstance(result, ReportResult):
        return result
    return ReportResult(
        exit_code=code,
        run=result if kind == "Result" else None,
        upgrades=[result] if kind == "UpgradeResult" else [],
        parities=[result] if kind == "ParityResult" else [],
    )


def _outcome(report: ReportResult) -> str:
    kinds = text.failures(report.run) if report.run else []
    kinds += ["upgrade" for each in report.upgrades if each.exit_code]
    kinds += ["parity" for each in report.parities if each.exit_code]
    return text.ending(report.exit_code, kinds)


def _overall(report: ReportResult) -> str:
    parts = bool(report.run) + len(report.upgrades) + len(report.parities)
    return f"All together: {_outcome(report)}" if parts > 1 else ""


def _show(result: Any, console: "Console", unchecked: bool) -> None:
    from pinmatrix.report import parity_page, scan_page, terminal, upgrade_formats

    if type(result).__name__ == "Scan":
        console.print(*scan_page.terminal(result, unchecked=unchecked), sep="\n", soft_wrap=True)
        return
    report = _as_report(result)
    if report.run:
        terminal.show(report.run, console)
    for upgrade in report.upgrades:
        console.print(*upgrade_formats.as_lines(upgrade, console.width), sep="\n", soft_wrap=True)
    for parity in report.parities:
        parity_page.show(parity, console)
    if overall := _overall(report):
        console.print(f"\n{overall}", markup=False, highlight=False, soft_wrap=True)


def _render(result: Any, form: str, unchecked: bool, prefix: str, sources: "Sources | None") -> str:
    import io

    from rich.console import Console

    from pinmatrix.report import html, junit, markdown, parity_page, scan_page, upgrade_formats
    from pinmatrix.report.html import check_code, converting

    if form == "junit":
        return junit.render(result)
    if form == "github":
        return "\n".join(scan_page.github(result, prefix, unchecked=unchecked)) + "\n"
    if type(result).__name__ in _PAGES:
        return "".join(f"{line}\n" for line, _ in _lines(_page(result)))
    if form == "terminal" or type(result).__name__ == "Scan":
        written = io.StringIO()
        _show(result, Console(file=written, width=80, force_terminal=False), unchecked)
        return written.getvalue()
    report = _as_report(result)
    if form == "html":
        return html.render(
            report.run,
            outcome=_outcome(report),
            exit_code=report.exit_code,
            sources=sources or check_code.Sources(None, ""),
            comparisons=[part for each in report.upgrades for part in converting.comparisons(each)],
            parities=list(map(converting.parity_part, report.parities)),
        )
    parts = [f"**{markdown.escaped(_overall(report))}**\n"] if _overall(report) else []
    parts += [markdown.render(report.run)] if report.run else []
    parts += map(upgrade_formats.as_markdown, report.upgrades)
    return "\n".join([*parts, *map(parity_page.as_markdown, report.parities)])
