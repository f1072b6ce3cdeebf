"""Finds the uv that runs on a host, whatever this machine is."""

import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from pinmatrix.base import process
from pinmatrix.base.errors import PinmatrixError
from pinmatrix.base.files import cache_folder, locked
from pinmatrix_suite.judge.findings import Exit
from pinmatrix_suite.protocol.uv_output import redacted, summary


def for_target(target: str, root: Path) -> Path:
    """`target` is as uv names it: aarch64-unknown-linux-gnu."""
    if target in process.capture([process.uv(), "--version"]).stdout:
        return Path(process.uv())
    kept = cache_folder() / "uv" / f"{version('uv')}-{target}"
    with locked(Path(f"{kept}.lock")):
        if not kept.exists():
            _fetch(target, root, kept)
    return kept


def _fetch(target: str, root: Path, kept: Path) -> None:
    """From the package index, as the project's and the user's settings name it."""
    with tempfile.TemporaryDirectory(dir=kept.parent) as scratch:
        command = [process.uv(), "pip", "install", "--color=never", "--no-progress", "--no-deps"]
        command += ["--only-binary=:all:", f"--python-platform={target}", f"--target={scratch}"]
        command += [f"--python={sys.executable}", "--link-mode=copy", f"uv=={version('uv')}"]
        done = process.capture(command, cwd=root)
        if done.returncode:
            message = f"cannot fetch uv for {target}: {summary(redacted(done.stderr))}"
            raise PinmatrixError(message, code=Exit.NO_EVIDENCE)
        next(file for file in Path(scratch).glob("*/uv") if file.is_file()).replace(kept)
