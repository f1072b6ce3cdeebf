"""The configuration that a repository's own files imply. It names places, and never a pin."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from pinmatrix.base import files
from pinmatrix.base.config import Project, dig, normal
from pinmatrix.formats.listings import InitResult, LeftOut, ProposedGroup
from pinmatrix.jobs.init import pin_sources
from pinmatrix.jobs.init.pin_sources import PinSource
from pinmatrix.jobs.init.stacks import Stacks
from pinmatrix.pins import groups, lockfile
from pinmatrix.pins.tool_uv import ToolUv
from pinmatrix.pins.tree import Tree
from pinmatrix_suite.protocol.catalogue import source_of

_GPU_MARKER = re.compile(rb"\bmark\.((?:requires?_|needs_)?(?:multi_?)?gpus?)\b")
_FOR_TESTS = re.compile(r"(dev-|ci-)?test(s|ing)?(-dev)?")


def propose(project: Project) -> InitResult:
    tree = Tree(project.root, project.document)
    own, found, unreadable = pin_sources.read(project)
    stacks = Stacks(own, found, ToolUv(tree).conflicts())
    tests = list(project.settings.tests) if has_own_table(project) else _test_paths(project)
    proposal = InitResult(tests=tests, markers=_gpu_markers(project.root, tests))
    add_ons = _add_ons(list(stacks.left_out)) if tests else []
    proposal.left_out = [LeftOut(label, f"unreadable: {why}") for label, why in unreadable.items()]
    unused = {each: why for each, why in stacks.left_out.items() if each not in add_ons}
    proposal.left_out += [LeftOut(each.label, why) for each, why in unused.items()]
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
    header = re.compile(r"^\s*\[\s*tool\.pinmatrix\s*\]", re.MULTILINE)
    return project.is_configured and bool(header.search(files.read_text(project.file)))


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


def _test_paths(project: Project) -> list[str]:
    """The first of the usual places that has test files."""
    pytest = dig(project.document, "tool.pytest", dict)
    configured = dig(pytest, "testpaths", list) or dig(pytest, "ini_options.testpaths", list)
    for entries in (["tests/compat"], configured, ["tests"], ["test"]):
        if found := [each for each in map(str, entries) if _test_files(project.root / each)]:
            return found
    return []


def _gpu_markers(root: Path, folders: list[str]) -> dict[str, int]:
    """Each with the number of GPUs that its name implies."""
    names: set[str] = set()
    for file in (file for folder in folders for file in _test_files(root / folder)):
        with suppress(OSError, ValueError):  # A proposal can do without one file's markers.
            names.update(name.decode() for name in _GPU_MARKER.findall(source_of(file)))
    return {name: 2 if "multi" in name else 1 for name in sorted(names)}


def _add_ons(sources: list[PinSource]) -> list[PinSource]:
    """Where the tests' own dependencies are, and a requirements.txt that all stacks share."""
    named = [each for each in sources if _FOR_TESTS.fullmatch(each.name)]
    tooling = [each for each in sources if each.is_tooling]
    with_pytest = [each for each in tooling if any(p.name.startswith("pytest") for p in each.pins)]
    files = [each for each in sources if each.entry == "requirements.txt"]
    return [each for each in files if not each.libraries] + (named or with_pytest)[:1]


def _test_files(folder: Path) -> list[Path]:
    found = [*folder.glob("**/test_*.py"), *folder.glob("**/*_test.py")]
    return list(filter(Path.is_file, found))
