import os
import shutil
from pathlib import Path

import pytest

from support import Sandbox

# No group has onnx: the gate must need nothing but the runtime.
PYPROJECT = """\
[dependency-groups]
oldest = ["onnxruntime==1.20.1"]
current = ["onnxruntime==1.31.1", "onnxruntime-ep-webgpu==0.4.0"]
fixed = ["onnxruntime==1.32.0"]

[tool.pinmatrix]
suite = false

[tool.pinmatrix.groups.oldest]
[tool.pinmatrix.groups.current]
[tool.pinmatrix.groups.fixed]
"""


class Runtimes(Sandbox):
    def models(self, text):
        self.write("pyproject.toml", f"{PYPROJECT}\n[tool.pinmatrix.parity.models]\n{text}")

    def parity(self, *arguments, group="current", provider="cpu", env=None):
        """The answer's `cases` holds each case under its configured name, or its file's stem."""
        ran = self.json("parity", *arguments, "--group", group, "--provider", provider, env=env)
        cases = ran.result["cases"] if ran.result else []
        ran.cases = {case["name"] or Path(case["model"]).stem: case for case in cases}
        ran.statuses = {name: case["status"] for name, case in ran.cases.items()}
        return ran


@pytest.fixture(scope="session")
def _runtimes(tmp_path_factory, in_group):
    env = {
        "PINMATRIX_CACHE_DIR": str(tmp_path_factory.mktemp("cache")),
        "XDG_CONFIG_HOME": str(tmp_path_factory.mktemp("config")),
        "CUDA_VISIBLE_DEVICES": "",
    }
    box = Runtimes(tmp_path_factory.mktemp("runtimes"), env)
    box.write("pyproject.toml", PYPROJECT)
    made = in_group("ort-cpu", Path(__file__).with_name("make_models.py"), cwd=box.root)
    assert made.returncode == 0, made.stderr
    locked = box.cli("lock")
    assert locked.code == 0, locked.err
    return box


@pytest.fixture
def runtimes(_runtimes, tmp_path):
    """A locked project with three real runtimes, and the files of make_models.py in its root."""
    return Runtimes(shutil.copytree(_runtimes.root, tmp_path / "project"), dict(_runtimes.env))


@pytest.fixture(scope="session")
def webgpu():
    """The variables that give the WebGPU provider a software device."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    prefix = Path(os.environ.get("PINMATRIX_TEST_VULKAN") or cache / "pinmatrix-tests" / "vulkan")
    if not (prefix / "installed").exists():
        pytest.skip("the WebGPU provider needs a Vulkan device: run ci/install-webgpu.sh")
    return {
        "LD_LIBRARY_PATH": str(prefix / "loader"),
        "VK_ICD_FILENAMES": str(next(prefix.glob("share/vulkan/icd.d/lvp_icd*.json"))),
        "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1",
    }
