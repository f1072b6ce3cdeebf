"""A group as it was read, its lock, and what a leg runs in."""

import re
from typing import Any

from msgspec import Struct

from pinmatrix.base.config import Project, normal
from pinmatrix_suite.protocol.job import Pins


class Group(Struct, frozen=True):
    """A set of pins, wherever they were written."""

    name: str
    source: str
    pins: tuple[str, ...]
    constraints: tuple[str, ...] = ()
    # Index options, as uv takes them. They may hold credentials: never store or show them.
    uv_options: tuple[str, ...] = ()
    python: str | None = None
    require: tuple[str, ...] = ()
    # What only uv can name: an address, or a folder whose build back end lists its dependencies.
    unnamed: tuple[str, ...] = ()
    # The entries of [tool.uv.sources] that give a package an index, and those indexes.
    sources: dict[str, list[dict[str, str]]] = {}
    indexes: tuple[dict[str, Any], ...] = ()
    # The names of all the indexes that serve only such packages.
    explicit: tuple[str, ...] = ()
    # Whatever else decides the lock's content, as the lock's header lists it.
    terms: tuple[str, ...] = ()
    lowest: bool = False
    # The arguments of `uv export`, if the versions are those of uv.lock.
    uv_export: tuple[str, ...] | None = None
    has_project: bool = False
    # The first Python that the project refuses.
    python_below: str | None = None
    # Source folders that the project's tests import in place: the fields of each Checkout.
    checkouts: tuple[dict[str, Any], ...] = ()
    # Variables for all that runs in its environment.
    env: dict[str, str] = {}
    # Its tests import a build of the project, or else a wheel of it that is one of the pins.
    install: bool = False
    pins_project: bool = False

    @property
    def direct(self) -> tuple[str, ...]:
        """The normalised names of its pins."""
        return tuple(sorted({normal(re.split(r"[^\w.-]", pin)[0]) for pin in self.pins}))

    @property
    def asks_back_end(self) -> bool:
        """Some of its pins are known only to a folder's build back end."""
        return any(each.startswith("./") for each in self.unnamed)


class Lock(Struct, frozen=True):
    group: Group
    # What it was resolved from, and for which Pythons.
    inputs: tuple[str, ...]
    python_floor: str
    requirements: str
    digest: str
    packages: dict[str, str]


class Target(Struct, frozen=True):
    """What a leg runs in: an environment built from a lock, or an existing interpreter."""

    name: str
    packages: dict[str, str]
    lock: Lock | None = None
    python: str | None = None

    @property
    def group(self) -> str | None:
        """The group whose settings apply. An existing interpreter has none."""
        return self.name if self.lock else None

    def pins(self, project: Project) -> Pins:
        """What a task is told about the environment's packages."""
        group = self.lock.group if self.lock else None
        roots = [root for each in (group.checkouts if group else ()) for root in each["roots"]]
        return Pins(
            names=list(group.direct) if group else None,
            has_unnamed=bool(group and group.unnamed),
            need_not_load=list(map(normal, project.settings.need_not_load)),
            check_packages=list(project.settings.check_packages),
            sources=list(dict.fromkeys([*roots, ".", "src"])),
        )

    @classmethod
    def locked(cls, lock: Lock) -> "Target":
        return cls(lock.group.name, lock.packages, lock)
