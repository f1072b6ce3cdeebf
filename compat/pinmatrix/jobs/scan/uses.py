"""Checks one use of a pinned package against every group."""

import ast
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pinmatrix.formats.snapshots import Symbol
from pinmatrix.jobs.scan import signatures
from pinmatrix.jobs.scan.frame import Frame
from pinmatrix.jobs.scan.ledger import Failure, Site
from pinmatrix.jobs.scan.references import Pins, Ref
from pinmatrix.jobs.scan.signatures import Call, Verdict
from pinmatrix.jobs.scan.values import Arguments

_OUT_OF_VIEW = "it unpacks a dict that is not all in view"


class _Shape(NamedTuple):
    """All of a call that its verdict depends on. A project has few different ones."""

    positional: int
    # Each with the groups on which it is passed.
    keywords: tuple[tuple[str, int], ...]
    more_positional: bool
    more_keywords: bool


class _Assessment(NamedTuple):
    rejections: list[tuple[Verdict, Failure]]
    consequences: list[Failure]
    # Keywords that a test of the pin keeps from a function that would reject them.
    withheld: list[Failure]
    unchecked: str
    # Some group surely takes the call, so neither it nor the signature is misread.
    is_confirmed: bool


def missing(ref: Ref, groups: int, error: str) -> Failure:
    return Failure(ref, "missing", groups, ref.present, "it is not there", error)


def reference(frame: Frame, ref: Ref, site: Site, error: str = "AttributeError") -> None:
    ledger, flow = frame.world.ledger, frame.flow
    if flow.live:
        ledger.note(ledger.references, site, ref, ref.blind)
    if ref.missing and flow.weak and not ref.present:
        ledger.note(ledger.references, site, ref, "its owner is only one of several candidates")
    elif ref.missing:
        ledger.fail(site, flow, missing(ref, ref.missing, error))
    if ref.deprecated:
        works = ref.present & ~ref.deprecated
        for index, symbol in ref.each(ref.deprecated):
            failure = Failure(ref, "deprecated", 1 << index, works, symbol.deprecated)
            ledger.fail(site, flow, failure)


def call(frame: Frame, ref: Ref, arguments: Arguments, node: ast.expr) -> None:
    if not ref.present and not ref.blind:
        return  # Its absence is already a finding.
    ledger, flow, table = frame.world.ledger, frame.flow, arguments.keywords
    site, found = site_of(frame, node), _assessment(frame.world.pins, ref, arguments)
    unchecked = found.unchecked or (_OUT_OF_VIEW if table.open else "")
    is_weak = ref.weak or flow.weak or table.shared
    for verdict, failure in found.rejections:
        if (is_weak or verdict.weak) and not found.is_confirmed:
            unchecked = unchecked or f"{verdict.text} on any group, so it may be misread"
        else:
            sure = all(table.keys[name].sure for name in verdict.keywords if name in table.keys)
            ledger.fail(site, flow, failure._replace(sure=sure))
    for failure in found.consequences:
        ledger.fail(site, flow, failure)
    for failure in found.withheld:
        ledger.fail(site, flow._replace(reach=0), failure)
    frame.unknown_steps += bool(unchecked)
    if flow.live:
        use = ledger.note(ledger.calls, site, ref, unchecked)
        use.has_keywords |= bool(table.keys or table.open)


def site_of(frame: Frame, node: ast.expr) -> Site:
    """A call is placed on the line of the name that it calls."""
    named = node.func if isinstance(node, ast.Call) else node
    return frame.site(named.end_lineno or named.lineno, named.end_col_offset or 0)


def _assessment(pins: Pins, ref: Ref, arguments: Arguments) -> _Assessment:
    table = arguments.keywords
    shape = _Shape(
        len(arguments.positional),
        tuple([(name, key.groups) for name, key in table.keys.items()]),
        arguments.starred or arguments.is_part,
        table.open or arguments.is_part,
    )
    found: _Assessment | None = ref.calls.get(shape)
    if found is None:
        found = ref.calls[shape] = _assess(pins, ref, shape)
    return found


def _assess(pins: Pins, ref: Ref, shape: _Shape) -> _Assessment:
    targets = {i: signatures.target_of(pins.snapshots[i], symbol) for i, symbol in ref.each()}
    verdicts = {i: signatures.judge(targets[i], _call_on(i, s, ref, shape)) for i, s in ref.each()}
    taking = {i: targets[i] for i, verdict in verdicts.items() if not verdict.kind}
    works = _mask(i for i, target in taking.items() if not target.raises)
    return _Assessment(
        rejections=[
            (verdict, Failure(ref, verdict.kind, 1 << i, works, verdict.text, "TypeError"))
            for i, verdict in verdicts.items()
            if verdict.kind
        ],
        consequences=list(_consequences(ref, taking, works)),
        withheld=list(_withheld(ref, targets, shape)),
        unchecked=ref.blind or max((verdicts[i].text for i in taking), default=""),
        is_confirmed=any(not verdicts[i].text for i in taking),
    )


def _call_on(index: int, symbol: Symbol, ref: Ref, shape: _Shape) -> Call:
    takes_self = symbol.kind == "method" and not ref.bound
    keywords = tuple(name for name, groups in shape.keywords if groups >> index & 1)
    count = max(shape.positional - takes_self, 0)
    return Call(count, keywords, shape.more_positional, shape.more_keywords)


def _consequences(ref: Ref, taking: dict[int, Symbol], works: int) -> Iterator[Failure]:
    silent = works & _mask(i for i, target in taking.items() if not target.deprecated)
    for index, target in taking.items():
        if target.raises:
            detail, error = f"it only raises {target.raises}", target.raises.partition(":")[0]
            yield Failure(ref, "raises", 1 << index, works, detail, error)
        elif target.deprecated:
            yield Failure(ref, "deprecated", 1 << index, silent, target.deprecated)


def _withheld(ref: Ref, targets: dict[int, Symbol], shape: _Shape) -> Iterator[Failure]:
    for name, groups in shape.keywords:
        if ref.present & ~groups:
            alone = Call(0, (name,), more_positional=True, more_keywords=True)
            rejects = _mask(i for i, each in targets.items() if signatures.judge(each, alone).kind)
            detail = signatures.no_keyword([name])
            yield Failure(ref, "keyword", rejects & ~groups, ref.present & ~rejects, detail)


def _mask(indexes: Iterable[int]) -> int:
    return sum(1 << index for index in indexes)
