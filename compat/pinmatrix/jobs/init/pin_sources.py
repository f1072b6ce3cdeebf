"""Each place where a repository keeps pins, and how two of them relate."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from packaging.requirements import Requirement

from pinmatrix.base.config import GroupSettings, Project, dig, normal
from pinmatrix.base.errors import PinmatrixError
from pinmatrix.pins import groups, lockfile
from pinmatrix.pins.records import Group
from pinmatrix.pins.tree import Tree
from pinmatrix_suite.protocol.catalogue import LIBRARIES

Key = Literal["dependency-groups", "extras", "requirements"]

_FILES = (
    "*requirements*.txt",
    "requirements/**/*.txt",
    *(f"{top}/*requirements*.txt" for top in ("ci", "docker", "env", "envs", "test", "tests")),
)
_LIBRARY = re.compile("|".join([*LIBRARIES.values(), "jax", "tensorflow(-cpu)?"]))
_TOOLING = re.compile(
    r"(dev(elop(ment)?)?|docs?|lint(ing)?|test(s|ing)?|typ(es|ing)|build|release|style|quality|-)+"
)


@dataclass(frozen=True, eq=False)
class PinSource:
    """A dependency group, an extra or a file, which may become a group."""

    key: Key
    # The name of the dependency group or extra, or the file's path. Empty for the project itself.
    entry: str
    group: Group
    # The project's own dependencies, which say nothing about an extra that brings them along.
    shared: frozenset[str] = frozenset()

    @property
    def label(self) -> str:
        return label(self.key, self.entry)

    @property
    def name(self) -> str:
        if self.key != "requirements":
            return normal(self.entry) or "project"
        words = re.findall(r"[a-z0-9]+", self.entry.lower().removesuffix(".txt"))
        return "-".join(word for word in words if word != "requirements") or "default"

    @property
    def is_tooling(self) -> bool:
        return bool(_TOOLING.fullmatch(self.name))

    @cached_property
    def pins(self) -> list[Requirement]:
        own = (pin for pin in self.group.pins if pin not in self.shared)
        return lockfile.on_linux(own, self.group, "3.10")

    @cached_property
    def texts(self) -> set[str]:
        return set(map(str, self.pins))

    @cached_property
    def libraries(self) -> list[Requirement]:
        return [pin for pin in self.pins if _LIBRARY.fullmatch(pin.name)]

    @property
    def choice(self) -> tuple[str, str]:
        """As [tool.uv] conflicts name it."""
        return {"extras": "extra", "dependency-groups": "group"}.get(self.key, ""), self.name

    def disputes(self, other: "PinSource") -> list[Requirement]:
        """Those of its pins that cannot be installed together with the other's."""
        return [pin for pin in self.pins if any(_conflict(pin, each) for each in other.pins)]

    def extends(self, other: "PinSource") -> bool:
        """All of the other's pins, and more, but the same libraries."""
        same = len(self.libraries) == len(other.libraries) and self._same_origin(other)
        return same and bool(self.libraries) and self.texts > other.texts

    def is_met_by(self, other: "PinSource") -> bool:
        """The other's libraries are a case of its own."""

        def is_met(pin: Requirement) -> bool:
            versions = (exact(each) for each in other.libraries if each.name == pin.name)
            return str(pin) in other.texts or any(v and v in pin.specifier for v in versions)

        alike = self._same_origin(other) and not self.disputes(other)
        return alike and bool(self.libraries) and all(map(is_met, self.libraries))

    def _same_origin(self, other: "PinSource") -> bool:
        mine, theirs = self.group, other.group
        return mine.uv_options == theirs.uv_options and all(
            mine.sources.get(pin.name) == theirs.sources.get(pin.name) for pin in self.libraries
        )


def exact(pin: Requirement) -> str:
    """The version, or the series, that it pins. Empty for a range."""
    versions = (each.version for each in pin.specifier if "==" in each.operator)
    return next(versions, "").removesuffix(".*")


def _conflict(first: Requirement, second: Requirement) -> bool:
    if first.name != second.name:
        return False
    if first.url and second.url:
        return first.url != second.url
    return (first.specifier & second.specifier).is_unsatisfiable()


def label(key: Key, entry: str) -> str:
    kind = {"dependency-groups": "the dependency group ", "extras": "the extra "}.get(key, "")
    return kind + entry if entry else "the project's dependencies"


def read(project: Project) -> tuple[PinSource, list[PinSource], dict[str, str]]:
    """The project's own dependencies, the other sources, and why any could not be read."""

    def group(**settings: Any) -> Group:
        return groups.read(project, "candidate", GroupSettings(**settings))

    own = PinSource("extras", "", group(extras=(), project_dependencies=True))
    found, unreadable = [], {}
    for key, entry in _places(project):
        try:
            alone = group(project_dependencies=False, **{key.replace("-", "_"): (entry,)})
        except PinmatrixError as error:
            unreadable[label(key, entry)] = str(error)
            continue
        shared = frozenset(() if key == "requirements" else own.group.pins)
        found.append(PinSource(key, entry, alone, shared))
    return own, found, unreadable


def _places(project: Project) -> Iterator[tuple[Key, str]]:
    for name in dig(project.document, "dependency-groups", dict):
        yield "dependency-groups", name
    for name in Tree(project.root, project.document).extras or ():
        yield "extras", name
    paths = {path for pattern in _FILES for path in project.root.glob(pattern)}
    for path in sorted(filter(Path.is_file, paths)):
        yield "requirements", path.relative_to(project.root).as_posix()
