from pinmatrix.formats.host_lists import HostEntry, HostsResult, described
from pinmatrix.report import text
from pinmatrix.report.document import Diagnostic, Item, Section


def page(result: HostsResult) -> Section:
    """Each host's GPUs, and the legs that it can take."""
    left_out = [Diagnostic(f"left out: {why}") for why in result.left_out]
    return Section("Hosts", [*left_out, *(Section("", [_host(host)]) for host in result.hosts)])


def _host(host: HostEntry) -> Item:
    if not host.reachable:
        hint = [Item(f"hint: {host.hint}")] if host.hint else []
        return Item(f"{host.name}: unreachable: {host.reason}", hint)
    facts = []
    if host.job_gpus:
        facts.append(f"Slurm   up to {text.counted(host.job_gpus, 'GPU')} in a job")
    facts.append(f"GPUs    {described(host.gpus) or host.reason}")
    if host.driver:
        facts.append(f"driver  {host.driver}")
    fits = (((leg.fits, leg.reason), f"{leg.group}/{leg.hardware}") for leg in host.legs)
    for (is_taken, reason), names in text.grouped(fits).items():
        why = f": {reason}" if reason and reason != host.reason else ""
        facts.append(f"{'takes' if is_taken else 'not':6}  {', '.join(names)}{why}")
    return Item(text.joined(f"{host.name}: reachable", host.platform), list(map(Item, facts)))
