"""What a host has, what a group's CUDA build asks of it, and how well the two fit."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from pinmatrix.formats.listings import described
from pinmatrix.hosts import retry
from pinmatrix.hosts.link import Link
from pinmatrix.hosts.local import NOT_ON_WINDOWS, Host, LocalHost
from pinmatrix.hosts.remote import RemoteHost
from pinmatrix_suite.hardware import builds
from pinmatrix_suite.protocol.events import Gpu, Need, Problem, payload

# For each line of CUDA: the oldest compute capability.
_OLDEST_GPU = {11: 3.5, 12: 5.0, 13: 7.5}
# torch's wheels hold no code for a GPU that is newer than their CUDA: the first one out of reach.
_TORCH_ENDS = {(11, 8): 9.0, (12, 8): 10.0}
_TORCH_DROPS_PASCAL = (12, 8)


@dataclass(frozen=True)
class Build:
    cuda: tuple[int, int] | None = None
    has_torch: bool = False
    # As torch reports them once it is loaded: sm_86, compute_120. They overrule the tables.
    architectures: Sequence[str] = ()

    @classmethod
    def of(cls, packages: Mapping[str, str]) -> "Build":
        """From torch's local label or else the CUDA runtime in the lock. A name says nothing."""
        if label := re.search(r"\+cu(\d+)(\d)\b", packages.get("torch", "")):
            return cls((int(label[1]), int(label[2])), has_torch=True)
        runtimes = [
            (int(found[1]), int(found[2]))
            for name, version in packages.items()
            if re.fullmatch(r"nvidia-cuda-runtime(-cu\d+)?", name)
            and (found := re.match(r"(\d\d)\.(\d+)", version))
        ]
        # Of two lines in one environment, either may be the one that the checks use.
        return cls(min(runtimes, default=None), "torch" in packages and len(runtimes) == 1)

    def runs_on(self, gpu: Gpu) -> bool:
        if not gpu.capability:
            return True  # Unknown. CUDA's own start will tell.
        if self.architectures:
            return builds.runs_on(self.architectures, gpu.capability)
        lowest, end = self._range()
        return lowest <= gpu.capability < end

    def reach(self) -> str:
        """The GPUs that it runs on, in words."""
        if self.architectures:
            return f"torch is built for {', '.join(self.architectures)}"
        lowest, end = self._range()
        limit = "or higher" if end == float("inf") else f"up to but not {end}"
        return "this CUDA {}.{} build needs ".format(*self.cuda or "??") + f"{lowest} {limit}"

    def _range(self) -> tuple[float, float]:
        major = min(self.cuda[0] if self.cuda else 0, max(_OLDEST_GPU))
        lowest = _OLDEST_GPU.get(major, 0.0)
        if not (self.has_torch and self.cuda):
            return lowest, float("inf")
        ends = [end for first, end in _TORCH_ENDS.items() if self.cuda < first]
        lowest = max(lowest, 7.0) if self.cuda >= _TORCH_DROPS_PASCAL else lowest
        return lowest, min(ends, default=float("inf"))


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
