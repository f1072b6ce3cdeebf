"""Remembers what failed in each leg, for `--lf`."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import msgspec

from pinmatrix.base import files
from pinmatrix.base.config import Project
from pinmatrix.base.errors import PinmatrixError
from pinmatrix.formats import result_files
from pinmatrix.formats.runs import RunResult
from pinmatrix_suite.judge.findings import Exit
from pinmatrix_suite.protocol.cells import Cell
from pinmatrix_suite.protocol.node_ids import file_of

FORMAT = 1


class Failure(msgspec.Struct, frozen=True):
    leg: str
    cell: str
    # Those of the project that hold its checks.
    files: tuple[str, ...]

    @property
    def group(self) -> str:
        return self.leg.partition("/")[0]


class _Kept(msgspec.Struct):
    schema_version: int
    failures: list[Failure]


def read(project: Project) -> list[Failure]:
    with suppress(PinmatrixError):  # With nothing known, --lf runs everything.
        return files.read_stored(_file(project), _Kept, what="kept", newest=FORMAT).failures
    return []


def update(project: Project, result: RunResult, covered: Collection[str]) -> None:
    """A failure stays until its cell runs again. In the groups `covered`, all were looked for."""
    legs = {leg.name: leg for leg in result.legs}
    earlier, failures = read(project), []
    for each in earlier:
        leg = legs.get(each.leg)
        cell = leg.features.get(each.cell) if leg else None
        is_gone = not cell and each.group in covered and (not leg or leg.status == "ran")
        if not (is_gone or (cell and cell.measured)):
            failures.append(each)
    for found in result.findings:
        leg = legs.get(f"{found.group}/{found.hardware}")
        if found.exit_code == Exit.FAILED and leg and found.feature in leg.features:
            failures.append(Failure(leg.name, found.feature, _files(leg.features[found.feature])))
    if failures != earlier:
        kept = _Kept(FORMAT, list(dict.fromkeys(failures)))
        files.write(_file(project), msgspec.json.encode(kept))


def _files(cell: Cell) -> tuple[str, ...]:
    if cell.origin != "project":
        return ()
    found = {cell.source.rpartition(":")[0], *(file_of(check.name) for check in cell.checks)}
    # A failure of pytest's session has no file, and takes them all.
    return tuple(sorted(file or "." for file in found))


def _file(project: Project) -> Path:
    return result_files.last_run(project).with_name("last-failed.json")
