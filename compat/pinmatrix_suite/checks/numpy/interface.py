"""Tells from a native module which NumPy it was compiled for. It imports no NumPy."""

import re
from collections.abc import Iterable
from pathlib import Path

from pinmatrix_suite.libraries import elf

_HOME_IN_1 = re.compile(rb"numpy\.core\._?multiarray")


def is_only_for_numpy_1(modules: Iterable[Path]) -> bool:
    """A module imports NumPy's C interface by name. One that can run on NumPy 2 tries `_core`.

    A package with one module for each NumPy runs on both.
    """
    has_old = False
    for file in modules:
        if b"PyImport_Import" in elf.section(file, ".dynstr"):
            texts = elf.section(file, ".rodata")
            if b"numpy._core" in texts:
                return False
            has_old |= b"_ARRAY_API" in texts and bool(_HOME_IN_1.search(texts))
    return has_old
