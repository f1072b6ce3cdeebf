"""A host is a way to start the agent. This machine is one more host."""

import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, Protocol

import platformdirs

from pinmatrix.base import process
from pinmatrix.base.errors import PinmatrixError
from pinmatrix.hosts import bundle
from pinmatrix_suite.judge.findings import Exit

LOCAL = "local"


class Host(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def patience(self) -> float | None:
        """The seconds of silence after which each end takes the other for dead."""

    @property
    def is_slurm(self) -> bool: ...

    def start(self, errors: IO[bytes]) -> subprocess.Popen[bytes]:
        """Starts `bundle.STARTER` there."""

    def request(self, root: Path) -> dict[str, Any]:
        """What every request to this host says. With no `folder`, the project must travel."""

    def seeing(self, gpus: Sequence[str]) -> "Host":
        """The same host, for tasks that may use only the GPUs with these ids."""

    def hint(self, said: str) -> str:
        """What to do about a failure of the link that printed this."""


def cache_folder() -> Path:
    chosen = os.environ.get("PINMATRIX_CACHE_DIR") or platformdirs.user_cache_dir("pinmatrix")
    return Path(chosen).expanduser().absolute()


def visibility(gpus: Sequence[str] | None) -> dict[str, str]:
    if gpus is None:
        return {}
    # The order in which nvidia-smi numbers them.
    return {"CUDA_VISIBLE_DEVICES": ",".join(gpus), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


@dataclass(frozen=True)
class LocalHost:
    visible: Sequence[str] | None = None
    name = LOCAL
    is_slurm = False
    # A pipe closes when we die, and Ctrl-Z must not look like death.
    patience = None

    def start(self, errors: IO[bytes]) -> subprocess.Popen[bytes]:
        if os.name != "posix":
            hint = "send them to a Linux host with --on"
            message = "legs cannot run on Windows itself"
            raise PinmatrixError(message, hint=hint, code=Exit.NO_EVIDENCE)
        return process.start([sys.executable, *bundle.STARTER], stderr=errors)

    def request(self, root: Path) -> dict[str, Any]:
        places = {"cache": str(cache_folder()), "uv": process.uv(), "folder": str(root)}
        return places | {"env": visibility(self.visible)}

    def seeing(self, gpus: Sequence[str]) -> "LocalHost":
        return replace(self, visible=gpus)

    def hint(self, said: str) -> str:
        return ""
