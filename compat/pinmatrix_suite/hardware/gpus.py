"""The NVIDIA GPUs that this process may use, as nvidia-smi lists them."""

import csv
import os
import subprocess
from dataclasses import dataclass, field

from pinmatrix_suite.protocol.events import Gpu

_FIELDS = "index,uuid,name,compute_cap,memory.total,driver_version,mig.mode.current"
# Older drivers refuse `compute_cap`. A name in its place reads as an unknown capability.
_OLD_FIELDS = _FIELDS.replace("compute_cap", "name")


@dataclass(frozen=True)
class Machine:
    gpus: list[Gpu] = field(default_factory=list)
    driver: str | None = None
    why_none: str = ""


def probe(fields: str = _FIELDS) -> Machine:
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    except FileNotFoundError:
        return Machine(why_none="no NVIDIA GPU (nvidia-smi is not installed)")
    except (OSError, subprocess.TimeoutExpired) as error:
        return Machine(why_none=f"nvidia-smi failed: {error}")
    if done.returncode and "compute_cap" in done.stdout + done.stderr and fields == _FIELDS:
        return probe(_OLD_FIELDS)
    if done.returncode:
        said = (done.stdout + done.stderr).strip().partition("\n")[0]
        return Machine(why_none=f"nvidia-smi failed: {said or f'exit status {done.returncode}'}")
    return parse(done.stdout, os.environ.get("CUDA_VISIBLE_DEVICES"))


def parse(listing: str, visible: str | None) -> Machine:
    """Reads nvidia-smi's rows of _FIELDS. `visible` is CUDA_VISIBLE_DEVICES."""
    rows = [row for row in csv.reader(listing.splitlines(), skipinitialspace=True) if len(row) >= 6]
    if not rows:
        return Machine(why_none="no NVIDIA GPU (nvidia-smi lists none)")
    gpus = []
    for name in [row[1] for row in rows] if visible is None else visible.split(","):
        name = name.strip()
        found = [r for r in rows if name == r[0] or (name[:4] == "GPU-" and r[1].startswith(name))]
        if name.startswith("MIG-") or (len(found) == 1 and found[0][6:] == ["Enabled"]):
            # A slice has its card's capability and an unknown share of its memory. It serves
            # alone: NCCL does not run across slices, and most drivers show a process only one.
            card = (found or rows)[0]
            gpus = [Gpu(name, f"{card[2]} (MIG)", _number(card[3]), 0.0)]
            break
        if len(found) != 1:
            break  # CUDA, too, stops at the first entry that names no device.
        model, capability, mebibytes = found[0][2:5]
        # Decimal gigabytes, so that a card sold as 80 GB meets memory_gb=80.
        memory = round(_number(mebibytes) * 2**20 / 1e9, 1)
        gpus.append(Gpu(name, model, _number(capability), memory))
    why_none = "" if gpus else f"CUDA_VISIBLE_DEVICES={visible} hides every GPU"
    return Machine(gpus, rows[0][5], why_none)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return 0.0  # "[N/A]", as for the memory of a card that shares the host's.
