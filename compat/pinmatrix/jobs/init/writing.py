"""Adds a proposal to pyproject.toml. Every byte that is there stays."""

from typing import Any

import tomlkit

from pinmatrix.base import config, encoding, files
from pinmatrix.base.config import Project
from pinmatrix.base.errors import PinmatrixError, shown
from pinmatrix.formats.proposals import InitResult, ProposedGroup
from pinmatrix.jobs.init.proposal import has_own_table


def tables(project: Project, proposal: InitResult) -> str:
    """Only what the project does not have yet."""
    parts = []
    if not has_own_table(project):
        parts.append(_table("", {"tests": proposal.tests} if proposal.tests else {}))
    if proposal.markers and not project.settings.markers:
        needs = (f"{name} = {{ gpus = {count} }}\n" for name, count in proposal.markers.items())
        parts.append(_table(".markers", {}) + "".join(needs))
    return "\n".join(parts + [group_table(group) for group in proposal.groups])


def group_table(group: ProposedGroup) -> str:
    text = _table(f".groups.{group.name}", group.settings)
    return text.replace("extras = []\n", "extras = []  # The project, with no extra.\n")


def append(project: Project, addition: str) -> None:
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
