"""Writes the files that run a project's lanes, or checks that they are current."""

import json
from pathlib import Path

from pinmatrix.base import files
from pinmatrix.base.config import Project
from pinmatrix.base.errors import PinmatrixError, command, shown
from pinmatrix.formats.listings import LanesResult
from pinmatrix.jobs.context import Context
from pinmatrix.jobs.lanes import workflow


def lanes(context: Context, check: bool, write: bool) -> LanesResult:
    project = context.project
    result = workflow.listing(context.planner(), context.targets())
    wanted = workflow.render(project, result.lanes)
    if check:
        _check(project, wanted, result)
    elif write:
        _write(project, wanted, result)
    return result


def _check(project: Project, wanted: dict[Path, str], result: LanesResult) -> None:
    hint = f"run `{command('lanes')}`, and commit what it writes"
    for path in (*wanted, project.root / workflow.REQUIREMENTS):
        if not path.exists():
            raise PinmatrixError(f"{shown(path)} is missing", hint=hint)
    for path, content in wanted.items():
        # The first release's script, whose scan is not strict, still holds.
        if (found := files.read_text(path)) not in (content, content.replace(" --strict", "")):
            names = {lane.group for lane in result.lanes if path.suffix == ".yml"}
            left_out = sorted(name for name in names if f"group: {json.dumps(name)}" not in found)
            why = f"has no lane for {', '.join(left_out)}" if left_out else "is stale"
            raise PinmatrixError(f"{shown(path)} {why}", hint=hint)
        result.files[shown(path)] = "current"


def _write(project: Project, wanted: dict[Path, str], result: LanesResult) -> None:
    present = {path: files.read_text(path) for path in wanted if path.exists()}
    for path, content in present.items():
        if content.strip() and workflow.STAMP not in content:
            message = f"{shown(path)} was not written by pinmatrix, and would be replaced"
            raise PinmatrixError(message, hint="move that file")
    if not (path := project.root / workflow.REQUIREMENTS).exists():
        requirement, reachable = workflow.own_requirement(project)
        wanted[path] = f"# The pinmatrix that CI installs. Yours to edit.\n{requirement}\n"
        if not reachable:
            result.warnings.append(
                f"CI cannot reach {requirement}; put an address in {shown(path)}"
            )
    for path, content in wanted.items():
        result.files[shown(path)] = "unchanged"
        if present.get(path) != content:
            files.write(files.within(workflow.repository(project), path), content)
            result.files[shown(path)] = "written"
