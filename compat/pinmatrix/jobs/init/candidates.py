"""A group that `init` may write, and the order of several from the oldest stack to the newest."""

from collections import Counter
from dataclasses import dataclass, field

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from pinmatrix.jobs.init.pin_sources import PinSource, is_library

_NEWEST = Version("1000000!0")


@dataclass(frozen=True, eq=False)
class Candidate:
    """`stack` tells it from the other groups. `add_ons` are what its tests need besides."""

    name: str
    source: str
    why: str
    stack: tuple[PinSource, ...] = ()
    add_ons: tuple[PinSource, ...] = ()
    tests: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    lowest: bool = False
    python: str = ""
    # The Pythons on which CI tests this stack.
    ci_pythons: tuple[str, ...] = ()
    uv_lock: bool = False
    no_sources: tuple[str, ...] = ()
    repairs: tuple[str, ...] = ()

    @property
    def parts(self) -> tuple[PinSource, ...]:
        return self.stack + self.add_ons

    @property
    def pins(self) -> list[Requirement]:
        """Those of its stack."""
        return [pin for part in self.stack for pin in part.pins]


def cap(pin: Requirement) -> Version | None:
    """The version that holds a pin back, if one does."""
    for each in pin.specifier:
        if each.operator in ("==", "===", "~=", "<", "<="):
            try:
                return Version(each.version.removesuffix(".*"))
            except InvalidVersion:
                return None
    return None


def oldest_first(candidates: list[Candidate]) -> list[Candidate]:
    """By the libraries, and then by the package that most of them pin. No pin is the newest."""
    counts = Counter(pin.name for each in candidates for pin in each.pins if cap(pin))
    packages = sorted(counts, key=lambda name: (not is_library(name), -counts[name], name))

    def age(candidate: Candidate) -> tuple[bool, list[Version]]:
        caps = {pin.name: cap(pin) for pin in candidate.pins if cap(pin)}
        return not candidate.lowest, [caps.get(name) or _NEWEST for name in packages]

    return sorted(candidates, key=age)


def name_of(pins: list[Requirement]) -> str:
    """`torch-2-5` for torch==2.5.1, and `numpy-below-2` for numpy<2."""
    for pin in sorted(pins, key=lambda pin: (not is_library(pin.name), pin.name)):
        if version := cap(pin):
            below = ["below"] if all(each.operator in ("<", ">=") for each in pin.specifier) else []
            return "-".join([pin.name, *below, *map(str, version.release[:2])])
    return ""
