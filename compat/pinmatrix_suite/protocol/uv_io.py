"""What uv is told and what it says, which is the same whether it locks or installs."""

import json
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pinmatrix_suite.protocol.job import PROJECT_URL

# In a lock, parts a group's own packages from those of ours that its indexes lack.
FROM_DEFAULT_INDEX = "\n# From the default index, for pinmatrix:\n"
WHERE_FROM = ("index", "index-url", "extra-index-url", "find-links", "no-index")
_LOGIN = r"(?<=://)(?!git@)([^/\s]*|[^/\s:@]+:(?!\d+/)[^\s@]*)@"


@dataclass(frozen=True)
class Manifest:
    """What uv takes only from a pyproject.toml: an index for one package, and its settings."""

    dependencies: list[str] = field(default_factory=list)
    sources: dict[str, list[dict[str, str]]] = field(default_factory=dict)
    indexes: list[dict[str, Any]] = field(default_factory=list)
    # The names of all the project's explicit indexes, whether this group uses them or not.
    explicit: list[str] = field(default_factory=list)
    # [tool.uv]. A host gets only the project's folder, and these may be its workspace's.
    settings: dict[str, Any] = field(default_factory=dict)

    def on_default(self) -> "Manifest":
        """With no place for packages but the machine's own."""
        return Manifest(explicit=self.explicit, settings=without(self.settings, WHERE_FROM))

    def addresses(self) -> dict[str, str]:
        """Of each index, or of the mirror that UV_INDEX gives for it."""
        mirrors = dict(entry.split("=", 1) for entry in _uv_index() if "=" in entry)
        general = [each for each in self.settings.get("index", ()) if isinstance(each, dict)]
        named = [each for each in [*general, *self.indexes] if each.keys() >= {"name", "url"}]
        return {each["name"]: mirrors.get(each["name"]) or each["url"] for each in named}

    def variables(self) -> dict[str, str]:
        """uv would take every package from the mirror of an explicit index, so it sees none."""
        kept = [each for each in _uv_index() if each.partition("=")[0] not in self.explicit]
        return {"UV_INDEX": " ".join(kept)} if "UV_INDEX" in os.environ else {}

    def write(self, folder: str, root: Path) -> list[str]:
        """The arguments for uv: the settings, and the sources if any package has one."""
        settings = Path(folder, "settings")
        settings.mkdir(exist_ok=True)
        write(settings / "pyproject.toml", f"tool.uv = {_toml(self.settings)}\n", root)
        if not self.dependencies:
            return [f"--project={settings}"]
        addresses = self.addresses()
        indexes = [{**each, "url": addresses[each["name"]]} for each in self.indexes]
        project = {"name": "pinmatrix-sources", "version": "0", "dependencies": self.dependencies}
        uv = {"sources": self.sources, "index": indexes}
        text = f"project = {_toml(project)}\ntool.uv = {_toml(uv)}\n"
        return [f"--project={settings}", write(Path(folder, "pyproject.toml"), text, root)]


def without(settings: dict[str, Any], keys: Collection[str]) -> dict[str, Any]:
    """uv's settings less these, also under `pip`."""
    kept = {key: value for key, value in settings.items() if key not in keys}
    if isinstance(kept.get("pip"), dict):
        kept["pip"] = without(kept["pip"], keys)
    return kept


def write(file: Path, text: str, root: Path) -> str:
    """Gives local files their address under `root`. Returns the argument for uv."""
    file.write_text(text.replace(PROJECT_URL, root.as_uri()), "utf-8")
    return str(file)


def exactly(requirements: str) -> str:
    """For a lock's pins: `==2.0` would also take 2.0+cpu, which is another file."""
    return re.sub(r"^([\w.-]+)==(?!=)", r"\1===", requirements, flags=re.MULTILINE)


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
    output = output.replace("===", "==")
    start = re.search(r"^\s*(error:|\u00d7)", output, re.MULTILINE)
    text = output[start.end() :] if start else output[-600:]
    text = re.split(r"^\s*(?:hint|help):", text, flags=re.MULTILINE)[0]
    text = re.sub(r"\n\s*\[std(out|err)\]\n[\s\S]*", _last_words, text)
    text = re.sub(r"\s*\n\s*([\u251c\u2570]\u2500\u25b6|Caused by:|cause:)", ":", text)
    text = re.sub(r": error sending request for url \(\S*\)(: client error \(\w+\))?", "", text)
    return " ".join(text.replace("\u2502", " ").split())[:900] or "uv gave no reason"


def _last_words(build: re.Match[str]) -> str:
    """Of a build's output, which may be a long traceback, the line that gives the cause."""
    lines = [line.strip() for line in build[0].splitlines() if line.strip()]
    errors = [line for line in lines if re.match(r"[\w.]*(Error|Exception)\b|error\b", line)]
    return f": {(errors or lines)[-1]}"


def advice(output: str, settings_file: str = "[tool.uv]") -> str:
    """What to do about a failure that is neither a conflict nor the network's."""
    if required := re.search(r"Required uv version `(.*?)`", output):
        return (
            f"pinmatrix runs the uv that is installed with it, and needs 0.13 or later: install "
            f"'uv{required[1]}' there, or widen `required-version` in {settings_file}"
        )
    if "Hash mismatch" in output:
        name = re.search(r"Hash mismatch for `([\w.-]+)", output)
        again = f"`pinmatrix lock --upgrade-package {name[1] if name else 'NAME'}`"
        return f"this file is not one of those that were locked; if you trust it, run {again}"
    if "Failed to build" in output:
        # Its last advice is for an environment that the user can install into.
        hint = re.split(r"\n\s*or `uv pip install", output.partition("hint:")[2])[0]
        return " ".join(hint.split())[:600]
    return ""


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
