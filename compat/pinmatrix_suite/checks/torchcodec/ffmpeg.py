"""Lends torchcodec the FFmpeg inside PyAV's wheel, and tells which FFmpeg was really loaded."""

import ctypes
import importlib.util
import os
import re
from contextlib import suppress
from pathlib import Path

_MANGLED = re.compile(r"(lib(?:av[a-z]+|sw[a-z]+))-[0-9a-f]+\.so\.(\d+).*")


def bundled_folder() -> Path | None:
    spec = importlib.util.find_spec("av")
    if spec is None or spec.origin is None:
        return None
    folder = Path(spec.origin).parent.with_name("av.libs")
    return folder if folder.is_dir() else None


def loader_variables(scratch: Path) -> dict[str, str]:
    """What a new process needs in order to find PyAV's FFmpeg under the plain library names."""
    bundled = bundled_folder()
    if bundled is None:
        return {}
    links = scratch / "ffmpeg"
    links.mkdir(exist_ok=True)
    for file in bundled.iterdir():
        if match := _MANGLED.fullmatch(file.name):
            link = links / f"{match[1]}.so.{match[2]}"
            if not link.is_symlink():
                link.symlink_to(file)
    # Without av.libs itself the links' own dependencies fail, and the system's FFmpeg loads.
    folders = [str(links), str(bundled), os.environ.get("LD_LIBRARY_PATH", "")]
    return {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders))}


def loaded() -> dict[str, str] | None:
    """The FFmpeg mapped into this process. Ask before anything imports `av` itself."""
    try:
        maps = Path("/proc/self/maps").read_text(errors="replace")
    except OSError:
        return None
    paths = sorted(set(re.findall(r" (/.*/libavutil[^/\n]*)$", maps, re.MULTILINE)))
    if not paths:
        return None
    path = Path(min(paths, key=lambda each: "av.libs" in each))
    version = ctypes.CDLL(str(path)).av_version_info
    version.restype = ctypes.c_char_p
    source = "av" if path.parent.name == "av.libs" else "system"
    return {"version": version().decode(), "source": source, "library": path.name}


def present() -> list[int]:
    """The major releases that the loader can find. FFmpeg 4 has libavutil 56, and so on."""
    found = []
    for release in range(3, 20):
        with suppress(OSError):
            ctypes.CDLL(f"libavutil.so.{release + 52}")
            found.append(release)
    return found


def supported() -> list[int]:
    """The major releases for which torchcodec has a native library."""
    spec = importlib.util.find_spec("torchcodec")
    files = Path(spec.origin).parent.glob("libtorchcodec*.so") if spec and spec.origin else ()
    names = (re.fullmatch(r"libtorchcodec(?:_core|_decoder)?(\d+)\.so", f.name) for f in files)
    return sorted({int(found[1]) for found in names if found})
