"""The comparison and the inputs, which need no runtime."""

from types import SimpleNamespace

import numpy as np
import pytest

from pinmatrix_suite.tasks.parity import inputs
from pinmatrix_suite.tasks.parity.case import BadFixture, Case
from pinmatrix_suite.tasks.parity.comparison import compare

NAN, INF = float("nan"), float("inf")


def declared(name, kind, *shape):
    return SimpleNamespace(name=name, type=f"tensor({kind})", shape=list(shape))


def compared(actual, expected, kind="float", dtype=np.float32, **bounds):
    sides = ({"mixed": [np.array(each, dtype)]} for each in (actual, expected))
    return compare([declared("y", kind)], *sides, Case("m", "cpu", **bounds))


def drawn(*model, **settings):
    case = Case("m", "cpu", **settings)
    return inputs.draws(inputs.plan(model, case), case.seed)


@pytest.mark.parametrize(
    ("actual", "expected", "fault"),
    [
        ([0.5, 0.50009], [0.5, 0.5], ""),
        ([0.5, 0.5002], [0.5, 0.5], "y[1] is 0.5002, not 0.5: off by 0.0002"),
        ([NAN, INF, -INF, 1], [NAN, INF, -INF, 1], ""),
        ([1, NAN], [1, 2], "y[1] is nan, not 2.0"),
        ([1, 2], [1, NAN], "y[1] is 2.0, not nan"),
        ([1, 3e38], [1, INF], "not inf"),
        ([1, -INF], [1, INF], "is -inf, not inf"),
        ([[1, 1]], [1, 1], "y is float32[1, 2], not float32[2]"),
        ([], [1], "y is float32[0], not float32[1]"),
        ([5000.1], [5000], ""),
        ([5001], [5000], "off by 1,"),
        # A result near zero among large ones has their rounding, but a mask lends it none.
        ([0.001, 900, 1000, 1100, 1200], [0, 900, 1000, 1100, 1200], ""),
        ([0.51] + [-1e9] * 99, [0.5] + [-1e9] * 99, "off by 0.01"),
    ],
)
def test_float32(actual, expected, fault):
    found = compared(actual, expected).fault
    assert fault in found if fault else not found


def test_each_type_has_its_bound():
    assert not compared([0.505], [0.5], "float16", np.float16).fault
    assert compared([0.52], [0.5], "float16", np.float16).fault
    assert compared([2**60 + 1], [2**60], "int64", np.int64).errors()["max_abs"] == 1
    assert compared([-128], [127], "int8", np.int8).errors()["max_abs"] == 255
    assert compared([3], [4], "uint8", np.uint8, atol={"float32": 5}).fault
    assert not compared([3], [4], "uint8", np.uint8, atol={"integer": 1}).fault
    assert compared([True], [False], "bool", bool).fault
    assert compared(["a"], ["b"], "string", object).fault


def test_the_worst_and_the_mean():
    errors = compared([[1, 2], [3.5, 4.25]], [[1, 2], [3, 4]]).errors()
    worst = {"output": "y", "index": "[1, 0]", "draw": "mixed", "actual": 3.5, "expected": 3}
    assert errors == {"max_abs": 0.5, "mean_abs": 0.1875, "worst": worst}
    assert compared([1, NAN], [1, 2]).errors() == {}


def test_sequences_of_maps():
    def fault(actual):
        output = SimpleNamespace(name="y", type="seq(map(string,tensor(float)))")
        sides = {"mixed": [actual]}, {"mixed": [[{"cat": 0.5}]]}
        return compare([output], *sides, Case("m", "cpu")).fault

    assert not fault([{"cat": 0.50001}])
    assert "y[0]['cat'] is 0.6" in fault([{"cat": 0.6}])
    assert "a map of ['dog']" in fault([{"dog": 0.5}])
    assert "a sequence of 0" in fault([])


def test_inputs_are_seeded_and_not_zero():
    model = [declared(kind, kind, 1) for kind in ("float", "float16", "int64", "uint8", "bool")]
    for seed in range(20):
        draws = drawn(*model, seed=seed)
        assert all(array.all() for array in draws["mixed"].values())
        assert draws["negative"]["float"] < 0 < draws["positive"]["float"]
    assert drawn(*model)["mixed"]["float"] == drawn(*model)["mixed"]["float"]
    assert drawn(*model)["mixed"]["float"] != drawn(*model, seed=1)["mixed"]["float"]


def test_a_name_has_one_size():
    model = [
        declared("ids", "int64", "batch", "new"),
        declared("cache", "float", "batch", "past", None),
        declared("mask", "int64", "batch", "past + new"),
        declared("lengths", "int64", "batch"),
    ]
    feeds = drawn(*model, dims={"past": 0}, inputs={"ids": {"value": [[5, 6, 7]]}})["mixed"]
    assert [each.shape for each in feeds.values()] == [(1, 3), (1, 0, 16), (1, 3), (1,)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dims": {"n": 1}}, "`n`, which is no dimension of the model (N)"),
        ({"inputs": {"y": {}}}, "`y`, which is no input of the model (x)"),
        ({"inputs": {"x": {"value": 1.5}}}, "does not fit its type, uint8"),
        ({"inputs": {"x": {"value": "a"}}}, "does not fit"),
        ({"inputs": {"x": {"value": [[1], [1, 2]]}}}, "does not fit"),
        ({"inputs": {"x": {"range": [0, 256]}}}, "`range` for the input `x`"),
        ({"npz": __file__}, "is not a readable .npz file"),
    ],
)
def test_settings_that_do_not_fit_the_model(settings, message):
    with pytest.raises(BadFixture) as raised:
        drawn(declared("x", "uint8", "N"), **settings)
    assert message in str(raised.value)


def test_an_npz_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "x.npz", x=np.array([{}], object))
    with pytest.raises(BadFixture, match="not a readable"):
        drawn(declared("x", "float", 1), npz=str(tmp_path / "x.npz"))
