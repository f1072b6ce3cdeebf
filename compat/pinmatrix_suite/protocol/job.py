"""What a host is asked to install, and what one leg is asked to run."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from pinmatrix_suite.protocol.events import Check, Hardware

DEFAULT_TIMEOUT = 300.0
HEARTBEAT_SECONDS = 2.0
# Stands for the project's folder in the address of a local file.
PROJECT_URL = "file://${PROJECT_ROOT}"
# The variables of `env` that begin so are for the project's own code, and never reach the suite's.
FOR_PYTHON = ("PYTHON", "PYTEST_")


def file_of(node_id: str) -> str:
    """The file or folder that a path or a node id names."""
    return node_id.partition("::")[0]


def is_within(node_id: str, outer: str) -> bool:
    """Whether it is that path or node id, something inside it, or one of its variants."""
    starts = (f"{outer}[", f"{outer}#", f"{outer}::", f"{outer.removesuffix('/')}/")
    return outer in (node_id, ".") or node_id.startswith(starts)


def matches(cell: str, patterns: Iterable[str]) -> bool:
    """Glob matching in which a path or a node id, brackets and all, names all that is within it."""
    return any(is_within(cell, pattern) or fnmatchcase(cell, pattern) for pattern in patterns)


def could_match(cell: str, patterns: Iterable[str]) -> bool:
    """Whether a cell, or one that pytest will make from it, may match."""
    if "*" not in cell:
        return any(matches(cell, [each]) or each.startswith(cell + "[") for each in patterns)
    known = cell.partition("*")[0]
    stems = (re.split(r"[*?\[]", pattern)[0] for pattern in patterns)
    return any(stem.startswith(known) or known.startswith(stem) for stem in stems)


@dataclass(frozen=True)
class Recipe:
    """An environment. With no `python`, the host's own serves if it reaches `python_floor`."""

    group: str
    requirements: str
    digest: str
    python: str | None
    python_floor: str
    python_below: str | None = None
    # These and `requirements` may hold credentials: never stored, logged or reported.
    uv_options: list[str] = field(default_factory=list, repr=False)
    # The fields of a uv_io.Manifest.
    manifest: dict[str, Any] = field(default_factory=dict, repr=False)
    secrets: dict[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Checkout:
    """A source folder that the project's tests import in place. Paths start at the root."""

    name: str
    version: str
    roots: list[str]
    # Packages whose folder has another name.
    renamed: dict[str, str]
    entry_points: dict[str, dict[str, str]]


@dataclass(frozen=True)
class Job:
    hardware: Hardware = "cpu"
    suite: list[str] = field(default_factory=lambda: ["*"])
    tests: list[str] = field(default_factory=list)
    features: list[str] = field(default_factory=lambda: ["*"])
    timeout: float = DEFAULT_TIMEOUT
    workers: int = 1
    # A project's own markers that stand for `cuda`, with the arguments that they imply.
    markers: dict[str, dict[str, Any]] = field(default_factory=dict)
    # Checks that are made from settings: a test file in the suite, to the data that it reads.
    extras: dict[str, Any] = field(default_factory=dict)
    # The fields of each Checkout.
    checkouts: list[dict[str, Any]] = field(default_factory=list)
    # Variables for the project's tests.
    env: dict[str, str] = field(default_factory=dict, repr=False)

    def wants(self, check: Check) -> bool:
        """Whether the check was asked for, on either hardware."""
        configured = check.origin == "project" or check.path in self.extras
        is_included = configured or matches(check.cell, self.suite)
        return is_included and matches(check.cell, self.features)
