from collections.abc import Iterator

from pinmatrix.formats.diagnoses import DoctorResult
from pinmatrix.report import text
from pinmatrix.report.document import Item, Section
from pinmatrix_suite.protocol import catalogue


def page(result: DoctorResult) -> Section:
    """What loads, and why the rest does not."""
    return Section("Diagnosis", [Item(line) for line in _lines(result)])


def _lines(result: DoctorResult) -> Iterator[str]:
    facts = result.environment
    yield f"{result.name}: {text.facts(facts)}"
    if not catalogue.libraries(facts.get("packages", {})):
        yield f"nothing to examine: it has none of {', '.join(catalogue.LIBRARIES)}"
        return
    yield from (f"ok: {library} loads" for library in result.loaded)
    for problem in result.problems:
        yield f"error: {problem.text}"
        if problem.hint:
            yield f"hint: {problem.hint}"
    yield from (f"warning: {warning}" for warning in result.warnings)
    if facts.get("no_gpu"):
        yield f"CUDA was not tried: {facts['no_gpu']}"
    if facts.get("cuda_started") and not result.problems:
        yield "ok: CUDA starts"
