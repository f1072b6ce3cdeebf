"""Joins the results of several runs into one, and finds what they leave out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from pinmatrix.formats.runs import Result, Selection
from pinmatrix_suite.judge import compare
from pinmatrix_suite.judge.findings import Exit, Finding
from pinmatrix_suite.protocol.catalogue import Catalogue
from pinmatrix_suite.protocol.cells import Cell, Leg
from pinmatrix_suite.protocol.events import Hardware


def merge(results: Sequence[Result], current: Mapping[str, str], suite: str) -> Result:
    """`current` holds each group's lock digest. Evidence from it outranks any other."""
    found: dict[tuple[str, str], list[Leg]] = {}
    interpreters: dict[str, list[object]] = {}
    for result in results:
        for leg in result.legs:
            leg = replace(leg, only=leg.only or result.selection.features)
            if leg.lock is None:
                leg = replace(leg, group=_own_column(leg, result, interpreters, current))
            found.setdefault((leg.group, leg.hardware), []).append(leg)
    legs = []
    for versions in found.values():
        best = max(
            versions, key=lambda each: (each.lock == current.get(each.group), each.suite == suite)
        )
        legs.append(_joined([e for e in versions if (e.lock, e.suite) == (best.lock, best.suite)]))
    order = {name: number for number, name in enumerate(current)}
    legs.sort(key=lambda leg: (order.get(leg.group, len(order)), leg.group, leg.hardware))
    selection = results[0].selection if len(results) == 1 else Selection()
    return Result(created=max(each.created for each in results), selection=selection, legs=legs)


def observed_twice(first: Cell, second: Cell) -> Cell:
    """Two observations that disagree make a flaky cell, with the worse verdict."""
    if first.verdict == "not-run":
        return second
    if not compare.change(first, second):
        return replace(first, flaky=first.flaky or second.flaky)
    worse, other = sorted((first, second), key=lambda cell: compare.RANK[cell.verdict])
    value = f" with the value {compare.brief(other.value)}" if other.value is not None else ""
    return replace(worse, flaky=f"{other.verdict}{value}: {other.detail}".removesuffix(": "))


def gaps(
    result: Result, current: Mapping[str, str], suite: str, known: Mapping[str, Catalogue]
) -> Iterator[Finding]:
    """The configured legs that are absent, partial, or from another lock or suite."""
    legs = {(leg.group, leg.hardware): leg for leg in result.legs if leg.lock}
    for group, digest in current.items():
        expected = {check.hardware for check in known[group].named}
        expected |= {hardware for name, hardware in legs if name == group}
        unforeseen = (cpu := legs.get((group, "cpu"))) and cpu.lists_cuda_checks
        wanted: set[Hardware] = {*expected, "cuda"} if unforeseen else expected or {"cpu"}
        for hardware in sorted(wanted):
            leg = legs.get((group, hardware))
            if leg is None:
                text = "no result file has this leg"
            elif leg.lock != digest:
                text = "it ran with another lock than the present one"
            elif leg.suite != suite:
                text = "it ran with another version of the built-in checks"
            elif leg.only:
                text = f"it ran only {', '.join(leg.only)}"
            else:
                continue
            yield Finding(
                kind="no evidence",
                exit_code=Exit.NO_EVIDENCE,
                group=group,
                hardware=hardware,
                text=text,
                hint="add its result, or pass --partial"
                if hardware in expected or hardware == "cpu"
                else f'give it a lane: cuda-groups = ["{group}"] in [tool.pinmatrix.lanes]',
            )


def _own_column(
    leg: Leg, result: Result, seen: dict[str, list[object]], groups: Mapping[str, str]
) -> str:
    """Interpreters that share a name share a column only if they hold the same packages."""
    siblings = (each for each in result.legs if each.group == leg.group)
    facts = next((e.environment for e in siblings if e.environment.get("packages")), {})
    identity = (facts.get("packages"), facts.get("python"))
    others = seen.setdefault(leg.group, [None] if leg.group in groups else [])
    if identity not in others:
        others.append(identity)
    number = others.index(identity) + 1
    return leg.group if number == 1 else f"{leg.group}-{number}"


def _joined(versions: list[Leg]) -> Leg:
    # The one to speak for all: a run to its end, else one that failed, else one never started.
    ranks = ("ran", "incomplete", "not-run")
    first, *others = sorted(versions, key=lambda leg: (bool(leg.only), ranks.index(leg.status)))
    attempted = [leg for leg in (first, *others) if leg.status != "not-run"] or [first]
    base, features = attempted[0], dict(first.features)
    for leg in others:
        for name, cell in leg.features.items():
            features[name] = observed_twice(features[name], cell) if name in features else cell
    whole = any(not leg.only for leg in attempted)
    only = () if whole else tuple(sorted({each for leg in attempted for each in leg.only}))
    failed = [leg for leg in attempted if leg.status == "incomplete"]
    if failed and (base.only or base.status != "ran"):
        base = failed[0]
    return replace(base, features=features, only=only)
