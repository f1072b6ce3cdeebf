"""Changes that let a candidate lock. Each says what it gave up, or gives None if it is no help."""

import os
import platform
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from packaging.markers import Marker
from packaging.requirements import Requirement

from pinmatrix.jobs.init.candidates import Candidate, name_of
from pinmatrix.jobs.init.pin_sources import PinSource, Sources, homeless, is_library
from pinmatrix.jobs.init.stacks import listed_pins
from pinmatrix.pins.additions import TooOldError
from pinmatrix.pins.records import Group
from pinmatrix.pins.requirements import RequirementsFiles, both
from pinmatrix.pins.tool_uv import ToolUv
from pinmatrix_suite.judge.compare import listed

_LOCAL_LABEL = re.compile(r"(?<=\d)\+[\w.]+")


def noted(candidate: Candidate, repair: str) -> Candidate:
    """uv.lock has only the project's own groups, as they are."""
    return replace(candidate, uv_lock=False, repairs=(*candidate.repairs, repair))


def without_disputes(candidate: Candidate, sources: Sources) -> Candidate:
    """Where an add-on and the stack pin one package differently, the stack counts."""
    for part in candidate.add_ons:
        if pins := [pin for each in candidate.stack for pin in part.disputes(each)]:
            repair = f"leaves {listed_pins(pins)} out of {part.label}"
            candidate = noted(_without(candidate, set(map(str, pins)), sources), repair)
    return candidate


def without_blamed(
    candidate: Candidate, said: str, too_old: TooOldError | None, sources: Sources
) -> Candidate | None:
    """Leaves out the pin of an add-on that uv's error names. The stack is never touched."""
    needed = {pin.name for pin in [*candidate.pins, *sources.own.pins]}
    optional = {pin.name: pin for part in candidate.add_ons for pin in part.pins}
    asked = re.findall(r"you require (.*?)(?:, we can conclude|$)|Failed to [\w ]*`(.*?)`", said)
    named = re.findall(r"\w[\w.-]*\w", " ".join(map("".join, asked)))
    for name in [too_old.package] if too_old else named:
        if name in optional and name not in needed:
            why = too_old.need if too_old else said[:300]
            repair = f"leaves out {listed_pins([optional[name]])}: {why.rstrip('.')}"
            return noted(_without(candidate, {name}, sources), repair)
    return None


def without_machine(candidate: Candidate, said: str) -> Candidate | None:
    """For a project whose `required-environments` ask for a wheel that a copied pin lacks."""
    found = re.search(r"([\w.-]+)==\S+ has no `[^`]*platform_machine == '(\w+)'", said)
    if not found or found[2] == platform.machine():
        return None
    name, elsewhere = found[1], Marker(f"platform_machine != '{found[2]}'")
    for part in candidate.stack:
        if part.key == "homeless" and name in _names(part.pins):
            pins = list(map(Requirement, part.group.pins))
            for pin in pins:
                pin.marker = both(pin.marker, elsewhere) if pin.name == name else pin.marker
            limited = homeless(part.entry, part.label, map(str, pins))
            stack = tuple(limited if each is part else each for each in candidate.stack)
            repair = f"leaves {name} out on {found[2]}, for which it has no wheel"
            return noted(replace(candidate, stack=stack), repair)
    return None


def host_in(said: str) -> str:
    """The one that uv could not reach."""
    found = re.search(r"://(?:[^/\s@]*@)?([\w.:-]*\w)", said)
    return found[1] if found else ""


def without_host(
    candidate: Candidate, group: Group, host: str, sources: Sources
) -> Candidate | None:
    """Does without an address that cannot be reached.

    Only the libraries move to the default index. Under any other name, that index may hold a
    stranger's package.
    """
    indexes = {each["name"] for each in group.indexes if _is_at(each["url"], host)}
    bound = {n for n, ways in group.sources.items() if any(w["index"] in indexes for w in ways)}
    moved = set(filter(is_library, bound))
    changes_builds = bool(moved) or any(_lists_builds(part, host) for part in candidate.stack)
    gone = _only_at(host, group, sources) | (bound - moved)
    if changes_builds:
        gone |= {pin.name for pin in candidate.pins if _is_for_one_build(pin)}
    names = {Requirement(each).name for each in gone}
    if names & _names(sources.own.pins) or any(map(is_library, names)):
        return None
    if not (gone or changes_builds):
        return None
    stack = tuple(_on_default_index(part, gone, moved, host) for part in candidate.stack)
    repaired = _without(replace(candidate, stack=stack), gone, sources)
    repaired = replace(repaired, no_sources=tuple(sorted({*candidate.no_sources, *moved})))
    changes = []
    if changes_builds:
        changes.append("takes its libraries from the default index")
        repaired = replace(repaired, name=name_of(repaired.pins) or candidate.name)
    if names:
        shown = sorted(names, key=lambda name: (name.startswith("nvidia-"), name))
        changes.append(f"leaves out {listed(shown, 4)}")
    return noted(repaired, f"{', and '.join(changes)}: {host} cannot be reached")


def _only_at(host: str, group: Group, sources: Sources) -> set[str]:
    """The pins with an address there. If [tool.uv.sources] gave it, the whole package."""
    uv = ToolUv(sources.tree)
    found = set()
    for pin in map(Requirement, group.pins):
        if pin.url and _is_at(pin.url, host):
            found.add(pin.name if uv.sources(pin.name, set()) else str(pin))
    return found


def _is_for_one_build(pin: Requirement) -> bool:
    """A CUDA library or an extension that was chosen for one build of torch."""
    is_local = _LOCAL_LABEL.search(str(pin.specifier)) and not is_library(pin.name)
    return bool(is_local) or pin.name.startswith("nvidia-")


def _names(pins: list[Requirement]) -> set[str]:
    return {pin.name for pin in pins}


def _is_at(url: str, host: str) -> bool:
    return urlsplit(url).netloc.rpartition("@")[2] == host


def _lists_builds(part: PinSource, host: str) -> bool:
    """Whether it names an index like PyTorch's, whose builds the default index has too."""
    urls = (option.partition("=")[2] for option in part.group.uv_options)
    return any(_is_at(url, host) and "/whl" in url for url in urls)


def _on_default_index(part: PinSource, gone: set[str], moved: set[str], host: str) -> PinSource:
    pins = []
    for pin in part.pins:
        if not _is_among(pin, gone):
            is_moved = pin.name in moved or _lists_builds(part, host)
            pins.append(_LOCAL_LABEL.sub("", str(pin)) if is_moved else str(pin))
    if set(pins) == part.texts and not _lists_builds(part, host):
        return part
    return homeless(name_of(list(map(Requirement, pins))) or part.name, part.label, pins)


def _is_among(pin: Requirement, gone: set[str]) -> bool:
    """`gone` has whole packages by their name, and single pins by their text."""
    return pin.name in gone or str(pin) in gone


def _without(candidate: Candidate, gone: set[str], sources: Sources) -> Candidate:
    add_ons = [each for part in candidate.add_ons for each in _rest(part, gone, sources)]
    return replace(candidate, add_ons=tuple(dict.fromkeys(add_ons)))


def _rest(part: PinSource, gone: set[str], sources: Sources) -> list[PinSource]:
    """The files that it includes and that lose no pin, and a copy of its other pins."""

    def kept(source: PinSource) -> list[str]:
        return [pin for pin in source.group.pins if not _is_among(Requirement(pin), gone)]

    if len(kept(part)) == len(part.group.pins):
        return [part]
    whole: list[PinSource] = []
    covered = set(part.shared)
    for inner in _included(part, sources):
        pins = set(inner.group.pins)
        # A file of constraints is included too, and its pins are not the part's.
        if pins <= set(kept(part)) and not pins <= covered:
            whole.append(inner)
            covered |= pins
    return [*whole, homeless(part.name, part.label, (p for p in kept(part) if p not in covered))]


def _included(part: PinSource, sources: Sources) -> list[PinSource]:
    if part.key != "requirements":
        return []
    root = sources.project.root
    reader = RequirementsFiles(root)
    reader.read(root / part.entry)
    paths = (Path(os.path.relpath(file, root)).as_posix() for file in reader.opened[1:])
    return [inner for path in paths if (inner := sources.get("requirements", path))]
