"""Says why a pin does not load."""

import os
from dataclasses import asdict
from functools import partial

from pinmatrix.base.errors import PinmatrixError
from pinmatrix.formats.listings import DoctorResult, LoadProblem
from pinmatrix.hosts import tasks
from pinmatrix.jobs.context import Context
from pinmatrix.pins.records import Target
from pinmatrix_suite.judge.findings import Exit


def doctor(
    context: Context, group: str | None, python: str | os.PathLike[str] | None
) -> DoctorResult:
    if group and python:
        raise PinmatrixError("name a group or --python, not both")
    host = context.cpu_host()
    if group:
        target = Target.locked(context.lock(group))
    else:
        (target,) = context.targets(python=python or "python")
    arguments = {"timeout": context.timeout, "pins": asdict(target.pins(context.project))}
    task = tasks.Task(target, "pinmatrix_suite.tasks.doctor", arguments)
    events = tasks.run(task, context.project.root, host, partial(context.listener, target.name))
    found = next(event for event in events if event["event"] == "examined")
    result = DoctorResult(
        name=target.python or target.name,
        environment=found["environment"],
        loaded=found["loaded"],
        problems=[LoadProblem(**problem) for problem in found["problems"]],
        warnings=found["warnings"],
    )
    if result.problems or not (result.loaded or result.warnings):
        result.exit_code = int(Exit.NO_EVIDENCE)
    return result
