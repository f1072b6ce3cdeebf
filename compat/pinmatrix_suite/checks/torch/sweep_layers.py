"""The sweep's tables for activations, pooling, normalisation and losses."""

from pinmatrix_suite.checks.torch.sweep_samples import (
    FLOATS,
    INTEGERS,
    MATRICES,
    REALS,
    batches,
    counted,
)
from pinmatrix_suite.checks.torch.sweep_tables import table, tensor, tensors
from pinmatrix_suite.tasks.sweep.call_table import Call, each

_ACTIVATIONS = """celu elu gelu hardshrink hardsigmoid hardswish hardtanh leaky_relu logsigmoid mish
    relu relu6 rrelu selu silu softplus softshrink softsign"""
ELEMENTWISE = table(
    *each("F.@({x})", _ACTIVATIONS),
    *each("F.@({x}, {p})", "celu elu hardshrink leaky_relu softplus softshrink"),
    "F.gelu({x}, approximate='tanh')",
    "F.hardtanh({x}, 0, {p})",
    "F.prelu({x}, torch.tensor([.25]))",
    "F.threshold({x}, {p}, 9)",
    x=REALS + INTEGERS[:1],
    p=["0", "-1", "1e30"],
    wrt="x",
    elementwise=True,
)

ALONG_A_DIMENSION = table(
    *each("F.@({x}, {dim})", "glu log_softmax softmax softmin"), x=MATRICES, dim=["0", "1"], wrt="x"
)


def _pooling(*shape: int) -> list[Call]:
    n = len(shape)
    return table(
        f"F.max_pool{n}d({{x}}, {{window}})",
        f"F.max_pool{n}d({{x}}, {{window}}, return_indices=True)[1]",
        f"F.max_pool{n}d({{x}}, 2, dilation=2)",
        f"F.avg_pool{n}d({{x}}, {{window}})",
        f"F.avg_pool{n}d({{x}}, 3, 2, 1, ceil_mode=True, count_include_pad=False)",
        f"F.lp_pool{n}d({{x}}, {{power}}, 2)",
        *each(f"F.adaptive_@_pool{n}d({{x}}, {{size}})", "avg max"),
        x=batches(1, 2, *shape),
        window=["2", "3, 2, 1", "2, 2, 1, ceil_mode=True", "9", "0", "2, 1, 2"],
        power=["2", "0", "-1", "inf"],
        size=["0", "1", "2", "4"],
        wrt="x",
    )


POOLING = [_pooling(5), _pooling(3, 4), _pooling(3, 3, 3)]

RESIZING = table(
    *each("F.interpolate({x}, {size}, mode='@')", "nearest nearest-exact area"),
    *each("F.interpolate({x}, {size}, mode='@', {how}=True)", "bilinear bicubic"),
    *each("F.pad({x}, {pad}, mode='@')", "constant reflect replicate circular"),
    x=batches(1, 2, 3, 4),
    size=["1", "(2, 5)", "scale_factor=.7"],
    how=["align_corners", "antialias"],
    pad=["(1, 0, 0, 1)", "(-1, 1, 0, 0)", "(4, 0, 0, 0)"],
    wrt="x",
)

NORMALISATION = table(
    "F.batch_norm({x}, None, None, training=True, eps={eps})",
    "F.batch_norm({x}, torch.ones(4), torch.arange(4.), eps={eps})",
    "F.instance_norm({x}, eps={eps})",
    *each("F.group_norm({x}, @, eps={eps})", "1 2 3"),
    *each("F.@({x}, [3], eps={eps})", "layer_norm rms_norm"),
    *each("F.@({x}, [3], torch.arange(3.))", "layer_norm rms_norm"),
    *each("F.normalize({x}, @, eps={eps})", "1 2 inf"),
    "F.local_response_norm({x}, 2)",
    "F.cosine_similarity({x}, torch.ones(1, 4, 3), eps={eps})",
    x=batches(2, 4, 3),
    eps=["1e-5", "0", "-1", "1e30"],
    wrt="x",
)

_REDUCE = ["'none'", "'mean'"]
_OF_VALUES = """binary_cross_entropy binary_cross_entropy_with_logits hinge_embedding_loss
    huber_loss kl_div l1_loss mse_loss multilabel_soft_margin_loss poisson_nll_loss smooth_l1_loss
    soft_margin_loss cross_entropy"""
_EDGES = ["[-100., 1e-30, 100.]", "[nan, inf, -inf]", "[0., 0., 0.]"]
LOSSES = table(
    *each("F.@({x}, {y}, reduction={reduce})", _OF_VALUES),
    "F.smooth_l1_loss({x}, {y}, beta={p})",
    "F.huber_loss({x}, {y}, delta={p})",
    "F.kl_div({x}, {y}, log_target=True, reduction='batchmean')",
    "F.gaussian_nll_loss({x}, {y}, torch.tensor([0., 1e-6, 2.]))",
    "F.margin_ranking_loss({x}, {y}, torch.ones(3))",
    "F.cosine_embedding_loss({x}, {y}, torch.tensor(-1))",
    "F.triplet_margin_loss({x}, {y}, torch.zeros(3))",
    x=tensors(["[0., .5, 1.]"], FLOATS) + tensors(_EDGES),
    y=tensors(["[0., .5, 1.]", "[1., -1., 0.]"]),
    reduce=_REDUCE,
    p=["0", "-1", "1e30"],
    wrt="x y",
)

CLASS_LOSSES = table(
    *each("F.@({x}, {y}, reduction={reduce})", "cross_entropy multi_margin_loss nll_loss"),
    *each("F.cross_entropy({x}, {y}, label_smoothing=@)", ".1 1. -.1"),
    *each("F.@({x}, {y}, torch.tensor([0., 1., 2.]))", "cross_entropy nll_loss"),
    f"F.ctc_loss({counted(3, 1, 3)}.log_softmax(2), {tensor('[[1, 1]]', 'int64')}, "
    "[{length}], [2], zero_infinity={flag})",
    x=MATRICES,
    y=tensors(["[2, 0]", "[0, 0]", "[-100, -100]", "[3, -1]"], ["int64"]),
    reduce=_REDUCE,
    length=["0", "2", "3"],
    flag=["False", "True"],
    wrt="x",
)
