"""Releases that resolve and install together, and then do not work. The verdicts never use this.

torchcodec declares no dependency on torch; its README has the table below. torchvision declares
one, which an override or `--no-deps` can defeat.
"""

import re
from collections.abc import Mapping

from pinmatrix_suite.protocol.catalogue import LIBRARIES

# The minor release of 0.x, to the minor release of torch 2.x that it is built for.
_BUILT_FOR = {
    "torchcodec": {1: 5, 2: 6, 3: 7, 4: 7, 5: 7, 6: 8, 7: 8, 8: 9, 9: 9, 10: 10, 11: 11},
    "torchvision": {minor + 15: minor for minor in range(14)},
}
# Later releases use torch's stable interface, and work with this torch and all after it.
_STABLE_FROM = {"torchcodec": (2, 11), "torchvision": (2, 14)}


def release(version: str) -> tuple[int, int] | None:
    found = re.match(r"(\d+)\.(\d+)", version)
    return (int(found[1]), int(found[2])) if found else None


def mismatch(companion: str, packages: Mapping[str, str]) -> str | None:
    """Why this torchcodec or torchvision does not go with this torch, if that is known."""
    if companion not in packages:
        return None
    named = f"{companion} {packages[companion]}"
    if "torch" not in packages:
        return f"{named} needs torch, and there is none"
    own, torch = release(packages[companion]), release(packages["torch"])
    table = _BUILT_FOR[companion]
    if own is None or torch is None or own < (0, min(table)):
        return None
    if own > (0, max(table)):
        major, minor = _STABLE_FROM[companion]
        fits, wanted = torch >= (major, minor), f"{major}.{minor} or later"
    else:
        minor = table[own[1]]
        fits, wanted = torch == (2, minor), f"2.{minor}"
    return None if fits else f"{named} is built for torch {wanted}, not torch {packages['torch']}"


def pin_for(companion: str, torch_version: str) -> str | None:
    """A requirement for the releases of a companion that go with this torch."""
    torch, table = release(torch_version), _BUILT_FOR[companion]
    if torch and torch >= _STABLE_FROM[companion]:
        return f"{companion}>=0.{max(table) + 1}"
    minors = [minor for minor, built_for in table.items() if (2, built_for) == torch]
    return f"{companion}==0.{max(minors)}.*" if minors else None


def rival_runtimes(packages: Mapping[str, str]) -> str | None:
    """Why several builds of ONNX Runtime do not go together, if there are several."""
    rivals = [name for name in packages if re.fullmatch(LIBRARIES["onnxruntime"], name)]
    if len(rivals) < 2:
        return None
    return f"{' and '.join(rivals)} install the same files, and the later overwrites the earlier"


def mismatches(packages: Mapping[str, str]) -> list[str]:
    found = [mismatch(companion, packages) for companion in _BUILT_FOR]
    return list(filter(None, [*found, rival_runtimes(packages)]))
