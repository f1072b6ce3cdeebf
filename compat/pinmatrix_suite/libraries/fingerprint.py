"""The facts about a leg that need no library loaded. Each library's `load` adds the rest."""

import platform
from typing import Any

from pinmatrix_suite.hardware.gpus import Machine
from pinmatrix_suite.libraries import installed
from pinmatrix_suite.tasks import serving


def take(machine: Machine) -> dict[str, Any]:
    return {
        "packages": installed.versions(),
        "python": platform.python_version(),
        "platform": f"{platform.system()}-{platform.machine()}".lower(),
        "driver": machine.driver,
        "gpus": [vars(gpu) for gpu in machine.gpus],
    }


if __name__ == "__main__":
    serving.serve(lambda _, __, emit: emit({"event": "environment", "facts": take(Machine())}))
