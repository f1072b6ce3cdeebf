"""Writes docs/support.md from the last run, which must be whole and have passed."""

import sys

from pinmatrix.base import config, files
from pinmatrix.formats import result_files
from pinmatrix.formats.runs import Selection
from pinmatrix.report import markdown, table, text
from pinmatrix.report.document import Section, Table

INTRODUCTION = """\
# Support table

Written by `nox -s matrix support` from a real run.
[Verdicts](verdicts.md) says what the words mean."""


def main() -> None:
    project = config.load()
    result = result_files.read(result_files.last_run(project))
    if result.exit_code or result.selection != Selection(tuple(project.group_names())):
        sys.exit("error: the last run failed or was partial\nhint: run `nox -s matrix` first")
    rows = [
        (leg.group, leg.hardware, text.counts(leg), leg.reason or text.fingerprint(leg))
        for leg in result.legs
    ]
    legs = Table(["Group", "Hardware", "Cells", "Environment"], rows)
    tables = markdown.render(Section("", [legs, *table.grids(result)]))
    files.write(project.root / "docs" / "support.md", f"{INTRODUCTION}\n\n{tables}")


if __name__ == "__main__":
    main()
