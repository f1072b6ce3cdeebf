import time

from pinmatrix.formats.inventories import EnvsResult
from pinmatrix.report.document import Item, Section


def page(result: EnvsResult) -> Section:
    """A line for each environment in the cache."""
    items = []
    width = max((len(each.name) for each in result.environments), default=0)
    for each in result.environments:
        used = time.strftime("%Y-%m-%d", time.localtime(each.used))
        state = "current" if each.current and each.state == "ready" else each.state
        items.append(
            Item(f"{each.name:{width}}  {state:7}  {each.bytes / 1e9:5.2f} GB  used {used}")
        )
    return Section("Environments", items or [Item("no environments")])
