"""The sweep's inputs. All are literals or counted, since seeded samples differ between releases."""

import math

from pinmatrix_suite.checks.torch.sweep_tables import tensor, tensors

FLOATS = ("float32", "float64", "float16", "bfloat16")
DTYPES = [
    f"torch.{name}"
    for name in (*FLOATS, "int64", "int32", "int16", "int8", "uint8", "bool", "complex64")
]

# Short, so that a reproducer and its two results can be read at a glance.
BOUNDS = "[-1., -0., 0., 1.]"
PLAIN = "[-3., -.5, .5, 2.5, 6.]"
SPECIAL = "[nan, inf, -inf]"
EXTREME = "[1e-30, 20., -100., 6e4, 3e38]"

INTEGERS = [
    tensor("[-7, -1, 0, 2]", "int64"),
    tensor("[-2**63, 2**63 - 1]", "int64"),
    tensor("[-2**31, 0, 2**31 - 1]", "int32"),
    tensor("[-128, -1, 127]", "int8"),
    tensor("[0, 1, 255]", "uint8"),
    tensor("[False, True]", "bool"),
]
REALS = [
    *tensors([BOUNDS, PLAIN, SPECIAL, EXTREME], FLOATS),
    # Long enough for the vectorised kernel, which is other code than that for the last elements.
    *(f"{each}.repeat(24)" for each in tensors([BOUNDS, SPECIAL, EXTREME])),
    tensor("[]"),
    tensor("1."),
]
VECTORS = [
    *REALS,
    *INTEGERS,
    tensor("[0j, -1+0j, .5-2j]", "complex64"),
    f"{tensor('[[1., -2., 3.], [.5, 0., -1.]]')}.t()",
]

# Two of these, one of each, broadcast to every pair of their values.
COLUMNS = [
    *tensors(["[[1.], [-2.5]]", "[[0.], [-0.]]", "[[nan], [inf], [-inf]]", "[[3e38], [1e-30]]"]),
    *tensors(["[[1.], [-2.5], [6e4]]"], FLOATS[1:]),
    tensor("[[7], [-7], [0]]", "int64"),
    tensor("[[-2**63]]", "int64"),
    tensor("[[200], [1]]", "uint8"),
    tensor("[[True], [False]]", "bool"),
]
ROWS = [
    *tensors(["[-1., 1., 2.5]", "[0., -0.]", SPECIAL]),
    tensor("[-1., 3.]", "float16"),
    tensor("[-1, 2]", "int64"),
    tensor("[0, 64]", "int32"),
]

MATRICES = [
    *tensors(["[[1., -2., 3.], [.5, 4., -1.]]", "[[6e4, 6e4, -6e4], [1., 1e-4, 1.]]"], FLOATS),
    *tensors(["[[2., 2., 1.], [0., -0., 0.]]", "[[1., nan, 3.], [inf, -inf, 0.]]"]),
    *tensors(["[[-inf, -inf, -inf], [3e38, 3e38, 1.]]", "[[5.], [-1.]]", "[[], []]"]),
    *tensors(["[[100, 100, -128], [3, 3, 0]]"], ("int64", "int8")),
    tensor("[[True, False, True], [False, False, False]]", "bool"),
]


def counted(*shape: int) -> str:
    """A tensor of this shape with values from -3 to 3, in no order and with ties."""
    size = math.prod(shape)
    return f"torch.arange({size}.).mul(5).fmod(7).sub(3).view({', '.join(map(str, shape))})"


def batches(*shape: int) -> list[str]:
    """One plain batch, and the same in other types, with edge values, and in another layout."""
    plain = counted(*shape)
    return [
        plain,
        *(f"{plain}.to(torch.{dtype})" for dtype in (*FLOATS[1:], "int64")),
        *(f"{plain}.{edge}" for edge in ("log()", "mul(0)", "add(1e4)", "sub(inf)")),
        f"{plain}.movedim(1, -1).contiguous().movedim(-1, 1)",
        f"{plain}[:0]",
    ]
