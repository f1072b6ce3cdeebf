"""Reads files as people save them, and writes them whole or not at all."""

import errno
import hashlib
import json
import os
import re
import tomllib
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import platformdirs

from pinmatrix.base import encoding
from pinmatrix.base.errors import PinmatrixError, shown
from pinmatrix_suite.judge.findings import Exit

T = TypeVar("T")

MEGABYTE = 1_000_000
DEEPEST = 100

_DISK_IS_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# tomllib takes time and memory by the square of a dotted key's length.
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_LONG_KEY = re.compile(rf"(?m)(?:^|[\[{{,])[ \t]*+(?:{_KEY_PART}[ \t]*+\.[ \t]*+){{{DEEPEST}}}")
_ESCAPES = b"\\/bfnrtu"
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}' + _ESCAPES))


def read_bytes(path: Path, limit: int = 50 * MEGABYTE) -> bytes:
    try:
        with path.open("rb") as file:
            too_large = os.fstat(file.fileno()).st_size > limit
            data = b"" if too_large else file.read(limit + 1)
    except OSError as error:
        raise PinmatrixError(f"cannot read {shown(path)}: {error.strerror}") from None
    if too_large or len(data) > limit:
        raise PinmatrixError(f"{shown(path)} is larger than the limit of {limit // MEGABYTE} MB")
    return data


def read_text(path: Path, limit: int = 10 * MEGABYTE) -> str:
    data = read_bytes(path, limit)
    try:
        return encoding.decode(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        message = f"{shown(path)}:{line}: this is not UTF-8 text"
        raise PinmatrixError(message, hint="save the file as UTF-8") from None


def read_toml(path: Path) -> dict[str, Any]:
    return parse_toml(read_text(path, 2 * MEGABYTE), path)


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    if _LONG_KEY.search(text):
        raise too_deep(shown(path))
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise too_deep(shown(path)) from None
    except ValueError as error:
        raise PinmatrixError(f"{shown(path)} is not valid TOML: {error}") from None
    level: list[Any] = [document]
    for _ in range(DEEPEST):
        inside = (each.values() if isinstance(each, dict) else each for each in level)
        level = [each for items in inside for each in items if isinstance(each, dict | list)]
    if level:
        raise too_deep(shown(path))
    return document


def too_deep(where: str) -> PinmatrixError:
    return PinmatrixError(f"{where} is nested deeper than the limit of {DEEPEST} levels")


def check_json_depth(data: bytes, path: Path) -> None:
    """Before it is parsed, and at the speed of a search: the code that reads values recurses."""
    marks = data.translate(bytes.maketrans(b"{}", b"[]"), _NOT_STRUCTURE)
    marks = marks.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = marks.translate(None, _ESCAPES).replace(b'""', b"")
    brackets = re.sub(rb'"[^"]*"?', b"", marks)
    depth = 0
    while b"[" * (DEEPEST + 1) not in brackets and depth <= DEEPEST:
        if b"[]" not in brackets:
            return
        brackets, depth = brackets.replace(b"[]", b""), depth + 1
    raise too_deep(shown(path))


def check_version(where: str, version: int, newest: int) -> None:
    if version > newest:
        message = f"{where} has format version {version}; this pinmatrix reads up to {newest}"
        raise PinmatrixError(message, hint="upgrade pinmatrix")


class Versioned(msgspec.Struct):
    schema_version: int


def read_stored(path: Path, kind: type[T], *, what: str, newest: int, hint: str = "") -> T:
    """A JSON file that carries a `schema_version`."""
    text = read_text(path, 500 * MEGABYTE).encode()
    check_json_depth(text, path)
    try:
        version = msgspec.json.decode(text, type=Versioned).schema_version
        check_version(shown(path), version, newest)
        return msgspec.json.decode(text, type=kind)
    except msgspec.ValidationError as error:
        raise PinmatrixError(f"{shown(path)} is not {what}: {error}", hint=hint) from None
    except msgspec.DecodeError as error:
        where = shown(path)
        with suppress(ValueError):  # A number too long to convert.
            try:
                json.loads(text)  # Its error, unlike msgspec's, has a line number.
            except json.JSONDecodeError as located:
                where += f":{located.lineno}"
        raise PinmatrixError(f"{where}: this is not {what}: {error}", hint=hint) from None


def cache_folder() -> Path:
    chosen = os.environ.get("PINMATRIX_CACHE_DIR") or platformdirs.user_cache_dir("pinmatrix")
    return Path(chosen).expanduser().absolute()


def project_cache(root: Path) -> Path:
    """A folder of the user's, for what is trusted and so must not come with a checkout."""
    real, cache = root.resolve(), cache_folder()
    if cache.resolve().is_relative_to(real):
        cache = platformdirs.user_state_path("pinmatrix")
    return cache / "projects" / hashlib.sha256(bytes(real)).hexdigest()[:32]


def within(root: Path, path: Path) -> Path:
    """Checks a place in the project before it is written: a link may have come with a checkout."""
    real, top = Path(os.path.realpath(path)), root.resolve()
    in_git = ".git" in map(str.lower, real.parts[len(top.parts) :])
    if in_git or not real.is_relative_to(top) or real.name != path.name:
        hint = "a link may lead only to a file of the same name in the project, outside .git"
        raise PinmatrixError(f"will not write {shown(path)}, which is {shown(real)}", hint=hint)
    return path


def locked(path: Path) -> AbstractContextManager[object]:
    """Waits until no other thread or process holds this lock file."""
    from filelock import FileLock  # Slow to import, and few commands get this far.

    return FileLock(path)


def write(path: Path, content: str | bytes) -> None:
    """Follows links. Unless the user named the path, take it through `within` first."""
    data = content.encode("utf-8", "replace") if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)  # /dev/stdout, or a pipe.
            return
        real = path.resolve()
        real.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned_drafts(real.parent)
        draft = real.with_name(f".{real.name}.{os.urandom(4).hex()}.{os.getpid()}.pinmatrix.tmp")
        try:
            with draft.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if real.exists():
                draft.chmod(real.stat().st_mode)
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        code = Exit.NO_EVIDENCE if error.errno in _DISK_IS_FULL else Exit.USAGE
        raise PinmatrixError(f"cannot write {shown(path)}: {error.strerror}", code=code) from None


def _remove_abandoned_drafts(folder: Path) -> None:
    """Those of writers that were killed."""
    for draft in folder.glob(".*.pinmatrix.tmp") if os.name == "posix" else ():
        with suppress(OSError, ValueError, OverflowError):
            try:
                os.kill(int(draft.name.split(".")[-3]), 0)
            except ProcessLookupError:
                draft.unlink()


def write_json(path: Path, value: object) -> None:
    write(path, msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n")
