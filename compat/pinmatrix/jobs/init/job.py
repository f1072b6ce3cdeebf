"""Sets a project up, by adding a proposal to pyproject.toml. Every byte that is there stays."""

from pathlib import Path
from typing import Any

import tomlkit

from pinmatrix.base import config, encoding, files
from pinmatrix.base.config import Project
from pinmatrix.base.errors import PinmatrixError, shown
from pinmatrix.formats.listings import InitResult
from pinmatrix.jobs.init.proposal import has_own_table, propose
from pinmatrix_suite.judge.compare import listed

_SIGNS_OF_A_ROOT = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", ".git")


def init(folder: Path, *, dry_run: bool) -> InitResult:
    above = (folder, *folder.parents)
    root = next((f for f in above if any((f / name).exists() for name in _SIGNS_OF_A_ROOT)), folder)
    file, noxfile = root / "pyproject.toml", root / "noxfile.py"
    project = config.parse(files.read_toml(file) if file.exists() else {}, root)
    result = propose(project)
    result.file = shown(file)
    result.existing = list(dict.fromkeys(map(project.table_of, project.settings.groups)))
    result.has_nox_sessions = noxfile.is_file() and b"add_sessions" in files.read_bytes(noxfile)
    for group in result.groups:
        text = _table(f".groups.{group.name}", group.settings)
        group.table = text.replace("extras = []\n", "extras = []  # The project, with no extra.\n")
    if result.existing:
        return result
    if not result.groups:
        reasons = listed([f"{each.source} ({each.why})" for each in result.left_out])
        message = f"found no pins to test in {root}" + (f"; left out {reasons}" if reasons else "")
        hint = "put each stack's pins in a dependency group, an extra or a requirements file"
        raise PinmatrixError(message, hint=hint)
    result.tables = _tables(project, result)
    if not dry_run:
        _append(project, result.tables)
        result.written = True
    return result


def _tables(project: Project, proposal: InitResult) -> str:
    """Only what the project does not have yet."""
    parts = []
    if not has_own_table(project):
        parts.append(_table("", {"tests": proposal.tests} if proposal.tests else {}))
    if proposal.markers and not project.settings.markers:
        needs = (f"{name} = {{ gpus = {count} }}\n" for name, count in proposal.markers.items())
        parts.append(_table(".markers", {}) + "".join(needs))
    return "\n".join(parts + [group.table for group in proposal.groups])


def _append(project: Project, addition: str) -> None:
    data = files.read_bytes(project.file) if project.file.exists() else b""
    text = encoding.decode(data, "replace")
    if text and not text.endswith("\n\n"):
        addition = ("\n" if text.endswith("\n") else "\n\n") + addition
    try:
        config.parse(files.parse_toml(text + addition, project.file), project.root)
    except PinmatrixError as error:
        message = f"{shown(project.file)} cannot take the new tables at its end: {error}"
        raise PinmatrixError(message, hint="add what `init --dry-run` prints yourself") from None
    codec = encoding.of(data)
    if "\r\n".encode(codec) in data:
        addition = addition.replace("\n", "\r\n")
    files.write(files.within(project.root, project.file), data + addition.encode(codec))


def _table(name: str, settings: dict[str, Any]) -> str:
    return f"[tool.pinmatrix{name}]\n{tomlkit.dumps(settings)}"
