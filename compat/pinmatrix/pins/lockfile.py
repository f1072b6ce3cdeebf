"""The lock format: a hashed requirements file, under a header that says what it was made from."""

import hashlib
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from packaging.requirements import Requirement

from pinmatrix.base import files
from pinmatrix.base.config import Project
from pinmatrix.base.errors import PinmatrixError, command, shown
from pinmatrix.pins import groups
from pinmatrix.pins.records import Group, Lock
from pinmatrix.pins.requirements import logical_lines, requirement
from pinmatrix_suite.judge.compare import listed
from pinmatrix_suite.protocol.uv_io import redacted

FORMAT = 1
# Gives the minor version, even of a lock that is stale or damaged.
FLOOR = re.compile(r"^# python-floor: 3\.(\d+)$", re.MULTILINE)


def path(project: Project, group: str) -> Path:
    return project.constraints / f"{group}.txt"


def inputs_of(group: Group) -> tuple[str, ...]:
    """All that decides a lock's content. A mirror does not: the hashes hold on any."""
    inputs = [f"pin {redacted(pin)}" for pin in (*group.pins, *group.unnamed)]
    inputs += [f"constraint {redacted(pin)}" for pin in group.constraints]
    if group.python:
        inputs.append(f"python {group.python}")
    if group.lowest:
        inputs.append("resolution lowest")
    return (*inputs, *group.terms)


def make(group: Group, python_floor: str, requirements: str) -> Lock:
    lines = [line for _, line in logical_lines(requirements)]
    digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()[:32]
    packages = {
        pin.name: str(pin.specifier).removeprefix("==") or _version_in(str(pin.url))
        for pin in on_linux(entries(requirements), group, python_floor)
    }
    return Lock(group, inputs_of(group), python_floor, requirements, digest, packages)


def render(lock: Lock) -> str:
    header = [
        f"pinmatrix-lock: {FORMAT}",
        f"Written by `pinmatrix lock {lock.group.name}`. Change the pins, not this file.",
        *(f"input: {each}" for each in lock.inputs),
        f"python-floor: {lock.python_floor}",
        f"digest: {lock.digest}",
    ]
    return "".join(f"# {line}\n" for line in header) + lock.requirements


def load(project: Project, name: str) -> Lock:
    """The group's lock. Refuses one that is missing, edited or stale."""
    group, file = groups.read(project, name), path(project, name)
    hint = f"run `{command('lock', name)}`"
    if not file.exists():
        raise PinmatrixError(f"{name} has no lock at {shown(file)}", hint=hint)
    return parse(files.read_text(file), group, shown(file), hint)


def parse(text: str, group: Group, where: str, hint: str = "") -> Lock:
    """Refuses a text that was edited, or was locked for other pins than the group's."""
    header = _header(text, where)
    if "pinmatrix-lock" not in header:
        raise PinmatrixError(f"{where} is not a pinmatrix lock", hint=hint)
    requirements = re.sub(r"\A(#.*\n)*", "", text.removesuffix("\n") + "\n")
    try:
        lock = make(group, header["python-floor"][0], requirements)
    except (PinmatrixError, ValueError, KeyError):
        lock = None
    if lock is None or [lock.digest] != header.get("digest"):
        raise PinmatrixError(f"{where} was edited or cut short after it was locked", hint=hint)
    locked_for = set(header.get("input", ()))
    if locked_for != set(lock.inputs):
        raise PinmatrixError(f"{where} {_staleness(locked_for, lock)}", hint=hint)
    return lock


def is_lock(text: str, where: str) -> bool:
    return "pinmatrix-lock" in _header(text, where)


def _header(text: str, where: str) -> dict[str, list[str]]:
    header: dict[str, list[str]] = {}
    for key, value in re.findall(r"^# ([a-z-]+): (.*\S)", text, re.MULTILINE):
        header.setdefault(key, []).append(value)
    if (version := header.get("pinmatrix-lock", [str(FORMAT)])[0]) != str(FORMAT):
        message = f"{where} has format version {version}; this pinmatrix reads up to {FORMAT}"
        raise PinmatrixError(message, hint="upgrade pinmatrix")
    return header


def _staleness(locked_for: set[str], lock: Lock) -> str:
    def only_in(inputs: set[str], others: set[str]) -> str:
        return listed(sorted(each.removeprefix("pin ") for each in inputs - others), most=6)

    was, now = only_in(locked_for, set(lock.inputs)), only_in(set(lock.inputs), locked_for)
    if not was:
        return f"is out of date: {lock.group.source} now has {now}"
    if not now:
        return f"was locked for {was}, which {lock.group.source} no longer has"
    return f"was locked for {was}, but {lock.group.source} now has {now}"


def entries(text: str) -> list[str]:
    """A lock's requirements, without their hashes."""
    return [line.partition(" --hash")[0] for _, line in logical_lines(text)]


def names(text: str) -> set[str]:
    """The packages in a lock's text, on any platform, even if it is stale or damaged."""
    return set(re.findall(r"^[\w.-]+(?===| @ )", text, re.MULTILINE))


def unmet(lock: Lock) -> dict[str, str]:
    """Says which of the group's pins the lock does not meet, and what it has instead."""
    found = {}
    for pin in on_linux(lock.group.pins, lock.group, lock.python_floor):
        has = lock.packages.get(pin.name)
        if has is None or not ("://" in has or pin.specifier.contains(has, prereleases=True)):
            instead = f"{pin.name} {has}" if has else f"no {pin.name}"
            found[pin.name] = f"{instead}, though {lock.group.source} has {pin.name}{pin.specifier}"
    return found


def _version_in(url: str) -> str:
    """The version in a wheel's name. Any other address stands for its own version."""
    wheel = re.search(r"/[^/-]+-([^/-]+)-[^/]+\.whl($|[?#])", url)
    return unquote(wheel[1]) if wheel else url


def on_linux(pins: Iterable[str], group: Group, python_floor: str) -> list[Requirement]:
    """Those that apply on Linux, where the GPU hosts are."""
    floor = tuple(map(int, python_floor.split(".")))
    python = group.python or ".".join(map(str, max(floor, sys.version_info[:2])))
    linux = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}
    linux |= {"python_version": python, "python_full_version": f"{python}.0"}
    if sys.platform != "linux":
        linux["platform_machine"] = "x86_64"
    parsed = (requirement(pin, group.name) for pin in pins)
    return [pin for pin in parsed if pin.marker is None or pin.marker.evaluate(linux)]
