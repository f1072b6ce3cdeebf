"""The hosts file. Hosts differ from person to person, so they are no part of a project."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import platformdirs
from msgspec import Meta

from pinmatrix.base import files
from pinmatrix.base.errors import PinmatrixError, shown
from pinmatrix.base.settings import Settings, convert, place
from pinmatrix.hosts.local import LOCAL

VERSION = 1

_Text = Annotated[str, Meta(min_length=1)]
# Each would change or cut the stream between the two agents.
_SRUN_STREAMS = re.compile(r"--(pty|label|unbuffered|input|output|error)(=.*)?|-[luioe].*")


class HostSettings(Settings, frozen=True):
    ssh: _Text | None = None
    ssh_options: tuple[str, ...] = ()
    slurm: tuple[str, ...] | None = None
    python: _Text = "python3"
    cache: _Text | None = None
    env: dict[str, str] = {}
    pass_env: tuple[str, ...] = ()
    timeout: Annotated[float, Meta(ge=4, le=3600)] = 20
    queue_timeout: Annotated[float, Meta(gt=0, le=1e6)] = 1800


class _File(Settings, frozen=True):
    version: int = VERSION
    hosts: dict[str, HostSettings] = {}


def default() -> Path:
    return platformdirs.user_config_path("pinmatrix") / "hosts.toml"


def read(file: Path) -> dict[str, HostSettings]:
    document = files.read_toml(file)
    if isinstance(version := document.get("version"), int):
        files.check_version(shown(file), version, VERSION)
    hosts = convert(document, _File, file, "").hosts
    for name, host in hosts.items():
        for key, fault, hint in _faults(name, host):
            where = place(file, f"hosts.{name}.{key}".rstrip("."))
            raise PinmatrixError(f"{where}: host `{name}` {fault}", hint=hint)
    return hosts


def _faults(name: str, host: HostSettings) -> Iterator[tuple[str, str, str]]:
    """Each one's key, what is wrong with it, and a hint."""
    if name.lower() == LOCAL or not name.strip():
        yield "", "needs another name", f"`{LOCAL}` is this machine"
    if host.ssh is None and (host.slurm is None or host.ssh_options):
        yield "", "has no `ssh`", 'add `ssh = "NAME"`; a cluster here needs only `slurm`'
    if host.ssh and re.search(r"^-|\s", host.ssh):
        yield "ssh", "needs one destination in `ssh`", "options go in `ssh-options`"
    for word in filter(_SRUN_STREAMS.fullmatch, host.slurm or ()):
        yield "slurm", f"cannot use {word}", "the job's input and output carry results"
    for variable in (*host.env, *host.pass_env):
        key = "env" if variable in host.env else "pass-env"
        if not re.fullmatch(r"[A-Za-z_]\w*", variable, re.ASCII):
            shown_name = variable.partition("=")[0]  # What follows may be a secret.
            yield key, f"has no plain name in `{key}`: `{shown_name}`", "values: `env`"
        elif variable == "CUDA_VISIBLE_DEVICES" and host.slurm is not None:
            yield key, f"cannot set {variable}", "Slurm chooses a job's GPUs"
