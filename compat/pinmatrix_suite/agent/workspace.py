"""The project's files on a host that does not have them.

The cache keeps each file once, under its hash, so that it crosses the link once. A task gets
copies, not links: a test may write to them, and onnx refuses external data that is linked.
"""

import fcntl
import itertools
import os
import shutil
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from pinmatrix_suite.agent import CannotError, integrity
from pinmatrix_suite.agent.line import Line
from pinmatrix_suite.protocol.events import FILE_CHANGED, Problem

_KEPT_SECONDS = 30 * 24 * 3600


@contextmanager
def unpacked(manifest: dict[str, Any], cache: Path, line: Line) -> Iterator[Path]:
    """The project's root, in a folder that is this task's alone."""
    store = cache / "files"
    store.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _free_folder(cache / "work") as folder:
        with locked(cache / "files.lock"):
            _receive({digest for _, digest, _ in manifest["files"]}, store, line)
            for path, digest, is_program in manifest["files"]:
                _place(store / digest, folder / path, is_program)
            _sweep(store, time.time() - _KEPT_SECONDS)
        for path, target in manifest["links"]:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                (folder / path).symlink_to(target)
        (folder / manifest["root"]).mkdir(parents=True, exist_ok=True)
        yield folder / manifest["root"]


def forget(cache: Path) -> None:
    """Removes every kept file. Tasks under way have their own copies."""
    with locked(cache / "files.lock"):
        _sweep(cache / "files", float("inf"))


@contextmanager
def locked(file: Path) -> Iterator[None]:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def try_lock(file: IO[str]) -> bool:
    """Takes an exclusive lock, unless that would mean waiting."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _receive(digests: set[str], store: Path, line: Line) -> None:
    lacking = sorted(digest for digest in digests if not _is_intact(store / digest))
    line.emit({"event": "send", "files": lacking})
    for digest in lacking:
        line.receive(store / digest)
        if not _is_intact(store / digest):
            text = "a file of the project changed while it was sent"
            raise CannotError(Problem("host", text, code=FILE_CHANGED))


def _is_intact(file: Path) -> bool:
    return file.exists() and integrity.has_hash(file, f"sha256={file.name}")


def _place(kept: Path, file: Path, is_program: bool) -> None:
    os.utime(kept)
    file.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(kept, file)
    file.chmod(0o700 if is_program else 0o600)
    # Python trusts bytecode by its source's time, so the time follows from the content.
    stamp = 1_000_000_000 + int(kept.name[:7], 16)
    os.utime(file, (stamp, stamp))


def _sweep(store: Path, used_before: float) -> None:
    for file in store.glob("*"):
        if file.stat().st_mtime < used_before:
            file.unlink()


@contextmanager
def _free_folder(parent: Path) -> Iterator[Path]:
    """Names are used again, so what a killed agent left goes with the next task."""
    parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    for number in itertools.count():
        # The nodes of a cluster may share a cache whose locks they do not share.
        name = f"{socket.gethostname()}-{number}"
        with (parent / f"{name}.lock").open("a") as lock:
            if not try_lock(lock):
                continue
            shutil.rmtree(parent / name, ignore_errors=True)
            try:
                yield parent / name
            finally:
                shutil.rmtree(parent / name, ignore_errors=True)
            return
