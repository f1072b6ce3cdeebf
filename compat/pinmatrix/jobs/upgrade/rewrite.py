"""Changes pins where they are written, and leaves every other byte as it is.

Which mention of a pin belongs to which group is found by trial: change it in a shadow of the
project, and read the groups again. So this knows nothing of includes, extras or comments.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from pinmatrix.base import encoding, files
from pinmatrix.base.config import Project
from pinmatrix.base.errors import PinmatrixError, command, shown
from pinmatrix.jobs.upgrade import shadow
from pinmatrix.jobs.upgrade.candidate import Candidate
from pinmatrix.pins import lockfile
from pinmatrix.pins.requirements import RequirementsFiles
from pinmatrix_suite.protocol.uv_io import redacted

_CLAUSE = r"(?:===?|[<>]=?|[!~]=)[^\S\r\n]*[\w.*+!-]+"
_VERSIONS = rf"{_CLAUSE}(?:[^\S\r\n]*,[^\S\r\n]*{_CLAUSE})*"
_TAIL = rf"""(?:[^\S\r\n]*\[[^]\r\n]*\])?(?:[^\S\r\n]*(?:\(?{_VERSIONS}\)?|@\s*[^\s"']+))?"""
_HASHED = re.compile(r"[^#\r\n]*(\\\r?\n\s*)?--hash")


@dataclass(frozen=True, order=True)
class _Edit:
    file: Path
    start: int
    end: int
    text: str


def pin_files(project: Project) -> set[Path]:
    """pyproject.toml, each group's requirements files, and the files that those include."""
    listed = RequirementsFiles(project.root)
    for settings in project.settings.groups.values():
        for entry in settings.requirements:
            listed.read(project.root / entry.replace("\\", "/"))
    return {project.file, *listed.opened}


def edited_files(project: Project, candidates: Sequence[Candidate]) -> dict[Path, bytes]:
    """Refuses unless each of these groups then reads as its candidate, and every other as now."""
    wanted = {each.lock.group.name: each.lock.inputs for each in candidates}
    for group in (each.lock.group for each in candidates):
        if project.settings.groups[name := group.name].uv_lock and group.uv_export is None:
            hint = f"make the change with `uv add` or `uv lock`, then run `{command('lock', name)}`"
            raise PinmatrixError(f"--apply cannot change {name}: it follows uv.lock", hint=hint)
    sources = _Sources(project)
    moves = {old: new for each in candidates for old, new in each.rewritten.items()}
    edits = {edit for old, new in moves.items() for edit in sources.edits(old, new, set(wanted))}
    after = sources.inputs(sorted(edits))
    for name, inputs in wanted.items():
        if differing := sorted(set(inputs) ^ set(after[name])):
            message = f"--apply cannot make {name} read as it was tried: {', '.join(differing)}"
            raise PinmatrixError(message, hint=_by_hand())
    return {file: sources.content(file, sorted(edits)) for file in {edit.file for edit in edits}}


class _Sources:
    """The files that hold pins. One that has several names, through links, is one file."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.names = {path: path.resolve() for path in pin_files(project)}
        self.data = {file: files.read_bytes(file) for file in sorted(self.names.values())}
        self.now = self.inputs([])

    def edits(self, old: str, new: str, ours: set[str]) -> Iterator[_Edit]:
        for edit in self._mentions(Requirement(old), Requirement(new)):
            touched = {name for name, each in self.inputs([edit]).items() if each != self.now[name]}
            if not touched & ours:
                continue
            text = self._text(edit.file)
            line = text.count("\n", 0, edit.start) + 1
            start = f"--apply cannot change {redacted(old)} at {shown(edit.file)}:{line}"
            if others := ", ".join(sorted(touched - ours)):
                hint = f"give {min(ours)} a pin of its own; or, to move them all, {_by_hand()}"
                raise PinmatrixError(f"{start}: it is also a pin of {others}", hint=hint)
            if _HASHED.match(text, edit.end):
                raise PinmatrixError(f"{start}: its hashes would be wrong", hint=_by_hand())
            if not edit.file.is_relative_to(self.project.root.resolve()):
                raise PinmatrixError(f"{start}: that is outside the project", hint=_by_hand())
            yield edit

    def inputs(self, edits: Sequence[_Edit]) -> Mapping[str, tuple[str, ...]]:
        contents = {name: self.content(file, edits) for name, file in self.names.items()}
        read = shadow.read(self.project, contents, self.project.settings.groups)
        return {name: lockfile.inputs_of(group) for name, group in read.items()}

    def content(self, file: Path, edits: Sequence[_Edit]) -> bytes:
        text = self._text(file)
        for edit in reversed([each for each in edits if each.file == file]):
            text = text[: edit.start] + edit.text + text[edit.end :]
        return text.encode(encoding.of(self.data[file]))

    def _text(self, file: Path) -> str:
        return self.data[file].decode(encoding.of(self.data[file]))

    def _mentions(self, old: Requirement, new: Requirement) -> Iterator[_Edit]:
        name = old.name.replace("-", "[-_.]+")
        # At the start of a line of a requirements file, or of a string in a list.
        starts = {False: r"^\ufeff?[^\S\r\n]*", True: r"""(?:^|[\[,])\s*["'] *"""}
        for file in self.data:
            start = starts[file == self.project.file.resolve()]
            pattern = rf"{start}({name})(?![\w.-])({_TAIL})"
            for found in re.finditer(pattern, self._text(file), re.IGNORECASE | re.MULTILINE):
                if _says(found[1] + found[2], old):
                    yield _Edit(file, *found.span(2), _tail(found[2], old, new))


def _says(written: str, pin: Requirement) -> bool:
    try:
        parsed = Requirement(" ".join(written.split()))
    except InvalidRequirement:
        return False
    return (parsed.specifier, bool(parsed.url)) == (pin.specifier, bool(pin.url))


def _tail(written: str, old: Requirement, new: Requirement) -> str:
    """What follows the name, spaced as it was where only a version changes."""
    wanted, extras = str(new.specifier), re.match(r"\s*\[[^]]*\]|", written)
    if old.extras == new.extras and re.fullmatch(r"==[^,=]+", wanted):
        text, count = re.subn(r"^([^,=]*==\s*)[\w.*+!-]+(\)?)$", rf"\g<1>{wanted[2:]}\2", written)
        if count:
            return text
    kept = extras[0] if extras and old.extras == new.extras else f"[{','.join(sorted(new.extras))}]"
    # A space must part an address from the marker that may follow it.
    return kept + (f" @ {new.url}{' ' * bool(new.marker)}" if new.url else wanted)


def _by_hand() -> str:
    return f"edit the pin yourself, then run `{command('upgrade', '--base', 'HEAD', '--apply')}`"
