"""What a group's CUDA build asks of a driver and of a GPU."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pinmatrix_suite.hardware import builds
from pinmatrix_suite.protocol.events import Gpu

# For each line of CUDA: the oldest compute capability.
_OLDEST_GPU = {11: 3.5, 12: 5.0, 13: 7.5}
# torch's wheels hold no code for a GPU that is newer than their CUDA: the first one out of reach.
_TORCH_ENDS = {(11, 8): 9.0, (12, 8): 10.0}
_TORCH_DROPS_PASCAL = (12, 8)


@dataclass(frozen=True)
class Build:
    cuda: tuple[int, int] | None = None
    has_torch: bool = False
    # As torch reports them once it is loaded: sm_86, compute_120. They overrule the tables.
    architectures: Sequence[str] = ()

    @classmethod
    def of(cls, packages: Mapping[str, str]) -> "Build":
        """From torch's local label or else the CUDA runtime in the lock. A name says nothing."""
        if label := re.search(r"\+cu(\d+)(\d)\b", packages.get("torch", "")):
            return cls((int(label[1]), int(label[2])), has_torch=True)
        runtimes = [
            (int(found[1]), int(found[2]))
            for name, version in packages.items()
            if re.fullmatch(r"nvidia-cuda-runtime(-cu\d+)?", name)
            and (found := re.match(r"(\d\d)\.(\d+)", version))
        ]
        # Of two lines in one environment, either may be the one that the checks use.
        return cls(min(runtimes, default=None), "torch" in packages and len(runtimes) == 1)

    def runs_on(self, gpu: Gpu) -> bool:
        if not gpu.capability:
            return True  # Unknown. CUDA's own start will tell.
        if self.architectures:
            return builds.runs_on(self.architectures, gpu.capability)
        lowest, end = self._range()
        return lowest <= gpu.capability < end

    def reach(self) -> str:
        """The GPUs that it runs on, in words."""
        if self.architectures:
            return f"torch is built for {', '.join(self.architectures)}"
        lowest, end = self._range()
        limit = "or higher" if end == float("inf") else f"up to but not {end}"
        return "this CUDA {}.{} build needs ".format(*self.cuda or "??") + f"{lowest} {limit}"

    def _range(self) -> tuple[float, float]:
        major = min(self.cuda[0] if self.cuda else 0, max(_OLDEST_GPU))
        lowest = _OLDEST_GPU.get(major, 0.0)
        if not (self.has_torch and self.cuda):
            return lowest, float("inf")
        ends = [end for first, end in _TORCH_ENDS.items() if self.cuda < first]
        lowest = max(lowest, 7.0) if self.cuda >= _TORCH_DROPS_PASCAL else lowest
        return lowest, min(ends, default=float("inf"))
