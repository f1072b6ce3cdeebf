from pinmatrix.formats.lock_results import LockResult
from pinmatrix.report.document import Diagnostic, Item, Section


def page(result: LockResult) -> Section:
    """A line for each group's lock."""
    items: list[Item] = []
    for lock in result.groups:
        if lock.state == "failed":
            items.append(Diagnostic(f"error: {lock.error}"))
            if lock.hint:
                items.append(Diagnostic(f"hint: {lock.hint}"))
        elif lock.state == "current":
            items.append(Item(f"{lock.group}: up to date"))
        else:
            said = f"{lock.group}: {len(lock.packages)} packages, {lock.path} {lock.state}"
            if lock.python_floor:
                said += f", for Python {lock.python_floor} and later"
            items.append(Item(said))
        items += [Diagnostic(f"warning: {lock.group}: {warning}") for warning in lock.warnings]
    return Section("Locks", items)
