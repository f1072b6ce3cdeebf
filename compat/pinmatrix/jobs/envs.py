"""Lists the environments in a host's cache, or prunes them."""

from contextlib import suppress

import msgspec

from pinmatrix.base.errors import PinmatrixError
from pinmatrix.formats.listings import Environment, EnvsResult
from pinmatrix.hosts import tasks
from pinmatrix.jobs.context import Context
from pinmatrix.pins import lockfile


def envs(context: Context, prune: bool, everything: bool) -> EnvsResult:
    if everything and not prune:
        raise PinmatrixError("--all goes with --prune")
    project, host = context.project, context.cpu_host()
    locks = set()
    for name in project.settings.groups:
        with suppress(PinmatrixError):
            locks.add(lockfile.load(project, name).digest)
    found = msgspec.convert(tasks.ask(host, project.root, "list"), list[Environment])
    for each in found:
        each.current = each.lock in locks and each.state == "ready"
    if prune:
        doomed = {each.name: each for each in found if everything or not each.current}
        for answer in tasks.ask(host, project.root, "remove", names=list(doomed)):
            doomed[answer["name"]].state = "removed" if answer["removed"] else "in use"
    return EnvsResult(environments=found)
