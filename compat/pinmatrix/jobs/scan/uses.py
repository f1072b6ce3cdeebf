"""Checks one use of a pinned package against every group."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from pinmatrix.formats.snapshots import Symbol
from pinmatrix.jobs.scan import signatures
from pinmatrix.jobs.scan.frame import Frame
from pinmatrix.jobs.scan.ledger import Failure, Site
from pinmatrix.jobs.scan.references import Pins, Ref, mask_of
from pinmatrix.jobs.scan.signatures import Binding, Call
from pinmatrix.jobs.scan.values import Arguments, Key

_OUT_OF_VIEW = "it unpacks a dict that is not all in view"


class _Assessment(NamedTuple):
    rejections: list[tuple[Binding, Failure]]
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
    ledger, flow, given = frame.world.ledger, frame.flow, arguments.keywords
    site, found = site_of(frame, node), _assessment(frame.world.pins, ref, arguments)
    unchecked = found.unchecked or (_OUT_OF_VIEW if given.open else "")
    is_weak = ref.weak or flow.weak or given.shared
    for binding, failure in found.rejections:
        if (is_weak or binding.weak) and not found.is_confirmed:
            unchecked = unchecked or f"{binding.text} on any group, so it may be misread"
        else:
            sure = all(given.keys[name].sure for name in binding.keywords if name in given.keys)
            ledger.fail(site, flow, failure._replace(sure=sure))
    for failure in found.consequences:
        ledger.fail(site, flow, failure)
    for failure in found.withheld:
        ledger.fail(site, flow._replace(reach=0), failure)
    if unchecked:
        frame.unknown_steps += 1
    if flow.live:
        use = ledger.note(ledger.calls, site, ref, unchecked)
        use.has_keywords |= bool(given.keys or given.open)


def site_of(frame: Frame, node: ast.expr) -> Site:
    """A call is placed on the line of the name that it calls."""
    named = node.func if isinstance(node, ast.Call) else node
    return Site(frame.source, named.end_lineno or named.lineno, named.end_col_offset or 0)


def _assessment(pins: Pins, ref: Ref, arguments: Arguments) -> _Assessment:
    """Worked out once for each shape of call, of which a project has few."""
    keys, is_part = arguments.keywords.keys, arguments.is_part
    more_keywords = arguments.keywords.open or is_part
    call = Call(len(arguments.positional), tuple(keys), arguments.starred or is_part, more_keywords)
    shape = call, tuple(key.groups for key in keys.values())
    found: _Assessment | None = ref.calls.get(shape)
    if found is None:
        found = ref.calls[shape] = _assess(pins, ref, call, keys)
    return found


def _assess(pins: Pins, ref: Ref, call: Call, keys: dict[str, Key]) -> _Assessment:
    targets, bindings = {}, {}
    for i, symbol in ref.each():
        takes_self = symbol.kind == "method" and not ref.bound
        count = max(call.positional - 1, 0) if takes_self else call.positional
        passed = tuple(name for name, key in keys.items() if key.groups >> i & 1)
        targets[i] = signatures.target_of(pins.snapshots[i], symbol)
        bindings[i] = signatures.bind(targets[i], call._replace(positional=count, keywords=passed))
    taking = {i: targets[i] for i, binding in bindings.items() if not binding.kind}
    works = mask_of(i for i, target in taking.items() if not target.raises)
    rejections = [
        (binding, Failure(ref, binding.kind, 1 << i, works, binding.text, "TypeError"))
        for i, binding in bindings.items()
        if binding.kind
    ]
    consequences = list(_consequences(ref, taking, works))
    withheld = list(_withheld(ref, targets, keys))
    unchecked = ref.blind or max((bindings[i].text for i in taking), default="")
    is_confirmed = any(not bindings[i].text for i in taking)
    return _Assessment(rejections, consequences, withheld, unchecked, is_confirmed)


def _consequences(ref: Ref, taking: dict[int, Symbol], works: int) -> Iterator[Failure]:
    """On the groups that take the arguments, the function may yet raise or warn."""
    silent = works & mask_of(i for i, target in taking.items() if not target.deprecated)
    for index, target in taking.items():
        if target.raises:
            detail, error = f"it only raises {target.raises}", target.raises.partition(":")[0]
            yield Failure(ref, "raises", 1 << index, works, detail, error)
        elif target.deprecated:
            yield Failure(ref, "deprecated", 1 << index, silent, target.deprecated)


def _withheld(ref: Ref, targets: dict[int, Symbol], keys: dict[str, Key]) -> Iterator[Failure]:
    for name, key in keys.items():
        if ref.present & ~key.groups:
            alone = Call(0, (name,), more_positional=True, more_keywords=True)
            rejects = mask_of(i for i in targets if signatures.bind(targets[i], alone).kind)
            detail = signatures.no_keyword([name])
            yield Failure(ref, "keyword", rejects & ~key.groups, ref.present & ~rejects, detail)
