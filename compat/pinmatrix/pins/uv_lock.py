"""Takes a group's versions and hashes from the project's uv.lock."""

import re

from pinmatrix.base import files, process
from pinmatrix.base.config import Project
from pinmatrix.base.errors import PinmatrixError, shown
from pinmatrix.pins.records import Group
from pinmatrix_suite.protocol.uv_output import redacted, summary

# Parsing a megabyte of TOML for each group would make `lock --check` slow.
_PACKAGE = re.compile(
    r'^name = "(.+)"\nversion = "(.+)"\nsource = \{ (?:registry|git|url|path) = "(.+?)/?"',
    re.MULTILINE,
)


def origins(project: Project, where: str) -> dict[str, list[tuple[str, str]]]:
    """For each package in uv.lock, its versions and where each came from."""
    file = project.root / "uv.lock"
    if not file.is_file():
        hint = "run `uv lock`, or remove `uv-lock`"
        raise PinmatrixError(f"{where}: there is no {shown(file)}", hint=hint)
    found: dict[str, list[tuple[str, str]]] = {}
    for name, version, origin in _PACKAGE.findall(files.read_text(file, 50 * files.MEGABYTE)):
        found.setdefault(name, []).append((version, origin))
    return found


def arguments(
    groups: tuple[str, ...], extras: tuple[str, ...] | None, has_project: bool
) -> tuple[str, ...]:
    flag = "--group" if has_project else "--only-group"
    return (*(f"{flag}={each}" for each in groups), *(f"--extra={each}" for each in extras or ()))


def export(project: Project, group: Group) -> str:
    command = [process.uv(), "export", "--color=never", "--frozen", "--format=requirements.txt"]
    command += ["--no-header", "--no-annotate", "--no-default-groups", "--no-python-downloads"]
    done = process.capture([*command, *(group.uv_export or ())], cwd=project.root)
    if done.returncode:
        message = f"cannot read {group.name} from uv.lock: {summary(redacted(done.stderr))}"
        raise PinmatrixError(message, hint="run `uv lock`")
    return done.stdout
