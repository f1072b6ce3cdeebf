"""Which torch a torchvision is built for. It declares that, but an override can defeat it."""

from pinmatrix_suite.library import Library
from pinmatrix_suite.protocol.pairs import Pairs

# From 0.29 it uses torch's stable interface.
_BUILT_FOR = {f"0.{minor + 15}": f"2.{minor}" for minor in range(14)} | {"0.29+": "2.14+"}


class Torchvision(Library):
    name = "torchvision"
    needs = ("torch",)
    pairs = Pairs("torchvision", "torch", _BUILT_FOR)
