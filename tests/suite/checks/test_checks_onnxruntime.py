"""The ONNX Runtime checks can fail, and the CUDA ones accept nothing but CUDA."""

import json

import pytest

from support import REPO, absent_gpus


def changed_by(wrapper):
    return {"PYTHONPATH": str(REPO / "tests" / "jobs" / "parity" / wrapper)}


def cells(in_group, folder, env=None):
    arguments = ["-m", "pinmatrix_suite", "--feature", "onnxruntime.*", "--json", "r.json"]
    ran = in_group("ort-cpu", *arguments, env=env, cwd=folder)
    assert (folder / "r.json").exists(), ran.stderr
    return json.loads((folder / "r.json").read_bytes())["legs"][0]["features"]


def named(found, verdict):
    return {
        name.removeprefix("onnxruntime.") for name in found if found[name]["verdict"] == verdict
    }


@pytest.fixture(scope="module")
def honest(in_group, tmp_path_factory):
    return cells(in_group, tmp_path_factory.mktemp("honest"))


def test_only_real_faults_are_broken(honest):
    assert named(honest, "broken") == {
        "optimiser.pad_maxpool",
        "optimiser.transposed_matrix_vector",
        "dtypes.int64_sum",
        "conformance.Attention",
    }
    assert {"dtypes.float64_conv", "ops.float16_scatter_nd"} <= named(honest, "unsupported")
    assert not named(honest, "not-run")
    assert sum(".conformance." in name for name in honest) > 180


def test_wrong_answers_break_every_supported_cell(honest, in_group, tmp_path):
    spoilt = cells(in_group, tmp_path, changed_by("wrong_answers"))
    assert named(spoilt, "broken") == named(honest, "broken") | named(honest, "supported")
    assert {spoilt[f"onnxruntime.{name}"]["cause"] for name in named(honest, "supported")} == {
        "wrong result"
    }


@pytest.fixture
def on_absent_gpu(in_group, tmp_path):
    """The lines of pytest's summary for the CUDA checks, by their outcome."""

    def run(fault):
        env = changed_by("absent_gpu") | {"FAULT": fault, "COLUMNS": "300"}
        env |= absent_gpus(tmp_path / "gpu", ("H100", "9.0", 81559))
        arguments = ["-p", "pinmatrix_suite.plugin", "-p", "no:cacheprovider", "-m", "cuda"]
        arguments += ["--pyargs", "pinmatrix_suite.checks.onnxruntime", "-rA", "--tb=no"]
        lines = in_group("ort-cpu", "-m", "pytest", *arguments, env=env, cwd=tmp_path).stdout
        return [
            [line for line in lines.splitlines() if line.startswith(word)]
            for word in ("PASSED", "FAILED")
        ]

    return run


def test_the_cuda_checks_pass_on_right_answers(on_absent_gpu):
    passed, [failed] = on_absent_gpu("none")
    assert len(passed) >= 16
    assert "test_bfloat16" in failed  # The CPU has no such kernel to stand in with.


@pytest.mark.parametrize("fault", ["session falls back", "nodes fall back"])
def test_a_fallback_fails_every_cuda_check(on_absent_gpu, fault):
    passed, failed = on_absent_gpu(fault)
    assert not passed
    assert sum("FellBack" in line for line in failed) >= 16


@pytest.mark.parametrize("fault", ["option lost", "always rounds"])
def test_tf32_that_stays_on_is_caught(on_absent_gpu, fault):
    _, failed = on_absent_gpu(fault)
    assert any("test_tf32.py::test_provider_option" in line for line in failed)
