"""Adds what the suite needs to a group's own packages, which keep their versions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pinmatrix.base.errors import PinmatrixError
from pinmatrix.pins import indexes
from pinmatrix.pins.compiler import Compiler, NoSolutionError
from pinmatrix.pins.entries import Entry, versions
from pinmatrix_suite.protocol.pairs import release
from pinmatrix_suite.protocol.uv_io import exactly

OLDEST = {"pytest": "7", "pytest-xdist": "3.2", "pluggy": "1.2"}
LIMITS = tuple(f"{name}>={version}" for name, version in OLDEST.items())
NEEDS = ("numpy", *LIMITS[:2])


class TooOldError(NoSolutionError):
    """The pins allow no release of `package` that the suite can use."""

    package = ""

    @property
    def need(self) -> str:
        return f"pinmatrix needs {self.package} {OLDEST[self.package]} or later"


@dataclass(frozen=True)
class Solution:
    entries: list[Entry]
    # What the suite needs and the group's own indexes lack.
    from_default: Sequence[Entry] = ()

    @property
    def all(self) -> list[Entry]:
        return [*self.entries, *self.from_default]


def together(
    compiler: Compiler, own: list[Entry], pins: Sequence[str], more: Sequence[str]
) -> Solution:
    """Resolves the pins again with ours. One of `own` moves only if ours cannot.

    Resolved at once, uv would take the newest NumPy first, and then whatever old release of the
    group's packages still allows that.
    """
    names = {each.name for each in own}
    others = [pin for pin in compiler.preferred if pin.partition("==")[0] not in names]
    compiler = replace(compiler, preferred=(*versions(own), *others), resolution="highest")
    try:
        return Solution(compiler.solve([*pins, *more, *NEEDS], constraints=LIMITS))
    except NoSolutionError as error:
        return _from_default(compiler, own, more, error)


def beside(compiler: Compiler, own: list[Entry], more: Sequence[str]) -> Solution:
    """`own` stays exactly as it is, and its indexes are not asked for it."""
    try:
        return Solution([*own, *_missing(compiler, own, more)])
    except NoSolutionError as error:
        return _from_default(compiler, own, more, error)


def _missing(compiler: Compiler, own: list[Entry], more: Sequence[str]) -> list[Entry]:
    everywhere = {each.name for each in own if each.requirement.marker is None}
    needs = [pin for pin in (*more, *NEEDS) if pin != "numpy" or pin not in everywhere]
    found = compiler.solve(needs, constraints=[*map(exactly, versions(own)), *LIMITS])
    has = {each.pin for each in own}
    return [each for each in found if each.pin not in has and each.name not in everywhere]


def _from_default(
    compiler: Compiler, own: list[Entry], more: Sequence[str], error: NoSolutionError
) -> Solution:
    """A folder of wheels, or an index like PyTorch's, has no pytest."""
    lacks = re.search("was not found in|is available|are available|no versions? of", error.said)
    if not (lacks and indexes.replaces_default(compiler.group)) or error.needed_pythons():
        raise _explained(compiler, own, error)
    default = Compiler(compiler.project, indexes.on_default(compiler.group), compiler.python_floor)
    try:
        return Solution(own, _missing(replace(default, preferred=compiler.preferred), own, more))
    except NoSolutionError as other:
        raise _explained(compiler, own, other) from None
    except PinmatrixError as other:
        other.hint = f"add numpy, pytest and pytest-xdist to the group's index; or: {other.hint}"
        raise


def _explained(compiler: Compiler, own: list[Entry], error: NoSolutionError) -> NoSolutionError:
    """uv says "you require" of what the user never wrote."""
    group = compiler.group
    for entry in own:
        oldest = OLDEST.get(entry.name)
        if oldest and entry.version and release(entry.version) < release(oldest):
            needed_by = f", for {', '.join(entry.needed_by)}" if entry.needed_by else ""
            too_old = TooOldError(
                f"cannot lock {group.name}: pinmatrix needs {entry.name} {oldest} or later, and "
                f"the pins allow only up to {entry.version}{needed_by}",
                hint=f"allow {entry.name}>={oldest} in {group.source}",
            )
            too_old.package, too_old.said = entry.name, error.said
            return too_old
    message = f"cannot add {', '.join(NEEDS)} to {group.name}, which pinmatrix needs: {error.said}"
    return error.reworded(message, error.hint)
