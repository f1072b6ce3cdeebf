"""What a run's page says of coverage."""

from collections.abc import Iterator

from pinmatrix.formats.runs import Coverage
from pinmatrix.report.document import Paragraph
from pinmatrix_suite.judge.compare import listed


def of(coverage: Coverage | None) -> Iterator[Paragraph]:
    """One line, and another for each thing that is amiss."""
    if coverage is None:
        return
    legs = listed([f"{name} {percent:g}%" for name, percent in coverage.legs.items()], 8)
    if coverage.percent is not None:
        where = f", in {coverage.file}" if coverage.file else ""
        yield Paragraph(f"Coverage: {coverage.percent:g}% combined{where} ({legs}).")
    elif legs:
        yield Paragraph(f"Coverage: {legs}.")
    if coverage.below is not None:
        bar = f"{coverage.below:g}%"
        yield Paragraph(f"That is below the project's bar of {bar}, which fails no run.", "warning")
    if coverage.problems:
        yield Paragraph(f"Coverage is incomplete: {listed(coverage.problems, 2)}", "warning")
