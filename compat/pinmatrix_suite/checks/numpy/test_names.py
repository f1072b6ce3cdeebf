"""Functions and names that one release added or took away."""

import math
import struct

import numpy as np

from pinmatrix_suite.checks.marks import feature, no_attribute, no_keyword
from pinmatrix_suite.checks.numpy.asserts import assert_same

MATRIX = [[1, 2, 3], [4, 5, 6]]


def removed(name: str) -> list[tuple[type[Exception], str]]:
    """NumPy explains a removal for some releases, and then forgets the name."""
    return [(AttributeError, f"{name}` was removed"), no_attribute(name)]


@feature("numpy.legacy.type_aliases", unsupported=removed("float_"))
def test_type_aliases() -> None:
    """The names float_, complex_ and unicode_."""
    aliases = np.float_, np.complex_, np.unicode_
    assert [np.dtype(each).char for each in aliases] == ["d", "D", "U"]


@feature("numpy.legacy.constants", unsupported=removed("Inf"))
def test_constants() -> None:
    """The names Inf, NINF and NaN."""
    assert [np.Inf, np.NINF] == [math.inf, -math.inf]
    assert math.isnan(np.NaN)


@feature("numpy.legacy.product", unsupported=removed("product"))
def test_product() -> None:
    """The names product and cumproduct."""
    assert_same(np.product(MATRIX, axis=0), [4, 10, 18], "int64")
    assert_same(np.cumproduct([2, 3, 4]), [2, 6, 24], "int64")


@feature("numpy.legacy.ptp_method", unsupported=removed("ptp"))
def test_ptp_method() -> None:
    """An array's own ptp()."""
    assert_same(np.array(MATRIX).ptp(axis=1), [2, 2], "int64")


@feature("numpy.legacy.tostring", unsupported=removed("tostring"))
def test_tostring() -> None:
    """An array's bytes, by tostring()."""
    assert np.array([1, 258], "<u2").tostring() == struct.pack("<2H", 1, 258)


@feature("numpy.legacy.binary_fromstring", unsupported=(ValueError, "binary mode of fromstring"))
def test_binary_fromstring() -> None:
    """Read raw bytes with fromstring."""
    assert_same(np.fromstring(struct.pack("=2h", 1, -2), np.int16), [1, -2], "int16")


@feature("numpy.legacy.in1d", unsupported=removed("in1d"))
def test_in1d() -> None:
    """Membership by in1d, which also flattens."""
    assert_same(np.in1d([[1, 2], [3, 4]], [4, 1]), [True, False, False, True], "bool")


@feature("numpy.legacy.trapz", unsupported=removed("trapz"))
def test_trapz() -> None:
    """The trapezoidal rule, under the name trapz."""
    assert_same(np.trapz([0, 2, 1], [0, 1, 3]), 4, "float64")


@feature("numpy.legacy.percentile_interpolation", unsupported=no_keyword("interpolation"))
def test_percentile_interpolation() -> None:
    """Choose a percentile's method with `interpolation`."""
    assert_same(np.percentile([1.0, 2, 10], 60, interpolation="higher"), 10, "float64")


@feature("numpy.legacy.reshape_newshape", unsupported=no_keyword("newshape"))
def test_reshape_newshape() -> None:
    """Name reshape's second argument `newshape`."""
    assert_same(np.reshape(MATRIX, newshape=(3, 2)), [[1, 2], [3, 4], [5, 6]], "int64")


@feature("numpy.legacy.row_stack", unsupported=removed("row_stack"))
def test_row_stack() -> None:
    """The name row_stack."""
    assert_same(np.row_stack(MATRIX), MATRIX, "int64")


@feature("numpy.legacy.cross_in_a_plane", unsupported=(ValueError, "3-dimensional vectors"))
def test_cross_in_a_plane() -> None:
    """The cross product of two vectors of length 2."""
    assert_same(np.cross([1, 2], [3, 4]), -2, "int64")


@feature("numpy.function.trapezoid", unsupported=no_attribute("trapezoid"))
def test_trapezoid() -> None:
    """The trapezoidal rule, under the name trapezoid."""
    assert_same(np.trapezoid([0, 2, 1], [0, 1, 3]), 4, "float64")


@feature("numpy.function.array_api_names", unsupported=no_attribute("concat"))
def test_array_api_names() -> None:
    """concat, permute_dims and pow, as the array API standard names them."""
    assert_same(np.concat([[1], [2, 3]]), [1, 2, 3], "int64")
    assert_same(np.permute_dims(MATRIX, (1, 0)), [[1, 4], [2, 5], [3, 6]], "int64")
    assert_same(np.pow([2, 3], 2), [4, 9], "int64")


@feature("numpy.function.bitwise_count", unsupported=no_attribute("bitwise_count"))
def test_bitwise_count() -> None:
    """Count the bits that are set."""
    numbers = [0, 7, 2**40 + 1, 2**63 - 1]
    assert_same(np.bitwise_count(numbers), [each.bit_count() for each in numbers], "uint8")


@feature("numpy.function.cumulative_sum", unsupported=no_attribute("cumulative_sum"))
def test_cumulative_sum() -> None:
    """Running totals that start at zero, as offsets do."""
    assert_same(np.cumulative_sum([2, 3, 4], include_initial=True), [0, 2, 5, 9], "int64")


@feature("numpy.function.unstack", unsupported=no_attribute("unstack"))
def test_unstack() -> None:
    """Split an array along an axis, which goes away."""
    columns = np.unstack(np.array(MATRIX), axis=1)
    assert [each.tolist() for each in columns] == [[1, 4], [2, 5], [3, 6]]


@feature("numpy.function.weighted_quantile", unsupported=no_keyword("weights"))
def test_weighted_quantile() -> None:
    """A median that a heavy value pulls to itself."""
    median = np.quantile([1.0, 2, 3], 0.5, weights=[1, 1, 5], method="inverted_cdf")
    assert_same(median, 3, "float64")
