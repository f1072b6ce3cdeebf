"""Makes candidates the project's own: pins, locks, accepted verdicts and API snapshots."""

from collections.abc import Sequence
from pathlib import Path

from pinmatrix.base import files
from pinmatrix.base.config import Project
from pinmatrix.base.errors import PinmatrixError
from pinmatrix.formats import verdict_files
from pinmatrix.jobs import accept, snapshotting
from pinmatrix.jobs.upgrade import journal, rewrite
from pinmatrix.jobs.upgrade.evidence import Evidence
from pinmatrix.pins import lockfile
from pinmatrix_suite.judge.findings import Exit


def apply(project: Project, gathered: Sequence[Evidence]) -> list[Path]:
    """Returns the files that changed. A regression is applied, and accepted; a lack is not."""
    contents: dict[Path, bytes] = {}
    for evidence in gathered:
        contents |= _stored_files(project, evidence)
    # Worked out again: the runs take minutes, and the files may have been edited meanwhile.
    contents |= rewrite.edited_files(project, [each.question.candidate for each in gathered])
    changed = {
        path: content
        for path, content in sorted(contents.items())
        if not path.is_file() or files.read_bytes(path) != content
    }
    journal.write_all(project.root, changed)
    for evidence in gathered:
        evidence.found.applied = True
    return list(changed)


def _stored_files(project: Project, evidence: Evidence) -> dict[Path, bytes]:
    lock = evidence.question.after.lock
    name = lock.group.name
    contents = {lockfile.path(project, name): lockfile.render(lock).encode()}
    if evidence.question.is_idle:
        return contents
    _demand_evidence(evidence)
    snapshot = (
        evidence.snapshots[1] if evidence.snapshots else snapshotting.take(lock, project.root)
    )
    contents[snapshotting.path(project, name)] = snapshotting.render(snapshot)
    verdicts = verdict_files.read(project, name)
    legs, features = evidence.legs[1], evidence.selection.features
    if legs and accept.update(verdicts, legs, project, features, forget=False).changes:
        contents[verdict_files.path(project, name)] = verdict_files.render(verdicts).encode()
    return contents


def _demand_evidence(evidence: Evidence) -> None:
    """The old pins need not have run: that they no longer do is a reason to leave them."""
    found = evidence.found
    old_legs = {leg.name for leg in found.legs if leg.group == found.before.name}
    lacking = [gap.what for gap in found.gaps if gap.exit_code and gap.what not in old_legs]
    if lacking:
        raise PinmatrixError(f"evidence is missing for {', '.join(lacking)}", code=Exit.NO_EVIDENCE)
