"""Each place where a repository keeps pins, and how two of them relate."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from packaging.requirements import Requirement

from pinmatrix.base.config import GroupSettings, Project, dig, normal
from pinmatrix.base.errors import PinmatrixError
from pinmatrix.pins import groups, lockfile, poetry
from pinmatrix.pins.flatten import spelt_out
from pinmatrix.pins.records import Group
from pinmatrix.pins.requirements import requirement
from pinmatrix.pins.tree import Tree, syntax
from pinmatrix_suite.libraries import registry

Key = Literal["dependency-groups", "extras", "requirements", "homeless"]

_FILES = (
    "*requirements*.txt",
    "requirements/**/*.txt",
    *(f"{top}/*requirements*.txt" for top in ("ci", "docker", "env", "envs", "test", "tests")),
)
_FILES_OF_SETUP_PY = (
    "requirements.txt",
    *(f"requirements/{name}.txt" for name in ("base", "core", "runtime", "main", "requirements")),
)
# What CI installs for its other steps. No test needs these, so their pins are not copied.
TOOL = re.compile(
    r"pip|wheel|uv|poetry(-.*)?|pdm|hatch|[tn]ox(-.*)?|build|twine|cython|codecov|coveralls|bandit"
    r"|black|ruff|isort|flake8(-.*)?|pylint|mypy|pyright|types-.*|pre-commit|codespell"
)
# Stacks that have no folder of checks.
_OTHER_LIBRARIES = ("jax", "tensorflow", "tensorflow-cpu")
_TOOLING = re.compile(
    r"(dev(el(op(ment)?)?)?|docs?|lint(ing)?|test(s|ing)?|typ(es|ing)|build|release|style|quality|-)+"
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
        return self.group.source if self.key == "homeless" else label(self.key, self.entry)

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
        return [pin for pin in self.pins if is_library(pin.name)]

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


def is_library(name: str) -> bool:
    return registry.makes_a_stack(name) or name in _OTHER_LIBRARIES


def label(key: Key, entry: str) -> str:
    kind = {"dependency-groups": "the dependency group ", "extras": "the extra "}.get(key, "")
    return kind + entry if entry else "the project's dependencies"


def homeless(name: str, origin: str, pins: Iterable[str]) -> PinSource:
    """Pins that no group can point at where they are. `name` is for their dependency group."""
    kept = [pin for pin in dict.fromkeys(pins) if not TOOL.fullmatch(Requirement(pin).name)]
    return PinSource("homeless", name, Group(name, origin, tuple(kept)))


class Sources:
    """`own` is the project's dependencies, and `found` every other source in the usual places."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.tree = Tree(project.root, project.document)
        self.unreadable: dict[str, str] = {}
        self._known: dict[tuple[Key, str], PinSource | None] = {}
        self.own = PinSource("extras", "", self._group(extras=(), project_dependencies=True))
        if self.own.group.asks_back_end:
            self.own = self._file_of_setup_py() or self.own
        self.poetry_groups = {
            name: homeless(name, f"Poetry's group {name}", (line.text for line in lines))
            for name, lines in poetry.groups(self.tree).items()
        }
        in_places = (self.get(key, entry) for key, entry in self._places())
        self.found = [each for each in in_places if each and each is not self.own]
        self.found += self.poetry_groups.values()

    def get(self, key: Key, entry: str) -> PinSource | None:
        """None if it cannot be read. The same source is always the same object."""
        known = key, entry if key == "requirements" else normal(entry)
        if known not in self._known:
            try:
                self._known[known] = self._read(key, entry)
            except PinmatrixError as error:
                self._known[known] = None
                self.unreadable[label(key, entry)] = str(error)
        return self._known[known]

    def _read(self, key: Key, entry: str) -> PinSource:
        alone = self._group(project_dependencies=False, **{key.replace("-", "_"): (entry,)})
        if key == "extras" and alone.asks_back_end and (lines := self.tree.literal_extra(entry)):
            pins = (str(requirement(*line)) for line in lines)
            return homeless(entry, label(key, entry), pins)
        shared = frozenset(() if key == "requirements" else self.own.group.pins)
        return PinSource(key, entry, alone, shared)

    def _group(self, **settings: Any) -> Group:
        group = groups.read(self.project, "candidate", GroupSettings(**settings))
        return spelt_out(self.project, group)

    def _places(self) -> Iterator[tuple[Key, str]]:
        root = self.project.root
        for name in dig(self.project.document, "dependency-groups", dict):
            yield "dependency-groups", name
        for name in self.tree.extras or ():
            yield "extras", name
        paths = {path for pattern in _FILES for path in root.glob(pattern)}
        for path in sorted(filter(Path.is_file, paths)):
            yield "requirements", path.relative_to(root).as_posix()

    def _file_of_setup_py(self) -> PinSource | None:
        """The file from which setup.py computes the dependencies, if it names a usual one."""
        nodes = ast.walk(syntax(self.project.root / "setup.py"))
        texts = [node.value for node in nodes if isinstance(node, ast.Constant)]
        named = {Path(text).name for text in texts if isinstance(text, str)}
        for entry in _FILES_OF_SETUP_PY:
            if Path(entry).name in named and (self.project.root / entry).is_file():
                return self.get("requirements", entry)
        return None
