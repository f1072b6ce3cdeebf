"""Which modules and stub files the pinned packages installed."""

import re
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path, PurePath

# Importing these runs programs, builds test data, or costs much and serves nobody.
_LEFT_OUT = {"__main__", "setup", "conftest", "test", "tests", "examples", "benchmarks", "_vendor"}
_ALSO_LEFT_OUT = re.compile(r"\.testing\._internal\b|\.gen_\w+$|_test$")


@dataclass
class Contents:
    versions: dict[str, str] = field(default_factory=dict)
    # A top-level import name, and the package that brings it.
    roots: dict[str, str] = field(default_factory=dict)
    # Each module, and whether to import it.
    modules: dict[str, bool] = field(default_factory=dict)
    stubs: dict[str, Path] = field(default_factory=dict)

    def owns(self, module: object) -> bool:
        return isinstance(module, str) and module.partition(".")[0] in self.roots


def of(packages: list[str]) -> Contents:
    found = Contents()
    for package in sorted(packages):
        try:
            distribution = metadata.distribution(package)
        except metadata.PackageNotFoundError:
            continue  # Its marker leaves it out on this platform.
        found.versions[package] = distribution.version
        for file in distribution.files or []:
            if not (parts := _module_of(file)):
                continue
            if file.suffix == ".pyi":
                found.stubs[".".join(parts)] = Path(str(file.locate()))
                continue
            found.roots.setdefault(parts[0], package)
            for end in range(1, len(parts)):
                found.modules.setdefault(".".join(parts[:end]), _is_wanted(parts[:end]))
            # A `.so` with no ABI tag is mostly a plain library, which is not safe to load alone.
            is_library = file.suffixes == [".so"] and len(parts) > 1
            name = ".".join(parts)
            found.modules[name] = found.modules.get(name) or (_is_wanted(parts) and not is_library)
    return found


def _module_of(file: PurePath) -> list[str]:
    if file.suffix not in (".py", ".pyi", ".so"):
        return []
    parts = [*file.parts[:-1], file.name.partition(".")[0]]
    if not all(part.isidentifier() for part in parts):
        return []
    return parts[:-1] if parts[-1] == "__init__" else parts


def _is_wanted(parts: list[str]) -> bool:
    return _LEFT_OUT.isdisjoint(parts) and not _ALSO_LEFT_OUT.search(".".join(parts))
