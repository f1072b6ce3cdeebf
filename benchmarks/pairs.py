"""Holds `doctor` against the truth, for 14 companions of torch on each of three torches.

    python benchmarks/pairs.py [TORCH_VERSION ...]

Each companion is installed with no dependencies. The truth is whether a use of its native code
works, in a process that pinmatrix has no part in. Needs uv, and 5 GB for each torch.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from uv import find_uv_bin

import pinmatrix

TORCHES = ("2.10.0", "2.13.0", "2.16.0")
RELEASES = {
    "torchcodec": ("0.9.1", "0.10.0", "0.11.0", "0.11.1", "0.14.0", "1.0.0"),
    "torchvision": ("0.25.0", "0.28.0", "0.29.2"),
    "torchaudio": ("2.9.1", "2.10.0", "2.11.0"),
    "torchao": ("0.15.0",),
    "xformers": ("0.0.35",),
}
USES = {
    "torchcodec": "from torchcodec.decoders import AudioDecoder\n"
    "AudioDecoder('sound.wav').get_all_samples()",
    "torchvision": "import torchvision\ntorchvision.ops.nms(torch.ones(1, 4), torch.ones(1), 0.5)",
    "torchaudio": "from torchaudio.functional import forced_align\n"
    "forced_align(torch.zeros(1, 4, 3), torch.tensor([[1]], dtype=torch.int32))",
    # The kernels of these two are for GPUs, so all that can be asked is that they are there.
    "torchao": "import torchao\nassert '/torchao/_C' in open('/proc/self/maps').read()",
    "xformers": "import xformers.ops\nassert '/xformers/_C' in open('/proc/self/maps').read()",
}
PREPARE = """\
import wave
from pathlib import Path
from pinmatrix_suite.checks.torchcodec import ffmpeg

with wave.open("sound.wav", "wb") as sound:
    sound.setparams((1, 2, 8000, 0, "NONE", ""))
    sound.writeframes(bytes(1600))
print(ffmpeg.loader_variables(Path.cwd())["LD_LIBRARY_PATH"])
"""


def uv(folder: Path, *arguments: str) -> None:
    subprocess.run([find_uv_bin(), "-q", *arguments], cwd=folder, check=True)


def wrong_answers(torch: str, folder: Path) -> int:
    python = folder / ".venv/bin/python"
    uv(folder, "venv", "--python", sys.executable)
    uv(folder, "pip", "install", f"torch=={torch}", "numpy", "pillow", "av==18.1.1")
    env = os.environ | {"PYTHONPATH": str(Path(pinmatrix.__file__).parents[1])}
    search = subprocess.check_output([python, "-c", PREPARE], cwd=folder, env=env, text=True)
    env["LD_LIBRARY_PATH"] = search.strip()
    wrong = 0
    for name, versions in RELEASES.items():
        for version in versions:
            uv(folder, "pip", "install", "--no-deps", f"{name}=={version}")
            use = [str(python), "-c", f"import torch\n{USES[name]}"]
            works = not subprocess.run(use, cwd=folder, env=env, capture_output=True).returncode
            problems = pinmatrix.Workspace(folder).doctor(python=python).problems
            is_right = works != bool(problems)
            wrong += not is_right
            row = [torch, f"{name} {version}", "works" if works else "fails"]
            row += ["right" if is_right else "WRONG", "; ".join(each.text for each in problems)]
            print(" | ".join(row), flush=True)
        uv(folder, "pip", "uninstall", name)
    return wrong


def main() -> None:
    wrong = 0
    for torch in sys.argv[1:] or TORCHES:
        with tempfile.TemporaryDirectory(prefix="pinmatrix-pairs-") as name:
            wrong += wrong_answers(torch, Path(name))
    print(f"{wrong} wrong answers")
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
