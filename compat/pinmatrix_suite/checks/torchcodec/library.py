"""How torchcodec loads, and why it may not. Its own error blames FFmpeg, whatever the cause."""

import importlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pinmatrix_suite.checks.torchcodec import ffmpeg
from pinmatrix_suite.library import Explanation, Failure, Library
from pinmatrix_suite.protocol.pairs import Pairs

# It declares no dependency on torch. From 0.11.1 it uses torch's stable interface.
_BUILT_FOR = {
    "0.1": "2.5",
    "0.2": "2.6",
    **dict.fromkeys(["0.3", "0.4", "0.5"], "2.7"),
    **dict.fromkeys(["0.6", "0.7"], "2.8"),
    **dict.fromkeys(["0.8", "0.9"], "2.9"),
    "0.10": "2.10",
    "0.11.0": "2.11",
    **dict.fromkeys(["0.11", "0.12+"], "2.11+"),
}


class Torchcodec(Library):
    name = "torchcodec"
    needs = ("torch",)
    pairs = Pairs("torchcodec", "torch", _BUILT_FOR)

    def load(self) -> dict[str, Any]:
        importlib.import_module("torchcodec.decoders")
        # From 0.16 the import succeeds without FFmpeg, and the first use fails.
        importlib.import_module("torchcodec._core").get_ffmpeg_library_versions()
        return {"ffmpeg": ffmpeg.loaded()}

    def explain(self, failure: Failure) -> Explanation | None:
        if failure.missing.startswith("libnpp"):
            hint = "put NVIDIA's NPP on LD_LIBRARY_PATH, or pin a torchcodec that needs none"
            return Explanation(f"the CUDA library {failure.missing} is missing", hint)
        if not re.match(r"lib(av|sw)[a-z]+\.so", failure.missing):
            return None
        supported, present = ffmpeg.supported(), ffmpeg.present()
        wanted = f"FFmpeg {supported[0]} to {supported[-1]}" if supported else "FFmpeg"
        hint = f"pin an `av` whose wheel carries {wanted}, or install its shared libraries"
        if not present:
            return Explanation("FFmpeg is missing", hint)
        if set(present) & set(supported):
            return Explanation(f"FFmpeg {present[-1]} is incomplete", hint)
        cause = f"FFmpeg {present[-1]} is here, and {failure.named()} supports {wanted}"
        return Explanation(cause, hint)

    def variables(self, scratch: Path) -> dict[str, str]:
        return ffmpeg.loader_variables(scratch)

    def survey(self) -> dict[str, Any]:
        return {"system_ffmpeg": ffmpeg.present()}

    def warnings(self, facts: Mapping[str, Any]) -> list[str]:
        if (facts.get("ffmpeg") or {}).get("source") != "av" or facts["system_ffmpeg"]:
            return []
        return [
            "FFmpeg comes from PyAV's wheel, which pinmatrix puts on the library path; "
            "started any other way, torchcodec finds no FFmpeg here"
        ]
