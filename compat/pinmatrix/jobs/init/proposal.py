"""The configuration that a repository's own files imply. It names places, and never a pin."""

import re
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from pinmatrix.base import files
from pinmatrix.base.config import Project, dig, normal
from pinmatrix.formats.listings import InitResult, LeftOut, ProposedGroup
from pinmatrix.jobs.init import own_tests, pin_sources
from pinmatrix.jobs.init.pin_sources import PinSource
from pinmatrix.jobs.init.stacks import Stacks
from pinmatrix.pins import groups, lockfile
from pinmatrix.pins.tool_uv import ToolUv
from pinmatrix.pins.tree import Tree


def propose(project: Project) -> InitResult:
    tree = Tree(project.root, project.document)
    own, found, unreadable = pin_sources.read(project)
    stacks = Stacks(own, found, ToolUv(tree).conflicts())
    tests = list(project.settings.tests) if has_own_table(project) else own_tests.paths(project)
    proposal = InitResult(tests=tests, markers=own_tests.gpu_markers(project.root, tests))
    add_ons = own_tests.add_ons(list(stacks.left_out)) if tests else []
    proposal.left_out = [LeftOut(label, f"unreadable: {why}") for label, why in unreadable.items()]
    proposal.left_out += [
        LeftOut(each.label, why) for each, why in stacks.left_out.items() if each not in add_ons
    ]
    proposal.notes += [f"The tests also get {each.label}." for each in add_ons]
    if python := _python(tree):
        proposal.notes.append(f"Python {python} is from .python-version.")
    for stack, why in stacks.chosen.items():
        if _is_configured(project, stack):
            continue
        settings = _settings(project, stack, own, add_ons)
        if python:
            settings["python"] = python
        name = _free_name(project, stack.name, proposal)
        proposal.groups.append(ProposedGroup(name, stack.label, why, settings))
        if len(stacks.chosen) == 1 and _has_only_minimums([*stack.libraries, *own.libraries]):
            lowest = {key: value for key, value in settings.items() if key != "uv-lock"}
            lowest["resolution"] = "lowest"
            why = "the same, at the lowest versions that the ranges allow"
            name = _free_name(project, "lowest", proposal)
            proposal.groups.append(ProposedGroup(name, stack.label, why, lowest))
    if any("uv-lock" in each.settings for each in proposal.groups):
        proposal.notes.append("`uv-lock = true` takes the versions from uv.lock.")
    if stacks.chosen and not tests and not any(each.libraries for each in (own, *stacks.chosen)):
        proposal.notes.append("No library here has built-in checks: name your own in `tests`.")
    return proposal


def has_own_table(project: Project) -> bool:
    """A sub-table alone, such as [tool.pinmatrix.parity], leaves the table itself to be written."""
    if "pinmatrix" not in dig(project.document, "tool", dict):
        return False
    header = re.compile(r"^\s*\[\s*tool\.pinmatrix\s*\]", re.MULTILINE)
    return bool(header.search(files.read_text(project.file)))


def _settings(
    project: Project, stack: PinSource, own: PinSource, add_ons: list[PinSource]
) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for part in [stack, *(each for each in add_ons if not each.disputes(stack))]:
        settings.setdefault(part.key, []).extend(filter(None, [part.entry]))
    if stack.disputes(own):
        settings["project-dependencies"] = False
    elif (project.root / "uv.lock").is_file() and "requirements" not in settings:
        settings["uv-lock"] = True
    return settings


def _is_configured(project: Project, stack: PinSource) -> bool:
    for name, settings in project.settings.groups.items():
        named, extras = groups.selection(project, name, settings)
        used = {"dependency-groups": named, "extras": extras, "requirements": settings.requirements}
        entries = used[stack.key]
        if entries is not None and normal(stack.entry) in ["", *map(normal, entries)]:
            return True
    return False


def _has_only_minimums(libraries: list[Requirement]) -> bool:
    operators = {each.operator for pin in libraries for each in pin.specifier}
    return bool(operators & {">", ">=", "~="}) and not operators & {"==", "==="}


def _python(tree: Tree) -> str | None:
    file = tree.folder / ".python-version"
    text = files.read_text(file) if file.is_file() else ""
    stated = re.search(r"^3\.(\d+)", text, re.MULTILINE)
    return stated[0] if stated and int(stated[1]) in groups.pythons(tree) else None


def _free_name(project: Project, name: str, proposal: InitResult) -> str:
    """One that no other group has, and whose lock would replace no file of the project's."""
    taken = set(map(normal, [*project.settings.groups, *project.tables.values()]))
    taken |= {each.name for each in proposal.groups}
    name = stem = re.sub(r"[^a-z0-9]+", "-", name).strip("-") or "default"
    number = 1
    while _is_foreign(lockfile.path(project, name)) or name in taken:
        number += 1
        name = f"{stem}-{number}"
    return name


def _is_foreign(file: Path) -> bool:
    return file.exists() and not lockfile.is_lock(files.read_text(file), file.name)
