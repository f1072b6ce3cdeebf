"""The formats that need a result and nothing else. `html` needs the checks' sources too."""

from collections.abc import Callable

import msgspec

from pinmatrix.formats.runs import Result
from pinmatrix.report import junit, markdown, terminal

_LARGEST_INDENTED = 50_000_000


def as_json(result: Result) -> bytes:
    """Nobody reads a huge result by eye, and indenting it would take a second copy."""
    data = msgspec.json.encode(result)
    return data if len(data) > _LARGEST_INDENTED else msgspec.json.format(data, indent=1) + b"\n"


FORMATS: dict[str, Callable[[Result], str]] = {
    "terminal": terminal.render,
    "markdown": markdown.render,
    "junit": junit.render,
    "json": lambda result: as_json(result).decode(),
}
