"""Keeps Python's garbage collector from walking torch's million objects again and again.

That is a third of the cost of importing torch, and most of the cost of exiting afterwards.
"""

import atexit
import gc

import pytest

# The collector stays on, and runs after this many new objects in place of a few hundred.
_SELDOM = 200_000


class SeldomCollected:
    """From pytest's start to the end of collection. A project's tests then run as usual."""

    def __init__(self, *, to_the_end: bool) -> None:
        self.usual, self.to_the_end = gc.get_threshold(), to_the_end
        gc.set_threshold(_SELDOM)
        # The first handler to be registered is the last to run.
        atexit.register(gc.freeze)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self) -> None:
        # A conftest may have chosen its own.
        if not self.to_the_end and gc.get_threshold()[0] == _SELDOM:
            gc.set_threshold(*self.usual)
