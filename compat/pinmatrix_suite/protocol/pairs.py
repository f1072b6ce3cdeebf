"""A table of the releases of two packages that go together.

It advises before an install, and words a diagnosis. No verdict rests on it.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass


def release(version: str) -> tuple[int, ...]:
    """The leading numbers: (2, 10, 0) for 2.10.0+cu128."""
    found = re.match(r"\d+(\.\d+)*", version)
    return tuple(map(int, found[0].split("."))) if found else ()


def _covers(series: str, version: str) -> bool:
    wanted, numbers = release(series), release(version)
    if series.endswith("+"):
        return numbers >= wanted
    return (*numbers, 0, 0)[: len(wanted)] == wanted


def _requirement(package: str, series: str) -> str:
    return f"{package}>={series[:-1]}" if series.endswith("+") else f"{package}=={series}.*"


@dataclass(frozen=True)
class Pairs:
    """`built_for` maps a series of the package to one of the partner, oldest first.

    A series is `0.10` or `0.11.0`, or `0.12+` for that and all later. The first that matches holds.
    """

    package: str
    partner: str
    built_for: Mapping[str, str]

    def mismatch(self, packages: Mapping[str, str]) -> str | None:
        """Why the two releases among these packages do not go together, if that is known."""
        if self.package not in packages:
            return None
        named = f"{self.package} {packages[self.package]}"
        if self.partner not in packages:
            return f"{named} needs {self.partner}, and there is none"
        series, found = self._series_for(packages[self.package]), packages[self.partner]
        if not series or _covers(series, found):
            return None
        wanted = series.replace("+", " or later")
        return f"{named} is built for {self.partner} {wanted}, not {self.partner} {found}"

    def package_for(self, partner_version: str) -> str | None:
        """A requirement for the newest releases of the package that go with this partner."""
        fit = [own for own, series in self.built_for.items() if _covers(series, partner_version)]
        return _requirement(self.package, fit[-1]) if fit else None

    def partner_for(self, version: str) -> str | None:
        """A requirement for the releases of the partner that this one is built for."""
        series = self._series_for(version)
        return _requirement(self.partner, series) if series else None

    def _series_for(self, version: str) -> str:
        return next((to for own, to in self.built_for.items() if _covers(own, version)), "")
