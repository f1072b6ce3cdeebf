"""Which torch a torchaudio is built for. From 2.11 it declares none, so any pair resolves."""

from pinmatrix_suite.library import Library
from pinmatrix_suite.protocol.pairs import Pairs

# From 2.11 it uses torch's stable interface.
_BUILT_FOR = {f"2.{minor}": f"2.{minor}" for minor in range(11)} | {"2.11+": "2.11+"}


class Torchaudio(Library):
    name = "torchaudio"
    needs = ("torch",)
    pairs = Pairs("torchaudio", "torch", _BUILT_FOR)
