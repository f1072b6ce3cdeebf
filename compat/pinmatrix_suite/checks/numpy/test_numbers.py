"""Products, sorting and element-wise functions whose answers have changed, or have been wrong."""

import math
import random

import numpy as np

from pinmatrix_suite.checks.marks import feature, no_attribute, no_keyword
from pinmatrix_suite.checks.numpy.asserts import assert_close, assert_same, one_of
from pinmatrix_suite.plugin.recording import RecordValue

Matrix = list[list[float]]

# Long enough for the vectorised sorts, with many ties.
SHUFFLED = [number * 37 % 101 for number in range(300)]


def counted(rows: int, columns: int, start: int) -> Matrix:
    return [[(start + 5 * i + 3 * j) % 7 - 3.0 for j in range(columns)] for i in range(rows)]


def product(left: Matrix, right: Matrix) -> Matrix:
    columns = list(zip(*right, strict=True))
    return [[sum(map(float.__mul__, row, column)) for column in columns] for row in left]


@feature("numpy.linalg.matvec", unsupported=no_attribute("matvec"))
def test_matvec() -> None:
    """Multiply a matrix by each of several vectors, from either side."""
    matrix, vectors = [[1, 2], [3, 4]], [[1, 0], [1, -1]]
    assert_same(np.matvec(matrix, vectors), [[1, 3], [-1, -1]], "int64")
    assert_same(np.vecmat(vectors, matrix), [[1, 2], [-2, -2]], "int64")


@feature("numpy.linalg.vecdot", unsupported=no_attribute("vecdot"))
def test_vecdot() -> None:
    """A dot product for each row, which conjugates the first vector."""
    assert_same(np.vecdot([[1j, 2], [0, 3]], [1j, 1]), [3, 3], "complex128")


@feature("numpy.linalg.matmul_layouts")
def test_matmul_layouts() -> None:
    """A batch of products in Fortran order, and a product into every other element."""
    left, right = [counted(2, 3, n) for n in range(4)], [counted(3, 5, n) for n in range(4)]
    expected = list(map(product, left, right))
    assert_same(np.matmul(left, right, order="F"), expected, "float64")
    out = np.zeros((4, 10))[::-2, ::-2]
    np.matmul(left[0], right[0], out=out)
    assert_same(out, expected[0], "float64")


@feature("numpy.linalg.solve_batch")
def test_solve_batch(record_value: RecordValue) -> None:
    """Whether solve reads a 2-D right side as one vector for each matrix, or as a matrix."""
    solution = np.linalg.solve([[[1, 0], [0, 2]], [[4, 0], [0, 8]]], [[4, 8], [16, 32]])
    as_vectors, as_matrix = [[4, 4], [4, 4]], [[[4, 8], [8, 16]], [[1, 2], [2, 4]]]
    is_vectors = one_of(solution.tolist(), as_vectors, as_matrix) == as_vectors
    record_value("vectors" if is_vectors else "a matrix")


@feature("numpy.sort.nan_last")
def test_nan_last() -> None:
    """Floats of each width sort with NaN at the end."""
    for dtype in "float16", "float32", "float64":
        ordered = np.sort(np.array([math.nan, math.inf, *SHUFFLED], dtype))
        assert_same(ordered[:-1], [*sorted(SHUFFLED), math.inf], dtype)
        assert math.isnan(ordered[-1])


@feature("numpy.sort.stable_keyword", unsupported=no_keyword("stable"))
def test_stable_keyword() -> None:
    """argsort(stable=True) keeps ties in their order."""
    expected = sorted(range(len(SHUFFLED)), key=SHUFFLED.__getitem__)
    assert_same(np.argsort(SHUFFLED, stable=True), expected, "int64")


@feature("numpy.sort.descending", unsupported=no_keyword("descending"))
def test_descending() -> None:
    """Sort from the largest value down."""
    assert_same(np.sort(SHUFFLED, descending=True), sorted(SHUFFLED, reverse=True), "int64")


@feature("numpy.unique.inverse_shape")
def test_inverse_shape(record_value: RecordValue) -> None:
    """The shape of unique's inverse, for a matrix and for its rows."""
    matrix = [[5, 3], [3, 9], [5, 3]]
    values, inverse = np.unique(matrix, return_inverse=True)
    assert_same(values, [3, 5, 9], "int64")
    one_of(inverse.tolist(), [1, 0, 0, 2, 1, 0], [[1, 0], [0, 2], [1, 0]])
    rows, of_rows = np.unique(matrix, axis=0, return_inverse=True)
    assert_same(rows, [[3, 9], [5, 3]], "int64")
    one_of(of_rows.tolist(), [1, 0, 1], [[1], [0], [1]])
    record_value({"matrix": inverse.shape, "rows": of_rows.shape})


@feature("numpy.unique.values_order", unsupported=no_attribute("unique_values"))
def test_values_order(record_value: RecordValue) -> None:
    """Whether unique_values happens to be sorted, which it does not promise."""
    values = np.unique_values(SHUFFLED).tolist()
    assert sorted(values) == list(range(101))
    record_value("sorted" if values == sorted(values) else "unsorted")


@feature("numpy.ufunc.complex_sign")
def test_complex_sign(record_value: RecordValue) -> None:
    """Whether the sign of a complex number is that of its real part, or its direction."""
    sign = np.sign(-3 + 4j).item()
    record_value(one_of((round(sign.real, 9), round(sign.imag, 9)), (-1, 0), (-0.6, 0.8)))


@feature("numpy.ufunc.half_sinc")
def test_half_sinc() -> None:
    """The sinc of a float16 zero is 1."""
    assert_close(np.sinc(np.array([0, 0.5], np.float16)), [1, 2 / math.pi], 2e-3)


@feature("numpy.index.insert_by_mask")
def test_insert_by_mask(record_value: RecordValue) -> None:
    """Whether insert reads booleans as the positions 0 and 1, or as a mask."""
    longer = np.insert([1, 2, 3], np.array([False, False, True]), 9)
    record_value(one_of(longer.tolist(), [9, 9, 1, 9, 2, 3], [1, 2, 9, 3]))


@feature("numpy.index.many_dimensions", unsupported=(ValueError, "maximum supported dimension"))
def test_many_dimensions() -> None:
    """An array of 40 dimensions, as a tensor network has."""
    tensor = np.arange(4).reshape((2, *[1] * 38, 2))
    assert_same(tensor.sum(axis=tuple(range(39))), [2, 4], "int64")


@feature("numpy.random.legacy_stream")
def test_legacy_stream() -> None:
    """RandomState gives the numbers of Python's own Mersenne Twister."""
    twister = random.Random(42)
    expected = [twister.random() for _ in range(5)]
    assert_same(np.random.RandomState([42]).random_sample(5), expected, "float64")


@feature("numpy.random.generator_stream")
def test_generator_stream(record_value: RecordValue) -> None:
    """What default_rng gives for one seed, which any release may change."""
    normal = np.random.default_rng(0).standard_normal(4000).tolist()
    assert abs(sum(normal) / 4000) < 0.1
    assert abs(sum(each**2 for each in normal) / 4000 - 1) < 0.1
    shuffled = np.random.default_rng(0).permutation(6).tolist()
    assert sorted(shuffled) == list(range(6))
    record_value({"normal": normal[:2], "permutation": shuffled})
