"""Reads requirements files, so that a lock can be checked against them with no resolver."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from pinmatrix.base import files
from pinmatrix.base.errors import PinmatrixError, shown
from pinmatrix_suite.protocol.job import PROJECT_URL
from pinmatrix_suite.protocol.uv_io import redacted

VARIABLE = re.compile(r"\$\{(?!PROJECT_ROOT\})(\w+)\}")
MOST_INCLUDES = 1000
_OPTION = re.compile(r"(--[a-z-]+|-[a-z])[\s=]*(.*)")
_LONG = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-e": "--editable",
    "-i": "--index-url",
    "-f": "--find-links",
}
_WHERE_FROM = {"--index-url", "--extra-index-url", "--find-links", "--no-index", "--trusted-host"}
_FOR_UV = {*_WHERE_FROM, "--only-binary", "--no-binary", "--pre"}
_WITHOUT_EFFECT = {"--require-hashes", "--prefer-binary", "--use-feature"}


def check_brackets(text: str, where: str) -> None:
    """The parser of markers recurses."""
    if text.count("(") > files.DEEPEST:
        raise PinmatrixError(f"{where}: more than the limit of {files.DEEPEST} brackets in a pin")


def requirement(text: str, where: str) -> Requirement:
    """Parses it, and gives its name and extras their normal spelling."""
    check_brackets(text, where)
    try:
        parsed = Requirement(text)
    except InvalidRequirement as error:
        why = str(error).partition("\n")[0]
        raise PinmatrixError(f"{where}: `{redacted(text)}` is not a requirement: {why}") from None
    parsed.name = canonicalize_name(parsed.name)
    parsed.extras = {canonicalize_name(extra) for extra in parsed.extras}
    return parsed


def both(first: Marker | None, second: Marker | None) -> Marker | None:
    if first and second:
        return first & second
    return first or second


def expanded(text: str) -> str:
    """With each ${VARIABLE} that is set replaced by its value."""
    return VARIABLE.sub(lambda found: os.environ.get(found[1], found[0]), text)


def portable(path: Path, root: Path) -> str:
    """An address for a local file that holds in every checkout."""
    relative = Path(os.path.relpath(path, root))
    return PROJECT_URL + Path("/", relative).as_uri().removeprefix("file://")


def path_in(url: str) -> str:
    return unquote(urlsplit(url).path)


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each line's number and content: continued lines joined, comments and blank lines gone."""
    start, parts = 0, []
    for number, line in enumerate([*text.splitlines(), ""], 1):
        line = (re.sub(r"(^|\s)#.*", "", line) if "#" in line else line).strip()
        start = start or number
        parts.append(line.removesuffix("\\").strip())
        if not line.endswith("\\"):
            if joined := " ".join(filter(None, parts)):
                yield start, joined
            start, parts = 0, []


class Line(NamedTuple):
    text: str
    where: str


@dataclass
class RequirementsFiles:
    """Gathers the lines of the files that it reads, and of those that they include."""

    root: Path
    pins: list[Line] = field(default_factory=list)
    constraints: list[Line] = field(default_factory=list)
    # With their ${VARIABLES} as written.
    uv_options: list[str] = field(default_factory=list)
    opened: list[Path] = field(default_factory=list)
    _reading: list[Path] = field(default_factory=list)

    def read(self, file: Path, *, as_constraints: bool = False) -> None:
        if file.resolve() in self._reading:
            raise PinmatrixError(f"{shown(file)} includes itself")
        if len(self._reading) == files.DEEPEST:
            raise files.too_deep(shown(file))
        if len(self.opened) == MOST_INCLUDES:
            raise PinmatrixError(f"{shown(file)} is beyond the limit of {MOST_INCLUDES} includes")
        self.opened.append(Path(os.path.normpath(file)))
        self._reading.append(file.resolve())
        for number, text in logical_lines(files.read_text(file)):
            # Text pasted from a web page has no-break spaces.
            text, where = re.sub(r"[^\S ]", " ", text), f"{shown(file)}:{number}"
            if option := _OPTION.fullmatch(text):
                line = Line(option[2].strip("\"'"), where)
                self._option(_LONG.get(option[1], option[1]), line, file, as_constraints)
            else:
                # In an address, a variable may be a secret, and must not change the lock.
                text = text if "://" in text else expanded(text)
                line = Line(text.partition(" --hash")[0], where)
                (self.constraints if as_constraints else self.pins).append(line)
        self._reading.pop()

    def _option(self, name: str, value: Line, file: Path, as_constraints: bool) -> None:
        beside = file.parent / expanded(value.text).replace("\\", "/")
        if name in ("--requirement", "--constraint"):
            if not beside.is_file():
                raise PinmatrixError(f"{value.where}: there is no file {redacted(value.text)}")
            self.read(beside, as_constraints=as_constraints or name == "--constraint")
        elif name == "--editable":
            self.pins.append(value)
        elif name == "--find-links" and beside.exists():
            self.uv_options.append(f"{name}={os.path.relpath(beside, self.root)}")
        elif name in _FOR_UV:
            if name == "--index-url":  # The last one counts, as it does for pip.
                self.uv_options = [each for each in self.uv_options if not each.startswith(name)]
            self.uv_options.append(f"{name}={value.text}" if value.text else name)
        elif name not in _WITHOUT_EFFECT:
            raise PinmatrixError(f"{value.where}: a group cannot use the option {name}")
