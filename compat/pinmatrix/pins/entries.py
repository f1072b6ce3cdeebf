"""The requirements that uv writes, one entry for each."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from packaging.requirements import Requirement

from pinmatrix.base.config import normal
from pinmatrix.pins.requirements import path_in, portable
from pinmatrix_suite.protocol.uv_io import redacted

EXACT = re.compile(r"[\w.-]+==[\w.+!]+( ;|$)")
_SOURCE_FOLDER = re.compile(r"-e |[./]|file:|\S+ @ file:(?!\S*\.(whl|zip|gz)(\s|$))")
_FILE_URL = re.compile(r"(?<= @ )file:\S+")


@dataclass(frozen=True)
class Entry:
    pin: str
    hashes: tuple[str, ...] = ()
    # The packages that depend on it.
    needed_by: tuple[str, ...] = ()

    @cached_property
    def requirement(self) -> Requirement:
        return Requirement(self.pin)

    @property
    def name(self) -> str:
        return self.requirement.name

    @property
    def version(self) -> str:
        """Empty for an address."""
        return str(self.requirement.specifier).removeprefix("==")


def parse(output: str, root: Path, start: Path | None = None) -> list[Entry]:
    """With no credential, no source folder, and no path of this machine.

    uv's relative paths begin at `start`, and by default at the root.
    """
    found = []
    for block in re.findall(r"^[^\s#].*(?:\n .*)*", output, re.MULTILINE):
        pin = block.partition("\n")[0].removesuffix("\\").strip()
        if re.match(r"[./]\S*\.(whl|zip|gz)\b", pin):
            pin = pin if pin.startswith("/") else f"{(start or root).as_uri()[7:]}/{pin}"
            pin = f"file://{pin}"
        if archive := re.match(r"file:\S*/(\w[\w.-]*?)-\d[^/\s]*\.(whl|zip|gz)\b", pin):
            pin = f"{normal(archive[1])} @ {pin}"
        if not _SOURCE_FOLDER.match(pin):
            pin = _FILE_URL.sub(lambda url: portable(Path(path_in(url[0])), root), pin)
            hashes = re.findall(r"--hash=(\S+)", block)
            needed_by = re.findall(r"^ +# (?:via |  )(\w[\w.-]*)$", block, re.MULTILINE)
            found.append(Entry(redacted(pin), tuple(hashes), tuple(needed_by)))
    return found


def render(entries: Iterable[Entry]) -> str:
    return "".join(" \\\n    --hash=".join([each.pin, *each.hashes]) + "\n" for each in entries)


def versions(entries: Iterable[Entry]) -> list[str]:
    """The pins of those that come from an index."""
    return [each.pin for each in entries if EXACT.match(each.pin)]
