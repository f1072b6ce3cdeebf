"""Tells whether an environment is still exactly what its wheels said. uv does not check this."""

import base64
import csv
import hashlib
import os
from contextlib import suppress
from pathlib import Path


def site_packages(venv: Path) -> Path:
    return min(venv.glob("lib/*/site-packages"), default=venv / "lib")


def _records(venv: Path) -> dict[str, list[tuple[Path, str, int]]]:
    """For each installed file: the .dist-info, hash and size of every package that claims it."""
    claims: dict[str, list[tuple[Path, str, int]]] = {}
    for info in sorted(site_packages(venv).glob("*.dist-info")):
        with (info / "RECORD").open(newline="", encoding="utf-8") as record:
            for path, digest, size in (row for row in csv.reader(record) if len(row) == 3):
                if digest and size and not path.endswith(".pyc"):
                    claims.setdefault(path, []).append((info, digest, int(size)))
    return claims


def seal(venv: Path) -> str:
    """A digest that changes when any installed file is changed, removed or joined by a package."""
    site = str(site_packages(venv))
    digest = hashlib.sha256()
    try:
        digest.update(repr(sorted(set(os.listdir(site)) - {"__pycache__"})).encode())  # noqa: PTH208
        for path in ["../../../pyvenv.cfg", "../../../bin/python", *_records(venv)]:
            stat = os.stat(f"{site}/{path}")  # noqa: PTH116  # Half the time of pathlib.
            digest.update(f"{path} {stat.st_size} {stat.st_mtime_ns}\n".encode())
    except (OSError, ValueError, csv.Error):
        return ""
    return digest.hexdigest()


def damaged_packages(venv: Path) -> list[str]:
    """The packages of a new environment whose files differ from their RECORD.

    Installed files are hard links into uv's cache, so an edit made in any environment comes back
    with the next install. Hashing gigabytes would be slow: only the files that are newer than
    their package's metadata are hashed.
    """
    site, damaged = site_packages(venv), set()
    unpacked = {info: (info / "METADATA").stat().st_mtime_ns for info in site.glob("*.dist-info")}
    for path, claims in _records(venv).items():
        try:
            stat = (site / path).stat()
            intact = any(
                stat.st_size == size
                and (stat.st_mtime_ns <= unpacked[info] or has_hash(site / path, digest))
                for info, digest, size in claims
            )
        except OSError:
            intact = False
        if not intact:
            damaged.add(claims[0][0].name.partition("-")[0])
    return sorted(damaged)


def remove_torn_bytecode(folder: Path) -> None:
    """On a full disk, Python may keep half a .pyc, and then never import its module again.

    Such a file ends on a page boundary. The few whole ones that do are only compiled again.
    """
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                if name.endswith(".pyc") and os.stat(f"{parent}/{name}").st_size % 4096 == 0:  # noqa: PTH116
                    Path(parent, name).unlink()


def has_hash(file: Path, recorded: str) -> bool:
    """`recorded` is as in a RECORD: the algorithm, `=`, and the digest in base64 or hex."""
    algorithm, _, expected = recorded.partition("=")
    digest = hashlib.new(algorithm)
    with file.open("rb") as stream:
        while chunk := stream.read(1 << 20):
            digest.update(chunk)
    found = base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=")
    return expected.rstrip("=") in (found, digest.hexdigest())
