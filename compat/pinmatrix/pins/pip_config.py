"""Where this machine has pip look for packages. No lock follows that, so it is pointed out."""

import configparser
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import platformdirs

from pinmatrix.base import files
from pinmatrix.base.errors import PinmatrixError, shown
from pinmatrix.pins import indexes
from pinmatrix.pins.records import Group
from pinmatrix_suite.protocol.uv_io import redacted

# Each of pip's settings, and the variable that tells uv the same.
_FOR_UV = {
    "index-url": "UV_DEFAULT_INDEX",
    "extra-index-url": "UV_INDEX",
    "find-links": "UV_FIND_LINKS",
}
_PYPI = ("https://pypi.org/simple", "https://pypi.python.org/simple")


def unread(group: Group) -> list[str]:
    """A warning for each of pip's settings whose addresses uv was not given as well."""
    known = " ".join([*_PYPI, *indexes.options(group), repr((group.indexes, group.uv_settings))])
    known += " ".join(value for name, value in os.environ.items() if name.startswith("UV_"))
    for file in _files("uv", "uv.toml"):
        known += _text(file)
    warnings = []
    for key, (where, value) in _settings().items():
        # A group's own default index takes the place of pip's, for pip too.
        if key == "index-url" and indexes.replaces_default(group):
            continue
        addresses = [redacted(each).rstrip("/") for each in value.split()]
        if missing := [each for each in addresses if each not in redacted(known)]:
            warnings.append(
                f"{where} has pip use {', '.join(missing)}, which no lock reads: set "
                f"{_FOR_UV[key]} for a mirror, or put --{key} in a requirements file, "
                "or the index in [[tool.uv.index]]"
            )
    return warnings


def _settings() -> dict[str, tuple[str, str]]:
    """Each one's place and value. As for pip, a later place wins."""
    found = {}
    parsed = list(_config_files())
    for section in ("global", "install"):
        for file, parser in parsed:
            for key, value in parser.items(section) if parser.has_section(section) else ():
                found[key.replace("_", "-").removeprefix("--")] = (shown(file), value)
    for key in _FOR_UV:
        variable = f"PIP_{key.upper().replace('-', '_')}"
        if os.environ.get(variable):
            found[key] = (variable, os.environ[variable])
    return {key: found[key] for key in _FOR_UV if key in found}


def _config_files() -> Iterator[tuple[Path, configparser.RawConfigParser]]:
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    if chosen == os.devnull:
        return
    system, user = _files("pip", "pip.conf")
    paths = [system, Path("/etc/pip.conf")]
    if not (chosen and Path(chosen).is_file()):
        paths += [Path("~/.pip/pip.conf").expanduser(), user]
    paths += [Path(os.environ.get("VIRTUAL_ENV", sys.prefix), "pip.conf"), Path(chosen)]
    for path in paths:
        parser = configparser.RawConfigParser(strict=False)
        with suppress(configparser.Error):  # Then pip does not start, and so uses no index.
            parser.read_string(_text(path))
            yield path, parser


def _files(tool: str, name: str) -> tuple[Path, Path]:
    """A tool's settings for the whole machine, and for this user."""
    return platformdirs.site_config_path(tool) / name, platformdirs.user_config_path(tool) / name


def _text(file: Path) -> str:
    with suppress(PinmatrixError):
        return files.read_text(file)
    return ""
