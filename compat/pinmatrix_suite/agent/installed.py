"""Chooses the copy of the project that a task tests: a build, one that is installed, or none."""

import filecmp
import hashlib
import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path, PurePath
from typing import Any

from pinmatrix_suite.agent import building, integrity, kept_builds
from pinmatrix_suite.agent.installer import Installer
from pinmatrix_suite.protocol.job import Checkout
from pinmatrix_suite.protocol.names import normal
from pinmatrix_suite.protocol.project import Installed, Source, is_test

_ASK_FOR_SITES = (
    "import site, sys; known = [*site.getsitepackages(), site.getusersitepackages()]; "
    "print('', *(each for each in sys.path if each in known), sep='\\0', end='')"
)
# Wheels install these by accident. The project's tests mean the folders in the checkout.
_STRAY = ("tests", "test", "conftest")


@contextmanager
def for_task(
    request: dict[str, Any], cache: Path, installer: Installer, python: str, env: dict[str, str]
) -> Iterator[Installed | None]:
    """None if the source is to be imported in place. The fingerprint is told of any other."""
    checkout = Checkout(**request["project"]["checkout"])
    venv = Path(python).parents[1] if request["recipe"] else None
    sites = [str(integrity.site_packages(venv))] if venv else _sites_of(python, env)

    def announced(info: Path, origin: str, scripts: str = "") -> Installed:
        dist = metadata.Distribution.at(info)
        name, version = dist.metadata["Name"], dist.version
        facts = {"project": {"name": name, "version": version, "origin": origin}}
        installer.line.emit({"event": "environment", "facts": facts})
        modules = _modules(dist, checkout)
        return Installed(name, version, str(Path.cwd()), str(info.parent), scripts, modules)

    if request["project"]["source"]:
        parent = venv.with_name("builds") if venv else cache / "builds"
        key = hashlib.sha256(ascii((checkout.name, python)).encode()).hexdigest()[:12]
        builder = building.Builder(installer, python, sites, env)
        source = Source(**request["project"]["source"])
        own, is_command = request["variables"], request["is_command"]
        with kept_builds.use(parent / key, builder, source, own, is_command) as (prefix, left_out):
            info = next(prefix.glob("lib*/*/*-packages/*.dist-info"))
            for name, cause in left_out.items():
                text = f"warning: the optional extension {name} did not compile: {cause}"
                installer.line.emit({"event": "notice", "text": text})
            origin = f"built without {', '.join(left_out)}" if left_out else "built"
            yield announced(info, origin, str(prefix / "bin"))
        return

    found = building.packages(sites).get(normal(checkout.name))
    if found is None or _is_editable(dist := metadata.Distribution.at(found)):
        yield None
        return
    edited = _first_edited(dist, _modules(dist, checkout))
    is_compiled = any(file.suffix == ".so" for file in dist.files or ())
    if edited and not (venv or is_compiled):
        yield None  # Nobody asked for this older copy, and the source can do all that it can.
        return
    if edited:
        text = f"the installed {checkout.name} {dist.version} is tested, and {edited} differs from"
        text += " it: to test the source, set `install = true` in place of installing it"
        installer.line.emit({"event": "notice", "text": f"note: {text}"})
    yield announced(found, "installed, and unlike the source" if edited else "installed")


def _sites_of(python: str, env: dict[str, str]) -> list[str]:
    command = [python, "-c", _ASK_FOR_SITES]
    printed = subprocess.check_output(command, env=env, stdin=subprocess.DEVNULL)
    return os.fsdecode(printed).split("\0")[1:]  # A sitecustomize may have printed first.


def _is_editable(dist: metadata.Distribution) -> bool:
    try:
        return bool(json.loads(dist.read_text("direct_url.json") or "")["dir_info"]["editable"])
    except (ValueError, LookupError, TypeError):
        return False


def _modules(dist: metadata.Distribution, checkout: Checkout) -> dict[str, str]:
    """As Installed has them. Of a namespace package, it is the packages inside that count."""
    code = [file for file in dist.files or () if file.suffix in (".py", ".so")]
    regular = {file.parent for file in code if file.name.startswith("__init__.")}
    found: dict[str, str] = {}
    for file in code:
        inside = [folder for folder in file.parents if folder in regular]
        parts = (inside[-1] if inside else file.with_name(file.name.partition(".")[0] or "-")).parts
        name = ".".join(parts)
        if parts and name not in found and all(map(str.isidentifier, parts)):
            found[name] = _source_of(name, checkout)
    return {name: folder for name, folder in found.items() if name.split(".")[0] not in _STRAY}


def _source_of(module: str, checkout: Checkout) -> str:
    """A package's folder, or a module's path without its suffix."""
    paths = [checkout.renamed[module]] if module in checkout.renamed else []
    paths += [str(PurePath(root, *module.split("."))) for root in checkout.roots]
    for path in paths:
        if Path(path).is_dir() or Path(f"{path}.py").is_file():
            return str(Path(path).resolve())
    return ""


def _first_edited(dist: metadata.Distribution, modules: dict[str, str]) -> str:
    """A Python file of the source that is not what was installed. Empty if there is none."""
    for module, source in modules.items():
        stem = str(dist.locate_file(module.replace(".", "/")))
        for file in map(str, map(dist.locate_file, dist.files or ())):
            if source and file.endswith(".py") and file.startswith((f"{stem}/", f"{stem}.")):
                own = Path(source + file.removeprefix(stem))
                name = os.path.relpath(own)
                are_there = own.is_file() and Path(file).is_file()
                if are_there and not is_test(name) and not filecmp.cmp(own, file, shallow=False):
                    return name
    return ""
