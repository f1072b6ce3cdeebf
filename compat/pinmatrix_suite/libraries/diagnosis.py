"""Says why a library did not load or did not start CUDA: the cause, the loader's words, the fix."""

import ctypes
import importlib.util
import re
from pathlib import Path
from typing import Any

from pinmatrix_suite import wording
from pinmatrix_suite.hardware import builds
from pinmatrix_suite.hardware.gpus import Machine
from pinmatrix_suite.libraries import fingerprint
from pinmatrix_suite.protocol import pairs
from pinmatrix_suite.protocol.catalogue import NEEDS_TORCH
from pinmatrix_suite.protocol.events import Problem

_NOT_FOUND = re.compile(r"(lib[\w.+-]+): cannot open shared object file")
_FFMPEG = re.compile(r"lib(av|sw)[a-z]+\.so")
_CUDA = re.compile(r"lib(cu|nv|nccl|npp)")


def of_load(library: str, error: BaseException) -> Problem:
    said = (library == "torchcodec" and _loader_error()) or wording.one_line(error)
    # No torch brings FFmpeg or NPP, so another torch would not mend those.
    pair = None if re.search(r"lib(av|sw|npp)\S+: cannot open", said) else _wrong_pair(library)
    cause, hint = pair or _missing_library(library, said) or ("", "")
    if library == "onnxruntime" and pairs.rival_runtimes(fingerprint.packages()):
        said, hint = str(error), "keep one of them; to mend an environment, remove both first"
    text = f"{library} did not load: " + (f"{cause} ({said})" if cause else said)
    return Problem("load", text, hint, wording.trace(error))


def of_crash(library: str, detail: str, log: str) -> Problem:
    cause, hint = _wrong_pair(library) or ("", "")
    text = f"{library} did not load: " + (f"{cause} ({detail})" if cause else detail)
    return Problem("load", text, hint, log)


def of_cuda(library: str, error: BaseException, facts: dict[str, Any], machine: Machine) -> Problem:
    said = wording.one_line(error)
    cuda = facts.get("cuda") or facts.get("onnxruntime_cuda") or ""
    architectures = facts.get("cuda_architectures") or []
    unfit = [gpu for gpu in machine.gpus if not builds.runs_on(architectures, gpu.capability)]
    if lack := builds.driver_lack(cuda, machine.driver):
        cause, hint = lack, "update the driver, or pin a build for an older CUDA"
    elif unfit:
        cause = f"the {unfit[0].name} has compute capability {unfit[0].capability}, and this "
        cause += f"build has kernels for {', '.join(architectures)}"
        hint = "use another GPU, or pin a build that has kernels for this one"
    elif not _can_load("libcuda.so.1"):
        cause = "the driver's library, libcuda.so.1, is missing"
        hint = "install the NVIDIA driver; start a container with its GPUs (--gpus all)"
    else:
        cause, hint = _missing_library(library, said) or ("", "")
    text = f"CUDA did not start in {library}: " + (f"{cause} ({said})" if cause else said)
    return Problem("cuda", text, hint, wording.trace(error))


def _wrong_pair(library: str) -> tuple[str, str] | None:
    packages = fingerprint.packages()
    if library not in NEEDS_TORCH or not (cause := pairs.mismatch(library, packages)):
        return None
    if "torch" not in packages:
        return cause, "add torch to the pins"
    pin = pairs.pin_for(library, packages["torch"])
    return cause, f"pin {pin}, or change torch" if pin else f"change torch or {library}"


def _missing_library(library: str, said: str) -> tuple[str, str] | None:
    """The cause and the hint, if the loader's words name a missing library or symbol."""
    if "undefined symbol" in said and library in NEEDS_TORCH:
        torch = fingerprint.packages().get("torch")
        hint = "take both from one release and index"
        return f"it was built for another torch than {torch}", hint
    if not (missing := _NOT_FOUND.search(said)):
        return None
    if _FFMPEG.match(missing[1]):
        return _ffmpeg_lack()
    if _CUDA.match(missing[1]):
        hint = "install the nvidia-* packages that this build needs, all of one CUDA line"
        if library == "onnxruntime":
            hint = "pin onnxruntime-gpu[cuda,cudnn], which brings the CUDA libraries"
        elif missing[1].startswith("libnpp"):
            hint = "put NVIDIA's NPP on LD_LIBRARY_PATH, or pin a torchcodec that needs none"
        elif library in NEEDS_TORCH:
            hint = f"take {library} and torch from the same CUDA line"
        return f"the CUDA library {missing[1]} is missing", hint
    return f"the library {missing[1]} is missing", "install it, or add it to LD_LIBRARY_PATH"


def _ffmpeg_lack() -> tuple[str, str]:
    supported, present = sorted(_cores()), ffmpeg_releases()
    wanted = f"FFmpeg {supported[0]} to {supported[-1]}" if supported else "FFmpeg"
    hint = f"pin an `av` whose wheel carries {wanted}, or install its shared libraries"
    if not present:
        return "FFmpeg is missing", hint
    if set(present) & set(supported):
        return f"FFmpeg {present[-1]} is incomplete", hint
    version = fingerprint.packages().get("torchcodec")
    return f"FFmpeg {present[-1]} is here, and torchcodec {version} supports {wanted}", hint


def _cores() -> dict[int, Path]:
    """torchcodec's native library for each FFmpeg release that it supports."""
    spec = importlib.util.find_spec("torchcodec")
    files = Path(spec.origin).parent.glob("libtorchcodec*.so") if spec and spec.origin else ()
    names = ((re.fullmatch(r"libtorchcodec(?:_core|_decoder)?(\d+)\.so", f.name), f) for f in files)
    return {int(found[1]): file for found, file in names if found}


def _loader_error() -> str:
    """torchcodec's own error blames FFmpeg whatever the cause, and may leave the cause out."""
    cores = _cores()
    usable = [release for release in ffmpeg_releases() if release in cores]
    try:
        if cores and importlib.util.find_spec("torch"):
            ctypes.CDLL(str(cores[max(usable or cores)]))
    except OSError as error:
        return re.sub(r"^/.*/(?=lib[^/]*: )", "", str(error))
    return ""


def ffmpeg_releases() -> list[int]:
    """The major releases that the loader can find. FFmpeg 4 has libavutil 56, and so on."""
    return [release for release in range(3, 20) if _can_load(f"libavutil.so.{release + 52}")]


def _can_load(name: str) -> bool:
    try:
        ctypes.CDLL(name)
    except OSError:
        return False
    return True
