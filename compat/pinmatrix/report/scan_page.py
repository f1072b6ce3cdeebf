"""A scan for people, and as GitHub annotations."""

from collections import Counter
from collections.abc import Iterator

from rich.text import Text

from pinmatrix.formats.scans import Finding, Level, Scan, Unchecked
from pinmatrix.report.text import printable

_STYLES: dict[Level, str] = {"breaks": "bold red", "guarded": "yellow", "warns": "cyan"}
_ANNOTATIONS = {"breaks": "error", "guarded": "warning", "warns": "notice"}


def terminal(scan: Scan, *, unchecked: bool) -> Iterator[Text]:
    """What breaks comes last, where the eye lands."""
    if unchecked:
        for each in scan.coverage.unchecked:
            yield Text(_line(f"{_place(each)}: unchecked: {each.symbol}: {each.reason}"), "dim")
    for finding in sorted(scan.findings, key=lambda each: -list(_STYLES).index(each.level)):
        level = (finding.level, _STYLES[finding.level])
        yield Text.assemble(_line(f"{_place(finding)}: "), level, _line(f" {_message(finding)}"))
    for file in scan.coverage.unread:
        yield Text(_line(f"{file.path}: not scanned: {file.reason}"), "yellow")
    for line in _summary(scan, is_listed=unchecked):
        yield Text(_line(line))


def github(scan: Scan, prefix: str, *, unchecked: bool) -> Iterator[str]:
    """`prefix` leads from the repository's root to the project's."""

    def annotation(level: str, path: str, title: str, text: str, line: int | None = None) -> str:
        fields = {
            "file": path if path.startswith("/") else prefix + path,
            "line": line,
            "title": title,
        }
        listed = ",".join(f"{k}={_escaped(str(v), ':,')}" for k, v in fields.items() if v)
        return f"::{level} {listed}::{_escaped(text)}"

    # GitHub shows only the first few of each kind.
    for finding in sorted(scan.findings, key=lambda each: list(_STYLES).index(each.level)):
        text = f"{_place(finding)}: {finding.level} {_message(finding)}"
        level, line = _ANNOTATIONS[finding.level], None if finding.cell else finding.line
        yield annotation(level, finding.path, f"pinmatrix: {finding.symbol}", text, line)
    for file in scan.coverage.unread:
        yield annotation("warning", file.path, "pinmatrix: not scanned", file.reason)
    for each in scan.coverage.unchecked if unchecked else ():
        yield _line(f"unchecked: {_place(each)}: {each.symbol}: {each.reason}")
    yield from map(_line, _summary(scan, is_listed=unchecked))


def _place(entry: Finding | Unchecked) -> str:
    return f"{entry.path}:{f'cell {entry.cell}:' if entry.cell else ''}{entry.line}"


def _message(finding: Finding) -> str:
    works = f" (works on {', '.join(finding.works)})" if finding.works else ""
    return f"on {', '.join(finding.groups)}{works}: {finding.symbol}: {finding.detail}"


def _summary(scan: Scan, *, is_listed: bool) -> Iterator[str]:
    coverage, levels = scan.coverage, Counter(finding.level for finding in scan.findings)
    for problem in coverage.unloaded:
        yield f"Nothing was checked of {problem}. Once it loads, scan with --refresh."
    counts = [f"{level}: {levels[level]}" for level in _STYLES]
    counts += [f"silenced: {coverage.silenced}"] * bool(coverage.silenced)
    counts += [f"files not scanned: {len(coverage.unread)}"] * bool(coverage.unread)
    files = f"{coverage.files} file{'s' * (coverage.files != 1)}"
    yield f"{files} against {', '.join(scan.groups)}. {', '.join(counts).capitalize()}."
    references, calls = (
        f"{count.checked} of {count.checked + count.unchecked}"
        for count in (coverage.references, coverage.calls)
    )
    hint = " List the rest with --unchecked." if coverage.unchecked and not is_listed else ""
    yield f"Checked {references} references and {calls} calls.{hint}"


def _line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def _escaped(text: str, also: str = "") -> str:
    for mark in "%\r\n" + also:
        text = text.replace(mark, f"%{ord(mark):02X}")
    return printable(text)
