"""A copy of the project to build in, which notes the files that the build reads.

The checkout may be read-only, and other legs build from it at the same time.
"""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

from pinmatrix_suite.agent import CannotError
from pinmatrix_suite.agent.line import Line
from pinmatrix_suite.protocol.events import Problem
from pinmatrix_suite.protocol.project import History, Source


class SourceCopy:
    """Make it in an empty folder. Call `watch` just before the build, and `read` after it."""

    def __init__(self, source: Source, original: Path, folder: Path) -> None:
        self.source = source
        self.history = History(**source.history) if source.history else None
        self.top = folder.resolve() / "source"
        self.root = self.top / (self.history.prefix if self.history else "")
        self.root.mkdir(parents=True)
        # As they were copied: the user may edit them, and the build may too.
        self.states: dict[str, str] = {}
        self._times: dict[Path, tuple[int, int] | None] = {}
        for name in source.files:
            copy = self.root / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            if target := _link_target(original, name):
                copy.symlink_to(target)
            elif (original / name).is_file():
                shutil.copyfile(original / name, copy)
                copy.chmod(0o755 if _is_program(original / name) else 0o644)
            self.states[name] = state_of(self.root, name)

    def add_repository(self, line: Line) -> None:
        """Gives the copy the real commits and tags, for setuptools-scm and its like.

        No commit comes with its files. git is told to take the copy's in place of the last one's.
        """
        history = self.history
        if history is None or not shutil.which("git"):
            return
        git = self.top / ".git"
        kind = ["--object-format=sha256"] if len(history.commit) == 64 else []
        self._git("init", "--quiet", "--template=", *kind, str(self.top))
        with (git / "config").open("a") as config:
            # git must not read the files again, or each would count as read by the build.
            config.write("[core]\nignoreStat = true\nlooseCompression = 0\n")
        if history.shallow:
            (git / "shallow").write_text(history.shallow)
        pack = git / "objects" / "pack" / "pack-history.pack"
        line.emit({"event": "send", "files": [history.pack], "is_quiet": True})
        line.receive(pack)
        self._git("index-pack", str(pack))

        tracked = [name for name in self.source.tracked if self.states.get(name)]
        self._git("update-index", "--add", "-z", "--stdin", given="\0".join([*tracked, ""]))
        tree = self._git("write-tree")
        if history.is_dirty:
            # The commit gets one more file than the copy has, which git calls a change.
            entry = f"100644 blob {self._git('hash-object', '-w', '--stdin')}\t.pinmatrix-edited\0"
            tree = self._git(
                "mktree", "-z", given=self._git("ls-tree", "--full-tree", "-z", tree) + entry
            )
        refs = dict(history.tags)
        if tree != history.tree:
            refs[f"refs/replace/{history.tree}"] = tree
        if history.head != history.commit:
            refs[history.head.removeprefix("ref: ")] = history.commit
        listed = "".join(f"{value} {name}\n" for name, value in refs.items())
        (git / "packed-refs").write_bytes(os.fsencode(listed))
        (git / "HEAD").write_bytes(os.fsencode(f"{history.head}\n"))

    def watch(self) -> None:
        """Dates the last reading of each file back, so that the system records the next one."""
        for file in [self.top / ".git" / "HEAD", *map(self.root.joinpath, self.states)]:
            if file.is_file() and not file.is_symlink():
                os.utime(file, ns=(0, file.stat().st_mtime_ns))
                self._times[file] = _times(file)

    def read(self) -> set[str] | None:
        """The files that may have been read or changed. None if the file system does not tell."""
        # uv reads this one before any build.
        settings = self.root / "pyproject.toml"
        if settings not in self._times or not self._may_be_read(settings):
            return None
        return {name for name in self.states if self._may_be_read(self.root / name)}

    def asked_git(self) -> bool:
        return self._may_be_read(self.top / ".git" / "HEAD")

    def _may_be_read(self, file: Path) -> bool:
        """A link cannot be watched, and neither can a file that is not there."""
        return file not in self._times or _times(file) != self._times[file]

    def _git(self, *arguments: str, given: str = "") -> str:
        env = without_git_variables(dict(os.environ))
        env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", *arguments]
        done = subprocess.run(
            command, cwd=self.root, env=env, input=os.fsencode(given), capture_output=True
        )
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip()
            text = f"cannot give the build the project's commits: git {arguments[0]} says: {said}"
            raise CannotError(Problem("install", " ".join(text.split()), log=said))
        return os.fsdecode(done.stdout).removesuffix("\n")


def state_of(root: Path, name: str) -> str:
    """All of a file that a build can depend on, which its time is not. Empty if there is none."""
    if target := _link_target(root, name):
        return f"link {target}"
    if not (root / name).is_file():
        return ""
    digest = hashlib.sha256()
    with (root / name).open("rb") as stream:
        while chunk := stream.read(1 << 20):
            digest.update(chunk)
    return f"{'program' if _is_program(root / name) else 'file'} {digest.hexdigest()}"


def without_git_variables(env: dict[str, str]) -> dict[str, str]:
    """In a git hook, these would lead git from the copy to the user's own repository."""
    places = ("DIR", "WORK_TREE", "INDEX_FILE", "OBJECT_DIRECTORY", "COMMON_DIR", "PREFIX")
    dropped = {f"GIT_{place}" for place in (*places, "NO_REPLACE_OBJECTS")}
    return {name: value for name, value in env.items() if name not in dropped}


def _link_target(root: Path, name: str) -> str:
    """Empty unless it is a link that stays within the root. Any other is copied as a file."""
    if not (root / name).is_symlink():
        return ""
    target = Path(os.path.realpath(root / name))
    return os.path.relpath(target, (root / name).parent) if target.is_relative_to(root) else ""


def _is_program(file: Path) -> bool:
    return bool(file.stat().st_mode & 0o100)


def _times(file: Path) -> tuple[int, int] | None:
    try:
        stat = file.stat()
    except OSError:
        return None
    return stat.st_atime_ns, stat.st_ctime_ns
