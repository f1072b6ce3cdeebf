"""What uv is told and what it says, which is the same whether it locks or installs."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pinmatrix_suite.protocol.job import PROJECT_URL

_LOGIN = r"(?<=://)(?!git@)([^/\s]*|[^/\s:@]+:(?!\d+/)[^\s@]*)@"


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


def redacted(text: str, secrets: Mapping[str, str] | None = None) -> str:
    """The text without the credentials in its addresses. `secrets` are variables used in them."""

    def without_secrets(address: re.Match[str]) -> str:
        text = address[0]
        for name, value in (secrets or {}).items():
            text = text.replace(value, f"${{{name}}}")
        return text

    text = re.sub(_LOGIN, "", text)
    text = re.sub(r"(://[^\s?]*\?)[^\s`)#\"]+", r"\1****", text)
    return re.sub(r"://\S+", without_secrets, text) if secrets else text


def summary(output: str) -> str:
    """uv's error and its chain of causes, on one line."""
    start = re.search(r"^\s*(error:|\u00d7)", output, re.MULTILINE)
    text = output[start.end() :] if start else output[-600:]
    text = re.split(r"^\s*(?:hint|help):", text, flags=re.MULTILINE)[0]
    text = re.sub(r"\s*\n\s*([\u251c\u2570]\u2500\u25b6|Caused by:|cause:)", ":", text)
    text = re.sub(r": error sending request for url \(\S*\)(: client error \(\w+\))?", "", text)
    return " ".join(text.replace("\u2502", " ").split())[:900] or "uv gave no reason"


def access_hint(output: str, named: Mapping[str, str]) -> str:
    """What to do, if an address could not be reached or refused uv. `named` has index addresses."""
    found = re.search(r"index (?:URL )?\((\S+)\)|(\w+://[^\s`)]+)", output.partition("error:")[2])
    address = (found[1] or found[2]).rstrip(":") if found else ""
    named = {name: redacted(url) for name, url in named.items()}
    within = [n for n, url in named.items() if f"{address}/".startswith(url.rstrip("/") + "/")]
    name = max(within, key=lambda each: len(named[each]), default="")
    what = f"the index `{name}`" if name else "/".join(address.split("/")[:3]) or "the index"
    if re.search(r"\b(401 Unauthorized|403 Forbidden)|Missing credentials", output):
        prefix = "UV_INDEX_" + re.sub(r"\W", "_", name).upper()
        where = f"{prefix}_USERNAME and {prefix}_PASSWORD" if name else "its address"
        return f"{what} refused the request: give its credentials in ~/.netrc, or in {where}"
    if re.search(r"network was disabled|Network connectivity is disabled", output):
        return "uv is offline, and its cache lacks this: unset UV_OFFLINE"
    if re.search(r"Failed to fetch|error sending request|Git operation failed|\(\d{3} \w", output):
        mirror = f"set UV_INDEX={name}=URL to use a mirror"
        other = "put a mirror in its place (UV_DEFAULT_INDEX, for the default index)"
        advice = f"check the network and any proxy, or {mirror if name else other}"
        return f"{what} cannot be reached: {advice}"
    return ""
