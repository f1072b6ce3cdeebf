"""Runs each cell that changed once more, in a fresh process, to tell a flaky one."""

from collections.abc import Sequence
from dataclasses import replace
from glob import escape

from pinmatrix.formats.runs import Selection
from pinmatrix.legs import merge
from pinmatrix.legs.scheduler import Scheduler
from pinmatrix.pins.records import Target
from pinmatrix_suite.judge.findings import Exit, Finding
from pinmatrix_suite.protocol.cells import Leg

# More changes than this are no accident, and running them again would double a long wait.
_MOST_CELLS = 200


def recheck(
    legs: list[Leg], findings: list[Finding], scheduler: Scheduler, targets: Sequence[Target]
) -> None:
    """Marks the flaky cells in place. The legs must then be judged again."""
    features = {(leg.group, leg.hardware): leg.features for leg in legs}
    changed = [each for each in findings if each.exit_code == Exit.FAILED and each.triage == "new"]
    for hardware in ("cpu", "cuda"):
        cells = {(str(f.group), str(f.feature)) for f in changed if f.hardware == hardware}
        cells = {(group, name) for group, name in cells if name in features[group, hardware]}
        if not 0 < len(cells) <= _MOST_CELLS:
            continue
        names = {name if "*" not in name else escape(name) for _, name in cells}
        selection = Selection(hardware=hardware, features=tuple(sorted(names)))
        again = scheduler.apart("again", "again {}".format)
        again = replace(again, planner=replace(again.planner, selection=selection))
        groups = {group for group, _ in cells}
        for leg in again.run([target for target in targets if target.name in groups]).legs:
            first = features[leg.group, leg.hardware]
            for name, cell in leg.features.items():
                if (leg.group, name) in cells:
                    first[name] = merge.observed_twice(first[name], cell)
