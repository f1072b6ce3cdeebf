"""Runs the legs of some groups, and judges them."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from msgspec import structs

from pinmatrix.base import files
from pinmatrix.base.errors import PinmatrixError, command
from pinmatrix.formats import result_files
from pinmatrix.formats.runs import RunResult
from pinmatrix.hosts import bundle
from pinmatrix.jobs.context import Context
from pinmatrix.jobs.run.expectations import Expectations
from pinmatrix.jobs.run.reuse import Reuse
from pinmatrix.legs.scheduler import recheck
from pinmatrix.pins.records import Target
from pinmatrix_suite.judge.findings import Exit
from pinmatrix_suite.protocol.cells import Leg
from pinmatrix_suite.protocol.commit import commit_of


def run(
    context: Context,
    groups: Sequence[str],
    python: str | PathLike[str] | None,
    workers: int | None,
    require_accepted: bool,
    reuse: bool,
    output: Path | None,
) -> RunResult:
    project, targets = context.project, context.targets(groups, python)
    if python and "pytest" not in targets[0].packages:
        hint = "install pytest there; --python itself installs nothing"
        raise PinmatrixError(f"{python} has no pytest", hint=hint, code=Exit.NO_EVIDENCE)
    names = tuple(target.name for target in targets)
    # Not every group has a CUDA leg, but every one must be tested somehow.
    must_run = names if groups or context.selection.hardware != "cuda" else ()
    others = tuple(name for name in project.settings.groups if groups and name not in names)
    expectations, last_run = context.expectations(targets), result_files.last_run(project)
    if require_accepted:
        file = (output or last_run).name
        how = f"fetch this run's {file}, run `{command('accept', file)}`, and commit constraints/"
        expectations = replace(expectations, how_to_accept=how)
    scheduler = context.scheduler(workers)
    # A run that is cut short must not leave an older one for `accept` to take.
    last_run.unlink(missing_ok=True)
    tree = commit_of(project.root)
    earlier = Reuse(scheduler, targets, output)
    kept = {target.name: earlier.find(target) if reuse else [] for target in targets}
    result = scheduler.run([target for target in targets if not kept[target.name]])
    result.selection = structs.replace(result.selection, groups=must_run, left_out=others)
    for target in targets:
        result.legs += kept[target.name]
        result.legs += _vanished(target, result, expectations)
    result.legs.sort(key=lambda leg: (names.index(leg.group), leg.hardware))
    result.commit, result.dirty = tree
    for leg in result.legs:
        leg.commit, leg.dirty = tree
    recheck(result.legs, expectations.judged(result).findings, scheduler, targets)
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
    gone = expectations.hardware(target.name, result.selection.features) - set(own)
    empty = Leg(group=target.name, hardware="cpu", environment={}, features={})
    empty.lock, empty.suite = target.lock.digest, bundle.digest()
    chosen = result.selection.hardware
    return [replace(empty, hardware=each) for each in gone if chosen in (None, each)]
