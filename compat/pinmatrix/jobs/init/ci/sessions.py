"""One environment of the project's CI, filled in from the commands that run in it."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pinmatrix.base.config import normal
from pinmatrix.base.errors import PinmatrixError
from pinmatrix.pins.requirements import requirement

# Stands for a value that only running the CI would give. Any word with a `$` is such a value.
UNKNOWN = "$?"
# Stands for every extra, or every dependency group.
ALL = "*"

_INSTALLER_VALUES = re.compile(
    r"-[rcefipEGPC]|--(requirements?|constraints?|editable|find-links|(extra-|default-)?index(-url)?"
    r"|extras?|(only-|no-)?group|with(out|-requirements)?|only|python(-version)?|resolution|target"
    r"|torch-backend|index-strategy|upgrade-(strategy|package)|(only|no)-binary|config-settings?"
    r"|trusted-host|cache-dir|timeout|retries|progress-bar|prerelease|exclude-newer|no-extra"
    r"|(reinstall-|no-install-)?package|directory|project|overrides?|link-mode|env-file)"
)
_PYTEST_VALUES = re.compile(
    r"-[ckmnopW]|--(cov(-config|-report)?|ignore(-glob)?|deselect|rootdir|junit-?xml|basetemp)"
)
_INDEX_OPTIONS = ("-i", "-f", "--index", "--index-url", "--extra-index-url", "--find-links")
_TASK_RUNNERS = ("make", "just", "pixi", "hatch", "pdm", "poe", "task", "invoke", "mise")
_TEST_TASK = re.compile(r"(\w+:)?(unit-?|py)?tests?([-_:]\w+)?")


@dataclass
class PytestCall:
    """With no `paths`, pytest looks for tests itself, from `folder`."""

    folder: str
    env: dict[str, str]
    paths: list[str] = field(default_factory=list)
    # The options that leave tests out, each as one word.
    exclusions: list[str] = field(default_factory=list)
    has_unknown_paths: bool = False


@dataclass
class Session:
    """A tox environment, a nox session or a cell of a workflow's matrix. They share a `job`."""

    root: Path
    job: str
    python: str = ""
    # By package, since a later install replaces an earlier one.
    pins: dict[str, list[str]] = field(default_factory=dict)
    extras: list[str] = field(default_factory=list)
    dependency_groups: list[str] = field(default_factory=list)
    without_groups: list[str] = field(default_factory=list)
    requirements: list[str] = field(default_factory=list)
    indexes: list[str] = field(default_factory=list)
    lowest: bool = False
    # It installs a branch or a nightly build, which no version names.
    is_unreleased: bool = False
    starts_tox_or_nox: bool = False
    env: dict[str, str] = field(default_factory=dict)
    calls: list[PytestCall] = field(default_factory=list)

    def set_python(self, text: str) -> None:
        """From any way to name one: `3.12`, `3.12.x`, `python3.12`, `py312`."""
        if found := re.fullmatch(r"(?:py|python)?3\.?(\d\d?)(\.\w+)?", text):
            self.python = f"3.{found[1]}"

    def run(self, words: list[str], folder: str = ".", env: dict[str, str] | None = None) -> None:
        """Takes note of what a command installs or tests. Any other command is passed over."""
        env = self.env | (env or {})
        words = list(words)
        while words and re.match(r"\w+=", words[0]):
            name, _, value = words.pop(0).partition("=")
            env[name] = value
        self.lowest |= env.get("UV_RESOLUTION", "").startswith("lowest")
        names = [word.rpartition("/")[2] for word in words]
        if not words or names[0] in ("echo", "printf", "pipx", "conda", "mamba", "micromamba"):
            return
        if "install" in words and re.fullmatch(r"pip[\d.]*", names[words.index("install") - 1]):
            self.install(words[words.index("install") + 1 :], folder)
        elif names[:2] in (["uv", "sync"], ["uv", "run"]):
            self._uv(words[2:], folder, env)
        elif names[0] in ("poetry", "pdm") and names[1:2] in (["install"], ["sync"]):
            self._poetry(words[2:])
        elif "install" in words or "uninstall" in words or "add" in words:
            return
        elif "tox" in names or "nox" in names:
            self.starts_tox_or_nox = True
        elif program := next((name for name in names if name in ("pytest", "py.test")), None):
            self._pytest(words[names.index(program) + 1 :], folder, env)
        elif names[0] in _TASK_RUNNERS and any(map(_TEST_TASK.fullmatch, words[1:])):
            task = next(filter(_TEST_TASK.fullmatch, words[1:]))
            self._pytest(words[words.index(task) + 1 :], folder, env)

    def install(self, words: list[str], folder: str = ".") -> None:
        """The arguments of `pip install`."""
        pins: dict[str, list[str]] = {}
        for option, value in _arguments(words, _INSTALLER_VALUES):
            if option not in ("", "-e", "--editable"):
                self._installer_option(option, value, folder)
            elif project := re.fullmatch(r"(\.[./]*|\S*\.whl)(?:\[(.*)\])?", value):
                self.extras += _names(project[2] or "")
            elif "://" in value:  # An address moves, and may hold a login.
                self.is_unreleased = True
            elif pin := _pin(value):
                pins.setdefault(pin[0], []).append(pin[1])
        for name, texts in pins.items():
            # `pip install torch` leaves the torch that is there.
            if texts != [name] or name not in self.pins:
                self.pins[name] = texts

    def _installer_option(self, option: str, value: str, folder: str) -> None:
        if option in ("-r", "--requirement", "--requirements", "--with-requirements"):
            path = self._path(folder, value)
            if path and not path.endswith(".toml"):
                self.requirements.append(path)
        elif option in ("--extra", "--extras", "-E"):
            self.extras += _names(value)
        elif option == "--all-extras":
            self.extras.append(ALL)
        elif option in ("--group", "--only-group"):
            self.dependency_groups += _names(value.rpartition(":")[2])
        elif option == "--all-groups":
            self.dependency_groups.append(ALL)
        elif option == "--pre":
            self.is_unreleased = True
        elif option == "--resolution":
            self.lowest = value.startswith("lowest")
        elif option in _INDEX_OPTIONS and "://" in value:
            self.indexes.append(value)

    def _uv(self, words: list[str], folder: str, env: dict[str, str]) -> None:
        """`uv sync` and `uv run` install the group `dev` unless they are told not to."""
        arguments = list(_arguments(words, _INSTALLER_VALUES, until_command=True))
        options = {option for option, _ in arguments}
        if not options & {"--no-dev", "--no-default-groups", "--only-group", "--no-sync"}:
            self.dependency_groups.append("dev")
        for option, value in arguments:
            if option == "--with":
                self.install([value], folder)
            elif option in ("-p", "--python"):
                self.set_python(value)
            else:
                self._installer_option(option, value, folder)
        self.run([value for option, value in arguments if not option], folder, env)

    def _poetry(self, words: list[str]) -> None:
        """Poetry installs every group that is not optional. So does PDM, near enough."""
        arguments = list(_arguments(words, _INSTALLER_VALUES))
        if not any(option == "--only" for option, _ in arguments):
            self.dependency_groups += ["dev", "test", "tests", "testing"]
        for option, value in arguments:
            if option in ("--with", "--only", "-G"):
                self.dependency_groups += _names(value)
            elif option == "--without":
                self.without_groups += _names(value)
            else:
                self._installer_option(option, value, ".")

    def _pytest(self, words: list[str], folder: str, env: dict[str, str]) -> None:
        call = PytestCall(self._path(folder, ".") or ".", env)
        for option, value in _arguments(words, _PYTEST_VALUES):
            file, separator, node = value.partition("::")
            if option in ("--version", "--help", "--collect-only", "--co"):
                return
            if "$" in value:
                call.has_unknown_paths |= not option
            elif option == "-m" and value.startswith("not "):
                call.exclusions.append(f"-m={value}")
            elif option == "--ignore-glob":
                call.exclusions.append(f"{option}={value}")
            elif option in ("--ignore", "--deselect") and (path := self._path(folder, file)):
                call.exclusions.append(f"{option}={path}{separator}{node}")
            elif not option:
                call.paths += [path + separator + node for path in self._matches(folder, file)]
        self.calls.append(call)

    def _matches(self, folder: str, pattern: str) -> list[str]:
        names = [pattern]
        if "*" in pattern:
            with suppress(ValueError, NotImplementedError, OSError):
                names = sorted(map(str, (self.root / folder).glob(pattern)))
        return [path for name in names if (path := self._path(folder, name))]

    def _path(self, folder: str, name: str) -> str:
        """From the root. Empty for what is not in the project."""
        path = Path(os.path.normpath(self.root / folder / name))
        if os.path.exists(path) and path.resolve().is_relative_to(self.root.resolve()):  # noqa: PTH110
            return Path(os.path.relpath(path, self.root)).as_posix()
        return ""


def _arguments(
    words: list[str], takes_value: re.Pattern[str], *, until_command: bool = False
) -> Iterator[tuple[str, str]]:
    """Each option and its value. A word that is no option has the option ""."""
    rest = list(words)
    while rest:
        word = rest.pop(0)
        if not word.startswith("-"):
            yield "", word
            if until_command:
                yield from (("", each) for each in rest)
                return
        elif takes_value.fullmatch(word) and rest and not rest[0].startswith("-"):
            yield word, rest.pop(0)
        elif word.startswith("--"):
            option, _, value = word.partition("=")
            yield option, value
        else:
            yield word[:2], word[2:].lstrip("= ")


def _names(text: str) -> list[str]:
    return [normal(name) for name in re.split(r"[,\s]+", text) if name and "$" not in name]


def _pin(text: str) -> tuple[str, str] | None:
    """Its package and its text, with no local label: the index that has those is not kept."""
    try:
        pin = requirement(re.sub(r"(?<=\d)\+[\w.]+", "", text), "")
    except PinmatrixError:
        return None
    return None if pin.url else (pin.name, str(pin))
