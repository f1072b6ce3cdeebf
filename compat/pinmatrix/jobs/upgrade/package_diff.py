"""Compares the packages of two locks, and what their builds ask of a machine."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from packaging.requirements import Requirement

from pinmatrix.formats.comparisons import PackageChange, PlatformChange
from pinmatrix.jobs.upgrade.candidate import Candidate
from pinmatrix.pins.records import Lock
from pinmatrix_suite.hardware import builds

Facts = Mapping[str, Any]
Role = Literal["asked", "companion", "pinned", "dependency"]


def changes(before: Lock, candidate: Candidate) -> list[PackageChange]:
    """Each package that moved, under the first of the roles that it has."""
    after = candidate.lock
    roles: dict[Role, set[str]] = {
        "asked": set(candidate.asked),
        "companion": set(candidate.companions),
        "pinned": {Requirement(pin).name for pin in before.group.pins + after.group.pins},
        "dependency": {*before.packages, *after.packages},
    }
    found: dict[str, PackageChange] = {}
    for role, names in roles.items():
        for name in sorted(names - found.keys()):
            was, now = before.packages.get(name), after.packages.get(name)
            if was != now:
                why = candidate.companions.get(name, "")
                found[name] = PackageChange(name, was, now, role, why)
    return list(found.values())


def platform(before: Facts, after: Facts) -> Iterator[PlatformChange]:
    """Only what is known of both sides."""
    old, new = _traits(before), _traits(after)
    for name, was in old.items():
        if (now := new.get(name, was)) != was:
            detail = _lost_and_gained(was, now) if len(was) + len(now) > 2 else ""
            yield PlatformChange(name, ", ".join(was) or "none", ", ".join(now) or "none", detail)


def _lost_and_gained(was: list[str], now: list[str]) -> str:
    lost = ", ".join(each for each in was if each not in now)
    gained = ", ".join(each for each in now if each not in was)
    return "; ".join(f"{how} {what}" for how, what in (("lost", lost), ("gained", gained)) if what)


def _traits(facts: Facts) -> dict[str, list[str]]:
    """By the name that the page gives each. What is not known is left out."""
    cudas = {"cuda": "CUDA", "onnxruntime_cuda": "CUDA of ONNX Runtime"}
    found: dict[str, Any] = {name: [facts[key]] for key, name in cudas.items() if key in facts}
    if found:
        drivers = [builds.minimum_driver(facts[key]) for key in cudas if facts.get(key)]
        newest = max(filter(None, drivers), default="")
        found["minimum driver"] = ["unknown" if None in drivers else newest]
    found |= {
        "GPU architectures": facts.get("cuda_architectures"),
        "ONNX Runtime providers": facts.get("onnxruntime_providers"),
        "FFmpeg": facts.get("ffmpeg") and [facts["ffmpeg"]["version"]],
        "Python": facts.get("python") and [facts["python"]],
        "oldest Python": facts.get("python_floor") and [facts["python_floor"]],
    }
    return {k: [str(e) for e in each if e] for k, each in found.items() if each is not None}
