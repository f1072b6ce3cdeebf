"""A group's accepted verdicts: JSON with one feature a line, so that a review shows each change."""

import json
from pathlib import Path

import msgspec

from pinmatrix.base import files
from pinmatrix.base.config import Project
from pinmatrix_suite.protocol.cells import Accepted
from pinmatrix_suite.protocol.events import Hardware

FORMAT = 2


class Verdicts(msgspec.Struct, forbid_unknown_fields=True):
    """The accepted verdicts of one group, by hardware and feature."""

    schema_version: int = FORMAT
    # The digest of the built-in checks when each leg was last accepted whole.
    suite: dict[Hardware, str] = {}
    cpu: dict[str, Accepted] = {}
    cuda: dict[str, Accepted] = {}

    def of(self, hardware: Hardware) -> dict[str, Accepted]:
        return self.cuda if hardware == "cuda" else self.cpu


def path(project: Project, group: str) -> Path:
    return project.constraints / f"{group}.verdicts.json"


def read(project: Project, group: str) -> Verdicts:
    """Format 1 is format 2 without `suite`, and without `checks` and `revision` in its lines."""
    file = path(project, group)
    if not file.exists():
        return Verdicts()
    hint = "restore it from version control, or delete it and accept a new run"
    return files.read_stored(file, Verdicts, what="a file of verdicts", newest=FORMAT, hint=hint)


def render(verdicts: Verdicts) -> str:
    parts = [f'  "schema_version": {FORMAT}']
    if verdicts.suite:
        parts.append(f'  "suite": {json.dumps(verdicts.suite, sort_keys=True)}')
    for hardware, cells in (("cpu", verdicts.cpu), ("cuda", verdicts.cuda)):
        if cells:
            lines = ",\n".join(_line(name, cells[name]) for name in sorted(cells))
            parts.append(f'  "{hardware}": {{\n{lines}\n  }}')
    return "{\n" + ",\n".join(parts) + "\n}\n"


def _line(name: str, accepted: Accepted) -> str:
    fields, usual = map(msgspec.to_builtins, (accepted, Accepted(accepted.verdict)))
    said = {key: value for key, value in fields.items() if key == "verdict" or value != usual[key]}
    return "    " + json.dumps({name: said}, ensure_ascii=False)[1:-1]
