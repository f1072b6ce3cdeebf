"""The document model. A page says in these blocks what a result shows, and knows no format.

Every text in a block is plain text: it is the renderer that escapes it.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from pinmatrix_suite.protocol.events import Verdict

Style = Verdict | Literal["", "flaky", "code", "strong", "dim", "warning", "error"]


class Span(NamedTuple):
    """Words in one style. Those in `code` are never cut or wrapped."""

    text: str
    style: Style = ""


Words = str | Span | list[str | Span]


class Paragraph(NamedTuple):
    """Prose, or with a style a note. A terminal wraps it."""

    text: str
    style: Style = ""


class Item(NamedTuple):
    """An entry of a list. A terminal keeps it on one line, where a search finds it."""

    words: Words
    blocks: Sequence["Block"] = ()


class Diagnostic(Item):
    """An item that a terminal sends to standard error."""


class Verbatim(NamedTuple):
    """Lines that keep their layout."""

    text: str
    indent: int = 0


class Section(NamedTuple):
    title: str
    blocks: Sequence["Block"]


Block = Paragraph | Item | Verbatim | Section


def spans(words: Words) -> list[Span]:
    parts = words if isinstance(words, list) else [words]
    return [Span(part) if isinstance(part, str) else part for part in parts]
