from collections import Counter

from pinmatrix.formats.acceptance import AcceptResult
from pinmatrix.report import text
from pinmatrix.report.document import Item, Section
from pinmatrix_suite.judge.compare import listed


def page(result: AcceptResult) -> Section:
    """What changed in each group's file, and what was left out."""
    items = []
    for each in result.groups:
        kinds = Counter(each.changes.values())
        summary = ", ".join(f"{kind}: {count}" for kind, count in kinds.items())
        state = f"written ({summary})" if kinds else "unchanged"
        by_reason = text.grouped((why, name) for name, why in each.left_out.items())
        left_out = [Item(f"left out {listed(names)}: {why}") for why, names in by_reason.items()]
        items.append(Item(f"{each.group}: {each.path} {state}", left_out))
    return Section("Accepted verdicts", items)
