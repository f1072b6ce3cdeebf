"""Has every Python of a task import the installed project, wherever its source is on the path.

`python -m pytest`, a conftest.py in the root and pytest's `pythonpath` each put the source first.
Python runs this file as it starts, since its folder is first on PYTHONPATH. It imports nothing of
the suite, which a child process of a test should not have to wait for.
"""

# ruff: noqa: PTH112, PTH113, PTH118, PTH119, PTH120  # pathlib is slow to import.

import json
import os
import site
import sys
from importlib import machinery
from types import ModuleType

_LOADERS = (
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
    (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
)


class _SourceFinder(machinery.FileFinder):
    """For a folder of the checkout: it does not see what was installed."""

    def __init__(self, path: str, hidden: dict[str, str]) -> None:
        super().__init__(path, *_LOADERS)
        self.hidden = hidden

    def find_spec(self, name: str, target: ModuleType | None = None) -> machinery.ModuleSpec | None:
        return None if name in self.hidden else super().find_spec(name, target)


class _PackageFinder(machinery.FileFinder):
    """For a folder of an installed package: its tests are those that pytest found in the source."""

    def __init__(self, path: str, source: str) -> None:
        super().__init__(path, *_LOADERS)
        self.source = source

    def find_spec(self, name: str, target: ModuleType | None = None) -> machinery.ModuleSpec | None:
        last = name.rpartition(".")[2]
        # With --pyargs, pytest looks for the tests in the installed package.
        if "--pyargs" not in sys.argv and _holds_tests(os.path.join(self.source, last)):
            spec = machinery.FileFinder(self.source, *_LOADERS).find_spec(name, target)
            if spec and spec.submodule_search_locations is not None:
                # A helper of the tests may be compiled.
                spec.submodule_search_locations.append(os.path.join(self.path, last))
            if spec:
                return spec
        return super().find_spec(name, target)


def _add_finders(root: str, folder: str, modules: dict[str, str]) -> None:
    """The arguments are the `root`, `site` and `modules` of a protocol.project.Installed."""
    folder = os.path.realpath(folder)
    sources = {os.path.join(folder, *name.split(".")): path for name, path in modules.items()}

    def finder_for(path: str) -> machinery.FileFinder:
        real = os.path.realpath(path)
        if os.path.isdir(real):
            for package, source in sources.items():
                if source and _is_within(real, package):
                    return _PackageFinder(path, source + real.removeprefix(package))
            # The environment, or the cache that holds the build, may lie inside the checkout.
            if _is_within(real, root) and not _is_within(real, folder):
                return _SourceFinder(path, modules)
        raise ImportError("left to the next hook")

    sys.path_hooks.insert(0, finder_for)
    sys.path_importer_cache.clear()
    if folder not in map(os.path.realpath, [*site.getsitepackages(), site.getusersitepackages()]):
        site.addsitedir(folder)  # For its .pth files.


def _holds_tests(stem: str) -> bool:
    """Whether the module or package at this path, less its suffix, is one that pytest loads."""
    name = os.path.basename(stem)
    if name in ("test", "tests"):
        return any(_is_test(file) for _, _, files in os.walk(stem) for file in files)
    return _is_test(f"{name}.py") and os.path.isfile(f"{stem}.py")


def _is_test(file: str) -> bool:
    is_named_so = file.startswith("test_") or file.endswith("_test.py") or file == "conftest.py"
    return is_named_so and file.endswith(".py")


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def _run_next_sitecustomize() -> None:
    """The one that Python would have run without this one."""
    here = os.path.dirname(__file__)
    spec = machinery.PathFinder.find_spec("sitecustomize", [e for e in sys.path if e != here])
    if spec and spec.loader:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    if _fields := json.loads(os.environ.get("PINMATRIX_INSTALLED", "{}")):
        _add_finders(_fields["root"], _fields["site"], _fields["modules"])
    _run_next_sitecustomize()
