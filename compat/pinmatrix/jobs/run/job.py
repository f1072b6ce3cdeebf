"""Runs the legs of some groups, and judges them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from pinmatrix.base import files
from pinmatrix.base.errors import PinmatrixError, command
from pinmatrix.formats import result_files
from pinmatrix.formats.runs import RunResult, Selection
from pinmatrix.hosts import bundle
from pinmatrix.jobs.context import Context
from pinmatrix.jobs.run.expectations import Expectations
from pinmatrix.jobs.run.reuse import Reuse
from pinmatrix.legs.recheck import recheck
from pinmatrix.pins.records import Target
from pinmatrix_suite.judge.findings import Exit
from pinmatrix_suite.protocol.cells import Leg
from pinmatrix_suite.protocol.commit import commit_of


def run(
    context: Context,
    targets: Sequence[Target],
    selection: Selection,
    *,
    workers: int | None,
    require_accepted: bool,
    reuse: bool,
    output: Path | None,
) -> RunResult:
    project, last_run = context.project, result_files.last_run(context.project)
    names = tuple(target.name for target in targets)
    if targets[0].python and "pytest" not in targets[0].packages:
        hint = "install pytest there; --python itself installs nothing"
        raise PinmatrixError(f"{targets[0].python} has no pytest", hint=hint, code=Exit.NO_EVIDENCE)
    if selection.groups:
        others = tuple(name for name in project.settings.groups if name not in names)
        selection = structs.replace(selection, left_out=others)
    # Not every group has a CUDA leg, but every one must be tested somehow.
    if selection.groups or selection.hardware != "cuda":
        selection = structs.replace(selection, groups=names)
    planner, expectations = context.planner(selection), context.expectations(targets)
    if require_accepted:
        file = (output or last_run).name
        how = f"fetch this run's {file}, run `{command('accept', file)}`, and commit constraints/"
        expectations = replace(expectations, how_to_accept=how)
    planner.check_patterns(expectations.known, names)
    scheduler = context.scheduler(planner, workers)
    # A run that is cut short must not leave an older one for `accept` to take.
    last_run.unlink(missing_ok=True)
    commit, dirty = commit_of(project.root)
    earlier = Reuse(scheduler, targets, output)
    kept = {target.name: earlier.find(target) if reuse else [] for target in targets}
    result = scheduler.run([target for target in targets if not kept[target.name]])
    for target in targets:
        result.legs += kept[target.name]
        result.legs += _vanished(target, result, expectations)
    result.legs.sort(key=lambda leg: (names.index(leg.group), leg.hardware))
    result.commit, result.dirty = commit, dirty
    for leg in result.legs:
        leg.commit, leg.dirty = commit, dirty
    recheck(expectations.judged(result), scheduler, targets)
    result = expectations.judged(result)
    earlier.keep(result)
    for path in filter(None, (last_run, output)):
        files.write_json(path, result)
    return result


def _vanished(target: Target, result: RunResult, expectations: Expectations) -> list[Leg]:
    """Empty legs, where verdicts are accepted and no check is left to plan a leg from."""
    own = {leg.hardware: leg for leg in result.legs if leg.group == target.name}
    if not target.lock or any(leg.status == "incomplete" for leg in own.values()):
        return []
    legs = []
    for hardware in expectations.hardware(target.name, result.selection.features) - set(own):
        if result.selection.hardware in (None, hardware):
            leg = Leg(group=target.name, hardware=hardware, environment={}, features={})
            legs.append(replace(leg, lock=target.lock.digest, suite=bundle.digest()))
    return legs
