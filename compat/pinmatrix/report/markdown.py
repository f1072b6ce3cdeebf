"""The result as GitHub-flavoured Markdown, for a pull request, a job summary or a manual."""

import re
from collections.abc import Iterable, Iterator

from pinmatrix.formats.runs import Result
from pinmatrix.report import table, text

_MOST_FINDINGS = 100
_LONGEST_FINDING = 1000
# GitHub drops a job summary of more than 1 MiB.
_BYTES_OF_ROWS = 700_000


def escaped(words: str) -> str:
    """Text that stays text in a paragraph or a table cell, and mentions nobody."""
    line = " ".join(text.printable(words).split())
    line = line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    line = re.sub(r"[\\`*\[\]|~$]|(?<!\w)_|_(?![a-zA-Z0-9])|^[#+=-]", r"\\\g<0>", line)
    return re.sub(r"(?<!\w)@(?=\w)", "@<!-- -->", line)


def code(words: str) -> str:
    """A code span. In a table, pass it through `table_row`."""
    line = text.printable(words).replace("\n", " ")
    fence = "`" * (max(map(len, re.findall(r"`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"


def table_row(cells: Iterable[str]) -> str:
    """A row of cells that are already Markdown."""
    return "| " + " | ".join(re.sub(r"(?<!\\)\|", r"\\|", cell) for cell in cells) + " |"


def table_head(titles: Iterable[str]) -> str:
    titles = list(map(escaped, titles))
    return f"{table_row(titles)}\n|{'---|' * len(titles)}"


def render(result: Result) -> str:
    parts = [f"**{escaped(text.outcome(result))}**", *map(escaped, text.notes(result))]
    parts += [*_findings(result), *tables(result), "## Legs", legs(result)]
    return "\n\n".join(["# Compatibility matrix", *parts]) + "\n"


def tables(result: Result) -> Iterator[str]:
    room = _BYTES_OF_ROWS
    for section in table.sections(result):
        lines = []
        for row in section.rows:
            if room <= 0:
                break
            lines.append(_row(row, section.groups))
            room -= len(lines[-1].encode())
        yield f"## {section.title} ({escaped(', '.join(section.groups))})"
        if lines:
            yield "\n".join([table_head(["Feature", *section.groups, "Notes"]), *lines])
        if left := len(section.rows) - len(lines):
            yield f"{left} more rows do not fit here; `--format html` has them all."


def _row(row: table.Row, groups: Iterable[str]) -> str:
    words = [text.verdict(row.cells[group]) for group in groups]
    verdicts = [f"**{each}**" if each in ("broken", "flaky") else each for each in words]
    notes = "<br>".join(escaped(remark[:200]) for remark in row.remarks())
    return table_row([code(row.feature), *verdicts, notes])


def legs(result: Result) -> str:
    lines = [table_head(["Group", "Hardware", "Cells", "Environment"])]
    for leg in result.legs:
        about = "; ".join(filter(None, (text.fingerprint(leg), leg.reason)))
        lines.append(
            table_row(map(escaped, (text.heading(leg), leg.hardware, text.counts(leg), about)))
        )
    return "\n".join(lines)


def _findings(result: Result) -> Iterator[str]:
    by_name = {(leg.group, leg.hardware): leg for leg in result.legs}
    failures = [finding for finding in result.findings if finding.exit_code]
    lines = []
    for finding in failures[:_MOST_FINDINGS]:
        about = f" {code(subject)}" if (subject := text.subject(finding)) else ""
        lines.append(f"- **{finding.kind}**{about}: {escaped(finding.text[:_LONGEST_FINDING])}")
        lines += [f"  - hint: {escaped(finding.hint)}"] if finding.hint else []
        leg = by_name.get((finding.group or "", finding.hardware or "cpu"))
        lines += [f"  - log: {code(leg.log)}"] if leg and leg.log else []
        if leg and finding.feature in leg.features:
            lines.append(f"  - rerun: {code(text.rerun(leg, finding.feature))}")
    if len(failures) > _MOST_FINDINGS:
        lines.append(f"- and {len(failures) - _MOST_FINDINGS} more")
    if lines:
        yield from ("## Failures", "\n".join(lines))
