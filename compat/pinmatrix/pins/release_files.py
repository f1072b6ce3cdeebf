"""The files that an index has for each locked version."""

import tomllib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pinmatrix.base.config import dig
from pinmatrix.pins import indexes
from pinmatrix.pins.compiler import Compiler
from pinmatrix.pins.entries import Entry, versions


def listed(compiler: Compiler, entries: Sequence[Entry]) -> dict[Entry, dict[str, Any]]:
    """Each one's table in a pylock.toml, which has its `wheels` and its `sdist`."""
    pins = versions(entries)
    packages = tomllib.loads(compiler.pylock(pins)).get("packages", ()) if pins else ()
    tables = {(each["name"], each.get("version")): each for each in packages}
    return {e: tables[e.name, e.version] for e in entries if (e.name, e.version) in tables}


def addresses(compiler: Compiler, entries: Sequence[Entry]) -> list[str]:
    found = []
    for table in listed(compiler, entries).values():
        for file in _files(table):
            found.append(file.get("url") or (compiler.project.root / file["path"]).as_uri())
    return found


def _files(table: dict[str, Any]) -> list[dict[str, Any]]:
    return [file for file in [*table.get("wheels", ()), table.get("sdist")] if file]


def with_every_hash(compiler: Compiler, entries: Sequence[Entry]) -> list[Entry]:
    """Of files that are listed with no hash, uv hashes only one, which suits one Python.

    For a pylock.toml it fetches and hashes them all.
    """
    has_addresses = indexes.has_addresses(compiler.group)
    tables = listed(compiler, [each for each in entries if has_addresses or len(each.hashes) < 2])
    found = []
    for entry in entries:
        table, hashes = tables.get(entry, {}), set(entry.hashes)
        for file in _files(table):
            if digest := dig(file, "hashes.sha256", str):
                hashes.add(f"sha256:{digest}")
        found.append(replace(entry, hashes=tuple(sorted(hashes))))
    return found
