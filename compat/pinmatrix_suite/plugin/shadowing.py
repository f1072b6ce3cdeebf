"""Notices when a file of the project is imported in place of a pinned package or of its build."""

import re
import site
import sys
from collections.abc import Iterable
from importlib import metadata
from inspect import getattr_static
from pathlib import Path

from pinmatrix_suite.protocol.events import Problem
from pinmatrix_suite.protocol.project import Installed, is_test

# Wheels install these by accident, and a project's own take nothing from the pin.
_STRAY = ("tests", "test", "testing", "conftest", "docs", "examples", "scripts", "tools", "utils")
# Read before any test can clear the variables, or leave the folder.
_INSTALLED = Installed.inherited()
_ROOT = Path.cwd()


def find(names: Iterable[str], root: Path) -> Problem | None:
    """The first of these loaded modules that hides a pin."""
    for name in names:
        # Static, or a lazy module would load.
        file = getattr_static(sys.modules.get(name), "__file__", None)
        if not isinstance(file, str):
            continue
        if _INSTALLED and (problem := _in_place_of_build(name, file, root, _INSTALLED)):
            return problem
        if name.partition(".")[0] in _STRAY:
            continue
        # The environment itself may lie inside the project.
        if file.startswith((sys.prefix + "/lib", sys.base_prefix + "/lib")):
            continue
        own = Path(file).resolve()
        if _INSTALLED and own.is_relative_to(Path(_INSTALLED.site).resolve()):
            continue  # So may the cache that holds the build.
        pin = own.is_relative_to(root) and _installed_as(name)
        if pin and not _is_source_of(pin, own, root):
            path = own.relative_to(root)
            text = f"the pin {pin.name} {pin.version} is shadowed: `import {name}` loads {path}"
            return Problem("pytest", text, hint="rename or move it, so that the pin is tested")
    return None


def unbuilt_hint(error: BaseException) -> str:
    """For the failed import of a module that only a build of the project would make."""
    if _INSTALLED or not isinstance(error, ImportError) or not error.name:
        return ""
    missing = error.name.split(".")
    # `from . import _c` blames the package, and names the module only in its text.
    missing += re.findall(r"^cannot import name '(\w+)' from partially initialized", str(error))
    # By convention, what is compiled or generated is private.
    if len(missing) < 2 or not missing[-1].startswith("_"):
        return ""
    for package in (_ROOT.joinpath(top, *missing[:-1]) for top in (".", "src")):
        if package.is_dir() and not any(package.glob(f"{missing[-1]}.py")):
            return "; if a build makes it, set `install = true`"
    return ""


def _in_place_of_build(name: str, file: str, root: Path, installed: Installed) -> Problem | None:
    """What leg/startup/sitecustomize.py cannot prevent: a module that was loaded by its path."""
    if not any(f"{name}.".startswith(f"{top}.") for top in installed.modules):
        return None
    own = Path(file).resolve()
    if own.is_relative_to(Path(installed.site).resolve()):
        return None
    path = own.relative_to(root) if own.is_relative_to(root) else own
    if is_test(path.as_posix()) and own.is_relative_to(root):
        return None
    text = f"the installed {installed.name} {installed.version} is not what is tested: "
    hint = "import it by its name; for tests inside a package, do without --import-mode=importlib"
    return Problem("pytest", f"{text}`import {name}` loads {path}", hint)


def _installed_as(name: str) -> metadata.Distribution | None:
    """The distribution that has a module of this name, if that is now out of reach."""
    stem = name.replace(".", "/")
    # A namespace package of the old kind has an __init__.py in each of its folders.
    folders = getattr_static(sys.modules[name], "__path__", [])
    for folder in site.getsitepackages():
        for file in f"{stem}.py", f"{stem}/__init__.py":
            if Path(folder, file).is_file() and f"{folder}/{stem}" not in folders:
                installed = metadata.distributions(path=[folder])
                return next((d for d in installed if file in map(str, d.files or ())), None)
    return None


def _is_source_of(pin: metadata.Distribution, file: Path, root: Path) -> bool:
    """Whether the file is in the very project that the installed copy was built from."""
    spelled = re.sub(r"[-_.]+", "[-_.]+", pin.name)
    declares = re.compile(rf"\bname\s*=\s*['\"]?{spelled}(?![-\w.])", re.IGNORECASE)
    for folder in (each for each in file.parents if each.is_relative_to(root)):
        for settings in map(folder.joinpath, ("pyproject.toml", "setup.cfg", "setup.py")):
            if settings.is_file() and declares.search(settings.read_text("latin-1")):
                return True
    return root.as_uri() + '"' in (pin.read_text("direct_url.json") or "")
