"""Run one test suite against every pinned stack, and report what each pin supports."""

from pinmatrix.base.errors import PinmatrixError
from pinmatrix.workspace import Workspace

__all__ = ["PinmatrixError", "Workspace"]
