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
    # More of that, which a lock lists as settings. Locks of release 0.1.0 list none.
    settings: tuple[str, ...] = ()
    # uv's own settings, wherever it would find them, and that file. They may hold credentials.
    uv_settings: dict[str, Any] = {}
    uv_settings_file: str = "pyproject.toml"
    # The packages that have a source, and also a constraint or an override in those settings.
    indirect_sources: tuple[str, ...] = ()
    lowest: bool = False
    # uv's `resolution`, unless that is the highest or the group has its own.
    uv_resolution: str = ""
    prefers_binary: bool = False
    # The hashes that a requirements file allows for a pin.
    hashes: dict[str, tuple[str, ...]] = {}
    # What its files say that has no effect.
    warnings: tuple[str, ...] = ()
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
    def python_ceiling(self) -> str | None:
        """The first Python that its lock is not for."""
        return f"3.{int(self.python[2:]) + 1}" if self.python else self.python_below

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
    # What was noticed while it was resolved. The file does not keep that.
    notes: tuple[str, ...] = ()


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
