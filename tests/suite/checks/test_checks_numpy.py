"""NumPy's checks and sweep across NumPy 2, which none of this repository's groups spans."""

import sys

import pytest

from support import Sandbox, build_wheel

pytestmark = [
    pytest.mark.pins,
    pytest.mark.skipif(sys.version_info >= (3, 13), reason="NumPy 1 has no wheel for this Python"),
]

PYPROJECT = """
[dependency-groups]
pinned = ["numpy==1.26.4"]
old = ["pinmatrix-pictures==1.0"]
new = ["pinmatrix-pictures==2.0"]

[tool.pinmatrix]

[tool.pinmatrix.groups.pinned]
[tool.pinmatrix.groups.old]
[tool.pinmatrix.groups.new]
"""


@pytest.fixture
def box(tmp_path, _locked):
    for version, numpy in ("1.0", "1.26.4"), ("2.0", "2.4.6"):
        build_wheel(
            tmp_path, "pinmatrix-pictures", version, {"pictures.py": ""}, [f"numpy=={numpy}"]
        )
    box = Sandbox(tmp_path / "project", _locked.env | {"UV_FIND_LINKS": str(tmp_path)})
    box.write("pyproject.toml", PYPROJECT)
    return box


def test_what_numpy_1_lacks_or_does_otherwise_is_not_broken(box):
    assert box.cli("lock", "pinned").code == 0
    ran = box.run("pinned")
    verdicts = ran.verdicts("pinned")
    # Its sinc of a float16 zero is NaN.
    assert verdicts.pop("numpy.ufunc.half_sinc") == "broken"
    assert set(verdicts.values()) == {"supported", "unsupported"}
    assert {verdicts[name] for name in verdicts if ".legacy." in name} == {"supported"}
    assert verdicts["numpy.linalg.matvec"] == "unsupported"
    assert verdicts["numpy.pickle.from_numpy_2"] == "unsupported"
    assert ran.cells("pinned")["numpy.promotion.python_int"]["value"] == [280, "int64"]


def test_a_numpy_that_another_pin_moves_is_swept_and_not_checked(box):
    box.write("app.py", "import numpy as np\n\nprint(np.uint8(180) + 100)\n")
    assert box.cli("lock", "old", "new").code == 0
    ran = box.json("diff", "old", "new")
    (found,) = ran.result["comparisons"]
    first = found["numerics"][0]
    assert (ran.code, found["cells_compared"]) == (0, 0), ran.text
    assert (first["reproducer"], first["ours"]) == ("np.uint8(180) + 100", True)
    assert (first["before"], first["after"]) == ("280 (int64)", "24 (uint8)")
    assert len(found["numerics"]) < 40
    assert found["calls_by_library"]["numpy"] > 8000
    assert not [gap for gap in found["gaps"] if "sweep" in gap["what"]]
