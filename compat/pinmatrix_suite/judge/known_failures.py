"""A group's `known-failures`: each is expected to fail, as with pytest's strict xfail."""

from collections.abc import Mapping

from pinmatrix_suite.judge.compare import listed
from pinmatrix_suite.judge.findings import Finding, finding
from pinmatrix_suite.protocol.cells import Cell, CheckResult
from pinmatrix_suite.protocol.node_ids import matches


def of_cell(known: Mapping[str, str], name: str, cell: Cell) -> Finding | None:
    """None where the list does not account for the cell, which is then judged as any other."""
    if not known:
        return None
    if pattern := _first_match(known, name):
        if cell.verdict == "supported":
            return _passes(pattern, known[pattern], "it")
        if cell.verdict == "not-run":
            return None
        return finding("known failure", known[pattern], triage="accepted")
    # A feature may have one check that is known to fail among others that must pass.
    checks = [(check, _first_match(known, check.name)) for check in _tests(cell)]
    broken = [pattern for check, pattern in checks if check.verdict == "broken"]
    if not all(broken):
        return None
    if passing := [(c.name, each) for c, each in checks if each and c.verdict == "supported"]:
        pattern = passing[0][1]
        return _passes(pattern, known[pattern], listed([name for name, _ in passing]))
    return finding("known failure", known[broken[0]], triage="accepted") if broken else None


def names_in(name: str, cell: Cell) -> list[str]:
    """All that a pattern may name in a cell."""
    return [name, *(check.name for check in cell.checks)]


def _tests(cell: Cell) -> list[CheckResult]:
    """Without their subtests, for which a test's own verdict speaks."""
    return [check for check in cell.checks if " (subtest " not in check.name]


def _first_match(known: Mapping[str, str], name: str) -> str:
    return next((pattern for pattern in known if matches(name, [pattern])), "")


def _passes(pattern: str, reason: str, what: str) -> Finding:
    text = f"{what} passes, though it is listed as a known failure: {reason}"
    hint = f"take `{pattern}` out of this group's `known-failures`, or narrow it"
    return finding("known failure passes", text, hint=hint, triage="new")
