"""Takes snapshots, and keeps each group's beside its lock."""

import gzip
import io
import zlib
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from pinmatrix.base import files
from pinmatrix.base.config import Project
from pinmatrix.base.errors import PinmatrixError, shown
from pinmatrix.formats.snapshots import FORMAT, Snapshot
from pinmatrix.pins.records import Lock, Target
from pinmatrix_suite.protocol.events import Emit

if TYPE_CHECKING:
    from pinmatrix.hosts.local import Host

_SECONDS_PER_MODULE = 180
_LARGEST = 200 * files.MEGABYTE


def path(project: Project, group: str) -> Path:
    return project.constraints / f"{group}.api.json.gz"


def take(
    lock: Lock, root: Path, on_event: Emit | None = None, host: "Host | None" = None
) -> Snapshot:
    """Builds the lock's environment if need be, and reads the packages that it pins directly."""
    from pinmatrix.hosts import tasks  # Slow to import, and a scan seldom needs it.

    pins = lock.group.direct
    arguments = {"packages": pins, "timeout": _SECONDS_PER_MODULE}
    task = tasks.Task(Target.locked(lock), "pinmatrix_suite.tasks.snapshot", arguments)
    events = tasks.run(task, root, host, on_event)
    text = next(event["json"] for event in events if event["event"] == "api")
    snapshot = msgspec.json.decode(text, type=Snapshot)
    return msgspec.structs.replace(snapshot, lock=lock.digest, pins=pins)


def stored(project: Project, lock: Lock) -> Snapshot | None:
    file = path(project, lock.group.name)
    snapshot = read(file) if file.exists() else None
    is_current = snapshot and (snapshot.lock, snapshot.pins) == (lock.digest, lock.group.direct)
    return snapshot if is_current else None


def renew(project: Project, lock: Lock, on_event: Emit | None = None) -> Snapshot:
    """Takes the snapshot, and stores it."""
    snapshot = take(lock, project.root, on_event)
    files.write(files.within(project.root, path(project, lock.group.name)), render(snapshot))
    return snapshot


def render(snapshot: Snapshot) -> bytes:
    packed = io.BytesIO()
    # Not gzip.compress, whose header names the operating system on some Pythons.
    with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=6, mtime=0) as stream:
        stream.write(msgspec.json.encode(snapshot))
    return packed.getvalue()


def read(file: Path) -> Snapshot:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(files.read_bytes(file))) as stream:
            data = stream.read(_LARGEST + 1)
        if len(data) > _LARGEST:
            limit = f"{_LARGEST // files.MEGABYTE} MB"
            raise PinmatrixError(f"{shown(file)} unpacks to more than the limit of {limit}")
        files.check_json_depth(data, file)
        version = msgspec.json.decode(data, type=files.Versioned).schema_version
        files.check_version(shown(file), version, FORMAT)
        return msgspec.json.decode(data, type=Snapshot)
    except (OSError, EOFError, zlib.error, msgspec.DecodeError) as error:
        hint = "restore it from version control, or run `pinmatrix scan --refresh`"
        raise PinmatrixError(f"{shown(file)} is not an API snapshot: {error}", hint=hint) from None
