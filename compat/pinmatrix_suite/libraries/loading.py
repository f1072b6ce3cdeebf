"""Loads each library before its checks run, so that one that cannot load is one problem."""

import ctypes
import gc
import importlib
import io
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any

from pinmatrix_suite.hardware import gpus
from pinmatrix_suite.isolation import Step
from pinmatrix_suite.libraries import diagnosis, ffmpeg, fingerprint
from pinmatrix_suite.protocol import pairs
from pinmatrix_suite.protocol.catalogue import DRIVER, has_cuda_build, with_dependents
from pinmatrix_suite.protocol.events import Emit, Hardware, Problem

Facts = dict[str, Any]
Busy = Callable[[str, str], AbstractContextManager[None]]

# y = Conv(x, x) on one float, since cuDNN loads at the first Conv. In hex: `onnx` may be absent.
_CONV_MODEL = bytes.fromhex(
    "08083a4e0a0f0a01780a01781201792204436f6e761201675a1b0a017812160a14080112100a0208010a0208"
    "010a0208010a020801621b0a017912160a14080112100a0208010a0208010a0208010a02080142040a001011"
)
_FALLBACK_CAUSE = re.compile(r"(Failed to load library|CUDA failure|CUDNN failure)[^;\n]*")


def load(libraries: list[str], hardware: Hardware, busy: Busy, emit: Emit) -> list[str]:
    """Loads each inside `busy("load", library)`. Returns those whose checks must not run."""
    unusable: list[str] = []
    for library in libraries:
        if library in unusable:
            continue
        with busy("load", library):
            if problem := load_one(library, hardware, emit):
                emit({"event": "unusable", "library": library, "problem": vars(problem)})
                unusable += with_dependents(library)
    return unusable


def load_in_child(libraries: list[str], hardware: Hardware, parent: Connection) -> None:
    """`load` as the work of an isolated child. Each library is a step."""

    def announce(_: str, library: str) -> AbstractContextManager[None]:
        parent.send(Step(library))
        return nullcontext()

    load(libraries, hardware, announce, parent.send)


def load_one(library: str, hardware: Hardware, emit: Emit) -> Problem | None:
    """Imports a library, emits the facts of its build, and on `cuda` starts CUDA with it."""
    try:
        with without_garbage_collection():
            facts = _LOADERS[library]()
    except Exception as error:
        return diagnosis.of_load(library, error)
    emit({"event": "environment", "facts": facts})
    can_start = library == DRIVER or has_cuda_build(library, fingerprint.packages())
    if hardware == "cuda" and library in _CUDA_STARTERS and can_start:
        try:
            _CUDA_STARTERS[library]()
        except Exception as error:
            return diagnosis.of_cuda(library, error, facts, gpus.probe())
        emit({"event": "environment", "facts": {"cuda_started": True}})
    return None


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """Collecting in the middle of torch's import is a third of its cost."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _torch() -> Facts:
    import torch

    # The public get_arch_list() is empty wherever CUDA does not start.
    flags = getattr(torch._C, "_cuda_getArchFlags", lambda: "")() or ""
    return {"cuda": torch.version.cuda, "cuda_architectures": flags.split()}


def _torchvision() -> Facts:
    importlib.import_module("torchvision")
    return {}


def _torchcodec() -> Facts:
    importlib.import_module("torchcodec.decoders")
    # From 0.16 the import succeeds without FFmpeg, and the first use fails.
    core = importlib.import_module("torchcodec._core")
    core.get_ffmpeg_library_versions()
    return {"ffmpeg": ffmpeg.loaded()}


def _onnxruntime() -> Facts:
    if rivals := pairs.rival_runtimes(fingerprint.packages()):
        raise ImportError(rivals)  # The import would succeed, and test a mixture of the two.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    facts = {"onnxruntime_providers": onnxruntime.get_available_providers()}
    try:
        build = importlib.import_module("onnxruntime.capi.build_and_package_info")
    except ImportError:
        return facts
    return facts | {"onnxruntime_cuda": getattr(build, "cuda_version", None)}


def _start_torch() -> None:
    import torch

    if (torch.ones(2, device="cuda") + 1).sum().item() != 4:
        raise RuntimeError("a sum on the GPU gave a wrong result")


@cache
def preload_cuda_libraries() -> None:
    """Without this, ONNX Runtime misses the CUDA wheels beside it, and silently takes the CPU."""
    import onnxruntime

    if hasattr(onnxruntime, "preload_dlls"):
        onnxruntime.preload_dlls()


class _Preloader:
    """An import hook: it finds ONNX Runtime as usual, and preloads once that has been imported."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name == "onnxruntime" else None
        if spec and (loader := spec.loader):
            execute = loader.exec_module

            def exec_module(module: ModuleType) -> None:
                execute(module)
                preload_cuda_libraries()

            vars(loader)["exec_module"] = exec_module
        return spec


def preload_when_imported() -> None:
    """A project's tests get no library that they do not import themselves."""
    if "onnxruntime-gpu" in fingerprint.packages():
        sys.meta_path.insert(0, _Preloader())


def _start_onnxruntime() -> None:
    import numpy as np
    import onnxruntime

    preload_cuda_libraries()
    with _captured_output() as log:
        session = onnxruntime.InferenceSession(_CONV_MODEL, providers=["CUDAExecutionProvider"])
        session.run(None, {"x": np.ones((1, 1, 1, 1), np.float32)})
    if "CUDAExecutionProvider" not in session.get_providers():
        # It raises nothing. The cause is only in what it printed.
        found = _FALLBACK_CAUSE.search(log.getvalue())
        cause = found[0] if found else "no reason given"
        raise RuntimeError(f"the session fell back to the CPU: {cause}")


@contextmanager
def _captured_output() -> Iterator[io.StringIO]:
    """Once the block has ended, what Python printed in it and what C wrote to standard error."""
    heard, original = io.StringIO(), os.dup(2)
    with tempfile.TemporaryFile("w+", errors="replace") as file, redirect_stdout(heard):
        os.dup2(file.fileno(), 2)
        try:
            yield heard
        finally:
            os.dup2(original, 2)
            os.close(original)
            file.seek(0)
            heard.write(file.read())


def _start_driver() -> None:
    if status := ctypes.CDLL("libcuda.so.1").cuInit(0):
        raise RuntimeError(f"cuInit returned error {status}")


_LOADERS: dict[str, Callable[[], Facts]] = {
    "torch": _torch,
    "torchvision": _torchvision,
    "torchcodec": _torchcodec,
    "onnxruntime": _onnxruntime,
    DRIVER: dict,
}
_CUDA_STARTERS = {"torch": _start_torch, "onnxruntime": _start_onnxruntime, DRIVER: _start_driver}
