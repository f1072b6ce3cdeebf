"""Resolves a group's own pins, with none of ours, as pip or `uv lock` would."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from msgspec import structs
from packaging.requirements import Requirement

from pinmatrix.base.errors import PinmatrixError
from pinmatrix.pins import additions, entries, release_files
from pinmatrix.pins.compiler import Compiler, NoSolutionError
from pinmatrix.pins.entries import Entry, versions
from pinmatrix.pins.flatten import spelt_out
from pinmatrix.pins.requirements import package_of
from pinmatrix_suite.protocol.uv_io import exactly


@dataclass(frozen=True)
class Own:
    """The entries, and the compiler and pins that give them."""

    compiler: Compiler
    pins: Sequence[str]
    entries: list[Entry]


def solve(compiler: Compiler, more: Sequence[str]) -> Own:
    """`more` are constraints."""
    group = compiler.group
    limits = [*more, *(additions.LIMITS if group.uv_resolution else ())]
    if group.lowest:
        limits += _lowest(compiler, more)
    compiler = _constrained(compiler, limits)
    compiler = replace(compiler, resolution=group.uv_resolution or "highest")
    own = _with_indirect_sources(compiler, [*group.pins, *group.unnamed])
    return _with_wheels(own) if group.prefers_binary else own


def _constrained(compiler: Compiler, limits: Sequence[str]) -> Compiler:
    return replace(compiler, constraints=(*compiler.constraints, *limits))


def _with_indirect_sources(compiler: Compiler, pins: list[str]) -> Own:
    """`uv lock` also applies a source to a constraint or an override. `uv pip compile` does not.

    Each such package that the group turns out to need is asked of its index by name.
    """
    waiting = set(compiler.group.indirect_sources)
    needed = [Requirement(name) for name in compiler.group.direct if name in waiting]
    while True:
        for name in sorted({pin.name for pin in needed}):
            waiting.remove(name)
            compiler = _with_override_from_its_index(compiler, name)
        for pin in needed:
            if pin.name not in compiler.group.direct:
                pins = [*pins, f"{pin.name} ; {pin.marker}" if pin.marker else pin.name]
        try:
            found = compiler.solve(pins) if pins else []
        except NoSolutionError as error:
            needed = list(map(Requirement, sorted(waiting & error.blamed())))
            if not needed:
                raise
        else:
            needed = [each.requirement for each in found if each.name in waiting]
            if not needed:
                return Own(compiler, pins, found)


def _with_override_from_its_index(compiler: Compiler, name: str) -> Compiler:
    """An override unbinds its package from the index.

    So it is narrowed to the index's own version, and uv gets links to that version's files.
    """
    group = compiler.group
    overrides = group.uv_settings.get("override-dependencies", [])
    own = [each for each in overrides if package_of(each) == name]
    if not own:
        return compiler
    text = compiler.run(own, "--no-deps", bare=True)
    found = entries.parse(text, compiler.project.root)
    others = [each for each in overrides if each not in own]
    exact = map(exactly, versions(found))
    settings = {**group.uv_settings, "override-dependencies": [*others, *exact]}
    links = [*compiler.links, *release_files.addresses(compiler, found)]
    return replace(compiler, group=structs.replace(group, uv_settings=settings), links=links)


def _with_wheels(own: Own) -> Own:
    """pip's --prefer-binary: an older release with a wheel goes before one with none."""
    tried: set[str] = set()
    while True:
        tables = release_files.listed(own.compiler, own.entries)
        unbuilt = {entry.name for entry, table in tables.items() if not table.get("wheels")}
        if not unbuilt - tried:
            return own
        for name in sorted(unbuilt - tried):
            tried.add(name)
            options = (*own.compiler.options, f"--only-binary={name}")
            with suppress(NoSolutionError):
                compiler = replace(own.compiler, options=options)
                own = Own(compiler, own.pins, compiler.solve(own.pins))


def _lowest(compiler: Compiler, more: Sequence[str]) -> list[str]:
    """The lowest version of each pin that has a lower bound.

    The others stay out of it: uv would take them back to their very first release.
    """
    group = spelt_out(compiler.project, compiler.group)
    if group.asks_back_end:
        message = f"{group.name} asks for the lowest versions, but the project computes its ranges"
        hint = (
            "name a file that lists them in `requirements`, with `project-dependencies = false`"
            " and no `extras`; or list them under [project] in pyproject.toml"
        )
        raise PinmatrixError(message, hint=hint)
    parsed = [Requirement(pin) for pin in group.pins]
    bounded = {
        pin.name
        for pin in [*parsed, *map(Requirement, group.constraints)]
        if any(each.operator in (">", ">=", "~=", "==") for each in pin.specifier)
    }
    pins = [str(pin) for pin in [*parsed, Requirement("numpy")] if pin.name in bounded]
    compiler = replace(compiler, preferred=(), resolution="lowest-direct")
    # A release with no wheel for this Python seldom builds on it.
    binary, limits = set(bounded), [*additions.LIMITS]
    while True:
        options = [f"--only-binary={name}" for name in sorted(binary)]
        try:
            found = replace(compiler, options=options).solve(pins, constraints=[*more, *limits])
            return versions(each for each in found if each.name in bounded)
        except NoSolutionError as error:
            if binary & error.blamed():
                binary -= error.blamed()
            elif any(re.search(rf"{re.escape(each)}\b", error.said) for each in limits):
                limits = []  # Adding ours will say that pinmatrix needs a later release.
            else:
                raise
