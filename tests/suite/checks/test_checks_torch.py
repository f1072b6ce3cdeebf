"""The torch and torchvision checks can fail: a wrong answer from the library is `broken`."""

import json
import re
import textwrap
from pathlib import Path

import pytest

from pinmatrix_suite.protocol import catalogue
from pinmatrix_suite.protocol.events import MACHINE_LACKS

pytestmark = pytest.mark.pins

GROUP = "cu130"

# For each feature: a function of the library, and what it returns instead of `real(*a, **k)`.
FAULTS = {
    "torch.attention.flash": (
        "torch.nn.functional.scaled_dot_product_attention",
        "real(*a, **k, scale=0.13)",
    ),
    "torch.autocast.grad_scaler": (
        "torch.amp.GradScaler.step",
        "(a[0].unscale_(a[1]), a[1].step())",
    ),
    "torch.autograd.clamp_at_bound": (
        "torch.Tensor.clamp",
        "a[0] + (real(*a, **k) - a[0]).detach() if a[0].ndim == 1 else real(*a, **k)",
    ),
    "torch.autograd.forward_mode": ("torch.func.jvp", "real(*a)[::-1]"),
    "torch.compile.dynamic_shapes": ("torch.compile", "a[0]"),
    "torch.jit.default_dtype": ("torch.set_default_dtype", "None"),
    "torch.linalg.legacy_qr": ("torch.qr", "(real(*a).Q, -real(*a).R)"),
    "torch.memory_format.eager": ("torch.nn.Upsample.forward", "real(*a).contiguous()"),
    # The values stay right, but nothing is fused.
    "torch.memory_format.fuser": ("torch._C._jit_override_can_fuse_on_cpu", "None"),
    "torch.nn.normalization": ("torch.nn.LayerNorm.forward", "real(*a) * 1.001"),
    "torch.optim.adamw": ("torch.optim.AdamW", "torch.optim.Adam(*a, **k)"),
    "torch.quantization.dynamic": (
        "torch.ao.nn.quantized.dynamic.Linear.forward",
        "real(*a) * 1.2",
    ),
    "torch.random.float32": ("torch.randn", "real(*a)"),
    "torch.save.shared_storage": ("torch.load", "[each.clone() for each in real(*a)]"),
    # A wrong result from a function that a pin may lack is not `unsupported`.
    "torch.tensor.rearrange": ("torch.func.rearrange", "a[0].reshape(2, 20, 3)"),
    # Right forward, wrong backward, and only without a batch dimension.
    "torch.unbatched.pad": (
        "torch.nn.ReflectionPad3d.forward",
        "2 * real(*a) - real(*a).detach() if a[1].ndim == 4 else real(*a)",
    ),
    "torchvision.io.png": ("torchvision.io.decode_image", "real(*a).flip(0)"),
    "torchvision.ops.nms": ("torchvision.ops.nms", "real(*a).sort().values.flip(0)"),
    "torchvision.ops.roi_align": ("torchvision.ops.roi_align", "real(*a)"),
    "torchvision.transforms.scripted_color_jitter": (
        "torchvision.transforms.ColorJitter.__call__",
        "real(*a) ^ (a[1].shape[1] == 1)",
    ),
}

SITECUSTOMIZE = """\
import sys

if "pytest" in sys.orig_argv:
    import torch, torchvision

    def spoil(name, answer):
        owner, _, attribute = name.rpartition(".")
        wrong = eval(f"lambda real: lambda *a, **k: {answer}")
        setattr(eval(owner), attribute, wrong(eval(name)))

    for fault in FAULTS:
        spoil(*fault)
"""


def run_features(in_group, folder, env=None):
    selection = [word for feature in FAULTS for word in ("--feature", feature)]
    arguments = ["-m", "pinmatrix_suite", "--hardware", "cpu", "--json", "result.json", *selection]
    done = in_group(GROUP, *arguments, env=env, cwd=folder)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads((folder / "result.json").read_text())["legs"][0]["features"]


@pytest.fixture(scope="module")
def sound(in_group, tmp_path_factory):
    return run_features(in_group, tmp_path_factory.mktemp("sound"))


@pytest.fixture(scope="module")
def spoilt(in_group, tmp_path_factory):
    folder = tmp_path_factory.mktemp("spoilt")
    (folder / "sitecustomize.py").write_text(f"FAULTS = {list(FAULTS.values())}\n{SITECUSTOMIZE}")
    return run_features(in_group, folder, {"PYTHONPATH": str(folder)})


@pytest.mark.parametrize("feature", FAULTS)
def test_a_wrong_answer_is_broken(feature, sound, spoilt):
    assert sound[feature]["verdict"] == "supported", sound[feature]["log"]
    cell = spoilt[feature]
    assert (cell["verdict"], cell["cause"]) == ("broken", "wrong result"), cell["log"]


def test_the_logic_behind_cuda_verdicts(in_group):
    code = """
        import pytest, torch
        from pinmatrix_suite.checks.torch.asserts import assert_close
        from pinmatrix_suite.checks.torch.test_cuda import has_kernels, precision

        for actual, expected, on, complaint in [
            (torch.ones(2), [1, 1], "cuda", "is on cpu, not on cuda"),
            (torch.ones(1, 2), [1, 1], "", "the shape is"),
            (torch.tensor([torch.nan]), [torch.nan], "", "1 of 1 values are wrong"),
        ]:
            with pytest.raises(AssertionError, match=complaint):
                assert_close(actual, expected, on=on)

        for built, served, unserved in [
            (["sm_75", "sm_80"], [(7, 5), (8, 0), (8, 9)], [(7, 0), (9, 0)]),
            (["sm_100", "compute_90"], [(9, 0), (10, 3), (12, 0)], [(8, 9)]),
            (["sm_100a", "compute_90a"], [(9, 0), (10, 0)], [(10, 3), (12, 0)]),
            ([], [], [(9, 0)]),
        ]:
            assert [each for each in served + unserved if has_kernels(built, each)] == served

        assert precision("matmul", "cpu") == precision("convolution", "cpu") == "float32"
        full = torch.full
        torch.full = lambda *a, **k: full(*a, **k).half().float()  # TF32 has float16's digits.
        assert precision("matmul", "cpu") == precision("convolution", "cpu") == "tf32"
    """
    done = in_group(GROUP, "-c", textwrap.dedent(code))
    assert done.returncode == 0, done.stderr


def test_a_check_needs_a_gpu_exactly_when_its_id_says_so():
    checks = catalogue.built_in({"torch": "2.13.0", "torchvision": "0.28.0"})
    assert {check.hardware for check in checks} == {"cpu", "cuda"}
    for check in checks:
        assert check.title, check.id
        assert (check.hardware == "cuda") == (check.cell.split(".")[1] == "cuda"), check.id


def test_a_machine_with_no_compiler_passes_and_is_told_what_it_lacks(real, tmp_path, monkeypatch):
    for name in "CC", "CXX":
        monkeypatch.delenv(name, raising=False)
    programs = tmp_path / "bin"
    programs.mkdir()
    for program in Path("/usr/bin").iterdir():
        if not re.search(r"cc|\+\+|clang", program.name):
            (programs / program.name).symlink_to(program)
    ran = real.run(GROUP, "--feature", "torch.*compile*", env={"PATH": str(programs)})
    assert ran.code == 0, ran.text
    verdicts = ran.verdicts(GROUP)
    assert verdicts.pop("torch.memory_format.compile") == "not-run"
    assert set(verdicts.values()) == {"supported"}
    assert ran.cells(GROUP)["torch.memory_format.compile"]["cause"] == MACHINE_LACKS
    assert "no longer runs" not in {finding["kind"] for finding in ran.result["findings"]}
    assert ran.cells(GROUP)["torch.memory_format.compile"]["detail"] == "needs a compiler: g++"
    assert "not run for a need of the machine: torch.memory_format.compile" in ran.text
