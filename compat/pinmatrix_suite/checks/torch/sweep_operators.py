"""The sweep's tables for element-wise operators, reductions, casts, indexing and factories."""

from pinmatrix_suite.checks.torch.sweep_samples import COLUMNS, DTYPES, MATRICES, ROWS, VECTORS
from pinmatrix_suite.checks.torch.sweep_tables import table, tensor, tensors
from pinmatrix_suite.tasks.sweep.call_table import each

_UNARY = """abs acos acosh angle asin asinh atan atanh bitwise_not ceil cos cosh deg2rad digamma erf
    erfc erfinv exp exp2 expm1 floor frac i0 isfinite isinf isnan lgamma log log10 log1p log2
    logical_not logit nan_to_num neg rad2deg reciprocal round rsqrt sgn sigmoid sign signbit sin
    sinc sinh sqrt square tan tanh trunc"""
_BINARY = """add atan2 bitwise_and bitwise_left_shift bitwise_right_shift bitwise_xor clamp_max
    clamp_min copysign div eq float_power floor_divide fmax fmin fmod gcd ge heaviside hypot isclose
    lcm ldexp logaddexp logaddexp2 logical_and lt maximum minimum mul nextafter pow remainder sub
    xlogy"""

ONE_OPERAND = table(
    *each("torch.@({x})", _UNARY),
    *each("torch.special.@({x})", "entr erfcx i0e i1 log_ndtr ndtr ndtri"),
    *each("torch.@({x}, 0, 1)", "clamp"),
    *each("torch.clamp({x}, @)", "min=0 max=1 min=1,max=-1 min=nan max=1e39 min=-300"),
    "torch.frexp({x}).mantissa",
    "torch.logit({x}, eps=.6)",
    "torch.nan_to_num({x}, 1., 2., 3.)",
    "torch.polygamma(2, {x})",
    *each("torch.round({x}, decimals=@)", "-1 1 40"),
    *each("torch.@({x}, {s})", "add div floor_divide fmod mul pow remainder"),
    "torch.pow({s}, {x})",
    x=VECTORS,
    s=["0", "-1", ".5", "300", "inf"],
    wrt="x",
    elementwise=True,
)

TWO_OPERANDS = table(
    *each("torch.@({x}, {y})", _BINARY),
    *each("torch.div({x}, {y}, rounding_mode='@')", "floor trunc"),
    "torch.add({x}, {y}, alpha=-2)",
    "torch.clamp({x}, min={y})",
    "torch.lerp({x}, {y}, 1.)",
    "torch.special.xlog1py({x}, {y})",
    "torch.where(torch.tensor(True), {x}, {y})",
    x=COLUMNS,
    y=ROWS,
    wrt="x y",
    elementwise=True,
)

_WITH_DIM = """all amax amin any argmax argmin count_nonzero cumprod cumsum logcumsumexp logsumexp
    mean nanmean nansum prod std sum var"""
REDUCTIONS = table(
    *each("torch.@({x})", "argmax max mean median min nanmedian norm prod std sum unique"),
    *each("torch.@({x}, {dim})", _WITH_DIM),
    *each("torch.@({x}, {dim}).values", "cummax cummin max median min mode sort"),
    *each("torch.@({x}, {dim}).indices", "cummax max min"),
    "torch.argsort({x}, dim={dim}, stable=True, descending=True)",
    "torch.aminmax({x}, dim={dim}).max",
    "torch.topk({x}, 2, {dim}).values",
    "torch.kthvalue({x}, 1, {dim}).values",
    "torch.var({x}, {dim}, correction=5)",
    "torch.sum({x}, ())",
    "torch.diff({x}, dim={dim})",
    "torch.histc({x}, 4)",
    "torch.cov({x})",
    *each("torch.@({x}, .25, {dim})", "quantile nanquantile"),
    *each("torch.linalg.vector_norm({x}, @, {dim})", "0 1 2 .5 -1 inf -inf"),
    x=MATRICES,
    dim=["0", "1"],
    wrt="x",
)

CASTS = table(
    "{x}.to({dtype})",
    "torch.as_tensor({number}, dtype={dtype})",
    "fill_: torch.zeros(2, dtype={dtype}).fill_({number})",
    "torch.promote_types({dtype}, {other})",
    "torch.can_cast({dtype}, {other})",
    "result_type: torch.result_type(torch.ones(1, dtype={dtype}), {number})",
    x=[*VECTORS, tensor("[448., 465., 1e3, 65520.]")],
    dtype=[*DTYPES, "torch.float8_e4m3fn", "torch.float8_e5m2"],
    other=DTYPES,
    number=["-1", "2.7", "300", "2**31", "2**63", "1e39", "nan", "-inf", "True", "1j"],
    elementwise=True,
)

_SCATTER_REDUCE = "torch.scatter_reduce({x}, 1, {i}[None], torch.full((1, 2), 2.), '@')"
_INDICES = tensors(["[1, 0]", "[1, 1]", "[-1, 0]", "[0, 3]", "[]"], ["int64"])
_INDICES += tensors(["[1, 0]"], ["int32", "uint8"])
INDEXING = table(
    "index: {x}[:, {i}]",
    "torch.index_select({x}, 1, {i})",
    "torch.take({x}, {i})",
    "torch.take_along_dim({x}, {i}[None], 1)",
    "torch.gather({x}, 1, {i}[None])",
    "torch.scatter({x}, 1, {i}[None], 9)",
    "torch.index_fill({x}, 1, {i}, -1)",
    "torch.index_add({x}, 1, {i}, torch.ones(2, 2))",
    "torch.index_put({x}, ({i},), torch.ones(3), accumulate=True)",
    *each(_SCATTER_REDUCE, "sum prod mean amax amin"),
    "F.embedding({i}, {x}, padding_idx=0)",
    "torch.repeat_interleave({x}, {i}, 0)",
    "torch.bincount({i})",
    "F.one_hot({i}, 3)",
    *each("torch.@({x}, {n})", "diag diagonal roll tril triu"),
    *each("torch.@({x}, {n})[-1]", "chunk split tensor_split"),
    "torch.narrow({x}, 1, {n}, 1)",
    "torch.flip({x}, [{n}])",
    "unfold: {x}.unfold(1, {n}, 1)",
    "torch.masked_fill({x}, torch.tensor([True, False, True]), {fill})",
    "torch.masked_select({x}, torch.tensor([True, False, True]))",
    "torch.nonzero({x})",
    "torch.cat([{x}, torch.tensor([])])",
    "torch.isin({x}, torch.tensor([0., nan, 3.]))",
    "torch.bucketize({x}, torch.tensor([0., 1., 1., inf]))",
    "torch.searchsorted(torch.tensor([0., 1., 1., inf]), {x}, right=True)",
    x=MATRICES[:1] + MATRICES[4:5] + MATRICES[8:],
    i=_INDICES,
    n=["-1", "0", "1", "5"],
    fill=["-inf", "-1e9", "2"],
    wrt="x",
)

_RANGES = ["0, 4, .5", "0, 1, .1", "-.5, 3", "5, 0, -2", "0, 0", "1, 0", "0, 1, 0", "0, inf"]
_RANGES += ["0, nan", "250, 260", "2**53, 2**53 + 3", "0, 2**63 - 1, 2**62"]
_SPANS = ["0, 1, 5", "3, -3, 4", "0, 1, 1", "0, 1, 0", "0, 1, -1", "0, inf, 3"]
_SPANS += ["-3e38, 3e38, 3", "0, 300, 4"]
FACTORIES = table(
    "torch.arange({range}, dtype={dtype})",
    "torch.arange({range})",
    *each("torch.@({span}, dtype={dtype})", "linspace logspace"),
    "torch.full((2,), {fill}, dtype={dtype})",
    "torch.full((2,), {fill})",
    "torch.eye({size}, dtype={dtype})",
    *each("torch.@({size}, dtype={dtype})", "ones zeros"),
    *each("torch.@_window({size})", "bartlett blackman hamming hann kaiser"),
    *each("torch.@({size}, 2, -1)", "tril_indices triu_indices"),
    *each("torch.@(torch.ones(2, 3, 4){layout})", "clone ones_like zeros_like"),
    dtype=DTYPES,
    range=_RANGES,
    span=_SPANS,
    fill=["-1", "2.7", "-0.", "300", "7e4", "1e39", "nan", "inf", "True"],
    size=["-1", "0", "1", "4"],
    layout=["", ".permute(2, 0, 1)", ".mT[:, ::2]", "[:1].expand(2, 3, 4)"],
)
