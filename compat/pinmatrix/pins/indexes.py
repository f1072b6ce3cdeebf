"""How uv reaches a group's packages. All that may hold a credential is made here, when needed."""

import os
import re
from collections.abc import Iterable
from dataclasses import asdict

from packaging.requirements import Requirement

from pinmatrix.pins import lockfile
from pinmatrix.pins.records import Group, Lock
from pinmatrix.pins.requirements import VARIABLE, expanded
from pinmatrix_suite.protocol.job import Recipe
from pinmatrix_suite.protocol.uv_io import Manifest, redacted


def recipe(lock: Lock) -> Recipe:
    """All that a host needs to install the lock."""
    group = lock.group
    return Recipe(
        group=group.name,
        requirements=with_credentials(lock.requirements, group),
        digest=lock.digest,
        python=group.python,
        python_floor=lock.python_floor,
        python_below=group.python_below,
        uv_options=options(group),
        manifest=asdict(manifest(group, lockfile.entries(lock.requirements))),
        secrets=secrets(group),
    )


def options(group: Group) -> list[str]:
    found = [expanded(each) for each in group.uv_options]
    has_extra = any(each.startswith("--extra-index-url") for each in found)
    if has_extra and "UV_INDEX_STRATEGY" not in os.environ:
        # Such files are written for pip, which goes on to the next index for a missing version.
        found.append("--index-strategy=unsafe-first-match")
    return found


def manifest(group: Group, pins: Iterable[str]) -> Manifest:
    bound = [pin for pin in pins if group.sources and Requirement(pin).name in group.sources]
    return Manifest(bound, group.sources, list(group.indexes), list(group.explicit))


def variables(group: Group) -> list[str]:
    written = " ".join((*group.uv_options, *group.pins, *group.unnamed))
    return sorted(set(VARIABLE.findall(written)))


def secrets(group: Group) -> dict[str, str]:
    return {name: os.environ[name] for name in variables(group) if os.environ.get(name)}


def with_credentials(requirements: str, group: Group) -> str:
    """A lock's text, with the addresses as the group gives them."""
    for url in re.findall(r"[\w+]+://\S+", " ".join((*group.pins, *group.unnamed))):
        if url.startswith("git+"):  # uv replaces a revision by its commit.
            url = re.sub(r"(://[^/]*/[^@]*)@.*", r"\1", url)
        url = url.partition("#")[0]
        requirements = requirements.replace(redacted(url), url)
    return expanded(requirements)
