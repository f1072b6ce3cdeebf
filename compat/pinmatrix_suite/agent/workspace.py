"""The project's files on a host that does not have them.

The cache keeps each file once, under its hash, so that it crosses the link once. A task gets
copies, not links: a test may write to them, and onnx refuses external data that is linked.
"""

from __future__ import annotations

import fcntl
import hashlib
import itertools
import os
import shutil
import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pinmatrix_suite.agent import CannotError
from pinmatrix_suite.agent.line import Line
from pinmatrix_suite.protocol.events import FILE_CHANGED, Problem

_KEPT_SECONDS = 30 * 24 * 3600


@contextmanager
def unpacked(manifest: dict[str, Any], cache: Path, line: Line) -> Iterator[Path]:
    """The project's root, in a folder that is this task's alone."""
    store = cache / "files"
    with _free_folder(cache / "work") as folder:
        with _locked(store):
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
    with _locked(cache / "files"):
        _sweep(cache / "files", float("inf"))


def save(chunks: Iterable[bytes], file: Path) -> str:
    """Returns the hash of what was written."""
    digest = hashlib.sha256()
    with file.open("wb") as stream:
        for chunk in chunks:
            digest.update(chunk)
            stream.write(chunk)
    return digest.hexdigest()


def _receive(digests: set[str], store: Path, line: Line) -> None:
    lacking = sorted(digest for digest in digests if not _is_intact(store / digest))
    line.emit({"event": "send", "files": lacking})
    for digest in lacking:
        if save(line.next_file(), store / digest) != digest:
            text = "a file of the project changed while it was sent"
            raise CannotError(Problem("host", text, code=FILE_CHANGED))


def _is_intact(file: Path) -> bool:
    digest = hashlib.sha256()
    with suppress(FileNotFoundError), file.open("rb") as stream:
        while chunk := stream.read(1 << 20):
            digest.update(chunk)
        return digest.hexdigest() == file.name
    return False


def _place(kept: Path, file: Path, is_program: bool) -> None:
    os.utime(kept)
    file.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(kept, file)
    file.chmod(0o700 if is_program else 0o600)
    # Python trusts bytecode by its source's time, so the time follows from the content.
    stamp = 1_000_000_000 + int(kept.name[:7], 16)
    os.utime(file, (stamp, stamp))


def _sweep(store: Path, used_before: float) -> None:
    for file in store.iterdir():
        if file.stat().st_mtime < used_before:
            file.unlink()


@contextmanager
def _locked(store: Path) -> Iterator[None]:
    store.mkdir(mode=0o700, parents=True, exist_ok=True)
    with store.with_suffix(".lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def _free_folder(parent: Path) -> Iterator[Path]:
    """Names are used again, so what a killed agent left goes with the next task."""
    parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    for number in itertools.count():
        # The nodes of a cluster may share a cache whose locks they do not share.
        name = f"{socket.gethostname()}-{number}"
        with (parent / f"{name}.lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            shutil.rmtree(parent / name, ignore_errors=True)
            try:
                yield parent / name
            finally:
                shutil.rmtree(parent / name, ignore_errors=True)
            return
