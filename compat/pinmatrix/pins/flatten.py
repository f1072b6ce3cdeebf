"""Flattens dependency groups, extras, local folders and addresses into one list of pins."""

import os
import re
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging.dependency_groups import resolve_dependency_groups
from packaging.markers import InvalidMarker, Marker
from packaging.requirements import Requirement

from pinmatrix.base.config import Project, dig, normal
from pinmatrix.base.errors import PinmatrixError, nearest, shown
from pinmatrix.base.files import DEEPEST, MEGABYTE, too_deep
from pinmatrix.base.settings import place
from pinmatrix.pins.requirements import (
    MOST_INCLUDES,
    Line,
    both,
    check_brackets,
    portable,
    requirement,
)
from pinmatrix.pins.tool_uv import Choice, ToolUv
from pinmatrix.pins.tree import BUILD_FILES, Tree, short_digest
from pinmatrix_suite.protocol.uv_output import redacted

_LOCATION = re.compile(r"[.~/\\]|[\w+]+:|[^\s@;<>=]*([/\\]|\.(whl|zip|tar\.gz)\b)")
_ARCHIVES = (".whl", ".zip", ".tar.gz")
_PROJECT_ROOT = re.compile(r"^(file:/*)?(\$\{PROJECT_ROOT\}|\{root:uri\})")


@dataclass
class PinSet:
    project: Project
    pins: list[Requirement] = field(default_factory=list)
    unnamed: list[str] = field(default_factory=list)
    terms: list[str] = field(default_factory=list)
    trees: list[Tree] = field(default_factory=list)
    chosen: set[Choice] = field(default_factory=set)
    _done: set[tuple[Path, str, str]] = field(default_factory=set)

    @cached_property
    def tree(self) -> Tree:
        return Tree(self.project.root, self.project.document)

    @cached_property
    def uv(self) -> ToolUv:
        return ToolUv(self.tree)

    @cached_property
    def dependency_groups(self) -> dict[str, Any]:
        table = dig(self.project.document, "dependency-groups", dict)
        return {normal(name): entries for name, entries in table.items()}

    def add_group(self, name: str, asked_at: str) -> None:
        table = dig(self.project.document, "dependency-groups", dict)
        if normal(name) not in self.dependency_groups:
            hint = nearest(name, table) or "add it there, or give this group `requirements`"
            raise PinmatrixError(f"{asked_at}: [dependency-groups] has no `{name}`", hint=hint)
        where = place(self.project.file, f"dependency-groups.{name}")
        _check_includes(table, name, where)
        try:
            pins = resolve_dependency_groups(table, name)
        except (ExceptionGroup, ValueError, TypeError, LookupError) as error:
            first = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
            said = redacted(str(first))
            raise PinmatrixError(f"{where}: dependency group `{name}`: {said}") from None
        self._choose_group(normal(name))
        for pin in pins:
            self.add(Line(pin, where))

    def add_tree(
        self, tree: Tree, extras: Iterable[str], where: str, marker: Marker | None = None
    ) -> None:
        """Its dependencies, and those of its extras. The extra "" stands for the former."""
        folder = Path(os.path.relpath(tree.folder, self.project.root)).as_posix()
        self.trees += [] if tree in self.trees else [tree]
        for extra in map(normal, extras):
            # Once under each marker, and never while it is being read: extras may form a circle.
            keys = {(tree.folder, extra, str(marker)), (tree.folder, extra, "reading")}
            if keys & self._done:
                continue
            self._done |= keys
            self.chosen |= {("extra", extra)} if extra and folder == "." else set()
            lines = self._extra(tree, extra, where) if extra else tree.dependencies
            if lines is None:
                asked = f"./{folder}" + f"[{extra}]" * bool(extra)
                self.unnamed.append(f"{asked} ; {marker}" if marker else asked)
                self.terms.append(f"build files of {folder} {tree.digest()}")
            for line in lines or ():
                self.add(line, tree, marker)
            self._done.remove((tree.folder, extra, "reading"))

    def add(self, line: Line, owner: Tree | None = None, marker: Marker | None = None) -> None:
        owner = owner or self.tree
        if _LOCATION.match(line.text):
            self._add_location(line, owner, marker)
            return
        pin = requirement(line.text, line.where)
        pin.marker = both(marker, pin.marker)
        own = next((each for each in (owner, self.tree) if normal(each.name) == pin.name), None)
        if own:
            self.add_tree(own, ["", *sorted(pin.extras)], line.where, pin.marker)
        elif pin.url:
            self._add_address(pin, pin.url, owner, line.where)
        else:
            self._add_named(pin, owner, line.where)

    def _choose_group(self, name: str) -> None:
        self.chosen.add(("group", name))
        for entry in self.dependency_groups[name]:
            if included := dig(entry, "include-group", str):
                self._choose_group(normal(included))

    def _extra(self, tree: Tree, extra: str, where: str) -> list[Line] | None:
        known = tree.extras
        if known is not None and extra not in known:
            message = f"{where}: {tree.name or 'the project'} has no extra `{extra}`"
            raise PinmatrixError(message, hint=nearest(extra, known))
        return known[extra] if known else None

    def _add_named(self, pin: Requirement, owner: Tree, where: str) -> None:
        """A source that is not an index becomes a second pin, which has the address."""
        from_root = owner is self.tree or self.uv.sources(pin.name, self.chosen)
        uv = self.uv if from_root else ToolUv(owner)
        is_folder = False
        for source in uv.sources(pin.name, self.chosen):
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
        address, extras = re.sub(r"\[[^]]*\]$", "", text.strip()), re.search(r"\[[^]]*\]\s*$", text)
        named = re.search(r"[#&]egg=(\w[\w.-]*?)(-\d[^&]*)?(&|$)", address) or re.search(
            r"(\w[\w.]*)-[^/\\]+\.whl($|[?#])", address
        )
        name = named[1] if named else "unnamed"
        pin = requirement(name + (extras[0] if extras else ""), line.where)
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
        revision = next(
            (f"@{source[key]}" for key in ("rev", "tag", "branch") if key in source), ""
        )
        return f"git+{git.removeprefix('git+')}{revision}{inside}"
    return dig(source, "path", str) or dig(source, "url", str) + inside


def _local(address: str, base: Path) -> Path | None:
    address = _PROJECT_ROOT.sub("file:.", address)
    if address.startswith("file:"):
        address = unquote(urlsplit(address).path)
    elif "://" in address:
        return None
    return Path(os.path.normpath(base / address.partition("#egg=")[0].replace("\\", "/")))


def _check_includes(table: dict[str, Any], name: str, where: str) -> None:
    """Thirty groups that each include the next one twice would come to a billion pins."""
    groups = {normal(key): items for key, items in table.items() if isinstance(items, list)}
    chains = [[normal(name)]]
    for chain in chains:
        if len(chain) > DEEPEST:
            raise too_deep(f"{where}: dependency group `{name}`")
        for item in groups.get(chain[-1], ()):
            check_brackets(str(item), where)
            included = normal(dig(item, "include-group", str))
            # The resolver names a circle better.
            chains += [[*chain, included]] if included and included not in chain else []
        if len(chains) > MOST_INCLUDES:
            raise PinmatrixError(
                f"{where}: `{name}` is beyond the limit of {MOST_INCLUDES} includes"
            )
