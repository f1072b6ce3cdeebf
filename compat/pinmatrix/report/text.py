"""Wording that every format shares, and the means to keep users' text as text."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, TypeVar

from pinmatrix.base.errors import command
from pinmatrix.formats.runs import Result
from pinmatrix_suite.judge.findings import Finding
from pinmatrix_suite.protocol.cells import Cell, Leg

Key = TypeVar("Key")
Value = TypeVar("Value")

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
_OUTCOMES = {
    0: "passed",
    1: "failed",
    2: "not judged: the settings are wrong",
    3: "evidence is missing",
}
_ACCEPTABLE = ("regression", "improvement", "changed cause", "changed value", "removed", "new")


def printable(text: str) -> str:
    """With control characters spelt out, so that none can drive a terminal or break XML."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def joined(*parts: str | None, by: str = ", ") -> str:
    """The parts that are not empty."""
    return by.join(filter(None, parts))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun if number == 1 else noun.replace(' or ', 's or ') + 's'}"


def grouped(pairs: Iterable[tuple[Key, Value]]) -> dict[Key, list[Value]]:
    """The values by their keys, so that those with one reason can share a line."""
    found: dict[Key, list[Value]] = {}
    for key, value in pairs:
        found.setdefault(key, []).append(value)
    return found


def rerun(leg: Leg, feature: str) -> str:
    where = [leg.group] if leg.lock else ["--python", leg.python or "PYTHON"]
    return command("run", *where, "--hardware", leg.hardware, "--feature", feature)


def heading(leg: Leg) -> str:
    return leg.group if leg.lock else f"{leg.group} (unlocked)"


def counts(leg: Leg) -> str:
    found = Counter(map(verdict, leg.features.values()))
    verdicts = ("supported", "unsupported", "broken", "flaky", "not-run")
    return ", ".join(f"{found[each]} {each}" for each in verdicts if found[each]) or "no cells"


def fingerprint(leg: Leg) -> str:
    host = f"on {leg.host}" if leg.host not in (None, "local") else ""
    reused = f"reused from {leg.reused}" if leg.reused else ""
    return ", ".join(filter(None, (facts(leg.environment), host, reused)))


def pins(found: dict[str, Any]) -> list[str]:
    packages = found.get("packages", {})
    return [f"{n} {v}" for n, v in packages.items() if n.startswith(("torch", "onnxruntime"))]


def facts(found: dict[str, Any]) -> str:
    parts = pins(found)
    parts += [f"Python {found['python']}"] if found.get("python") else []
    if cuda := found.get("cuda") or found.get("onnxruntime_cuda"):
        parts.append(f"CUDA {cuda}")
    if ffmpeg := found.get("ffmpeg"):
        parts.append(f"FFmpeg {ffmpeg['version']} ({ffmpeg['source']})")
    parts += [f"driver {found['driver']}"] if found.get("driver") else []
    cards = Counter(gpu["name"] for gpu in found.get("gpus", []))
    return ", ".join(parts + [f"{count} x {name}" for name, count in cards.items()])


def verdict(cell: Cell) -> str:
    return "flaky" if cell.flaky else cell.verdict


def both_runs(cell: Cell) -> str:
    """What makes a cell flaky."""
    first = f"{cell.verdict}: {cell.detail}".removesuffix(": ")
    return f"{first}; in another run, {cell.flaky}"


def subject(finding: Finding) -> str:
    leg = "/".join(filter(None, (finding.group, finding.hardware)))
    return " ".join(filter(None, (leg, finding.feature)))


def notes(result: Result) -> list[str]:
    """What a reader must know besides the failures, in as few lines as say it."""
    lines = []
    if new := sum(f.kind == "new" and not f.exit_code for f in result.findings):
        lines.append(f"{new} new {'cell has' if new == 1 else 'cells have'} no accepted verdict.")
    if bare := [
        subject(f) for f in result.findings if f.kind == "nothing accepted" and not f.exit_code
    ]:
        lines.append(
            f"No accepted verdicts yet for {', '.join(bare)}: built-in checks only inform."
        )
    if bare or any(finding.kind in _ACCEPTABLE for finding in result.findings):
        lines.append(f"To accept this run's verdicts: {command('accept')}")
    if triage := Counter(finding.triage for finding in result.findings if finding.triage):
        named = {"accepted": "already accepted"}
        lines.append(f"Failures: {', '.join(f'{n} {named.get(k, k)}' for k, n in triage.items())}.")
    absent: dict[tuple[str, str], list[str]] = {}
    for leg in result.legs:
        if leg.status == "not-run":
            absent.setdefault((leg.hardware, leg.reason or ""), []).append(leg.group)
    for (hardware, reason), groups in absent.items():
        lines.append(f"{hardware.upper()} did not run for {', '.join(groups)}: {reason}.")
    return lines


def outcome(result: Result) -> str:
    return ending(result.exit_code or 0, failures(result))


def failures(result: Result) -> list[str]:
    return [finding.kind for finding in result.findings if finding.exit_code]


def ending(code: int, kinds: Iterable[str]) -> str:
    detail = ", ".join(f"{kind}: {count}" for kind, count in Counter(kinds).items())
    return (
        f"{_OUTCOMES.get(code, 'failed').capitalize()} (exit {code}{'; ' * bool(detail)}{detail})."
    )
