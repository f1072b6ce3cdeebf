"""The decorators for a check's CPU and CUDA twins mean the same to pytest and to the catalogue."""

from pinmatrix_suite.checks import marks
from pinmatrix_suite.libraries import registry
from pinmatrix_suite.protocol import catalogue, markers
from pinmatrix_suite.protocol.events import Need

OWN, SHARED = (RuntimeError, "no kernel"), (TypeError, "no keyword")


def test_each_twin_has_its_own_id_refusal_and_need():
    decorator = marks.on_both_devices(
        "a.b", "a.c", capability=8.9, refusal=SHARED, cuda_refusal=OWN
    )
    argument, cases = decorator.args
    found = {}
    for case in cases:
        own = [markers.Mark(each.name, each.args, each.kwargs) for each in case.marks]
        found[case.values] = (*markers.feature_of(own), markers.need_of(own, {}))
    assert argument == "device"
    assert found == {
        ("cpu",): ("a.b", [markers.Refusal(*SHARED)], None),
        ("cuda",): ("a.c", [markers.Refusal(*OWN)], Need(capability=8.9)),
    }


def test_the_catalogue_lists_both_twins():
    needs = {check.cell: check.need for check in catalogue.built_in(registry.every_package())}
    assert needs["torch.dtype.float8_matmul"] is None
    assert needs["torch.cuda.float8_matmul"] == Need(capability=8.9)
    assert needs["onnxruntime.ops.conv"] is None
    assert needs["onnxruntime.cuda.conv"] == Need()


def test_a_projects_decorator_of_the_same_name_is_not_ours(tmp_path):
    (tmp_path / "test_it.py").write_text('@on_both_devices("a.b", "a.c")\ndef test_it(): ...\n')
    [check] = catalogue.of_project(tmp_path, ["test_it.py"], {})
    assert (check.cell, check.need) == ("test_it.py::test_it", None)
