"""Finds the lines of a project that break on a pin. It reads the code, and never runs it."""

import gc
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from pinmatrix.base.config import Project
from pinmatrix.base.settings import Settings
from pinmatrix.formats.scans import Finding, Scan, Unread
from pinmatrix.formats.snapshots import Snapshot
from pinmatrix.jobs.scan import sources
from pinmatrix.jobs.scan.references import Pins
from pinmatrix.jobs.scan.walk import Walk
from pinmatrix_suite.judge.findings import Exit

__all__ = ["Finding", "Scan", "exit_code", "scan"]

# An import or a call is followed on Python's own stack, at some ten frames each.
_STACK = 6000


class ScanSettings(Settings, frozen=True):
    paths: tuple[str, ...] = (".",)
    exclude: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()


def files_of(project: Project, paths: Sequence[Path] = ()) -> list[Path]:
    settings = project.section("scan", ScanSettings)
    paths = paths or [project.root / each.replace("\\", "/") for each in settings.paths]
    return sources.find(paths, project.root.resolve(), settings.exclude)


def scan(project: Project, snapshots: Mapping[str, Snapshot], paths: Sequence[Path] = ()) -> Scan:
    """Scans files and folders, or else the project's own, against snapshots by any names."""
    root, asked = project.root.resolve(), files_of(project, paths)
    walk = Walk(Pins(snapshots), root, asked)
    with _room():
        for path in asked:
            walk.visit(path)
        unread = [Unread(sources.relative(p, root), why) for p, why in sorted(walk.unread.items())]
        ignore = project.section("scan", ScanSettings).ignore
        return walk.world.ledger.result(len(asked) - len(unread), unread, ignore)


def exit_code(result: Scan) -> Exit:
    if any(finding.level == "breaks" for finding in result.findings):
        return Exit.FAILED
    coverage = result.coverage
    return Exit.NO_EVIDENCE if coverage.unloaded or not coverage.files else Exit.OK


@contextmanager
def _room() -> Iterator[None]:
    """Syntax trees have no cycles, and collecting among them would be half of the time."""
    limit, was_collecting = sys.getrecursionlimit(), gc.isenabled()
    sys.setrecursionlimit(max(limit, _STACK))
    gc.disable()
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
        if was_collecting:
            gc.enable()
