"""Has uv resolve a group into a lock, or find the releases of one of its packages."""

import re
import sys
from collections.abc import Sequence

from msgspec import structs
from packaging.requirements import Requirement
from packaging.version import Version

from pinmatrix.base import process
from pinmatrix.base.config import Project, normal
from pinmatrix.base.errors import PinmatrixError
from pinmatrix.pins import groups, lockfile
from pinmatrix.pins.compiler import Compiler, NoSolutionError, storable
from pinmatrix.pins.flatten import spelt_out
from pinmatrix.pins.records import Group, Lock
from pinmatrix.pins.requirements import logical_lines
from pinmatrix.pins.tree import Tree
from pinmatrix_suite.protocol.uv_io import redacted, summary

SUITE_NEEDS = ("numpy", "pytest>=8", "pytest-xdist>=3.5")
_EXACT = re.compile(r"[\w.-]+==[\w.+!]+( ;|$)")


def resolve(
    project: Project, group: Group, previous: str = "", *, upgrade: bool | Sequence[str] = False
) -> Lock:
    """Keeps the versions in `previous`, a lock's text, except those to `upgrade`."""
    if group.uv_export is not None and (upgrade or group != groups.read(project, group.name)):
        # A trial of other pins. The result no longer follows uv.lock, and so does not claim to.
        terms = tuple(term for term in group.terms if not term.startswith("uv.lock"))
        group = structs.replace(group, uv_export=None, terms=terms)
    options = ["--upgrade"] if upgrade is True else [f"-P{name}" for name in upgrade or ()]
    if group.asks_back_end:  # uv would not notice a change in a file that setup.py reads.
        options.append("--refresh")
    make = _from_pins if group.uv_export is None else _from_uv_lock
    floor, running, newest = _pythons(project, group, previous)
    while True:
        try:
            text = make(Compiler(project, group, f"3.{floor}"), _versions(previous), options)
            return lockfile.make(group, f"3.{floor}", text)
        except NoSolutionError as error:
            # The pins may need a newer Python than the project does, or than this one.
            needed = map(int, re.findall(r"Python ?>=? ?3\.(\d+)", error.said))
            if floor >= min(max([running, *needed]), newest):
                raise
            floor += 1


def _pythons(project: Project, group: Group, previous: str) -> tuple[int, int, int]:
    """Minor versions: the first to try, the one that legs here would take, and the last."""
    if group.python:
        only = int(group.python.removeprefix("3."))
        return only, only, only
    tree = Tree(project.root, project.document)
    allowed = groups.pythons(tree)
    running = min(max(sys.version_info.minor, allowed[0]), allowed[-1])
    # The oldest releases for an older Python may have no wheels for this one.
    first = allowed[0] if tree.requires_python and not group.lowest else running
    if earlier := lockfile.FLOOR.search(previous):
        first = min(max(int(earlier[1]), allowed[0]), allowed[-1])
    return first, running, allowed[-1]


def _from_pins(compiler: Compiler, preferred: list[str], options: list[str]) -> str:
    group = compiler.group
    pins = [*group.pins, *group.unnamed, *SUITE_NEEDS]
    constraints = [*group.constraints, *(_lowest(compiler) if group.lowest else ())]
    text = compiler.run(pins, *options, constraints=constraints, preferred=preferred)
    return storable(text, compiler.project.root)


def _versions(text: str) -> list[str]:
    """Without the hashes, which may be damaged."""
    return list(filter(_EXACT.match, lockfile.entries(text)))


def _lowest(compiler: Compiler) -> list[str]:
    """The lowest version of each pin that has a lower bound.

    The others stay out of it: uv would take them back to their very first release.
    """
    group = spelt_out(compiler.project, compiler.group)
    if group.asks_back_end:
        message = f"{group.name} asks for the lowest versions, but the project computes its ranges"
        hint = (
            "name a file that lists them in `requirements`, with `project-dependencies = false`"
            " and no `extras`; or list them under [project] in pyproject.toml"
        )
        raise PinmatrixError(message, hint=hint)
    parsed = [Requirement(pin) for pin in group.pins]
    bounded = {
        pin.name
        for pin in [*parsed, *map(Requirement, group.constraints)]
        if any(each.operator in (">", ">=", "~=", "==") for each in pin.specifier)
    }
    pins = [str(pin) for pin in [*parsed, *map(Requirement, SUITE_NEEDS)] if pin.name in bounded]
    # A release with no wheel for this Python seldom builds on it.
    binary = set(bounded)
    while True:
        options = ["--resolution=lowest-direct", *(f"--only-binary={n}" for n in sorted(binary))]
        try:
            text = compiler.run(pins, *options, constraints=group.constraints)
            return [pin for pin in _versions(text) if Requirement(pin).name in bounded]
        except NoSolutionError as error:
            blamed = binary.intersection(re.findall(r"\w[\w.-]*\w", error.said))
            if not blamed:
                raise
            binary -= blamed


def _from_uv_lock(compiler: Compiler, preferred: list[str], options: list[str]) -> str:
    """All that uv.lock has for the group, as it is, and what the suite needs besides."""
    group, root = compiler.group, compiler.project.root
    text = storable(_uv_export(compiler.project, group), root)
    overridden = re.findall(r"(?:override|exclude)-dependencies ([\w.-]+)", " ".join(group.terms))
    for name, unmet in lockfile.unmet(lockfile.make(group, compiler.python_floor, text)).items():
        if name not in map(normal, overridden):
            raise PinmatrixError(f"uv.lock has {unmet}", hint="run `uv lock`")
    needs = compiler.run(SUITE_NEEDS, *options, constraints=_versions(text), preferred=preferred)
    has = set(lockfile.entries(text))
    everywhere = {pin.name for pin in map(Requirement, has) if pin.marker is None}
    for _, line in logical_lines(storable(needs, root)):
        pin = line.partition(" --hash")[0]
        if pin not in has and Requirement(pin).name not in everywhere:
            text += line.replace(" --hash", " \\\n    --hash") + "\n"
    return text


def _uv_export(project: Project, group: Group) -> str:
    command = [process.uv(), "export", "--color=never", "--frozen", "--format=requirements.txt"]
    command += ["--no-header", "--no-annotate", "--no-default-groups", "--no-python-downloads"]
    done = process.capture([*command, *(group.uv_export or ())], cwd=project.root)
    if done.returncode:
        message = f"cannot read {group.name} from uv.lock: {summary(redacted(done.stderr))}"
        raise PinmatrixError(message, hint="run `uv lock`")
    return done.stdout


def newest_release(project: Project, group: Group, requirement: Requirement) -> str:
    """Whatever else the group pins. uv is asked, so that its indexes and logins apply."""
    name = normal(requirement.name)
    pins, options = (f"{name}{requirement.specifier}",), (*group.uv_options, "--no-deps")
    alone = structs.replace(
        group, pins=pins, constraints=(), unnamed=(), lowest=False, uv_options=options
    )
    return resolve(project, alone).packages[name]


def releases(project: Project, group: Group, name: str, first: Version, last: Version) -> list[str]:
    """Oldest first. uv leaves out those that are yanked, or are not for the group's Python."""
    found: list[str] = []
    below = f"<={last}"
    while True:
        try:
            wanted = Requirement(f"{name}>={first.public},{below}")
            version = Version(newest_release(project, group, wanted))
        except NoSolutionError:
            return found[::-1]
        found.append(str(version))
        below = f"<{version.public}"
