"""The facts about a leg that need no library loaded. `loading` adds the rest."""

import platform
import re
from functools import cache
from importlib import metadata
from typing import Any

from pinmatrix_suite.hardware.gpus import Machine
from pinmatrix_suite.tasks import serving


@cache
def packages() -> dict[str, str]:
    found: dict[str, str] = {}
    for distribution in metadata.distributions():
        fields = distribution.metadata
        if fields and "Name" in fields:
            # The first on the path is the one that is imported.
            found.setdefault(re.sub(r"[-_.]+", "-", fields["Name"]).lower(), fields["Version"])
    return dict(sorted(found.items()))


def take(machine: Machine) -> dict[str, Any]:
    return {
        "packages": packages(),
        "python": platform.python_version(),
        "platform": f"{platform.system()}-{platform.machine()}".lower(),
        "driver": machine.driver,
        "gpus": [vars(gpu) for gpu in machine.gpus],
    }


if __name__ == "__main__":
    serving.serve(lambda _, __, emit: emit({"event": "environment", "facts": take(Machine())}))
