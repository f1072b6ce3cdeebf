"""Turns tables into calls. A call is the text of an expression, so it is its own reproducer."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

_PLACE = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True)
class Call:
    operator: str
    text: str
    is_gradient: bool = False
    # Each result comes from few operations, so no cancellation excuses a small absolute error.
    is_exact: bool = False


def table(*templates: str, elementwise: bool = False, **places: Sequence[str]) -> list[Call]:
    """Each template with each choice for its `{places}`."""
    calls = []
    for operator, template in map(named, templates):
        for chosen in choices(template, places):
            calls.append(Call(operator, filled(template, chosen), is_exact=elementwise))
    return calls


def each(template: str, names: str) -> list[str]:
    """The template once for each name, which takes the place of its `@`."""
    return [template.replace("@", name) for name in names.split()]


def named(entry: str) -> tuple[str, str]:
    """The operator and the rest. It is the first function called, unless `NAME: ` comes first."""
    if given := re.match(r"([\w ]+): (.*)", entry):
        return given[1], given[2]
    function = re.search(r"\.(\w+)\(", entry)
    return function[1] if function else entry, entry


def choices(template: str, places: Mapping[str, Sequence[str]]) -> Iterator[dict[str, str]]:
    names = list(dict.fromkeys(_PLACE.findall(template)))
    for choice in product(*(places[name] for name in names)):
        yield dict(zip(names, choice, strict=True))


def filled(template: str, chosen: Mapping[str, str]) -> str:
    return _PLACE.sub(lambda place: chosen[place[1]], template)
