"""Which torch a torchaudio is built for. From 2.11 it declares none, so any pair resolves."""

import re

from pinmatrix_suite.library import Explanation, Failure, Library
from pinmatrix_suite.protocol.pairs import Pairs

# From 2.11 it uses torch's stable interface.
_BUILT_FOR = {f"2.{minor}": f"2.{minor}" for minor in range(11)} | {"2.11+": "2.11+"}


class Torchaudio(Library):
    name = "torchaudio"
    needs = ("torch",)
    pairs = Pairs("torchaudio", "torch", _BUILT_FOR)

    def explain(self, failure: Failure) -> Explanation | None:
        """It links to any torch of its CUDA line, and then insists on the minor version too."""
        if len(found := re.findall(r"has CUDA version (\d+\.\d+)", failure.said)) != 2:
            return None
        cause = f"{failure.named()} is built for CUDA {found[1]}, "
        cause += f"and {failure.named('torch')} for CUDA {found[0]}"
        return Explanation(cause, "take both from the index of one CUDA version, or change torch")
