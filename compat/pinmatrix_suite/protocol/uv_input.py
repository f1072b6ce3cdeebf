"""Tells uv which index each package comes from, in the same way to lock and to install."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pinmatrix_suite.protocol.job import PROJECT_URL


@dataclass(frozen=True)
class Manifest:
    """A pyproject.toml, the only place where uv takes an index for one package."""

    dependencies: list[str] = field(default_factory=list)
    sources: dict[str, list[dict[str, str]]] = field(default_factory=dict)
    indexes: list[dict[str, Any]] = field(default_factory=list)
    # The names of all the project's explicit indexes, whether this group uses them or not.
    explicit: list[str] = field(default_factory=list)

    def addresses(self) -> dict[str, str]:
        """Of each index, or of the mirror that UV_INDEX gives for it."""
        mirrors = dict(entry.split("=", 1) for entry in _uv_index() if "=" in entry)
        return {each["name"]: mirrors.get(each["name"]) or each["url"] for each in self.indexes}

    def variables(self) -> dict[str, str]:
        """uv would take every package from the mirror of an explicit index, so it sees none."""
        kept = [each for each in _uv_index() if each.partition("=")[0] not in self.explicit]
        return {"UV_INDEX": " ".join(kept)} if "UV_INDEX" in os.environ else {}

    def write(self, folder: str, root: Path) -> list[str]:
        """The arguments for uv: the file, if any package needs it."""
        if not self.dependencies:
            return []
        addresses = self.addresses()
        indexes = [{**each, "url": addresses[each["name"]]} for each in self.indexes]
        project = {"name": "pinmatrix-sources", "version": "0", "dependencies": self.dependencies}
        uv = {"sources": self.sources, "index": indexes}
        text = f"project = {_toml(project)}\ntool.uv = {_toml(uv)}\n"
        return [write(Path(folder, "pyproject.toml"), text, root)]


def write(file: Path, text: str, root: Path) -> str:
    """Gives local files their address under `root`. Returns the argument for uv."""
    file.write_text(text.replace(PROJECT_URL, root.as_uri()), "utf-8")
    return str(file)


def _uv_index() -> list[str]:
    return os.environ.get("UV_INDEX", "").split()


def _toml(value: object) -> str:
    """A host has no library that writes TOML, whose strings and numbers are those of JSON."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)
