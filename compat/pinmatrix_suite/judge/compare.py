"""Says how a cell differs from an earlier one."""

import json
import math
from collections.abc import Sequence
from typing import Any

from pinmatrix_suite.judge.findings import FindingKind
from pinmatrix_suite.protocol.cells import Accepted, Cell, CheckResult, Measured

RANK = {"broken": 0, "unsupported": 1, "supported": 2}
# The cause for a check of the baseline that its cell no longer has.
NOT_COLLECTED = "not collected"


def change(before: Accepted | Cell, after: Cell) -> FindingKind | None:
    """How the checks that ran differ. None if they agree, or if none ran on one side."""
    was = before.as_accepted() if isinstance(before, Cell) else before
    if not (was and (verdict := after.measured)):
        return None
    if was.verdict != verdict:
        return "improvement" if RANK[verdict] > RANK[was.verdict] else "regression"
    if verdict != "supported" and was.cause != after.cause:
        return "changed cause"
    if worse_checks(was, after):
        return "regression"
    return None if same_value(was.value, after.value, after.tolerance) else "changed value"


def worse_checks(was: Accepted, cell: Cell) -> list[CheckResult]:
    """The checks whose own verdict went down, and the new ones that are broken."""
    known = _as_now_named(was, cell)
    checks = cell.checks if known else ()
    return [c for c in checks if RANK.get(c.verdict, 2) < RANK[known.get(c.name, "unsupported")]]


def stopped_checks(was: Accepted, cell: Cell) -> list[CheckResult]:
    """The checks that ran in the baseline and did not now, each with its reason."""
    idle = [check for check in cell.checks if check.verdict == "not-run"]
    if not cell.measured:
        return idle or [CheckResult("", "not-run", cell.detail, cell.cause)]
    if not (was.checks and cell.checks):
        # A feature of format 1 could be accepted as `supported` only if all its checks ran.
        return idle if was.verdict == "supported" or was.revision else []
    known = _as_now_named(was, cell)
    gone = sorted(known.keys() - {check.name for check in cell.checks})
    # A file that was skipped whole declares its tests without their parameters.
    tests = set(map(_test_of, gone))
    stopped = [check for check in idle if check.name in known or check.name in tests]
    gone = [name for name in gone if _test_of(name) not in {check.name for check in stopped}]
    detail = "it was not collected"
    return stopped + [CheckResult(name, "not-run", detail, NOT_COLLECTED) for name in gone]


def _as_now_named(was: Accepted, cell: Cell) -> dict[str, Measured]:
    """The baseline's checks. One that was moved, or renamed in its file, has its new name."""
    known, tests = dict(was.checks), {_test_of(check.name) for check in cell.checks}
    arrived = [c for c in cell.checks if c.name not in known and c.verdict != "not-run"]
    gone = [name for name in known if _test_of(name) not in tests]
    is_replaced = len(gone) == len(known)
    for kept in (("test", "case"), ("file", "case"), *([()] if is_replaced else [])):
        for name in (each for each in gone if each in known):
            if alike := [c for c in arrived if _parts(c.name, kept) == _parts(name, kept)]:
                heir = next((c for c in alike if c.verdict == known[name]), alike[0])
                arrived.remove(heir)
                known[heir.name] = known.pop(name)
    return known


def _parts(check: str, wanted: Sequence[str]) -> list[str]:
    file, _, test = _test_of(check).partition("::")
    parts = {"file": file, "test": test, "case": check.removeprefix(_test_of(check))}
    return [parts[each] for each in wanted]


def _test_of(check: str) -> str:
    """A check's node id, without its parameters or its subtest."""
    path, _, name = check.partition("::")
    return f"{path}::{name.partition('[')[0].partition(' ')[0]}"


def described(kind: FindingKind, was: Accepted, cell: Cell) -> str:
    """A change in words."""
    if kind == "changed value":
        where, before, after = first_difference(was.value, cell.value, cell.tolerance)
        return f"{where} was {brief(before)}, now {brief(after)}".strip()
    if kind == "changed cause":
        return f"was {was.verdict}: {was.cause}; now {state(cell)}"
    if was.verdict == cell.verdict and (worse := worse_checks(was, cell)):
        return listed([f"{each.name} is now {each.verdict}: {each.detail}" for each in worse])
    return f"was {was.verdict}, now {state(cell)}"


def state(cell: Cell) -> str:
    if cell.verdict == "not-run" and cell.measured:
        return f"{cell.measured} on the checks that ran"
    return f"{cell.verdict}: {cell.detail}".removesuffix(": ")


def both_runs(cell: Cell) -> str:
    """What makes a cell flaky."""
    return f"{state(cell)}; in another run, {cell.flaky}"


def listed(items: Sequence[str], most: int = 5) -> str:
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def same_value(one: Any, other: Any, tolerance: float) -> bool:
    """Floats agree within the tolerance, relative or absolute. All else must be equal."""
    if isinstance(one, list) and isinstance(other, list):
        pairs = zip(one, other, strict=False)
        return len(one) == len(other) and all(same_value(a, b, tolerance) for a, b in pairs)
    if isinstance(one, dict) and isinstance(other, dict):
        keys = one.keys()
        return keys == other.keys() and all(same_value(one[k], other[k], tolerance) for k in keys)
    if {type(one), type(other)} in ({float}, {float, int}):
        return math.isclose(one, other, rel_tol=tolerance, abs_tol=tolerance)
    return type(one) is type(other) and bool(one == other)


def brief(value: Any, limit: int = 70) -> str:
    def rounded(text: str) -> float:
        return float(f"{float(text):.7g}")

    text = json.dumps(json.loads(json.dumps(value), parse_float=rounded), ensure_ascii=False)
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def first_difference(one: Any, other: Any, tolerance: float) -> tuple[str, Any, Any]:
    """Where two values that are too long to show whole first differ, and what each has there."""
    keys: list[Any] = []
    if len(brief(one, 10**6)) + len(brief(other, 10**6)) > 100:
        if isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys():
            keys = list(one)
        elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
            keys = list(range(len(one)))
    for key in keys:
        if not same_value(one[key], other[key], tolerance):
            where, before, after = first_difference(one[key], other[key], tolerance)
            return f"[{key!r}]{where}", before, after
    return "", one, other
