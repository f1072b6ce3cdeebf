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
from pinmatrix.pins import pip_options
from pinmatrix.pins.pip_options import Option
from pinmatrix_suite.protocol.job import PROJECT_URL
from pinmatrix_suite.protocol.uv_io import redacted

VARIABLE = re.compile(r"\$\{(?!PROJECT_ROOT\})(\w+)\}")
MOST_INCLUDES = 1000
_INCLUDES = ("--requirement", "--constraint")
_INDEXES = ("--index-url", "--extra-index-url")
_WITHOUT_EFFECT = ("--require-hashes", "--no-require-hashes", "--use-feature")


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


def package_of(pin: object) -> str:
    """The name that a requirement in another tool's setting starts with. Empty if it has none."""
    found = re.match(r"\s*([\w.-]+)", pin) if isinstance(pin, str) else None
    return canonicalize_name(found[1]) if found else ""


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
    start, joined = 0, ""
    for number, line in enumerate([*text.splitlines(), ""], 1):
        line = (re.sub(r"(^|\s)#.*", "", line) if "#" in line else line).rstrip()
        start = start or number
        # As for pip, a backslash may part a word.
        gap = " " if joined[-1:].isspace() or line[:1].isspace() else ""
        joined = joined.rstrip() + gap + line.lstrip().removesuffix("\\")
        if not line.endswith("\\"):
            if joined.strip():
                yield start, joined.strip()
            start, joined = 0, ""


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
    prefers_binary: bool = False
    hashes: dict[Line, tuple[str, ...]] = field(default_factory=dict)
    # The options that pip passes over in silence.
    warnings: list[str] = field(default_factory=list)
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
            pin, options = pip_options.split(text, where)
            includes = sorted((each for each in options if each[0] in _INCLUDES), key=_is_c)
            if pin:
                self._pin(Line(pin, where), options, as_constraints)
            elif includes:
                self._include(includes[0], file, where)
                self._pass_over([each for each in options if each is not includes[0]], where)
            else:
                self._options(options, file, where)
        self._reading.pop()

    def _pin(self, line: Line, options: list[Option], as_constraints: bool) -> None:
        # In an address, a variable may be a secret, and must not change the lock.
        line = line if "://" in line.text else Line(expanded(line.text), line.where)
        (self.constraints if as_constraints else self.pins).append(line)
        if hashes := tuple(value for name, value in options if name == "--hash"):
            self.hashes[line] = hashes
        self._pass_over([each for each in options if each[0] != "--hash"], line.where)

    def _include(self, option: Option, file: Path, where: str) -> None:
        name, path = option[0], expanded(option[1])
        included = _beside(file, path_in(path) if path.startswith("file:") else path)
        if not included.is_file():
            hint = "a lock is checked with no network: save that file in the project"
            message = f"{where}: there is no file {redacted(option[1])}"
            raise PinmatrixError(message, hint=hint if path.startswith("http") else "")
        self.read(included, as_constraints=name == "--constraint")

    def _options(self, options: list[Option], file: Path, where: str) -> None:
        if any(name == "--index-url" for name, _ in options):
            self._forget_indexes(where)
        links = [each for each in options if each[0] == "--find-links"]
        for option in options:
            name, value = option
            if name == "--prefer-binary":
                self.prefers_binary = True
            elif name == "--hash" or (name == "--find-links" and option is not links[0]):
                self._pass_over([option], where)
            elif name == "--find-links" and (folder := _beside(file, expanded(value))).exists():
                self.uv_options.append(f"{name}={os.path.relpath(folder, self.root)}")
            elif name not in _WITHOUT_EFFECT:
                if name == "--index-url":  # The last one on the line counts.
                    self.uv_options = [e for e in self.uv_options if not e.startswith(name)]
                self.uv_options.append(f"{name}={value}" if value else name)

    def _forget_indexes(self, where: str) -> None:
        for each in self.uv_options:
            if each.startswith("--extra-index-url"):
                said = f"--index-url drops the earlier {redacted(each)}, as it does for pip"
                self.warnings.append(f"{where}: {said}: put --index-url first")
        self.uv_options = [each for each in self.uv_options if not each.startswith(_INDEXES)]

    def _pass_over(self, options: list[Option], where: str) -> None:
        for name, value in options:
            shown_as = redacted(f"{name} {value}".strip())
            advice = "put it after a pin" if name == "--hash" else "give it a line of its own"
            self.warnings.append(f"{where}: `{shown_as}` has no effect here, nor for pip: {advice}")


def _is_c(option: Option) -> bool:
    """On a line with both, pip follows -r."""
    return option[0] == "--constraint"


def _beside(file: Path, path: str) -> Path:
    return file.parent / path.replace("\\", "/")
