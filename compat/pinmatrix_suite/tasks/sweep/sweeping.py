"""Sweeps one library, in a process that was started for it."""

import warnings
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from pinmatrix_suite import wording
from pinmatrix_suite.libraries import check_packages, loading, registry
from pinmatrix_suite.library import Library
from pinmatrix_suite.protocol.events import Emit, Problem, event_of
from pinmatrix_suite.protocol.job import Pins
from pinmatrix_suite.tasks.sweep import observe, plan


def sweep(request: dict[str, Any], parent: Connection) -> None:
    emit, folder = parent.send, request["folder"]
    library = _library(folder, request["pins"], emit)
    if not (library and registry.moves(library, *request["packages"])):
        return
    if problem := loading.load_one(library, "cpu", emit):
        emit(event_of(problem))
        return
    warnings.simplefilter("ignore")
    names: dict[str, Any] = {}
    try:
        planned = plan.read(library)
        exec(planned.imports, names)
    except (Exception, SystemExit) as error:
        emit(_unusable(folder, wording.one_line(error)))
        return
    emit({"event": "stage", "text": f"making {len(planned.calls):,} calls"})

    def observer(text: str) -> observe.Observation:
        return observe.observe(text, names, planned.describe)

    texts = [call.text for call in planned.calls]
    seen = observe.observe_all(texts, observer, request["timeout"], emit)
    # It would be the same error on both sides, and so pass for a call that has not changed.
    if mistake := next((each["mistake"] for each in seen if "mistake" in each), None):
        emit(_unusable(folder, mistake))
        return
    calls = [vars(call) | each for call, each in zip(planned.calls, seen, strict=True)]
    about = {"library": library.name, "imports": planned.imports}
    emit({"event": "sweep", "calls": calls, "other_names": planned.other_names, **about})


def _library(folder: str, pins: dict[str, Any], emit: Emit) -> Library | None:
    """None for a check package that this environment lacks, or that has no sweep."""
    for library in registry.built_in():
        if library.folder == folder:
            return library
    own = Pins(**{**pins, "check_packages": [folder]})
    packages, problems = check_packages.find(own, Path.cwd())
    for problem in problems.values():
        emit(event_of(problem))
    if not (packages and registry.has_module(folder, "sweep")):
        return None
    if not packages[0].library:
        emit(_unusable(folder, "no library.py beside it says which library it sweeps"))
    return packages[0].library


def _unusable(folder: str, why: str) -> dict[str, Any]:
    text = f"{folder.replace('.', '/')}/sweep.py cannot be used: {why}"
    return event_of(Problem("load", text, "see the manual's page on libraries"))
