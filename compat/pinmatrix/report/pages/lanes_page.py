from pinmatrix.formats.lane_lists import LanesResult
from pinmatrix.report.document import Item, Section


def page(result: LanesResult) -> Section:
    """The files that were checked or written. With none, the lanes were only listed as JSON."""
    lines = []
    if "current" in result.files.values():
        lines.append(f"{sum(bool(lane.runner) for lane in result.lanes)} lanes, up to date")
    elif result.files:
        lines += [f"{path} {state}" for path, state in result.files.items()]
        lines += [f"warning: {warning}" for warning in result.warnings]
        if idle := ", ".join(lane.group for lane in result.lanes if not lane.runner):
            lines.append(f"CUDA will not run for {idle}: [tool.pinmatrix.lanes] has no gpu-runner")
    return Section("Lanes", list(map(Item, lines)))
