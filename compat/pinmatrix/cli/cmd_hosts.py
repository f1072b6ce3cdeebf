"""Show each host's GPUs, driver and reachability, and the legs that it can take.

A Slurm partition's GPUs are seen by a short job, if one starts within 10 seconds.
Exits 3 if a host cannot be reached.

example: pinmatrix hosts --hosts hosts.toml
"""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import structs

from pinmatrix.base import config, files
from pinmatrix.base.config import Project
from pinmatrix.base.errors import PinmatrixError
from pinmatrix.cli import fleet, judging, options
from pinmatrix.formats.runs import Selection
from pinmatrix.hosts import machines
from pinmatrix.hosts.cuda_builds import Build
from pinmatrix.hosts.local import Host
from pinmatrix.hosts.machines import Machine
from pinmatrix.hosts.remote import RemoteHost
from pinmatrix.legs.plan import PlannedLeg
from pinmatrix.pins import lockfile
from pinmatrix.pins.records import Target
from pinmatrix.report.text import printable
from pinmatrix_suite.judge.findings import Exit
from pinmatrix_suite.protocol.events import QUEUE_TIMEOUT
from pinmatrix_suite.protocol.job import DEFAULT_TIMEOUT

_JOB_WAIT_SECONDS = 10


def configure(parser: ArgumentParser) -> None:
    fleet.add_options(parser)
    options.add_json(parser)


def execute(args: Namespace) -> int:
    project = config.load_or_default()
    everyone, legs = fleet.from_options(args, project), _legs(project)

    def look(host: Host, machine: Machine) -> tuple[dict[str, Any], Machine]:
        machine = _with_cards(host, machine, project.root)
        return _entry(host, machine, legs), machine

    with everyone.pool(len(everyone.hosts)) as pool:
        found = list(pool.map(look, everyone.hosts, everyone.machines(everyone.hosts)))
    print(printable("\n\n".join("\n".join(_lines(*each)) for each in found)))
    entries = [entry for entry, _ in found]
    if args.json:
        files.write_json(args.json, {"schema_version": 1, "hosts": entries})
    return Exit.OK if all(entry["reachable"] for entry in entries) else Exit.NO_EVIDENCE


def _legs(project: Project) -> list[PlannedLeg]:
    targets = []
    for name in project.settings.groups:
        try:
            targets.append(Target.locked(lockfile.load(project, name)))
        except PinmatrixError as error:
            print(printable(f"left out: {error}"), file=sys.stderr)
    return judging.planner(project, Selection(), DEFAULT_TIMEOUT).legs(targets)


def _with_cards(host: Host, machine: Machine, root: Path) -> Machine:
    if not (machine.job_gpus and isinstance(host, RemoteHost)):
        return machine
    wait = min(_JOB_WAIT_SECONDS, host.settings.queue_timeout)
    brief = replace(host, job_gpus=1, settings=structs.replace(host.settings, queue_timeout=wait))
    node = machines.probe(brief, root, in_job=True)
    if node.problem and node.problem.code == QUEUE_TIMEOUT:
        return structs.replace(machine, why_none=f"not seen: {node.problem.text}")
    if node.gpus:
        return structs.replace(node, job_gpus=machine.job_gpus)
    return structs.replace(node, why_none=f"Slurm granted one, but the job saw: {node.why_none}")


def _entry(host: Host, machine: Machine, legs: list[PlannedLeg]) -> dict[str, Any]:
    problem = machine.problem
    return {
        "name": host.name,
        "reachable": problem is None,
        "reason": (problem.text if problem else machine.why_none) or None,
        "hint": (problem and problem.hint) or None,
        "platform": machine.platform,
        "driver": machine.driver,
        "gpus": machine.gpus,
        "job_gpus": machine.job_gpus,
        "legs": [] if problem else [_leg(host, machine, leg) for leg in legs],
    }


def _leg(host: Host, machine: Machine, leg: PlannedLeg) -> dict[str, Any]:
    needs = [check.need for check in leg.listed.checks if check.need]
    entry = {"group": leg.target.name, "hardware": leg.job.hardware, "fits": True, "reason": None}
    if leg.job.hardware == "cpu":
        return entry
    fit = machines.fit(host, machine, Build.of(leg.target.packages), needs)
    partly = f"for {fit.met} of {len(needs)} checks" if fit.met < len(needs) else None
    return entry | {"fits": fit.met > 0, "reason": fit.lack or partly}


def _lines(entry: dict[str, Any], machine: Machine) -> Iterator[str]:
    if not entry["reachable"]:
        yield f"{entry['name']}: unreachable: {entry['reason']}"
        yield from [f"  hint: {entry['hint']}"] if entry["hint"] else []
        return
    yield f"{entry['name']}: reachable" + f", {machine.platform}" * bool(machine.platform)
    if machine.job_gpus:
        yield f"  Slurm   up to {machine.job_gpus} GPU{'s' * (machine.job_gpus > 1)} in a job"
    yield f"  GPUs    {machines.described(machine.gpus) or machine.why_none}"
    yield from [f"  driver  {machine.driver}"] if machine.driver else []
    by_reason: dict[tuple[bool, str | None], list[str]] = {}
    for leg in entry["legs"]:
        name = f"{leg['group']}/{leg['hardware']}"
        by_reason.setdefault((leg["fits"], leg["reason"]), []).append(name)
    for (fits, reason), names in by_reason.items():
        why = f": {reason}" if reason and reason != machine.why_none else ""
        yield f"  {'takes' if fits else 'not':6}  {', '.join(names)}{why}"
