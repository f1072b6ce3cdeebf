"""Flattens dependency groups, extras, local folders and addresses into one list of pins."""

import os
import re
from collections.abc import Iterable
from copy import copy
from pathlib import Path
from typing import Any

from msgspec import structs
from packaging.dependency_groups import resolve_dependency_groups
from packaging.markers import InvalidMarker, Marker
from packaging.requirements import Requirement

from pinmatrix.base.config import Project, dig, normal
from pinmatrix.base.errors import PinmatrixError, nearest, shown
from pinmatrix.base.files import DEEPEST, MEGABYTE, too_deep
from pinmatrix.base.settings import place
from pinmatrix.pins import poetry, requirements
from pinmatrix.pins.records import Group
from pinmatrix.pins.requirements import Line, both, path_in, portable, requirement
from pinmatrix.pins.tool_uv import Choice, ToolUv
from pinmatrix.pins.tree import BUILD_FILES, Tree, short_digest
from pinmatrix_suite.protocol.uv_io import redacted

_LOCATION = re.compile(r"[.~/\\]|[\w+]+:|[^\s@;<>=]*([/\\]|\.(whl|zip|tar\.gz)\b)")
_EGG_NAME = re.compile(r"[#&]egg=(\w[\w.-]*?)(-\d[^&]*)?(&|$)")
_WHEEL_NAME = re.compile(r"(\w[\w.]*)-[^/\\]+\.whl($|[?#])")
_ARCHIVES = (".whl", ".zip", ".tar.gz")
_PROJECT_ROOT = re.compile(r"^(file:/*)?(\$\{PROJECT_ROOT\}|\{root:uri\})")


class PinSet:
    """Collects a group's pins. `unnamed` and `terms` are those of `Group`."""

    def __init__(self, project: Project, *, reads_poetry: bool = False) -> None:
        self.project = project
        self.reads_poetry = reads_poetry
        self.tree = Tree(project.root, project.document)
        self.uv = ToolUv(self.tree)
        # The packages that the group takes from the default index, whatever their sources say.
        self.no_sources: set[str] = set()
        # The sources that bind a pin to an index, and the table that names that index.
        self.bound: dict[str, tuple[ToolUv, list[dict[str, Any]]]] = {}
        self.pins: list[Requirement] = []
        self.unnamed: list[str] = []
        self.terms: list[str] = []
        self.trees: list[Tree] = []
        self.chosen: set[Choice] = set()
        self._tables = {project.root: self.uv}
        self._added: set[tuple[str, str, str]] = set()
        self._reading: set[tuple[str, str]] = set()

    def add_group(self, name: str, asked_at: str) -> None:
        table = dig(self.project.document, "dependency-groups", dict)
        if legacy := dig(self.project.document, "tool.uv.dev-dependencies", list):
            table = {**table, "dev": [*dig(table, "dev", list), *legacy]}
        if normal(name) not in map(normal, table):
            hint = nearest(name, table) or "add it there, or give this group `requirements`"
            raise PinmatrixError(f"{asked_at}: [dependency-groups] has no `{name}`", hint=hint)
        where = place(self.project.file, f"dependency-groups.{name}")
        self.chosen |= {("group", each) for each in _with_includes(table, name, where)}
        try:
            pins = resolve_dependency_groups(table, name)
        except (ExceptionGroup, ValueError, TypeError, LookupError) as error:
            first = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
            said = redacted(str(first))
            raise PinmatrixError(f"{where}: dependency group `{name}`: {said}") from None
        for pin in pins:
            self.add(Line(pin, where), marker=self._pythons_of(name))

    def _pythons_of(self, group: str) -> Marker | None:
        """uv lets a dependency group have a `requires-python` of its own."""
        tables = dig(self.project.document, "tool.uv.dependency-groups", dict)
        table = {normal(name): each for name, each in tables.items()}.get(normal(group))
        limits = re.findall(r"([<>=!~]+)\s*([\w.*]+)", dig(table, "requires-python", str))
        text = " and ".join(f"python_full_version {how} '{version}'" for how, version in limits)
        return _marker(text, self.uv.place("dependency-groups") if text else "")

    def add_tree(
        self, tree: Tree, extras: Iterable[str], where: str, marker: Marker | None = None
    ) -> None:
        """Its dependencies, and those of its extras. The extra "" stands for the former."""
        folder = Path(os.path.relpath(tree.folder, self.project.root)).as_posix()
        if tree not in self.trees:
            self.trees.append(tree)
        for extra in map(normal, extras):
            # Once under each marker, and never while it is being read: extras may form a circle.
            if (folder, extra, str(marker)) in self._added or (folder, extra) in self._reading:
                continue
            self._added.add((folder, extra, str(marker)))
            self._reading.add((folder, extra))
            if extra and folder == ".":
                self.chosen.add(("extra", extra))
            lines = _extra(tree, extra, where) if extra else tree.dependencies
            if lines is None and self.reads_poetry:
                lines = poetry.dependencies(tree, extra)
            if lines is None:
                asked = f"./{folder}[{extra}]" if extra else f"./{folder}"
                self.unnamed.append(f"{asked} ; {marker}" if marker else asked)
                self.terms.append(f"build files of {folder} {tree.digest()}")
                lines = self._bound_by_poetry(tree, extra)
            for line in lines or ():
                self.add(line, tree, marker)
            self._reading.remove((folder, extra))

    def _bound_by_poetry(self, tree: Tree, extra: str) -> list[Line]:
        """The back end does not tell a package's source, so such a package is pinned besides."""
        if tree is not self.tree or not dig(tree.document, "tool.poetry.source", list):
            return []
        lines = poetry.dependencies(tree, extra) or ()
        return [line for line in lines if self.sources(requirement(*line).name, tree)[1]]

    def sources(self, package: str, owner: Tree) -> tuple[ToolUv, list[dict[str, Any]]]:
        """Those that apply where `owner` lists the package, and the table that has them."""
        if self.ignores_sources(package):
            return self.uv, []
        own, chosen = self.table(owner), self.chosen
        if own is not self.uv:
            folder = Path(os.path.relpath(owner.folder, self.project.root)).as_posix()
            chosen = {("extra", extra) for read, extra in self._reading if read == folder}
        asked = [(own, chosen), (self.uv, self.chosen)]
        # What the owner only inherits gives way to what the project says.
        for table, choices in asked if own.declaring(package) is own else asked[::-1]:
            if found := table.sources(package, choices):
                return table.declaring(package), found
        return self.uv, []

    def ignores_sources(self, package: str) -> bool:
        return package in self.no_sources or self.uv.ignores_sources(package)

    def table(self, tree: Tree) -> ToolUv:
        if tree.folder not in self._tables:
            self._tables[tree.folder] = ToolUv(tree, self.project.root)
        return self._tables[tree.folder]

    def add(self, line: Line, owner: Tree | None = None, marker: Marker | None = None) -> None:
        """`owner` is the source folder that lists it, if that is not the project."""
        owner = owner or self.tree
        if _LOCATION.match(line.text):
            self._add_location(line, owner, marker)
            return
        pin = requirement(line.text, line.where)
        pin.marker = both(marker, pin.marker)
        own = next((each for each in (owner, self.tree) if normal(each.name) == pin.name), None)
        if own and not _WHEEL_NAME.search(pin.url or ""):
            self.add_tree(own, ["", *sorted(pin.extras)], line.where, pin.marker)
        elif pin.url:
            self._add_address(pin, pin.url, owner, line.where)
        else:
            self._add_named(pin, owner, line.where)

    def _add_named(self, pin: Requirement, owner: Tree, where: str) -> None:
        """A source that is not an index becomes a second pin, which has the address."""
        uv, sources = self.sources(pin.name, owner)
        if listed := [each for each in sources if "index" in each]:
            self.bound.setdefault(pin.name, (uv, listed))
        is_folder = False
        for source in sources:
            if address := _address(source, uv, pin.name):
                where = uv.place(f"sources.{pin.name}")
                located = copy(pin)
                located.marker = both(pin.marker, _marker(dig(source, "marker", str), where))
                is_folder |= self._add_address(located, address, uv.tree, where)
        if not is_folder:
            self.pins.append(pin)

    def _add_location(self, line: Line, owner: Tree, marker: Marker | None) -> None:
        """A path or an address with no name before it."""
        text, _, own_marker = line.text.partition(";")
        marker = both(marker, _marker(own_marker.strip(), line.where))
        address = re.sub(r"\[[^]]*\]$", "", text.strip())
        extras = text.strip().removeprefix(address)
        named = _EGG_NAME.search(address) or _WHEEL_NAME.search(address)
        pin = requirement((named[1] if named else "unnamed") + extras, line.where)
        pin.marker = marker
        self._add_address(pin, address, owner, line.where, is_named=bool(named))

    def _add_address(
        self, pin: Requirement, address: str, owner: Tree, where: str, *, is_named: bool = True
    ) -> bool:
        """True if the address is a source folder."""
        if path := _local(address, owner.folder):
            if any((path / name).is_file() for name in BUILD_FILES):
                tree = self.tree if path == self.project.root else Tree.at(path)
                self.add_tree(tree, ["", *sorted(pin.extras)], where, pin.marker)
                return True
            if not path.name.endswith(_ARCHIVES):
                raise PinmatrixError(f"{where}: `{address}` is not a Python project or a package")
            address = portable(path, self.project.root)
            self.terms.append(f"file {path.name} {_archive_digest(path, where)}")
        extras = f"[{','.join(sorted(pin.extras))}]" if pin.extras else ""
        marker = f" ; {pin.marker}" if pin.marker else ""
        if is_named:
            self.pins.append(requirement(f"{pin.name}{extras} @ {address}{marker}", where))
        else:
            self.unnamed.append(f"{address}{extras}{marker}")
        return False


def spelt_out(project: Project, group: Group) -> Group:
    """With the pins of Poetry's tables in place of the folders that have them.

    A lock leaves those tables to the build back end. This is for who must see their ranges.
    """
    found = PinSet(project, reads_poetry=True)
    for each in group.unnamed:
        if each.startswith("./"):
            found.add(Line(each, group.source))
        else:
            found.unnamed.append(each)
    pins = sorted({*group.pins, *map(str, found.pins)})
    return structs.replace(group, pins=tuple(pins), unnamed=tuple(sorted(set(found.unnamed))))


def _extra(tree: Tree, extra: str, where: str) -> list[Line] | None:
    if tree.extras is None:
        return None
    if extra not in tree.extras:
        message = f"{where}: {tree.name or 'the project'} has no extra `{extra}`"
        raise PinmatrixError(message, hint=nearest(extra, tree.extras))
    return tree.extras[extra]


def _archive_digest(file: Path, where: str) -> str:
    """Of its end, where an archive has its checksums: a wheel may be gigabytes long."""
    try:
        with file.open("rb") as stream:
            stream.seek(max(0, file.stat().st_size - MEGABYTE))
            return short_digest(stream.read())
    except OSError as error:
        raise PinmatrixError(f"{where}: cannot read {shown(file)}: {error.strerror}") from None


def _marker(text: str, where: str) -> Marker | None:
    try:
        return Marker(text) if text else None
    except InvalidMarker:
        raise PinmatrixError(f"{where}: `{text}` is not an environment marker") from None


def _address(source: dict[str, Any], uv: ToolUv, package: str) -> str:
    """Empty for an index."""
    if source.get("workspace"):
        return str(uv.member(package))
    inside = f"#subdirectory={source['subdirectory']}" if "subdirectory" in source else ""
    if git := dig(source, "git", str):
        at = next((f"@{source[key]}" for key in ("rev", "tag", "branch") if key in source), "")
        return f"git+{git.removeprefix('git+')}{at}{inside}"
    return dig(source, "path", str) or dig(source, "url", str) + inside


def _local(address: str, base: Path) -> Path | None:
    address = _PROJECT_ROOT.sub("file:.", address)
    if address.startswith("file:"):
        address = path_in(address)
    elif "://" in address:
        return None
    return Path(os.path.normpath(base / address.partition("#egg=")[0].replace("\\", "/")))


def _with_includes(table: dict[str, Any], name: str, where: str) -> set[str]:
    """A dependency group and all that it includes."""
    groups = {normal(key): items for key, items in table.items() if isinstance(items, list)}
    chains, most = [[normal(name)]], requirements.MOST_INCLUDES
    for chain in chains:  # It grows meanwhile.
        if len(chain) > DEEPEST:
            raise too_deep(f"{where}: dependency group `{name}`")
        for item in groups.get(chain[-1], ()):
            requirements.check_brackets(str(item), where)
            included = normal(dig(item, "include-group", str))
            if included and included not in chain:  # The resolver names a circle better.
                chains.append([*chain, included])
        # Thirty groups that each include the next one twice would come to a billion pins.
        if len(chains) > most:
            raise PinmatrixError(f"{where}: `{name}` is beyond the limit of {most} includes")
    return {chain[-1] for chain in chains}
