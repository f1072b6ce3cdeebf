"""Reads a group's pins from where the project keeps them."""

import re
from dataclasses import asdict

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from pinmatrix.base import files
from pinmatrix.base.config import GroupSettings, Project, dig, normal
from pinmatrix.base.errors import PinmatrixError, nearest, shown
from pinmatrix.pins import layout
from pinmatrix.pins.flatten import PinSet
from pinmatrix.pins.records import Group
from pinmatrix.pins.requirements import RequirementsFiles, requirement
from pinmatrix.pins.tree import Tree, short_digest
from pinmatrix_suite.protocol.uv_io import redacted

_MINORS = range(10, 40)
# Parsing a megabyte of TOML for each group would make `lock --check` slow.
_UV_PACKAGE = re.compile(
    r'^name = "(.+)"\nversion = "(.+)"\nsource = \{ (?:registry|git|url|path) = "(.+?)/?"',
    re.MULTILINE,
)


def read(project: Project, name: str, settings: GroupSettings | None = None) -> Group:
    settings = project.inherited(settings or project.settings.groups[name])
    where = project.place(f"groups.{name}")
    groups, extras = selection(project, name, settings)
    _check_keys(settings, where)
    has_project = settings.project_dependencies
    if has_project is None:
        is_tested = bool(settings.tests or settings.install)
        has_project = is_tested or extras is not None or settings.uv_lock
    found = PinSet(project)
    found.uv.forget_sources(settings.no_sources_package)
    found.chosen |= {("group", normal(each)) for each in groups}
    found.chosen |= {("extra", normal(each)) for each in extras or ()}
    found.uv.check_conflicts(found.chosen, where)
    for group in groups:
        found.add_group(group, where)
    if has_project:
        found.add_tree(found.tree, [""], where)
    found.add_tree(found.tree, extras or (), where)
    listed = _read_files(found, settings.requirements, f"groups.{name}.requirements")
    locked = _in_uv_lock(project, where) if settings.uv_lock else {}
    sources = _index_sources(found, locked)
    used = sorted({source["index"] for each in sources.values() for source in each})
    indexes = tuple(map(found.uv.index, used))
    addresses = [*listed.uv_options, *found.uv.addresses(), *(each["url"] for each in indexes)]
    terms = [*found.terms, *found.uv.terms()]
    if addresses:
        # A digest: a lock names no index, and yet cu126 in place of cu128 is another build.
        terms.append(f"indexes {short_digest(([*map(redacted, addresses)], sources))}")
    flag = "--group" if has_project else "--only-group"
    export = (*(f"{flag}={each}" for each in groups), *(f"--extra={each}" for each in extras or ()))
    if settings.uv_lock:
        terms.append(f"uv.lock {short_digest(locked)}")
    allowed = pythons(found.tree) if has_project else _MINORS
    if settings.python and int(settings.python[2:]) not in allowed:
        message = f"{where}: Python {settings.python} is not {found.tree.requires_python}"
        raise PinmatrixError(f"{message}, as the project requires")
    if allowed[0] > _MINORS[0] and not settings.python:
        terms.append(f"python from 3.{allowed[0]}")
    read_from = list(settings.requirements)
    if groups or extras is not None or settings.uv_lock:
        read_from.insert(0, "pyproject.toml")
    pins_project = any(normal(pin.name) == normal(found.tree.name) for pin in found.pins)
    return Group(
        name=name,
        source=", ".join(read_from),
        pins=tuple(sorted(set(map(str, found.pins)))),
        constraints=tuple(sorted({str(requirement(*line)) for line in listed.constraints})),
        uv_options=tuple(dict.fromkeys(listed.uv_options)),
        python=settings.python,
        require=settings.require,
        unnamed=tuple(sorted(set(found.unnamed))),
        sources=sources,
        indexes=indexes,
        explicit=found.uv.explicit(),
        terms=tuple(dict.fromkeys(terms)),
        lowest=settings.resolution == "lowest",
        uv_export=export if settings.uv_lock else None,
        has_project=has_project and bool(found.tree.name or found.unnamed),
        python_below=f"3.{allowed[-1] + 1}" if allowed[-1] < _MINORS[-1] else None,
        checkouts=tuple(asdict(layout.checkout(tree, project.root)) for tree in found.trees),
        env=settings.env,
        install=bool(settings.install) and not pins_project,
        pins_project=pins_project,
    )


def selection(
    project: Project, name: str, settings: GroupSettings
) -> tuple[tuple[str, ...], tuple[str, ...] | None]:
    """A group's dependency groups and extras. With no source given, the one of its own name."""
    if settings.dependency_groups or settings.requirements or settings.extras is not None:
        return settings.dependency_groups, settings.extras
    table = project.table_of(name)
    groups = list(map(normal, dig(project.document, "dependency-groups", dict)))
    if normal(table) in groups:
        return (table,), None
    extras = Tree(project.root, project.document).extras or {}
    if normal(table) in extras:
        return (), (table,)
    hint = "say where its pins are, with `dependency-groups`, `extras` or `requirements`"
    message = f"{project.place(f'groups.{name}')}: there is no dependency group or extra `{table}`"
    raise PinmatrixError(message, hint=nearest(table, [*groups, *extras]) or hint)


def pythons(tree: Tree) -> list[int]:
    """The minor versions of Python 3 that both the project and the suite run on."""
    try:
        wanted = SpecifierSet(tree.requires_python)
    except InvalidSpecifier:
        return list(_MINORS)
    # Any patch release will do: `>=3.10.4` allows 3.10, and so does `==3.10.12`.
    allowed = [minor for minor in _MINORS if not (wanted & f"==3.{minor}.*").is_unsatisfiable()]
    if not allowed:
        message = f"the project requires Python {wanted}, and the suite needs 3.10 or later"
        raise PinmatrixError(message)
    return allowed


def _check_keys(settings: GroupSettings, where: str) -> None:
    if settings.uv_lock and settings.requirements:
        raise PinmatrixError(f"{where}: uv.lock does not cover `requirements`; keep one of the two")
    if settings.uv_lock and settings.resolution == "lowest":
        raise PinmatrixError(f"{where}: uv.lock leaves `resolution` no choice; keep one of the two")
    if settings.uv_lock and settings.extras and settings.project_dependencies is False:
        raise PinmatrixError(f"{where}: uv.lock has no extra without the project's dependencies")


def _read_files(found: PinSet, entries: tuple[str, ...], key: str) -> RequirementsFiles:
    listed = RequirementsFiles(found.project.root)
    for entry in entries:
        file = found.project.root / entry.replace("\\", "/")
        if not file.is_file():
            hint = nearest(file.name, (each.name for each in file.parent.glob("*.*")))
            raise PinmatrixError(f"{found.project.place(key)}: there is no file {entry}", hint=hint)
        listed.read(file)
    for line in listed.pins:
        found.add(line)
    return listed


def _in_uv_lock(project: Project, where: str) -> dict[str, list[tuple[str, str]]]:
    """For each package in uv.lock, its versions and where each came from."""
    file = project.root / "uv.lock"
    if not file.is_file():
        hint = "run `uv lock`, or remove `uv-lock`"
        raise PinmatrixError(f"{where}: there is no {shown(file)}", hint=hint)
    found: dict[str, list[tuple[str, str]]] = {}
    for name, version, origin in _UV_PACKAGE.findall(files.read_text(file, 50 * files.MEGABYTE)):
        found.setdefault(name, []).append((version, origin))
    return found


def _index_sources(
    found: PinSet, locked: dict[str, list[tuple[str, str]]]
) -> dict[str, list[dict[str, str]]]:
    """As for uv, a source binds a direct pin, and whatever uv.lock took from its index alone."""
    direct = {pin.name for pin in found.pins}
    sources = {}
    for package in sorted(direct | locked.keys()):
        listed = [each for each in found.uv.sources(package, found.chosen) if "index" in each]
        urls = {redacted(found.uv.index(each["index"])["url"]).rstrip("/") for each in listed}
        if listed and (package in direct or {url for _, url in locked[package]} <= urls):
            sources[package] = listed
    return sources
