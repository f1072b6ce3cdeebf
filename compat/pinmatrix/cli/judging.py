"""Puts together the planner and the judge of a project, as every command must use them."""

from collections.abc import Iterable

from packaging.requirements import Requirement

from pinmatrix.base.config import Project
from pinmatrix.base.errors import PinmatrixError
from pinmatrix.formats import verdict_files
from pinmatrix.formats.runs import Selection
from pinmatrix.jobs.parity.features import extra_checks
from pinmatrix.jobs.run.expectations import Expectations
from pinmatrix.legs.plan import Planner
from pinmatrix.pins import groups, lockfile
from pinmatrix.pins.records import Target
from pinmatrix_suite.protocol.job import DEFAULT_TIMEOUT


def planner(project: Project, selection: Selection, timeout: float = DEFAULT_TIMEOUT) -> Planner:
    return Planner(project, selection, timeout, extra_checks)


def judge(project: Project, targets: Iterable[Target] = ()) -> Expectations:
    known = {target.name: target for target in targets}
    everyone = {
        name: _outline(project, name) for name in project.settings.groups if name not in known
    }
    cells = planner(project, Selection()).cells((everyone | known).values())
    accepted = {name: verdict_files.read(project, name) for name in project.settings.groups}
    return Expectations(project, accepted, cells)


def _outline(project: Project, name: str) -> Target:
    """Enough of a group to list its cells. Its lock need not be current, as it does not run."""
    try:
        return Target.locked(lockfile.load(project, name))
    except PinmatrixError:
        return Target(name, {Requirement(pin).name: "" for pin in groups.read(project, name).pins})
