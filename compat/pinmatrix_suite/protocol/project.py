"""The project as a host is told of it, and the installed copy of it that a task is to test."""

import json
import os
import re
from dataclasses import dataclass, field
from typing import Any

# Holds the fields of an Installed, in the environment of a task that tests one.
VARIABLE = "PINMATRIX_INSTALLED"
_TEST = re.compile(r"(^|/)(tests?/|(test_[^/]*|[^/]*_test|conftest)\.py$)")
_OURS = re.compile(r"(^|/)constraints/[^/]*\.(txt|verdicts\.json|api\.json\.gz)$")


@dataclass(frozen=True)
class History:
    """What a build may ask git, which a copy of the project could not answer."""

    # The root's path in the repository.
    prefix: str
    # What .git/HEAD holds, the commit that it leads to, and that commit's tree.
    head: str
    commit: str
    tree: str
    tags: dict[str, str]
    # The commits at which a shallow clone ends.
    shallow: str
    is_dirty: bool
    # The name of the client's file that holds the commits and the tags, as git packs them.
    pack: str


@dataclass(frozen=True)
class Source:
    """What a build starts from. Paths start at the root."""

    requires: list[str]
    backend: str
    backend_path: list[str]
    files: list[str]
    # Those of `files` that git tracks, and the fields of a History if there are any.
    tracked: list[str] = field(default_factory=list)
    history: dict[str, Any] | None = None


@dataclass(frozen=True)
class Installed:
    """A copy of the project that is imported in place of its source."""

    name: str
    version: str
    # The project's own folder.
    root: str
    # The folder that it is imported from, and that of its scripts if they are not on PATH.
    site: str
    scripts: str
    # Each top package or module, and the folder of its source, if it has one.
    modules: dict[str, str]

    @classmethod
    def inherited(cls) -> "Installed | None":
        """In a task: the copy that it tests. None if it tests the source."""
        fields = os.environ.get(VARIABLE)
        return cls(**json.loads(fields)) if fields else None


def is_test(path: str) -> bool:
    """By its name alone: a test, a conftest, or what lies in a folder of tests."""
    return bool(_TEST.search(path))


def is_ours(path: str) -> bool:
    """Whether it is a lock, or one of the files that pinmatrix keeps beside a lock."""
    return bool(_OURS.search(path))
