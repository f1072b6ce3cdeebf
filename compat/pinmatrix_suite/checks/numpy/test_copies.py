"""When an array is copied. NumPy 2 made `copy=False` a promise."""

from typing import Any

import numpy as np
import pytest

from pinmatrix_suite.checks.marks import feature, no_keyword
from pinmatrix_suite.checks.numpy.asserts import assert_same


@feature("numpy.copy.only_if_needed", unsupported=(ValueError, "Unable to avoid copy"))
def test_only_if_needed() -> None:
    """array(copy=False) copies where it has to, as for a list or another type."""
    assert_same(np.array([1, 2], np.float32, copy=False), [1, 2], "float32")


@feature("numpy.copy.asarray", unsupported=no_keyword("copy"))
def test_asarray() -> None:
    """asarray copies always, or never, as it is told."""
    source = np.array([1, 2])
    copy, view = np.asarray(source, copy=True), np.asarray(source, copy=False)
    source[0] = 9
    assert_same(copy, [1, 2], "int64")
    assert_same(view, [9, 2], "int64")
    with pytest.raises(ValueError, match="copy"):
        np.asarray(source, np.float32, copy=False)


@feature("numpy.copy.reshape", unsupported=no_keyword("copy"))
def test_reshape() -> None:
    """reshape copies when it is told to, and refuses a copy that is forbidden."""
    source = np.array([[1, 2], [3, 4]])
    copy = np.reshape(source, 4, copy=True)
    source[0, 0] = 9
    assert_same(copy, [1, 2, 3, 4], "int64")
    with pytest.raises(ValueError, match="copy"):
        np.reshape(source.T, 4, copy=False)


@feature("numpy.copy.old_array_protocol", unsupported=no_keyword("copy"))
def test_old_array_protocol() -> None:
    """array() copies an object whose __array__ has no `copy` argument, such as an older tensor."""
    held = np.array([1.0, 2.0])

    class Holder:
        def __array__(self, dtype: Any = None) -> Any:
            return held

    copy = np.array(Holder())
    held[0] = 9
    assert_same(copy, [1, 2], "float64")
