"""Every direct pin is proven to load. The native libraries here are real, and tiny."""

import subprocess
import sys

import pytest

from pinmatrix.base import process
from pinmatrix_suite.libraries import diagnosis
from pinmatrix_suite.library import Failure
from support import Sandbox, build_wheel

LOADS = "import ctypes, pathlib\nctypes.CDLL(str(pathlib.Path(__file__).with_name({!r})))\n"
HIDES = (
    "import ctypes, pathlib\ntry:\n    " + LOADS.partition("\n")[2] + "except OSError:\n    pass\n"
)


@pytest.fixture(scope="module")
def pins(tmp_path_factory):
    """A folder of wheels. `host/` has a library that no wheel brings."""
    folder = tmp_path_factory.mktemp("pins")
    (folder / "host").mkdir()

    def library(name, defines, calls="", linked=""):
        source = f"int {defines}(void) {{ return 1; }}"
        if calls:
            source = f"int {calls}(void); int {defines}(void) {{ return {calls}(); }}"
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", name, f"-Wl,-soname,{name},-z,now"]
        command += ["-L.", f"-l:{linked}"] if linked else []
        subprocess.run(command, input=source, text=True, cwd=folder, check=True)
        return (folder / name).read_bytes()

    def wheel(name, source, version="1.0", **libraries):
        files = {f"{name}/{file.replace('_', '.')}": data for file, data in libraries.items()}
        build_wheel(folder, f"pm-{name}", version, {f"{name}/__init__.py": source, **files})

    wheel("engine", LOADS.format("libengine.so"), libengine_so=library("libengine.so", "old"))
    addon = library("libaddon.so", "addon", "old", "libengine.so")
    wheel("loud", "import engine\n" + LOADS.format("libaddon.so"), libaddon_so=addon)
    wheel("quiet", "import engine\n" + HIDES.format("libaddon.so"), libaddon_so=addon)
    wheel("second", LOADS.format("libaddon.so"), libaddon_so=addon)
    wheel(
        "engine", LOADS.format("libengine.so"), "2.0", libengine_so=library("libengine.so", "new")
    )
    for name, needed in (("gpu", "libcuda.so.1"), ("kernels", "libcudart.so.99")):
        library(needed, "start")
        own = library("libown.so", "own", "start", needed)
        wheel(name, LOADS.format("libown.so"), libown_so=own)
    wheel("runtime", "", libcudart_so_98=library("libcudart.so.98", "start"))
    (folder / "host/libcamera9.so").write_bytes(library("libcamera9.so", "shoot"))
    camera = library("libown.so", "own", "shoot", "libcamera9.so")
    wheel("camera", LOADS.format("libown.so"), libown_so=camera)
    source = LOADS.format("libcore.so") + HIDES.format("libown.so")
    wheel("optional", source, libcore_so=library("libcore.so", "core"), libown_so=camera)
    # A part for GPUs that is loaded on demand, and calls what this host's driver lacks.
    lazy = library("liblazy.so", "lazy", "cuLaunchLater", "libengine.so")
    wheel("lazy", "import engine", liblazy_so=lazy)
    wheel("display", "raise KeyError('DISPLAY')")
    wheel("plugin", "import app")
    wheel("spoiler", "import sys\nsys.modules['colorsys'] = None")
    wheel("victim", "import colorsys")
    wheel("counted", "import os\nwith open(os.environ['IMPORTS'], 'a') as file: file.write('x')")
    build_wheel(folder, "pm-data", "1.0", {"pm_data-1.0.data/data/table.csv": "1"})
    return folder


@pytest.fixture
def group_of(project, pins, tmp_path):
    def make(*names, settings="", env=None):
        box = Sandbox(tmp_path / "own", project.env | {"UV_FIND_LINKS": str(pins)} | (env or {}))
        text = f"[dependency-groups]\ng = {[f'pm-{name}' for name in names]}\n"
        text += f"[tool.pinmatrix]\ntests = ['tests']\n{settings}\n[tool.pinmatrix.groups.g]"
        box.write("pyproject.toml", text)
        box.write("tests/test_own.py", "def test_own(): pass")
        assert box.cli("lock").code == 0
        return box

    return make


def test_the_diagnosis_names_both_packages_even_if_the_import_hides_the_failure(group_of):
    box = group_of("engine==2.0", "loud", "quiet", "second", "kernels", "runtime")
    ran = box.run()
    assert ran.code == 3
    assert ran.verdicts("g") == {"tests/test_own.py::test_own": "supported"}
    kernels, loud, quiet, second = ran.leg("g")["problems"]
    disagree = (
        "1.0 is built for another pm-engine than pm-engine 2.0 (libaddon.so: undefined symbol"
    )
    assert f"pm-loud did not load: pm-loud {disagree}" in loud["text"]
    assert f"pm-quiet imports without its native code: pm-quiet {disagree}" in quiet["text"]
    assert f"pm-second {disagree}" in second["text"]
    assert "libcudart.so.99 is missing" in kernels["text"]
    assert "pm-runtime 1.0 brings libcudart.so.98" in kernels["text"]
    assert "from the same CUDA line" in kernels["hint"]
    assert box.run().code == 3, "a failure is not remembered as a proof"
    examined = box.json("doctor", "g")
    assert examined.code == 3
    assert examined.result["loaded"] == ["pm-engine", "pm-runtime"]


def test_what_is_no_alarm(group_of, pins):
    names = ["engine==1.0", "loud", "quiet", "second", "gpu", "optional", "plugin", "data", "lazy"]
    box = group_of(
        *names, "spoiler", "victim", "display", settings="need-not-load = ['PM_Display']"
    )
    box.write("src/app.py", "")
    ran = box.run()
    assert (ran.code, ran.leg("g")["problems"]) == (0, [])
    examined = box.cli("doctor", "g")
    assert examined.code == 0
    for name, why in {
        "gpu": "it needs a GPU",
        "plugin": "it imports",
        "display": "it is in",
    }.items():
        assert f"pm-{name} is not proven to load: {why}" in examined.text
        assert f"ok: pm-{name}" not in examined.text


def test_a_proof_is_made_once_and_again_where_the_host_differs(group_of, pins, tmp_path):
    imports = tmp_path / "imports"
    box = group_of("counted", "camera", env={"IMPORTS": str(imports)})
    with_library = {"LD_LIBRARY_PATH": str(pins / "host")}
    assert [box.run(env=with_library).code for _ in range(2)] == [0, 0]
    assert imports.read_text() == "x"
    ran = box.run()
    assert ran.code == 3
    assert "pm-camera did not load: the library libcamera9.so is missing" in ran.text


def test_a_failure_with_no_known_cause_says_how_to_allow_it(group_of):
    ran = group_of("display").run()
    assert ran.code == 3
    assert "pm-display did not load: KeyError: 'DISPLAY'" in ran.text
    assert "add pm-display to `need-not-load`" in ran.text


@pytest.mark.pins
class TestPublicReports:
    """Each in an interpreter of its own, as the people who reported them had it."""

    @pytest.fixture
    def doctor(self, tmp_path):
        def uv(*arguments):
            subprocess.run([process.uv(), "-q", *arguments], cwd=tmp_path, check=True)

        def examine(*steps):
            uv("venv", ".venv", "--python", sys.executable)
            for step in steps:
                uv("pip", *step.split(), "--python", tmp_path / ".venv")
            return Sandbox(tmp_path).cli("doctor", "--python", tmp_path / ".venv/bin/python")

        return examine

    def test_torchaudio_for_another_torch(self, doctor):
        ran = doctor("install torch==2.10.0 torchaudio==2.11.0")
        assert ran.code == 3
        assert "torchaudio 2.11.0 is built for torch 2.11 or later, not torch 2.10.0" in ran.text
        assert "pin torchaudio==2.10.*" in ran.text

    @pytest.mark.skipif(sys.version_info >= (3, 12), reason="it has no wheel for this Python")
    def test_a_runtime_that_imports_and_is_built_for_numpy_1(self, doctor):
        ran = doctor("install onnxruntime==1.15.0 numpy>=2")
        assert ran.code == 3
        assert "onnxruntime 1.15.0 is built for NumPy 1" in ran.text

    def test_messages_for_an_older_protobuf(self, doctor):
        ran = doctor(
            "install tensorboardX==2.5 onnxruntime==1.31.1 googleapis-common-protos==1.52.0"
        )
        assert ran.code == 3
        assert "tensorboardx 2.5 is built for an older protobuf than protobuf" in ran.text
        assert "googleapis-common-protos 1.52.0 is built for an older protobuf" in ran.text
        assert "ok: onnxruntime loads" in ran.text

    def test_torchaudio_that_links_and_then_refuses(self):
        said = "RuntimeError: Detected that PyTorch and TorchAudio were compiled with different "
        said += (
            "CUDA versions. PyTorch has CUDA version 13.2 whereas TorchAudio has CUDA version 13.0."
        )
        failure = Failure("torchaudio", said, {"torch": "2.16.0", "torchaudio": "2.11.0"})
        cause = "torchaudio 2.11.0 is built for CUDA 13.0, and torch 2.16.0 for CUDA 13.2"
        assert diagnosis.explain(failure).cause == cause

    def test_one_of_two_runtimes_was_uninstalled(self, doctor):
        both = ("install onnxruntime==1.31.1", "install onnxruntime-gpu==1.31.1")
        ran = doctor(*both, "uninstall onnxruntime")
        assert ran.code == 3
        assert "files of onnxruntime-gpu 1.31.1 are gone" in ran.text
