"""Adds a proposal to pyproject.toml. Every byte that is there stays."""

import codecs
from typing import Any

import tomlkit

from pinmatrix.base import config, files
from pinmatrix.base.config import Project
from pinmatrix.base.errors import PinmatrixError, shown
from pinmatrix.jobs.init.proposal import Proposal, ProposedGroup, has_own_table

_ENCODINGS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def tables(project: Project, proposal: Proposal) -> str:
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
    exists = project.file.exists()
    data = files.read_bytes(project.file) if exists else b""
    text = files.read_text(project.file) if exists else ""
    if text:
        addition = "\n" * (2 - len(text[-2:]) + len(text[-2:].rstrip("\n"))) + addition
    try:
        config.parse(files.parse_toml(text + addition, project.file), project.root)
    except PinmatrixError as error:
        message = f"{shown(project.file)} cannot take the new tables at its end: {error}"
        raise PinmatrixError(message, hint="add what `init --dry-run` prints yourself") from None
    encoding = _ENCODINGS.get(data[:2], "utf-8")
    newline = "\r\n" if "\r\n".encode(encoding) in data else "\n"
    files.write(project.file, data + addition.replace("\n", newline).encode(encoding))


def _table(name: str, settings: dict[str, Any]) -> str:
    return f"[tool.pinmatrix{name}]\n{tomlkit.dumps(settings)}"
