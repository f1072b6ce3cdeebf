"""What a host has, and how well that fits a CUDA leg."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from pinmatrix.formats.listings import described
from pinmatrix.hosts import retry
from pinmatrix.hosts.cuda_builds import Build
from pinmatrix.hosts.link import Link
from pinmatrix.hosts.local import NOT_ON_WINDOWS, Host, LocalHost
from pinmatrix.hosts.remote import RemoteHost
from pinmatrix_suite.hardware import builds
from pinmatrix_suite.protocol.events import Gpu, Need, Problem, payload


class Machine(msgspec.Struct, frozen=True):
    gpus: list[Gpu] = []
    driver: str | None = None
    why_none: str = ""
    cores: int = 1
    platform: str | None = None
    identity: str = ""
    # For a Slurm partition, whose GPUs only a job can see: the most that one job can have.
    job_gpus: int | None = None
    # Why it could not be asked.
    problem: Problem | None = None


@dataclass(frozen=True)
class Fit:
    """`host` is set up for the leg. It meets `met` of its needs; with none, `lack` says why."""

    host: Host
    met: int = 0
    lack: str = ""


def probe(host: Host, root: Path, *, in_job: bool = False) -> Machine:
    """Asks the host, and asks again after a failure that may pass."""
    if isinstance(host, LocalHost) and os.name != "posix":
        return Machine(why_none=NOT_ON_WINDOWS)
    action = "partition" if host.is_slurm and not in_job else "probe"
    for tries in range(1, retry.TRIES + 1):
        events = list(Link(host, root).exchange({"action": action}))
        if told := [event for event in events if event["event"] == "machine"]:
            return msgspec.convert(told[0], Machine)
        problem = Problem(**payload(events[-1]))
        if not (retry.may_pass(problem) and retry.back_off(tries, host.stopping)):
            break
    return Machine(problem=problem)


def fit(host: Host, machine: Machine, build: Build, needs: Sequence[Need]) -> Fit:
    needs = needs or [Need()]
    least = min(needs, key=lambda need: (need.gpus, need.capability, need.memory_gb))
    if not (machine.gpus or machine.job_gpus):
        return Fit(host, lack=machine.why_none)
    if build.cuda and (lack := builds.driver_lack(str(build.cuda[0]), machine.driver)):
        return Fit(host, lack=lack)
    usable = [gpu for gpu in machine.gpus if build.runs_on(gpu)]
    if machine.gpus and not usable:
        return Fit(host, lack=f"it has {described(machine.gpus)}, but {build.reach()}")
    if machine.job_gpus and isinstance(host, RemoteHost):
        # Where a job has seen the cards, the partition's others are taken to be like them.
        met = [
            need
            for need in needs
            if need.gpus <= machine.job_gpus and (not usable or need.fitting(usable))
        ]
        host = replace(host, job_gpus=max((need.gpus for need in met), default=0))
        has = f"at most {machine.job_gpus} in a job" + f" ({described(usable)})" * bool(usable)
    else:
        met = [need for need in needs if len(need.fitting(usable)) >= need.gpus]
        if usable != machine.gpus:
            host = replace(host, visible=[gpu.id for gpu in usable])
        has = described(usable)
    return Fit(host, len(met), "" if met else f"the checks need {least}, and it has {has}")
