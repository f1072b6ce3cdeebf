"""The distributions of this environment: their files, and the module that each is for."""

import csv
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path

from pinmatrix_suite.protocol.names import normal

_NATIVE = re.compile(r"\.so(\.\d+)*$")
# What careless wheels install beside their package.
_STRAY = re.compile(r"(tests?|testing|docs?|examples?|benchmarks?|scripts|setup|conftest|build)$")


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    about: metadata.Distribution

    @cached_property
    def record(self) -> dict[str, str]:
        """Each file's path to its hash. `about.files` would leave out those that are gone."""
        rows = csv.reader((self.about.read_text("RECORD") or "").splitlines())
        return {row[0]: row[1] for row in rows if len(row) > 1 and row[1]}

    @cached_property
    def site(self) -> Path:
        """Where the paths of its files start."""
        return Path(str(self.about.locate_file(""))).resolve()

    @cached_property
    def native(self) -> list[Path]:
        """Its native libraries, but for the copies that a wheel carries of other people's."""
        paths = [path for path in self.record if _NATIVE.search(path)]
        return [self.site / path for path in paths if ".libs/" not in path]

    @cached_property
    def module(self) -> str:
        """The one that bears its name, or else its largest. Empty if it has none."""
        sizes = Counter(filter(None, map(self._top_of, self.record)))
        if not self.record:  # A system's package manager keeps its own list.
            sizes.update((self.about.read_text("top_level.txt") or "").split())
        for module in sizes:
            if normal(module) == self.name:
                return module
        public = [m for m, _ in sizes.most_common() if not (_STRAY.match(m) or m.startswith("_"))]
        return public[0] if public else ""

    def _top_of(self, path: str) -> str:
        """The first module on the way to a file that is more than a namespace."""
        *folders, file = path.split("/")
        if not file.endswith(".py") and (folders and ".cpython-" not in file):
            return ""
        if not file.endswith((".py", ".so")):
            return ""
        parts = [*folders, file.partition(".")[0]]
        for end in range(1, len(parts)):
            if "/".join([*parts[:end], "__init__.py"]) in self.record:
                parts = parts[:end]
                break
        return ".".join(parts) if all(part.isidentifier() for part in parts) else ""

    def requirements(self) -> Iterator[tuple[str, str, bool]]:
        """For each: the name, the range of versions, and whether only an extra asks for it."""
        for line in self.about.requires or ():
            text, _, marker = line.partition(";")
            if found := re.match(r"([\w.-]+)\s*(\[.*\])?(.*)", text):
                yield normal(found[1]), re.sub(r"[\s()]", "", found[3]), "extra" in marker


@cache
def everything() -> dict[str, Package]:
    found: dict[str, Package] = {}
    for about in metadata.distributions():
        fields = about.metadata
        if fields and "Name" in fields:
            # The first on the path is the one that is imported.
            name = normal(fields["Name"])
            found.setdefault(name, Package(name, fields["Version"], about))
    return dict(sorted(found.items()))


@cache
def versions() -> dict[str, str]:
    return {name: package.version for name, package in everything().items()}


def unrequired(*, by_extras: bool) -> list[str]:
    """Those that no other requires, which someone must have asked for."""
    required = {
        name
        for package in everything().values()
        for name, _, is_extra in package.requirements()
        if name != package.name and (by_extras or not is_extra)
    }
    return [name for name in everything() if name not in required]


def owner(file: str | Path) -> str:
    """The distribution that installed a file. Empty if none did."""
    real = Path(os.path.realpath(file))
    for package in everything().values():
        is_inside = real.is_relative_to(package.site)
        if is_inside and real.relative_to(package.site).as_posix() in package.record:
            return package.name
    return ""


@cache
def libraries() -> dict[str, Path]:
    """Every native library that a distribution brings, by the name that the loader looks for."""
    return {file.name: file for package in everything().values() for file in package.native}


def sharing_files_with(package: Package) -> list[str]:
    """The distributions that install other content under the same names in its module."""
    inside = package.module.replace(".", "/") + "/"
    own = {path: digest for path, digest in package.record.items() if path.startswith(inside)}
    # The portions of an old-style namespace each bring its __init__.py.
    own.pop(f"{inside}__init__.py", None)
    return [
        other.name
        for other in everything().values()
        if any(other.record.get(path, digest) != digest for path, digest in own.items())
    ]


def missing_files(package: Package) -> list[str]:
    code = (path for path in package.record if path.endswith(".py") or _NATIVE.search(path))
    return [path for path in code if not (package.site / path).exists()]
