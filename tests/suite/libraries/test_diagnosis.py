"""A group that cannot load gets one diagnosis. The broken groups here are real wheels."""

import ctypes.util
import os
import sys
from pathlib import Path

import pytest

from pinmatrix_suite.hardware import builds, gpus
from pinmatrix_suite.libraries import diagnosis, installed, registry
from support import Sandbox, absent_gpus, build_wheel

CUDA_13 = {"cuda": "13.0", "cuda_architectures": ["sm_75", "sm_80", "sm_90", "compute_120"]}


def group_of(tmp_path, *pins, env=None, uv=""):
    box = Sandbox(tmp_path / "project", env or {})
    text = f"[dependency-groups]\ng = {list(pins)}\n[tool.pinmatrix.groups.g]\n[tool.uv]\n{uv}"
    box.write("pyproject.toml", text)
    box.locked = box.cli("lock")
    assert box.locked.code == 0, box.locked.err
    return box


@pytest.mark.parametrize(
    ("packages", "said"),
    [
        ({"torch": "2.10.0+cu128", "torchcodec": "0.10.0", "torchvision": "0.25.0"}, None),
        ({"torch": "2.16.0", "torchcodec": "1.0.0", "torchvision": "0.29.2"}, None),
        ({"torch": "2.13.0", "torchcodec": "0.11.0"}, "built for torch 2.11, not torch 2.13.0"),
        ({"torch": "2.13.0", "torchcodec": "0.11.1"}, None),
        ({"torch": "2.10.0", "torchaudio": "2.11.0"}, "built for torch 2.11 or later"),
        ({"torch": "2.10.0", "torchcodec": "0.14.0"}, "built for torch 2.11 or later"),
        ({"torch": "2.13.0", "torchvision": "0.25.0"}, "built for torch 2.10"),
        ({"torchcodec": "0.14.0"}, "needs torch"),
        ({"onnxruntime": "1", "onnxruntime-gpu": "1", "onnxruntime-ep-webgpu": "1"}, "overwrites"),
    ],
)
def test_known_wrong_pairs(packages, said):
    found = registry.advice(packages)
    assert [said in each for each in found] == ([True] if said else [])


@pytest.mark.parametrize(
    ("capability", "runs"), [(7.0, False), (7.5, True), (8.9, True), (10.0, False), (13.0, True)]
)
def test_which_gpus_a_build_runs_on(capability, runs):
    assert builds.runs_on(CUDA_13["cuda_architectures"], capability) is runs


@pytest.mark.parametrize(
    ("listing", "said"),
    [
        ("0, GPU-1, H100, 9.0, 81559, 550.54.15", "too old for CUDA 13.0, which needs 580"),
        ("0, GPU-1, V100, 7.0, 16384, 580.65.06", "the V100 has compute capability 7.0"),
    ],
)
def test_a_driver_or_gpu_too_old_for_the_build(listing, said):
    machine = gpus.parse(listing, None)
    problem = diagnosis.of_cuda(registry.named("torch"), RuntimeError("no"), CUDA_13, machine)
    assert said in problem.text
    assert "RuntimeError: no" in problem.text


@pytest.mark.parametrize(
    ("said", "library"),
    [
        ("cuDNN is not available. Install cuDNN, update the system library search path", "cuDNN"),
        (
            "cuDNN is unavailable or disabled for CUDA Execution Provider: dlopen failed for "
            "libcudnn.so: libcudnn.so: cannot open shared object file: No such file or directory",
            "libcudnn.so",
        ),
    ],
)
def test_a_runtime_with_no_cudnn(monkeypatch, said, library):
    """Only a GPU gets that far. The texts are those in the CUDA library of 1.31.1."""
    monkeypatch.setattr(diagnosis, "_can_load", bool)
    monkeypatch.setattr(installed, "versions", lambda: {"onnxruntime-gpu": "1.31.1"})
    machine = gpus.parse("0, GPU-1, H100, 9.0, 81559, 580.65.06", None)
    problem = diagnosis.of_cuda(registry.named("onnxruntime"), Exception(said), {}, machine)
    assert f"the CUDA library {library} is missing" in problem.text
    assert "onnxruntime-gpu[cuda,cudnn]" in problem.hint


def test_a_library_that_crashes_as_it_loads_is_one_problem(project, tmp_path):
    crash = {"onnxruntime/__init__.py": "import os; os.abort()"}
    build_wheel(tmp_path, "onnxruntime", "0.0.1", crash)
    env = project.env | {"UV_FIND_LINKS": str(tmp_path)}
    box = group_of(tmp_path / "other", "onnxruntime==0.0.1", env=env)
    ran = box.run()
    assert ran.code == 3
    assert set(ran.verdicts("g").values()) == {"not-run"}
    (problem,) = ran.leg("g")["problems"]
    assert problem["text"].startswith("onnxruntime did not load: the process was killed by SIGABRT")
    examined = box.cli("doctor", "g")
    assert (examined.code, "killed by SIGABRT" in examined.out) == (3, True)


def test_the_doctor_goes_on_past_a_library_that_hangs(project, tmp_path):
    sources = {
        "torch": "import time; print('waiting'); time.sleep(600)",
        "torchvision": "import os; os.abort()",
        "onnxruntime": "get_available_providers = list",
    }
    for name, source in sources.items():
        build_wheel(tmp_path, name, "0.0.1", {f"{name}/__init__.py": source})
    env = project.env | {"UV_FIND_LINKS": str(tmp_path)}
    box = group_of(tmp_path / "other", *(f"{name}==0.0.1" for name in sources), env=env)
    ran = box.json("doctor", "g", "--timeout", "5")
    (problem,) = ran.result["problems"]
    assert (ran.code, problem["text"]) == (3, "torch did not load: hung for more than 5 s")
    assert problem["log"] == "waiting\n"
    assert ran.result["environment"]["onnxruntime_providers"] == []


@pytest.mark.pins
class TestRealWheels:
    @pytest.fixture
    def env(self, tmp_path):
        return {"PINMATRIX_CACHE_DIR": str(tmp_path / "cache")}

    def test_companions_built_for_another_torch(self, tmp_path, env):
        pins = ("torch==2.13.0", "torchcodec==0.10.0", "torchvision==0.25.0", "av==18.1.1")
        box = group_of(tmp_path, *pins, env=env, uv="override-dependencies = ['torch==2.13.0']")
        assert "torchcodec 0.10.0 is built for torch 2.10" in box.locked.text
        ran = box.run("--hardware=cpu", "--feature=torchcodec.*", "--feature=torchvision.*")
        assert ran.code == 3
        assert set(ran.verdicts("g").values()) == {"not-run"}
        codec, vision = ran.leg("g")["problems"]
        assert "libcudart.so.12 is missing: torchvision 0.25.0 is built for it" in vision["text"]
        assert "torchvision==0.28.*" in vision["hint"]
        assert "undefined symbol: _ZN3c1013MessageLogger" in codec["text"]
        assert "torchcodec>=0.12" in codec["hint"]

    def test_no_ffmpeg(self, tmp_path, env):
        ran = group_of(tmp_path, "torch==2.13.0", "torchcodec==0.14.0", env=env).json("doctor", "g")
        if ran.result["environment"]["system_ffmpeg"]:
            pytest.skip("this machine has an FFmpeg")
        assert ran.code == 3
        assert "FFmpeg is missing (libavutil.so.60: cannot open" in ran.out

    def test_an_ffmpeg_that_is_too_new(self, tmp_path, env):
        # This av needs Python 3.12. pyenv keeps its other versions side by side, and off PATH.
        beside = sorted(Path(sys.base_prefix).parent.glob("3.1[23]*/bin"))[-1:]
        env["PATH"] = os.pathsep.join([*map(str, beside), os.environ["PATH"]])
        pins = ("torch==2.10.0", "torchcodec==0.10.0", "av==19.0.0")
        ran = group_of(tmp_path, *pins, env=env).json("doctor", "g")
        if "Python >=3.12 is not on this host" in ran.err:
            pytest.skip("needs Python 3.12 or later")
        if ran.result["environment"]["system_ffmpeg"]:
            pytest.skip("this machine has an FFmpeg")
        assert "FFmpeg 9 is here, and torchcodec 0.10.0 supports FFmpeg 4 to 8" in ran.out

    def test_both_runtimes(self, tmp_path, env):
        box = group_of(tmp_path, "onnxruntime==1.31.1", "onnxruntime-gpu==1.31.1", env=env)
        ran = box.run("--hardware=cpu")
        assert ran.code == 3
        assert "onnxruntime and onnxruntime-gpu install the same files" in ran.leg("g")["reason"]

    def test_a_missing_cuda_library(self, tmp_path, env):
        env |= absent_gpus(tmp_path / "gpu", ("H100", 9.0, 81559)) | {"CUDA_VISIBLE_DEVICES": "0"}
        if str(ctypes.util.find_library("cublasLt")).endswith(".13"):
            pytest.skip("this machine has the CUDA 13 libraries")
        ran = group_of(tmp_path, "onnxruntime-gpu==1.31.1", env=env).cli("doctor", "g")
        assert ran.code == 3
        assert "CUDA did not start in onnxruntime: the CUDA library lib" in ran.out
        assert "onnxruntime-gpu[cuda,cudnn]" in ran.out
