"""Runs models in a group's environment, on the host of that group's leg."""

import math
import os
import re
from contextlib import closing
from typing import Any

import msgspec

from pinmatrix.base.errors import PinmatrixError, nearest
from pinmatrix.formats.parity_results import CaseResult, ParityResult, Status
from pinmatrix.formats.runs import now
from pinmatrix.hosts import tasks
from pinmatrix.hosts.local import Host
from pinmatrix.hosts.routing import Fleet
from pinmatrix.jobs.context import Context
from pinmatrix.jobs.parity import cases, parity_settings
from pinmatrix.jobs.parity.cases import Case
from pinmatrix.pins.records import Target
from pinmatrix_suite.judge.findings import Finding, exit_code
from pinmatrix_suite.judge.rules import Expected, judge
from pinmatrix_suite.protocol.cells import Cell, Leg
from pinmatrix_suite.protocol.commit import commit_of
from pinmatrix_suite.protocol.events import MACHINE_LACKS, Hardware, Need, Problem, Verdict

# Any other status is no verdict.
_VERDICTS: dict[Status, Verdict] = {
    "OK": "supported",
    "GAP_CLOSED": "supported",
    "PROVIDER_GAP": "unsupported",
    "FAIL": "broken",
    "ERROR": "broken",
}


def target_of(context: Context, group: str | None, python: str | os.PathLike[str] | None) -> Target:
    fit = list(filter(cases.has_runtime, context.targets([group] if group else [], python)))
    if not fit:
        raise PinmatrixError(f"{python or group or 'every group'} lacks onnxruntime")
    if len(fit) > 1:
        hint = nearest("", (target.name for target in fit))
        raise PinmatrixError("several groups have onnxruntime: name one with --group", hint=hint)
    return fit[0]


def cases_of(
    context: Context, target: Target, models: list[str], provider: str, overrides: dict[str, Any]
) -> list[Case]:
    """With no `models`, the configured ones. `overrides` are settings of each, unless None."""
    if not re.fullmatch(r"\w+", provider):
        message = f"`{provider}` is not one provider's name, such as {parity_settings.CUDA}"
        raise PinmatrixError(message)
    given = {key: value for key, value in overrides.items() if value is not None}
    dims = given.pop("dims")
    for key in ("atol", "rtol"):
        if not 0 <= given.get(key, 0) < math.inf:
            raise PinmatrixError(f"`{key}` must be a number from 0 up, not {given[key]}")
    project = context.project
    settings = parity_settings.read(project)
    configured = [n for n, m in settings.models.items() if cases.applies(m, project, target)]
    if not (words := models or configured):
        hint = "name an .onnx file, or add [tool.pinmatrix.parity.models.NAME]"
        raise PinmatrixError(f"there is no model to check on {target.name}", hint=hint)
    found = []
    for name, model in cases.chosen(project.root, context.folder, settings, words):
        model = msgspec.structs.replace(model, dims=model.dims | dims, **given)
        found.append(cases.of(project.root, settings, name, model, provider))
    return found


def parity(
    context: Context, target: Target, wanted: list[Case], measure_tf32: bool, allow_missing: bool
) -> ParityResult:
    """The cases share one provider."""
    host, hardware, why_no_gpu = _route(context.fleet, target, wanted[0].hardware)
    arguments = {
        "cases": [case.request() | {"measure_tf32": measure_tf32} for case in wanted],
        "hardware": hardware,
        "timeout": context.timeout,
    }
    files = tuple(file for case in wanted for file in case.files())
    task = tasks.Task(target, "pinmatrix_suite.tasks.parity", arguments, files)
    about = {"created": now(), "group": target.name, "hardware": hardware, "host": host.name}
    empty: dict[str, Any] = {"environment": {}, "problem": None, "exit_code": 0, "cases": []}
    result = msgspec.convert(about | empty, ParityResult)
    result.commit, result.dirty = commit_of(context.project.root)
    events = tasks.stream(task, context.project.root, host)
    with context.fleet.first_free([host], hardware), closing(events):
        for event in events:
            context.listener(target.name, event)
            if event["event"] == "case":
                result.cases.append(_result(wanted[len(result.cases)], event["facts"], why_no_gpu))
            elif event["event"] == "environment":
                result.environment = event["facts"]
            elif event["event"] == "problem":
                result.problem = msgspec.convert(event, Problem)
    if len(result.cases) < len(wanted) and not result.problem:
        result.problem = Problem("host", "the task ended before its last model")
    result.exit_code = exit_code(findings(result, allow_missing=allow_missing))
    return result


def _route(fleet: Fleet, target: Target, wanted: Hardware) -> tuple[Host, Hardware, str]:
    """With no GPU, the CPU leg still finds bad fixtures, and gets the runtime's answer."""
    route = fleet.route(target, wanted, [Need()] if wanted == "cuda" else [])
    if route.hosts:
        return route.hosts[0], wanted, ""
    return fleet.route(target, "cpu").hosts[0], "cpu", route.reason


def _result(case: Case, facts: dict[str, Any], why_no_gpu: str) -> CaseResult:
    known = {"model": case.path, "name": case.name, "provider": case.provider}
    found = msgspec.convert(known | facts, CaseResult)
    if why_no_gpu and found.status == "PROVIDER_UNBOUND":
        found.detail = f"{why_no_gpu}, and {found.detail}"
    return found


def findings(result: ParityResult, *, allow_missing: bool) -> list[Finding]:
    """Each model is a cell, and must get a verdict unless its provider may be missing."""
    leg = Leg(group=result.group, hardware=result.hardware, environment={}, features={})
    leg.problems += filter(None, [result.problem])
    for number, case in enumerate(result.cases):
        cell = Cell(_VERDICTS.get(case.status, "not-run"), case.detail, origin="project")
        if case.status == "MISSING_PROVIDER" and allow_missing:
            cell.cause = MACHINE_LACKS
        elif case.status == "BAD_FIXTURE":
            leg.problems.append(Problem("usage", case.detail))
        leg.features[f"{case.model}::{number}"] = cell
    at_least = 0 if result.cases else 1
    return judge([(Expected(must_run=["*"]), leg)], at_least=at_least)
