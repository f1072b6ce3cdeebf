"""Runs `uv pip compile` for a group, and says why it failed."""

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pinmatrix.base import files, process
from pinmatrix.base.config import Project, normal
from pinmatrix.base.errors import PinmatrixError
from pinmatrix.pins import indexes
from pinmatrix.pins.records import Group
from pinmatrix.pins.requirements import path_in, portable
from pinmatrix_suite.judge.findings import Exit
from pinmatrix_suite.protocol import uv_io
from pinmatrix_suite.protocol.scratch import scratch_folder
from pinmatrix_suite.protocol.uv_io import access_hint, redacted, summary

# Spelt out, so that neither [tool.uv.pip] nor a variable changes what a lock is.
_ALWAYS = (
    *("--color=never", "--no-progress", "--no-python-downloads", "--universal"),
    *("--generate-hashes", "--no-header", "--no-annotate", "--strip-extras", "--no-strip-markers"),
    *("--no-emit-index-url", "--no-emit-find-links", "--no-emit-build-options"),
    *("--no-emit-index-annotation", "--deps"),
)
_SOURCE_FOLDER = re.compile(r"-e |[./]|file:|\S+ @ file:(?!\S*\.(whl|zip|gz)\s)")
_FILE_URL = re.compile(r"(?<= @ )file:\S+")


class NoSolutionError(PinmatrixError):
    """The pins conflict. Other pins, or another Python, may resolve."""

    # What uv said, with none of our words.
    said = ""


@dataclass(frozen=True)
class Compiler:
    project: Project
    group: Group
    python_floor: str
    purpose: str = "lock"

    def run(
        self,
        pins: Sequence[str],
        *options: str,
        constraints: Sequence[str] = (),
        preferred: Sequence[str] = (),
        output_name: str = "lock.txt",
    ) -> str:
        """The text that uv writes. `output_name` decides its format."""
        root = self.project.root
        manifest = indexes.manifest(self.group, (p for p in pins if p not in self.group.unnamed))
        # Given even when empty, in the place of UV_CONSTRAINT, UV_OVERRIDE and UV_EXCLUDE.
        lists = {"constraints": constraints, "overrides": (), "excludes": ()}
        with scratch_folder() as scratch:
            for name, lines in {"pins": pins, **lists}.items():
                uv_io.write(Path(scratch, f"{name}.txt"), "\n".join(lines), root)
            if preferred:  # uv prefers the versions that its output file holds.
                uv_io.write(Path(scratch, output_name), "\n".join(preferred), root)
            command = [process.uv(), "pip", "compile", *_ALWAYS, *indexes.options(self.group)]
            command += [f"--python={sys.executable}", f"--python-version={self.python_floor}"]
            command += [f"--{name}={scratch}/{name}.txt" for name in lists]
            command += [*options, f"--output-file={scratch}/{output_name}", f"{scratch}/pins.txt"]
            command += manifest.write(scratch, root)
            env = {"UV_RESOLUTION": "highest", **manifest.variables()}
            done = process.capture(process.dying_with_us(command), cwd=root, env=env)
            if done.returncode:
                raise self._failure(redacted(done.stderr, indexes.secrets(self.group)))
            return files.read_text(Path(scratch, output_name))

    def _failure(self, output: str) -> PinmatrixError:
        group, said = self.group, summary(output).replace("pinmatrix-sources", "the group")
        message = f"cannot {self.purpose} {group.name}: {said}"
        if unset := [name for name in indexes.variables(group) if name not in os.environ]:
            return PinmatrixError(message, hint=f"set {unset[0]}, which {group.source} uses")
        if hint := access_hint(output, indexes.manifest(group, ()).addresses()):
            return PinmatrixError(message, hint=hint, code=Exit.NO_EVIDENCE)
        if re.search("error decoding response|network timeout", said):
            hint = "a download broke off: check the network, and try again"
            return PinmatrixError(message, hint=hint, code=Exit.NO_EVIDENCE)
        if re.search("No space left|quota exceeded|File too large", said):
            return PinmatrixError(message, hint="free some disk space", code=Exit.NO_EVIDENCE)
        if "valid UTF-8" in said:
            return PinmatrixError(message, hint="save that file as UTF-8, which uv and pip need")
        hint = f"change the pins of {group.name} in {group.source}"
        if group.has_project:
            hint += ", or set `project-dependencies = false`"
        if "No solution found" in said:
            error = NoSolutionError(message, hint=hint)
            error.said = said
            return error
        return PinmatrixError(message, hint=hint if "Failed to build" in said else "")


def storable(requirements: str, root: Path) -> str:
    """uv's output with no credential, no source folder, and no path of this machine."""
    kept = []
    for entry in re.findall(r"(?:.*\\\n)*.+\n", requirements):
        if re.match(r"[./]\S*\.whl", entry):
            entry = f"{root.as_uri()}/{entry}"
        if wheel := re.match(r"file:\S*/(\w[\w.]*)-[^/\s]+\.whl", entry):
            entry = f"{normal(wheel[1])} @ {entry}"
        if not _SOURCE_FOLDER.match(entry):
            kept.append(_FILE_URL.sub(lambda url: portable(Path(path_in(url[0])), root), entry))
    return redacted("".join(kept))
