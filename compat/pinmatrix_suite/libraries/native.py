"""Finds the native libraries that a package has lost, although its import may have hidden that.

A wheel often holds libraries that need not load: a plug-in for what the host may lack, or one
build for each FFmpeg or CUDA. What tells a loss from those is in `Refusal.is_a_loss`.
"""

import ctypes
import os
import re
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pinmatrix_suite import isolation
from pinmatrix_suite.libraries import elf, installed
from pinmatrix_suite.libraries.installed import Package

_SECONDS_PER_FILE = 120
_NOT_FOUND = re.compile(r"([\w.+-]+\.so[\d.]*): cannot open shared object file")
_UNDEFINED = re.compile(r"undefined symbol: ([^\s,]+)")
_DRIVER = re.compile(r"lib(cuda|nvcuvid|nvidia-[\w-]+)\.so")
# An older driver lacks the newest of these, which is no fault of a pin's.
_DRIVER_SYMBOL = re.compile(r"(cu|cuvid|nvml)[A-Z]")
_CUDA = re.compile(r"lib(cu(?!rl|ps)|nv|nccl|npp)")


def missing_in(said: str) -> str:
    """The library that the loader did not find, if these are its words for that."""
    found = _NOT_FOUND.search(said)
    return found[1] if found else ""


def undefined_in(said: str) -> str:
    found = _UNDEFINED.search(said)
    return found[1] if found else ""


def is_of_cuda(library: str) -> bool:
    return bool(_CUDA.match(library))


def is_of_the_driver(library: str) -> bool:
    """No wheel brings these. They come with a GPU."""
    return bool(_DRIVER.match(library))


def other_version_of(library: str) -> Path | None:
    """What a distribution brings in place of a missing library, as libcudart.so.12 for .13."""
    stem = library.partition(".so")[0] + ".so."
    others = installed.libraries().items()
    return next((f for name, f in others if name.startswith(stem) and name != library), None)


@dataclass(frozen=True)
class Refusal:
    """The loader's words about a file of a package. `was_tried` is true if the package tried it."""

    package: Package
    file: Path
    said: str
    was_tried: bool

    @property
    def missing(self) -> str:
        return missing_in(self.said)

    @property
    def partner(self) -> str:
        """The other distribution that it is linked to: one that `said` names, and CUDA's last."""
        known = installed.libraries()
        linked = [name for name in elf.needed(self.file) if name in known]
        linked.sort(key=lambda name: (name not in self.said, is_of_cuda(name)))
        owners = (installed.owner(known[name]) for name in linked)
        return next((name for name in owners if name != self.package.name), "")

    def is_a_loss(self, *, has_other_code: bool) -> bool:
        """`has_other_code`: some other native library of the package does load."""
        symbol = undefined_in(self.said)
        if is_of_the_driver(self.missing) or _DRIVER_SYMBOL.match(symbol):
            return self.was_tried and not has_other_code
        if symbol:
            if any(elf.defines(file, symbol) for file in self.package.native):
                return False  # A plug-in, for which the package loads its host first.
            return self.was_tried or bool(self.partner)
        if self.missing and (other_version_of(self.missing) or self._lacks_part_of_partner()):
            return self.was_tried or not has_other_code
        return self.was_tried and not has_other_code

    def _lacks_part_of_partner(self) -> bool:
        """As a build for CUDA does beside a torch that has none."""
        return bool(self.partner) and (is_of_cuda(self.missing) or "cuda" in self.missing)


def watch() -> set[str]:
    """From now on, the set gets each file that Python is asked to load. There is no way back."""
    tried: set[str] = set()

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "ctypes.dlopen" and arguments[0]:
            tried.add(os.path.realpath(os.fsdecode(arguments[0])))
        elif event == "import" and arguments[1]:
            tried.add(os.path.realpath(arguments[1]))

    sys.addaudithook(hear)
    return tried


def loaded(package: Package) -> list[Path]:
    """Its native libraries that are in this process. On a system other than Linux, all of them."""
    try:
        maps = Path("/proc/self/maps").read_text(errors="replace")
    except OSError:
        return package.native
    mapped = set(re.findall(r" (/.*)$", maps, re.MULTILINE))
    return [file for file in package.native if os.path.realpath(file) in mapped]


def refusals(package: Package, tried: Collection[str]) -> tuple[list[Refusal], bool]:
    """Tries its libraries that are not loaded. Also says whether any of its libraries does load."""
    working = loaded(package)
    files = [file for file in package.native if file not in working and file.is_file()]
    attempts = [(file, os.path.realpath(file) in tried) for file in files]
    found = []
    answers = isolation.for_each(_try, attempts, _SECONDS_PER_FILE)
    for (file, was_tried), said in zip(attempts, answers, strict=True):
        # A crash proves nothing, since the package may prepare for the file before it loads it.
        if said and not isinstance(said, isolation.Died):
            found.append(Refusal(package, file, said, was_tried))
        else:
            working = [*working, file]
    variants = set(map(_without_version, working))
    return [each for each in found if _without_version(each.file) not in variants], bool(working)


def most_telling(found: Iterable[Refusal]) -> Refusal | None:
    """Of the builds for several FFmpegs, say, only one gets far enough to meet the real fault."""

    def rank(refusal: Refusal) -> tuple[object, ...]:
        is_of_the_host = bool(refusal.missing) and not is_of_cuda(refusal.missing)
        return is_of_the_driver(refusal.missing), is_of_the_host, not refusal.was_tried

    # The newest build first.
    return min(sorted(found, key=lambda each: each.file, reverse=True), key=rank, default=None)


def _without_version(file: Path) -> str:
    return re.sub(r"\d+", "", file.name)


def _try(attempt: tuple[Path, bool]) -> str:
    """The loader's words, or none if the file loads."""
    file, was_tried = attempt
    # Before it gets to a file, the package may well load what the file needs.
    said = _load(file) if was_tried else _load_with_what_it_needs(file, set())
    return re.sub(r"/\S*/(?=[^/\s]+\.so)", "", said)


def _load_with_what_it_needs(file: Path, seen: set[str]) -> str:
    while (missing := missing_in(said := _load(file))) in installed.libraries():
        if missing in seen:
            break
        seen.add(missing)
        if failed := _load_with_what_it_needs(installed.libraries()[missing], seen):
            return failed
    return said


def _load(file: Path) -> str:
    with suppress(UnicodeError):
        try:
            ctypes.CDLL(str(file))
        except OSError as error:
            return str(error)
    return ""
