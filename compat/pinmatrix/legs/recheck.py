"""Runs each cell that changed once more, in a fresh process, to tell a flaky one."""

from collections.abc import Sequence
from dataclasses import replace
from glob import escape

from pinmatrix.formats.runs import RunResult, Selection
from pinmatrix.legs import merge
from pinmatrix.legs.scheduler import Scheduler
from pinmatrix.pins.records import Target
from pinmatrix_suite.judge.findings import Exit

# More changes than this are no accident, and running them again would double a long wait.
_MOST_CELLS = 200


def recheck(judged: RunResult, scheduler: Scheduler, targets: Sequence[Target]) -> None:
    """Marks the flaky cells in place. The result must then be judged again."""
    changed = [
        finding
        for finding in judged.findings
        if finding.exit_code == Exit.FAILED and finding.triage == "new" and finding.feature
    ]
    legs = {(leg.group, leg.hardware): leg for leg in judged.legs}
    logs = scheduler.logs / "again"
    for hardware in ("cpu", "cuda"):
        cells = {
            (finding.group, str(finding.feature))
            for finding in changed
            if finding.hardware == hardware
            and finding.feature in legs[str(finding.group), hardware].features
        }
        if not 0 < len(cells) <= _MOST_CELLS:
            continue
        logs.mkdir(exist_ok=True)
        names = {name if "*" not in name else escape(name) for _, name in cells}
        selection = Selection(hardware=hardware, features=tuple(sorted(names)))
        again = replace(
            scheduler,
            planner=replace(scheduler.planner, selection=selection),
            logs=logs,
            listener=lambda name, event: scheduler.listener(f"again {name}", event),
        )
        groups = {group for group, _ in cells}
        for leg in again.run([target for target in targets if target.name in groups]).legs:
            features = legs[leg.group, leg.hardware].features
            for name, cell in leg.features.items():
                if (leg.group, name) in cells:
                    features[name] = merge.observed_twice(features[name], cell)
