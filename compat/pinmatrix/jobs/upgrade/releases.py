"""Finds a package's releases by asking uv, so that the group's own indexes and logins apply."""

from msgspec.structs import replace
from packaging.requirements import Requirement
from packaging.version import Version

from pinmatrix.base.config import Project, normal
from pinmatrix.pins import resolve
from pinmatrix.pins.compiler import NoSolutionError
from pinmatrix.pins.records import Group


def newest(project: Project, group: Group, requirement: Requirement) -> str:
    """The newest release that meets the requirement, whatever else the group pins."""
    name = normal(requirement.name)
    pins, options = (f"{name}{requirement.specifier}",), (*group.uv_options, "--no-deps")
    alone = replace(group, pins=pins, constraints=(), unnamed=(), lowest=False, uv_options=options)
    return resolve.resolve(project, alone).packages[name]


def between(project: Project, group: Group, name: str, first: Version, last: Version) -> list[str]:
    """Oldest first. uv leaves out those that are yanked, or are not for the group's Python."""
    found: list[str] = []
    below = f"<={last}"
    while True:
        try:
            wanted = Requirement(f"{name}>={first.public},{below}")
            version = Version(newest(project, group, wanted))
        except NoSolutionError:
            return found[::-1]
        found.append(str(version))
        below = f"<{version.public}"
