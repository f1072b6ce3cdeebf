"""A host is a way to start the agent. This machine is one more host."""

import os
import subprocess
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

from pinmatrix.base import process
from pinmatrix.base.errors import PinmatrixError
from pinmatrix.base.files import cache_folder
from pinmatrix.hosts import bundle
from pinmatrix_suite.judge.findings import Exit

LOCAL = "local"
NOT_ON_WINDOWS = "legs cannot run on Windows itself"


@dataclass(frozen=True)
class Host(ABC):
    name: str
    _: KW_ONLY
    # The ids of the GPUs that its tasks may use, if not all.
    visible: Sequence[str] | None = None
    # Set when the job is interrupted: its links close, and their agents clear up.
    stopping: threading.Event = field(default_factory=threading.Event, repr=False, compare=False)

    @property
    def patience(self) -> float | None:
        """The seconds of silence after which each end takes the other for dead."""
        return None  # A pipe closes when we die, and Ctrl-Z must not look like death.

    @property
    def is_slurm(self) -> bool:
        return False

    @abstractmethod
    def start(self) -> subprocess.Popen[bytes]:
        """Starts `bundle.STARTER` there."""

    @abstractmethod
    def request(self, root: Path) -> dict[str, Any]:
        """What every request to this host says."""

    def hint(self, said: str) -> str:
        """What to do about a failure of the link that printed this."""
        return ""

    def gpu_variables(self) -> dict[str, str]:
        if self.visible is None:
            return {}
        # The order in which nvidia-smi numbers them.
        return {"CUDA_VISIBLE_DEVICES": ",".join(self.visible), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


@dataclass(frozen=True)
class LocalHost(Host):
    name: str = LOCAL

    def start(
        self, streams: Sequence[int] = (), in_session: bool = False
    ) -> subprocess.Popen[bytes]:
        if os.name != "posix":
            hint = "send them to a Linux host with --on"
            raise PinmatrixError(NOT_ON_WINDOWS, hint=hint, code=Exit.NO_EVIDENCE)
        command = [sys.executable, *bundle.STARTER]
        return process.start(command, pass_fds=streams, in_session=in_session)

    def start_attached(self, in_session: bool) -> tuple[subprocess.Popen[bytes], list[int]]:
        """The agent, and the numbers under which it has this process's three standard streams."""
        with ExitStack() as stack:
            streams = [_copy(number, stack) for number in (0, 1, 2)]
            return self.start(streams, in_session), streams

    def request(self, root: Path) -> dict[str, Any]:
        places = {"cache": str(cache_folder()), "uv": process.uv(), "folder": str(root)}
        return places | {"env": self.gpu_variables()}


def _copy(number: int, stack: ExitStack) -> int:
    """Another number for a standard stream, above the three that a child's pipes will take."""
    # Where the shell closed the stream, its number has since gone to some other file.
    is_closed = (sys.__stdin__, sys.__stdout__, sys.__stderr__)[number] is None
    source = os.open(os.devnull, os.O_RDWR) if is_closed else os.dup(number)
    stack.callback(os.close, source)
    while source <= 2:
        source = os.dup(source)
        stack.callback(os.close, source)
    return source
