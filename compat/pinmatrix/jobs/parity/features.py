"""The configured models, as features of the matrix: one for each model and provider."""

from pinmatrix.base.config import Project
from pinmatrix.jobs.parity import cases, parity_settings
from pinmatrix.jobs.parity.cases import Case
from pinmatrix.jobs.parity.parity_settings import Model, short
from pinmatrix.legs.plan import Extra
from pinmatrix.pins.records import Target
from pinmatrix_suite.protocol import catalogue
from pinmatrix_suite.protocol.events import Check, Need

_FILE = "tasks/parity/test_models.py"
_TITLE = "Give the same outputs as the unoptimised CPU provider."


def has_runtime(target: Target) -> bool:
    return "onnxruntime" in catalogue.libraries(target.packages)


def applies(model: Model, project: Project, target: Target) -> bool:
    """An existing interpreter is no group, so every model applies to it."""
    named = project.group_names(model.groups) if model.groups else [target.name]
    return has_runtime(target) and (target.name in named or target.python is not None)


def extra_checks(project: Project, target: Target) -> Extra:
    """The checks' test file finds the data in `config.stash[observer.EXTRAS][its path]`."""
    cells = _cells(project, target)
    checks = [
        Check(f"suite:{_FILE}:{cell}", cell, "suite", _FILE, title=_TITLE, need=need)
        for cell, case in cells.items()
        for need in [Need() if case.hardware == "cuda" else None]
    ]
    data = [
        {"id": cell, "hardware": case.hardware, "case": case.request()}
        for cell, case in cells.items()
    ]
    return Extra(checks, data, tuple(file for case in cells.values() for file in case.files()))


def _cells(project: Project, target: Target) -> dict[str, Case]:
    parity = parity_settings.read(project)
    wanted = {
        f"parity.{name}.{short(provider)}": cases.of(project.root, parity, name, model, provider)
        for name, model in parity.models.items()
        if applies(model, project, target)
        for provider in model.providers
    }
    has_cuda = catalogue.has_cuda_build("onnxruntime", target.packages)
    return {cell: case for cell, case in wanted.items() if has_cuda or case.hardware == "cpu"}
