"""What a user should hear about the way in which their tests are run."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pinmatrix.base.config import Project
from pinmatrix.formats.runs import RunResult
from pinmatrix.pins.records import Target
from pinmatrix_suite.protocol.job import NOT_FROM_THE_SHELL

# pytest sets these itself, for the test that started us.
_FROM_PYTEST = re.compile(r"PYTEST_(CURRENT_TEST|VERSION|XDIST_(WORKER\w*|TESTRUNUID))")
# The system's own words for a port or a file that another process holds.
_TAKEN = re.compile(r"address already in use|EADDRINUSE|database is locked", re.IGNORECASE)
_IN_TURN = "legs run side by side: if the tests share a port or a file, pass `--jobs 1`"


def dropped_variables(project: Project, targets: Sequence[Target]) -> Iterator[str]:
    """A notice for the variables of this shell that plain pytest would obey, and the tests miss."""
    names = set()
    for target in (each for each in targets if project.tests(each.group)):
        dropped = (*NOT_FROM_THE_SHELL, "PYTHONPATH") if target.lock else NOT_FROM_THE_SHELL
        own = project.inherited(project.group(target.group)).env
        for name, value in os.environ.items():
            if value and name.startswith(dropped) and name not in own:
                names.add(name)
    if shown := ", ".join(sorted(name for name in names if not _FROM_PYTEST.fullmatch(name))):
        yield f"note: the tests do not get this shell's {shown}; set `env` in [tool.pinmatrix]"


def hint_at_jobs(result: RunResult) -> None:
    """For a project's failures that may come from two legs running at once."""
    ran = {(leg.group, leg.hardware): leg for leg in result.legs if leg.host and not leg.reused}
    for number, found in enumerate(result.findings if len(ran) > 1 else []):
        leg = ran.get((found.group or "", found.hardware or "cpu"))
        cell = leg.features.get(found.feature or "") if leg else None
        is_suspect = (
            cell and cell.origin == "project" and (cell.flaky or _TAKEN.search(cell.detail))
        )
        if is_suspect and found.exit_code and not found.hint:
            result.findings[number] = replace(found, hint=_IN_TURN)
