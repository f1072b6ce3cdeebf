"""Finds the operator schemas that have no backward-compatible successor."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from fnmatch import fnmatchcase
from typing import Annotated

from msgspec import Meta

from pinmatrix.base.settings import Settings
from pinmatrix.formats.comparisons import BrokenSchema, Gap
from pinmatrix.jobs.upgrade.sides import Runner
from pinmatrix_suite.libraries import registry

# The module, in the folder of the library that has schemas, which compares them.
_TASK = "schemas"


class Waiver(Settings, frozen=True):
    operator: Annotated[str, Meta(min_length=1)]
    until: date
    reason: Annotated[str, Meta(min_length=1)]

    def covers(self, operator: str) -> bool:
        """A name with no overload stands for all of its overloads."""
        return any(fnmatchcase(name, self.operator) for name in (operator, stem(operator)))


class UpgradeSettings(Settings, frozen=True):
    waivers: tuple[Waiver, ...] = ()


def stem(schema: str) -> str:
    """`aten::add` of `aten::add.Tensor(...)`."""
    return _name(schema).partition(".")[0]


def broken(
    before: Sequence[str], after: Sequence[str], run: Runner
) -> tuple[list[BrokenSchema], list[Gap]]:
    """`run` reaches the newer library, which is the judge. `aten` comes first."""
    overloads = defaultdict(list)
    for schema in after:
        overloads[stem(schema)].append(schema)
    changed = set(before) - set(after)
    doubtful = {schema: overloads[stem(schema)] for schema in changed if overloads[stem(schema)]}
    lost, gaps = changed - doubtful.keys(), []
    if doubtful:
        (folder,) = (e.folder for e in registry.built_in() if registry.has_module(e.folder, _TASK))
        answer = run(f"{folder}.{_TASK}", {"successors": doubtful})[-1]
        lost.update(answer["broken"])
        if unread := ", ".join(sorted(map(_name, answer["unread"]))):
            gaps.append(Gap("operator schemas that changed and cannot be parsed", unread))
    namesakes = {_name(schema): schema for schema in after}
    found = [
        BrokenSchema(operator=_name(schema), before=schema, after=namesakes.get(_name(schema)))
        for schema in sorted(lost, key=lambda schema: (not schema.startswith("aten::"), schema))
    ]
    return found, gaps


def waive(schemas: Sequence[BrokenSchema], waivers: Sequence[Waiver], today: date) -> None:
    """Marks them in place. A waiver holds to the end of its day, and then only says it expired."""
    for schema in schemas:
        covering = [each for each in waivers if each.covers(schema.operator)]
        waiver = max(covering, key=lambda each: each.until, default=None)
        if waiver and today <= waiver.until:
            schema.waiver = f"waived until {waiver.until}: {waiver.reason}"
            schema.ours = schema.fails = False
        elif waiver:
            schema.waiver = f"its waiver expired on {waiver.until}: {waiver.reason}"
            schema.ours = True


def _name(schema: str) -> str:
    return schema.partition("(")[0]
