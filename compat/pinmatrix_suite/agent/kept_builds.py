"""Keeps the project's builds beside their environment, and tells whether one is still current.

A project's folder has the lock `build`, held while a build is looked for or made. Each build has
the lock `use`, shared by the runs that import it. Its record is written last, so a build that was
cut short has none.
"""

import fcntl
import hashlib
import json
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from zipfile import ZipFile

from pinmatrix_suite.agent.building import Builder, packages
from pinmatrix_suite.agent.source_copy import SourceCopy, state_of
from pinmatrix_suite.agent.workspace import try_lock
from pinmatrix_suite.hardware import gpus
from pinmatrix_suite.protocol.job import FOR_PYTHON
from pinmatrix_suite.protocol.project import Source, is_ours, is_test
from pinmatrix_suite.protocol.scratch import scratch_folder

_RECORD = "record.json"
# Two, since the CPU node and the GPU node of a cluster may share a cache.
_MOST_BUILDS = 2
_KEPT_SECONDS = 30 * 24 * 3600
# The variables that compilers and back ends read.
_FOR_BUILDS = re.compile(
    r"CC|CXX|FC|CPATH|LDSHARED|\w*FLAGS|\w*(INCLUDE|LIBRARY|PKG_CONFIG)_PATH|CUDA_(HOME|PATH)"
    r"|TORCH_CUDA_ARCH_LIST|SOURCE_DATE_EPOCH|\w*_BUILD_\w+|\w*_PRETEND_\w+"
    r"|(CARGO|CMAKE|CYTHON|MATURIN|MESON|NVCC|PYO3|SETUPTOOLS|SKBUILD)_\w+"
)
_COMPILED = (".c", ".cc", ".cpp", ".cu", ".cuh", ".cxx", ".h", ".hpp", ".pxd", ".pyx", ".rs")
_BUILD_SCRIPTS = ("setup.py", "pyproject.toml", "CMakeLists.txt", "hatch_build.py", "build.rs")


@dataclass(frozen=True)
class Record:
    """What went into a build, and what came out."""

    settings: str
    # The state of each file that the build read.
    inputs: dict[str, str]
    # Digests of the names of the files, and of git's answers if the build asked for any.
    names: str
    history: str | None
    wheel: str = ""
    wheel_state: str = ""
    seal: str = ""
    # The optional extensions that did not compile, each with the cause.
    left_out: dict[str, str] = field(default_factory=dict)


@contextmanager
def use(
    folder: Path, builder: Builder, source: Source, own: dict[str, str], is_command: bool = False
) -> Iterator[tuple[Path, dict[str, str]]]:
    """The prefix of a build of the current folder, and its `left_out`. `own` is a group's `env`."""
    settings = _settings(builder, own)
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        with (folder / "build").open("a") as lock:
            if not try_lock(lock):
                builder.installer.tell("waiting for another run's build")
                fcntl.flock(lock, fcntl.LOCK_EX)
            build, record = _current(folder, source, settings)
            if not (build and record and record.seal == _seal(build)):
                build, record = _add(folder, builder, source, settings, build, record)
            fcntl.flock(stack.enter_context((build / "use").open("a+")), fcntl.LOCK_SH)
            os.utime(build / _RECORD)
            _trim(folder, _MOST_BUILDS, builder.env)
        _remove_forgotten(folder.parent, time.time() - _KEPT_SECONDS, builder.env)
        before = _seal(build) if is_command else None
        yield build / "prefix", record.left_out
        if before and before != _seal(build):
            builder.installer.line.emit(
                {"event": "spoiled", "changes": ["changed the built project"]}
            )


def forget(cache: Path) -> None:
    """Removes the builds for existing interpreters. Those of a group go with its environment."""
    _remove_forgotten(cache / "builds", float("inf"), {})


def _current(folder: Path, source: Source, settings: str) -> tuple[Path | None, Record | None]:
    """The latest build that was made from all that a new one would be made from."""
    state = cache(lambda name: state_of(Path.cwd(), name))
    for build in _latest_first(folder):
        record = _read_record(build)
        if (
            record
            and record.settings == settings
            and record.history in (None, _history(source))
            and record.names == _names(source, record.inputs)
            and all(state(name) == was for name, was in record.inputs.items())
        ):
            return build, record
    return None, None


def _add(
    folder: Path,
    builder: Builder,
    source: Source,
    settings: str,
    spoilt: Path | None,
    record: Record | None,
) -> tuple[Path, Record]:
    """A new build. One that was `spoilt` after its install still has the wheel for it."""
    build = Path(tempfile.mkdtemp(dir=folder, prefix="b"))
    try:
        if spoilt and record and state_of(spoilt, record.wheel) == record.wheel_state:
            builder.installer.tell("the built project was changed; installing it again")
            shutil.copyfile(spoilt / record.wheel, build / record.wheel)
        else:
            builder.installer.tell("building")
            record = _build(build, builder, source, settings)
        if spoilt:
            (spoilt / _RECORD).unlink()
        builder.install(build / record.wheel, build / "prefix")
        (build / _RECORD).write_text(json.dumps(asdict(replace(record, seal=_seal(build)))))
    except BaseException:
        shutil.rmtree(build, ignore_errors=True)
        raise
    return build, record


def _build(build: Path, builder: Builder, source: Source, settings: str) -> Record:
    with scratch_folder() as scratch:
        copy = SourceCopy(source, Path.cwd(), Path(scratch))
        copy.add_repository(builder.installer.line)
        try:
            wheel, left_out = builder.wheel(copy, Path(scratch))
        finally:
            _remove_bytecode(copy.top.parent, builder.env)
        read = copy.read()
        history = _history(source) if read is None or copy.asked_git() else None
        shutil.move(wheel, build / wheel.name)
    inputs = {name: copy.states[name] for name in _inputs(build / wheel.name, source.files, read)}
    made = state_of(build, wheel.name)
    names = _names(source, inputs)
    return Record(settings, inputs, names, history, wheel.name, made, left_out=left_out)


def _inputs(wheel: Path, files: list[str], read: set[str] | None) -> list[str]:
    """The files that went into a build, and those of which that is in doubt."""
    with ZipFile(wheel) as archive:
        packed = {Path(name).name for name in archive.namelist()}
    found = []
    for name in files:
        file = Path(name)
        if read is None:
            is_left_out = is_test(name) and file.suffix == ".py" and file.name not in packed
            counts = not (is_left_out or is_ours(name))
        else:
            # A file system that shares blocks can copy a file without reading it.
            may_be_copied = file.name in packed or file.suffix in _COMPILED
            counts = name in read or (may_be_copied and not is_test(name))
        if counts:
            found.append(name)
    return found


def _names(source: Source, inputs: dict[str, str]) -> str:
    """A back end finds files by listing folders. Among the tests, only kinds that it read count."""
    kinds = {Path(name).suffix for name in inputs if is_test(name)}
    counted = []
    for name in source.files:
        file = Path(name)
        may_count = not is_test(name) or file.suffix in kinds or file.name == "__init__.py"
        if may_count and not is_ours(name):
            counted.append(name)
    return _digest(counted)


def _history(source: Source) -> str:
    tracked = [name for name in source.tracked if not (is_test(name) or is_ours(name))]
    return _digest([source.history, tracked, bool(shutil.which("git"))])


def _settings(builder: Builder, own: dict[str, str]) -> str:
    """A digest of what a build depends on besides the project."""
    named = set()
    for script in filter(Path.is_file, map(Path, _BUILD_SCRIPTS)):
        named.update(re.findall(r"[\"'{]([A-Z][A-Z0-9_]+)[\"'}]", script.read_text("latin-1")))
    named -= {"PATH", "PWD", "CUDA_VISIBLE_DEVICES"}
    variables = {n: v for n, v in builder.env.items() if n in named or _FOR_BUILDS.fullmatch(n)}
    variables |= {name: value for name, value in own.items() if not name.startswith(FOR_PYTHON)}
    compilers = []
    for name in ("cc", "c++", "nvcc"):
        if found := shutil.which(name, path=builder.env.get("PATH")):
            compilers.append(os.path.realpath(found))
    # torch compiles for the GPUs that it sees, and many a setup.py only if it sees one.
    cards = sorted({gpu.capability for gpu in gpus.probe().gpus})
    held = [info.name for info in packages(builder.sites).values()]
    return _digest([sorted(variables.items()), compilers, cards, builder.python, held])


def _seal(build: Path) -> str:
    """Changes when an installed file is changed, removed or added."""
    stamps = []
    for parent, folders, names in os.walk(build / "prefix"):
        folders[:] = sorted(set(folders) - {"__pycache__"})
        for name in sorted(names):
            with suppress(OSError):  # A test of another run is removing it.
                stat = Path(parent, name).lstat()
                stamps.append((parent, name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    return _digest(stamps)


def _trim(folder: Path, kept: int, env: dict[str, str]) -> None:
    """Removes what was cut short, and all but the latest builds, unless a run is using them."""
    for number, build in enumerate(_latest_first(folder)):
        if number >= kept or not (build / _RECORD).exists():
            with (build / "use").open("a") as in_use:
                if try_lock(in_use):
                    (build / _RECORD).unlink(missing_ok=True)
                    shutil.rmtree(build, ignore_errors=True)
                    _remove_bytecode(build, env)


def _remove_forgotten(parent: Path, used_before: float, env: dict[str, str]) -> None:
    for folder in parent.glob("*"):
        with (folder / "build").open("a") as lock:
            if try_lock(lock) and all(_used(b) < used_before for b in _latest_first(folder)):
                _trim(folder, 0, env)


def _remove_bytecode(folder: Path, env: dict[str, str]) -> None:
    """An environment keeps that of checks and that of commands side by side."""
    if own := env.get("PYTHONPYCACHEPREFIX"):
        for prefix in Path(own).parent.glob("*bytecode"):
            shutil.rmtree(prefix.joinpath(*folder.parts[1:]), ignore_errors=True)


def _latest_first(folder: Path) -> list[Path]:
    return sorted(filter(Path.is_dir, folder.iterdir()), key=_used, reverse=True)


def _used(build: Path) -> float:
    return (build / _RECORD).stat().st_mtime if (build / _RECORD).exists() else 0.0


def _read_record(build: Path) -> Record | None:
    try:
        return Record(**json.loads((build / _RECORD).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()
