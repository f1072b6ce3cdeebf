"""Shows the result of any job, in any format. It imports only what that one needs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import msgspec

from pinmatrix.report import markdown, terminal
from pinmatrix.report.document import Section

if TYPE_CHECKING:
    from pinmatrix.report.html.check_code import Sources

_LARGEST_INDENTED = 50_000_000
# Any other result is named after its job, as LockResult is.
_JOBS = {"Result": "run", "Scan": "scan"}


def show(result: Any, *, unchecked: bool = False) -> None:
    """Prints a result. With `unchecked`, a scan lists each use that it could not check."""
    terminal.show(_page(result, unchecked))


def render(
    result: Any,
    form: str,
    *,
    unchecked: bool = False,
    prefix: str = "",
    sources: "Sources | None" = None,
) -> bytes:
    """UTF-8 for `terminal`, `markdown`, `html`, `json`, a run's `junit` or a scan's `github`."""
    if form in ("json", "junit") and _job(result) == "report" and result.run:
        result = result.run
    if form == "json":
        # Nobody reads a huge result by eye, and indenting it would take a second copy.
        data = msgspec.json.encode(result)
        is_huge = len(data) > _LARGEST_INDENTED
        return data if is_huge else msgspec.json.format(data, indent=1) + b"\n"
    if form == "junit":
        from pinmatrix.report import junit

        written = junit.render(result)
    elif form == "github":
        from pinmatrix.report import annotations

        written = annotations.render(result, prefix, unchecked=unchecked)
    elif form == "html":
        from pinmatrix.report import html

        written = html.render(_page(result, unchecked), sources)
    elif form == "markdown":
        room = markdown.PULL_REQUEST if _job(result) == "upgrade" else markdown.JOB_SUMMARY
        written = markdown.render(_page(result, unchecked), room)
    else:
        written = terminal.render(_page(result, unchecked))
    return written.encode("utf-8", "replace")


def _job(result: object) -> str:
    name = type(result).__name__
    return _JOBS.get(name) or name.removesuffix("Result").lower()


def _page(result: object, unchecked: bool) -> Section:
    module = import_module(f"pinmatrix.report.pages.{_job(result)}_page")
    page: Section = (
        module.page(result, unchecked) if _job(result) == "scan" else module.page(result)
    )
    return page
