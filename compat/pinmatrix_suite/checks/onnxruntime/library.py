"""How ONNX Runtime loads, and why it may not."""

import importlib
import os
import re
from pathlib import Path
from typing import Any

from pinmatrix_suite.library import Explanation, Failure, Library, Packages

_BUILDS = ("gpu", "openvino", "directml", "qnn", "rocm", "migraphx", "training", "webgpu")


class OnnxRuntime(Library):
    name = "onnxruntime"
    distributions = ("onnxruntime", *(f"onnxruntime-{build}" for build in _BUILDS))
    numpy_2_from = "1.19"

    def load(self) -> dict[str, Any]:
        import onnxruntime

        facts = {"onnxruntime_providers": onnxruntime.get_available_providers()}
        try:
            build = importlib.import_module("onnxruntime.capi.build_and_package_info")
        except ImportError:
            return facts
        return facts | {"onnxruntime_cuda": getattr(build, "cuda_version", None)}

    def conflict(self, packages: Packages) -> Explanation | None:
        if len(rivals := self.provided_by(packages)) < 2:
            return None
        return Explanation(
            f"{' and '.join(rivals)} install the same files, and the later overwrites the earlier",
            "keep one of them; to mend an environment, remove both first",
        )

    def explain(self, failure: Failure) -> Explanation | None:
        # It loads cuDNN by itself, at the first Conv, and may leave the loader's words out.
        lacks_cudnn = re.search("cuDNN is (un|not )available", failure.said)
        if not (lacks_cudnn or failure.missing.startswith(("libcu", "libnv"))):
            return None
        hint = "pin onnxruntime-gpu[cuda,cudnn], which brings the CUDA libraries"
        return Explanation(f"the CUDA library {failure.missing or 'cuDNN'} is missing", hint)

    def variables(self, scratch: Path) -> dict[str, str]:
        return {"ORT_DISABLE_TELEMETRY": os.environ.get("ORT_DISABLE_TELEMETRY", "1")}

    def has_cuda(self, packages: Packages) -> bool:
        return "onnxruntime-gpu" in packages

    def start_cuda(self) -> bool:
        from pinmatrix_suite.checks.onnxruntime import cuda_start

        cuda_start.convolve()
        return True

    def prepare_cuda(self) -> None:
        from pinmatrix_suite.checks.onnxruntime import cuda_start

        cuda_start.preload_when_imported()
