"""Which type a result has, and which casts are allowed. NumPy 2 changed the rules (NEP 50)."""

import numpy as np
import pytest

from pinmatrix_suite.checks.marks import feature
from pinmatrix_suite.checks.numpy.asserts import assert_close, assert_same, one_of, seen
from pinmatrix_suite.plugin.recording import RecordValue

OUT_OF_BOUNDS = OverflowError, "out of bounds for uint8"


@feature("numpy.promotion.python_int")
def test_python_int(record_value: RecordValue) -> None:
    """Whether uint8(180) + 100 widens to 280, or wraps to 24."""
    record_value(one_of(seen(np.uint8(180) + 100), (280, "int64"), (24, "uint8")))


@feature("numpy.promotion.python_float")
def test_python_float(record_value: RecordValue) -> None:
    """Whether a float32 scalar stays float32 when a Python float is added."""
    total = np.float32(1) + 2.0**-30
    record_value(one_of(seen(total), (1 + 2.0**-30, "float64"), (1.0, "float32"))[1])


@feature("numpy.promotion.scalar_with_array")
def test_scalar_with_array(record_value: RecordValue) -> None:
    """Whether a float64 scalar, such as a mean, widens a float32 array."""
    scaled = np.array([1, 3], np.float32) * np.float64(0.5)
    record_value(one_of(seen(scaled), ([0.5, 1.5], "float32"), ([0.5, 1.5], "float64"))[1])


@feature("numpy.promotion.int_out_of_range", unsupported=OUT_OF_BOUNDS)
def test_int_out_of_range() -> None:
    """Add a Python integer that the array's type cannot hold."""
    assert_same(np.array([1, 255], np.uint8) + 300, [301, 555], "uint16")


@feature("numpy.promotion.where_out_of_range", unsupported=OUT_OF_BOUNDS)
def test_where_out_of_range(record_value: RecordValue) -> None:
    """What `where` makes of -1 as the fill value for uint8 labels."""
    labels = np.where([True, False], np.array([7, 9], np.uint8), -1)
    record_value(one_of(seen(labels), ([7, -1], "int16"), ([7, 255], "uint8")))


@feature("numpy.promotion.mixed_sign_comparison")
def test_mixed_sign_comparison() -> None:
    """int64 and uint64 compare exactly, and not by way of float64."""
    signed, unsigned = np.array([2**63 - 1, -1]), np.array([2**63, 2**64 - 1], np.uint64)
    assert_same(signed < unsigned, [True, True], "bool")
    assert_same(signed == unsigned, [False, False], "bool")


@feature("numpy.promotion.floor_of_integers")
def test_floor_of_integers(record_value: RecordValue) -> None:
    """Whether the floor of integers is a float."""
    floor = np.floor(np.array([-3, 7], np.int32))
    record_value(one_of(seen(floor), ([-3, 7], "float64"), ([-3, 7], "int32"))[1])


@feature("numpy.promotion.fft_of_float32")
def test_fft_of_float32(record_value: RecordValue) -> None:
    """The precision in which float32 samples are transformed."""
    spectrum = np.fft.rfft(np.array([1, 2, 0, -1], np.float32))
    assert_close(spectrum, [2, 1 - 3j, 0])
    record_value(one_of(spectrum.dtype.name, "complex128", "complex64"))


@feature("numpy.promotion.quantile_of_float32")
def test_quantile_of_float32(record_value: RecordValue) -> None:
    """The type of a quantile of float32 values."""
    quartile = np.quantile(np.array([4, 1, 2], np.float32), 0.25)
    record_value(one_of(seen(quartile), (1.5, "float64"), (1.5, "float32"))[1])


@feature("numpy.cast.negative_to_unsigned", unsupported=OUT_OF_BOUNDS)
def test_negative_to_unsigned() -> None:
    """Make an unsigned array of a Python -1, which wraps."""
    assert_same(np.array([-1, 3], np.uint8), [255, 3], "uint8")


@feature("numpy.cast.same_value", unsupported=(ValueError, "casting must be one of"))
def test_same_value() -> None:
    """A cast that is allowed exactly if no value changes."""
    assert_same(np.array([1, 255]).astype(np.uint8, casting="same_value"), [1, 255], "uint8")
    with pytest.raises(ValueError, match="same_value"):
        np.array([1, 256]).astype(np.uint8, casting="same_value")


@feature("numpy.cast.can_cast_number", unsupported=(TypeError, "does not support Python ints"))
def test_can_cast_number() -> None:
    """Ask can_cast whether a Python number fits a type."""
    assert [np.can_cast(number, np.uint8) for number in (255, 256, -1)] == [True, False, False]


@feature("numpy.cast.array_to_float", unsupported=(TypeError, "only 0-dimensional arrays"))
def test_array_to_float() -> None:
    """float() takes an array of one element that has a dimension."""
    assert float(np.array([2.5])) == 2.5


@feature("numpy.cast.empty_array_to_bool", unsupported=(ValueError, "of an empty array"))
def test_empty_array_to_bool() -> None:
    """An empty array is false."""
    assert bool(np.array([])) is False
