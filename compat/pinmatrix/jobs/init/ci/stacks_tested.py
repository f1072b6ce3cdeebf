"""Boils the sessions of a project's CI down to one candidate for each stack that it tests."""

import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from packaging.requirements import Requirement

from pinmatrix.base.config import Project, dig, normal
from pinmatrix.base.errors import PinmatrixError
from pinmatrix.jobs.init.candidates import Candidate, cap, name_of
from pinmatrix.jobs.init.ci import noxfiles, tox_files, workflows
from pinmatrix.jobs.init.ci.sessions import ALL, PytestCall, Session
from pinmatrix.jobs.init.pin_sources import TOOL, PinSource, Sources, homeless, is_library
from pinmatrix.jobs.init.stacks import listed_pins
from pinmatrix.jobs.init.testpaths import Tests
from pinmatrix_suite.protocol.uv_io import redacted

_RUNS_TESTS = re.compile(r"pytest(-.*)?|coverage|setuptools")
# Variables of installers and of the machine, and any that may hold a secret.
_NOT_CARRIED = re.compile(
    r"^(UV|PIP|POETRY|PDM|COVERAGE|GITHUB|CUDA|LD|TOX|NOX|PINMATRIX)_|^(PATH|HOME|CI|PYTHON_GIL)$"
    r"|(^|_)(TOKEN|SECRET|KEY|PASS(WORD|WD)?|PWD|AUTH|CREDENTIALS?|COLORS?|DEVICE)(_|$)",
    re.IGNORECASE,
)


def read_sessions(project: Project, unreadable: dict[str, str]) -> list[Session]:
    """All that run pytest. A file that cannot be read is added to `unreadable`."""
    readers: dict[str, Callable[[], Iterator[Session]]] = {
        "tox's settings": partial(tox_files.read, project),
        "noxfile.py": partial(noxfiles.read, project),
    }
    for file in workflows.paths(project.root):
        readers[file.name] = partial(workflows.read, project.root, file)
    sessions: list[Session] = []
    for name, read in readers.items():
        try:
            sessions += read()
        except PinmatrixError as error:
            unreadable[name] = str(error)
        except RecursionError:
            unreadable[name] = "it is nested too deeply"
    # An environment of tox or nox that names no Python gets those of the workflows that start it.
    pythons = sorted({each.python for each in sessions if each.starts_tox_or_nox} - {""})
    found = []
    for each in sessions:
        if each.calls and pythons and not each.python:
            found += [replace(each, python=python) for python in pythons]
        elif each.calls:
            found.append(each)
    return found


@dataclass
class _Tested:
    """A session, with what it names looked up in the project."""

    session: Session
    stack: list[PinSource]
    add_ons: list[PinSource]
    stack_pins: list[str]
    other_pins: list[str]
    tests: list[str]

    @property
    def key(self) -> tuple[frozenset[object], bool]:
        return frozenset([*self.stack, *self.stack_pins]), self.session.lowest

    @property
    def installs(self) -> set[object]:
        return {*self.stack, *self.add_ons, *self.stack_pins, *self.other_pins}


def candidates(
    sessions: list[Session], sources: Sources, stacks: list[PinSource], tests: Tests
) -> list[Candidate]:
    """The one that runs the most tests comes first. `stacks` are the sources that make a stack."""
    tested = [_looked_up(each, sessions, sources, stacks, tests) for each in sessions]
    tested = [each for each in tested if each.tests]
    if not tested:
        return []

    def breadth(each: _Tested) -> int:
        return len(tests.files(each.tests))

    def size(each: _Tested) -> int:
        return sum(len(part.pins) for part in each.add_ons) + len(each.other_pins)

    tested.sort(key=lambda each: (-breadth(each), not each.key[0], -size(each)))
    pinned = {each.key for each in tested if each.key[0]}
    matrix_jobs = {each.session.job for each in tested if each.key[0]}
    by_stack: dict[object, list[_Tested]] = {}
    for each in tested:
        # Beside a matrix, a session that pins nothing counts only as that matrix's latest release.
        is_latest = each.session.job in matrix_jobs and not each.session.is_unreleased
        is_aside = len(pinned) > 1 and not (is_latest or each.session.lowest)
        is_aside |= 2 * breadth(each) < breadth(tested[0])
        if each.key[0] or not is_aside or each.key in by_stack:
            by_stack.setdefault(each.key, []).append(each)
    return [_candidate(alike, tested, tests) for alike in by_stack.values()]


def _looked_up(
    session: Session, every: list[Session], sources: Sources, stacks: list[PinSource], tests: Tests
) -> _Tested:
    parts = _parts(session, sources)
    paths = [path for call in session.calls for path in _paths(call, tests)]
    tested = _Tested(session, [], [], [], [], tests.fewest(paths))
    for part in parts:
        is_stack = any(part is each or part.extends(each) for each in stacks)
        (tested.stack if is_stack else tested.add_ons).append(part)
    for name, texts in session.pins.items():
        if TOOL.fullmatch(name) or name == normal(sources.tree.name) or texts == ["pytest"]:
            continue
        varies = any(other.pins.get(name) != texts for other in every if other.job == session.job)
        is_held = any(cap(Requirement(text)) for text in texts) and not _RUNS_TESTS.fullmatch(name)
        has_rival = any(other.pins.get(name, texts) != texts for other in every)
        is_stack = is_held and (varies or has_rival or is_library(name) or name == "numpy")
        (tested.stack_pins if is_stack else tested.other_pins).extend(texts)
    return tested


def _parts(session: Session, sources: Sources) -> list[PinSource]:
    """`uv sync` asks for `dev` whether or not there is one, so a missing group is no error."""
    declared = list(map(normal, dig(sources.project.document, "dependency-groups", dict)))
    groups = session.dependency_groups
    if ALL in groups:
        groups = [*declared, *sources.poetry_groups]
    known = sources.tree.extras
    extras = list(known or ()) if ALL in session.extras else session.extras
    found = []
    for name in groups:
        if name not in session.without_groups:
            found.append(sources.poetry_groups.get(name))
            found.append(sources.get("dependency-groups", name) if name in declared else None)
    found += [sources.get("extras", name) for name in extras]
    found += [sources.get("requirements", path) for path in session.requirements]
    return [each for each in dict.fromkeys(found) if each and each is not sources.own]


def _paths(call: PytestCall, tests: Tests) -> list[str]:
    if call.paths and not call.has_unknown_paths:
        return call.paths
    return [*call.paths, *(tests.usual() if call.folder == "." else [call.folder])]


def _candidate(alike: list[_Tested], every: list[_Tested], tests: Tests) -> Candidate:
    """`alike` are the sessions of one stack, the broadest first."""
    first, job = alike[0], alike[0].session.job
    same = [each for each in alike if each.installs == first.installs]
    paths = tests.fewest(path for each in same for path in each.tests)
    if any(call.has_unknown_paths for call in first.session.calls):
        # A folder that another job tests by itself needs what that job installs.
        others = [each for each in every if not each.installs <= first.installs]
        paths = tests.beside(paths, [path for each in others for path in each.tests])
    stack, add_ons = list(first.stack), list(first.add_ons)
    pins = list(map(Requirement, first.stack_pins))
    name = "-".join(filter(None, [*(each.name for each in stack), name_of(pins)]))
    held = ", ".join(filter(None, [*(each.label for each in stack), listed_pins(pins)]))
    if pins:
        stack.append(homeless(name, job, first.stack_pins))
    if first.other_pins:
        add_ons.append(homeless("tests", f"what {job} installs", first.other_pins))
    of_job = [each.session for each in same if each.session.job == job]
    calls = [call for each in of_job for call in each.calls if tests.files(_paths(call, tests))]
    pythons = {each.session.python for each in alike} - {""}
    why = f"tests {held or 'the project'}"
    candidate = Candidate(name, job, why, tuple(stack), tuple(add_ons), tuple(paths), _env(calls))
    if first.session.lowest:
        name = f"{name}-lowest".lstrip("-")
        candidate = replace(candidate, name=name, lowest=True, why=f"{why} at the lowest versions")
    return replace(candidate, ci_pythons=tuple(sorted(pythons)))


def _env(calls: list[PytestCall]) -> dict[str, str]:
    """What every call of pytest is given alike."""
    env = {}
    for name, value in calls[0].env.items():
        is_literal = value and "$" not in value and redacted(value) == value
        is_shared = all(call.env.get(name) == value for call in calls)
        if is_literal and is_shared and name.isidentifier() and not _NOT_CARRIED.search(name):
            env[name] = value
    words = []
    for option in calls[0].exclusions:
        if all(option in call.exclusions for call in calls):
            words += ["-m", option[3:]] if option.startswith("-m=") else [option]
    if words:
        env["PYTEST_ADDOPTS"] = f"{env.get('PYTEST_ADDOPTS', '')} {shlex.join(words)}".strip()
    return env
