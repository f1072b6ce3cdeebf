"""Says what of all that changed touches the project, from a scan of its code."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

import msgspec

from pinmatrix.base.errors import command
from pinmatrix.formats.comparisons import ApiChange, BrokenSchema, CallSite, Gap, NumericChange
from pinmatrix.formats.scans import ScanResult
from pinmatrix.formats.snapshots import Snapshot
from pinmatrix_suite.judge.findings import Exit
from pinmatrix_suite.protocol.catalogue import source_of

BEFORE, AFTER = "the old pins", "the new pins"

# Other names under which a project reaches an operator of the sweep, as `_plain` spells them.
_ALIASES = {
    "clip": "clamp",
    "absolute": "abs",
    "divide": "div",
    "truedivide": "div",
    "multiply": "mul",
    "upsample": "interpolate",
    "bce": "binarycrossentropy",
    "bcewithlogits": "binarycrossentropywithlogits",
}


def call_sites(scan: ScanResult) -> list[CallSite]:
    """What the scan finds on the new pins, and not on the old."""
    place = attrgetter("path", "cell", "line", "symbol", "level")
    known = {place(each) for each in scan.findings if BEFORE in each.groups}
    new = [each for each in scan.findings if AFTER in each.groups and place(each) not in known]
    sites = msgspec.convert(new, list[CallSite], from_attributes=True)
    for site in sites:
        site.fails = site.level == "breaks"
    return sorted(sites, key=attrgetter("level"))


def gaps(scan: ScanResult) -> Iterator[Gap]:
    coverage = scan.coverage
    for file in coverage.unread:
        yield Gap(f"the scan of {file.path}", file.reason)
    for package in coverage.unloaded:
        yield Gap("the scan of call sites", package, int(Exit.NO_EVIDENCE))
    if count := len(coverage.unchecked):
        uses = f"{count} {'use' if count == 1 else 'uses'} of a pinned package"
        hint = f"{command('scan', '--unchecked')} lists them"
        yield Gap(uses, "the scan has no verdict", hint=hint)


def mark_api(changes: Sequence[ApiChange], scan: ScanResult, before: Snapshot) -> None:
    """By object, since the project may reach it under another name."""

    def key(name: str) -> str:
        symbol = before.find(name)
        return symbol.key if symbol and symbol.key and symbol.kind != "instance" else name

    used = set(map(key, scan.symbols))
    for change in changes:
        change.ours = change.kind not in ("added", "extended") and key(change.name) in used


def mark_schemas(schemas: Sequence[BrokenSchema], scan: ScanResult) -> None:
    """Only a call through `torch.ops` depends on a schema: Python's functions have their own."""
    used = {name.removeprefix("torch.ops.") for name in scan.symbols}
    for schema in schemas:
        name, _, overload = schema.operator.replace("::", ".", 1).rpartition(".")
        if "." not in name:
            name, overload = f"{name}.{overload}", "default"
        others = {each for each in used if each.startswith(f"{name}.")}
        schema.ours = schema.fails = f"{name}.{overload}" in used or (name in used and not others)


def mark_numerics(changes: list[NumericChange], scan: ScanResult, paths: Iterable[Path]) -> None:
    names = [name.rpartition(".")[2] for name in scan.symbols if name.startswith("torch.")]
    called = set(map(_plain, [*names, *_methods(paths)]))
    for change in changes:
        change.ours = _plain(change.operator) in called


def _methods(paths: Iterable[Path]) -> Iterator[str]:
    """The scan cannot know that an argument is a tensor, so any method of that name counts."""
    for path in paths:
        with suppress(OSError, ValueError):  # The scan has named the files that cannot be read.
            if re.search(rb"(import|from) torch", source := source_of(path)):
                yield from map(bytes.decode, re.findall(rb"\.(\w+)\(", source))


def _plain(name: str) -> str:
    """One spelling for `layer_norm` and `LayerNorm`, `clamp` and `clamp_`."""
    plain = re.sub(r"(?<=norm)\dd$|loss$", "", name.replace("_", "").lower())
    return _ALIASES.get(plain, plain)
