"""How to tell a package that was built for NumPy 1, which NumPy 2 does not serve."""

import re
from pathlib import Path

from pinmatrix_suite.library import Explanation, Failure, Library, Packages
from pinmatrix_suite.protocol.pairs import release

_BUILT_FOR_1 = re.compile(
    r"_ARRAY_API not found|numpy\.core\.\w+ failed to import|numpy\.dtype size changed"
    r"|compiled using NumPy 1"
)
_WRITTEN_FOR_1 = re.compile(r"was removed in the NumPy 2|cannot import name .* from 'numpy")
_BUILT_FOR_LATER = re.compile(r"compiled against (NumPy C-)?API version|numpy\._core")


class Numpy(Library):
    name = "numpy"
    only_if_pinned = True

    def explain_other(self, failure: Failure) -> Explanation | None:
        if not _is_2(failure.packages):
            if not _BUILT_FOR_LATER.search(failure.said):
                return None
            cause = f"{failure.named()} is built for a later NumPy than {failure.named('numpy')}"
            return Explanation(cause, f"pin a later numpy, or an earlier {failure.package}")
        if _BUILT_FOR_1.search(failure.said):
            return _needs_1(failure, "built")
        return _needs_1(failure, "written") if _WRITTEN_FOR_1.search(failure.said) else None

    def object_to(self, package: str, file: Path, packages: Packages) -> Explanation | None:
        """Such a module imports, and raises or crashes at its first array."""
        from pinmatrix_suite.checks.numpy import interface

        if _is_2(packages) and interface.is_only_for_numpy_1([file]):
            return _needs_1(Failure(package, "", packages), "built")
        return None


def _is_2(packages: Packages) -> bool:
    return release(packages["numpy"]) >= (2,)


def _needs_1(failure: Failure, how: str) -> Explanation:
    cause = f"{failure.named()} is {how} for NumPy 1, not {failure.named('numpy')}"
    return Explanation(cause, f"pin numpy<2, or a later {failure.package}")
