"""Says why a library does not load."""

import os
from functools import partial

from pinmatrix.base.errors import PinmatrixError
from pinmatrix.formats.listings import DoctorResult, LoadProblem
from pinmatrix.hosts import tasks
from pinmatrix.jobs.context import Context
from pinmatrix.pins.records import Target
from pinmatrix_suite.judge.findings import Exit
from pinmatrix_suite.protocol import catalogue, pairs

_BUNDLED_FFMPEG = (
    "FFmpeg comes from PyAV's wheel, which pinmatrix puts on the library path; "
    "started any other way, torchcodec finds no FFmpeg here"
)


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
    task = tasks.Task(target, "pinmatrix_suite.tasks.doctor", {"timeout": context.timeout})
    result = DoctorResult(name=target.python or target.name, environment={}, problems=[])
    facts = result.environment
    for event in tasks.run(
        task, context.project.root, host, partial(context.listener, target.name)
    ):
        if event["event"] == "environment":
            facts.update(event["facts"])
        elif event["event"] == "unusable":
            result.problems.append(LoadProblem(library=event["library"], **event["problem"]))
    libraries = catalogue.libraries(facts["packages"])
    lost = {name for each in result.problems for name in catalogue.with_dependents(each.library)}
    result.loaded = [name for name in libraries if name not in lost]
    if result.problems or not libraries:
        result.exit_code = int(Exit.NO_EVIDENCE)
    else:
        result.warnings += pairs.mismatches(facts["packages"])
    if (facts.get("ffmpeg") or {}).get("source") == "av" and not facts["system_ffmpeg"]:
        result.warnings.append(_BUNDLED_FFMPEG)
    return result
