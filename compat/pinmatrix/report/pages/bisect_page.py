"""The page of a bisection."""

from pinmatrix.formats.comparisons import BisectResult, Release
from pinmatrix.report import text
from pinmatrix.report.document import Item, Section
from pinmatrix_suite.judge import compare


def page(result: BisectResult) -> Section:
    """Each release that was tried, and those at which the answer changes."""
    width = max((len(each.version) for each in result.tried), default=0)
    tried = [Item(f"{each.version:{width}}  {_tried(each)}") for each in result.tried]
    ranges = []
    for span in result.ranges:
        releases = span.first if span.first == span.last else f"{span.first} to {span.last}"
        ranges.append(Item(f"{releases}: {_state(span.verdict, span.value)}"))
    items = [
        *map(Item, text.evidence_of(result)),
        Item(f"{result.feature} on {result.group}, by release of {result.package}:", tried),
        Item(f"Tried {len(result.tried)} of {len(result.releases)} releases.", ranges),
    ]
    for change in result.changes:
        was = _state(change.before, change.before_value)
        now = _state(change.after, change.after_value)
        untested = ", ".join(change.untested)
        doubt = [Item(f"or already in {untested}, which could not be tried")] if untested else []
        items.append(Item(f"{result.package} {change.version}: {was} → {now}", doubt))
    if result.exit_code:
        items.append(Item("No answer: fewer than two releases could be tried (exit 3)."))
    elif not result.changes:
        items.append(
            Item("No change." if ranges else "The two ends agree; --all tries those between.")
        )
    return Section("Bisection", items)


def _tried(release: Release) -> str:
    said = (
        "stepped over" if release.verdict == "not-run" else _state(release.verdict, release.value)
    )
    if moved := ", ".join(f"{name} {version}" for name, version in release.companions.items()):
        said += f" (with {moved})"
    return f"{said}: {' '.join(release.detail.split())[:300]}".removesuffix(": ")


def _state(verdict: str, value: object) -> str:
    return verdict if value is None else f"{verdict} with the value {compare.brief(value)}"
