"""What a CUDA build asks of the driver and the GPU."""

import re
from collections.abc import Sequence

# By major release of CUDA: within one, NVIDIA keeps later builds running on the first driver.
MINIMUM_DRIVER = {11: 450, 12: 525, 13: 580}


def minimum_driver(cuda: str | None) -> int | None:
    major = re.match(r"\d+", cuda or "")
    return MINIMUM_DRIVER.get(int(major[0])) if major else None


def driver_lack(cuda: str | None, driver: str | None) -> str:
    """Empty unless the driver is known to be too old."""
    needed, major = minimum_driver(cuda), re.match(r"\d+", driver or "")
    if needed and major and int(major[0]) < needed:
        return f"driver {driver} is too old for CUDA {cuda}, which needs {needed}"
    return ""


def runs_on(architectures: Sequence[str], capability: float) -> bool:
    """Whether a build with these kernels runs on a GPU. True where either is unknown."""
    have = round(capability * 10)
    for name in architectures:
        if found := re.fullmatch(r"(sm|compute)_(\d+)([a-z]?)", name):
            built = int(found[2])
            # Machine code runs within its major release; PTX is compiled for any later GPU.
            in_range = built <= have and (found[1] == "compute" or built // 10 == have // 10)
            if built == have or (in_range and found[3] != "a"):
                return True
    return not (architectures and capability)
