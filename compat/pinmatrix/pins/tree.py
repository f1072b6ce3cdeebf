"""What a source folder declares, read from its files. None of its code is run."""

import ast
import configparser
import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pinmatrix.base import files
from pinmatrix.base.config import dig, normal
from pinmatrix.base.errors import PinmatrixError, shown
from pinmatrix.base.settings import place
from pinmatrix.pins.requirements import Line, RequirementsFiles, logical_lines
from pinmatrix_suite.protocol import catalogue

BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_COMPUTED = object()


@dataclass(frozen=True)
class Tree:
    folder: Path
    document: dict[str, Any]

    @classmethod
    def at(cls, folder: Path) -> "Tree":
        file = folder / "pyproject.toml"
        return cls(folder, files.read_toml(file) if file.is_file() else {})

    @property
    def name(self) -> str:
        stated = dig(self.document, "project.name", str)
        return stated or dig(self.document, "tool.poetry.name", str) or dig(self.setup, "name", str)

    @property
    def requires_python(self) -> str:
        stated = dig(self.document, "project.requires-python", str)
        return stated or dig(self.setup, "python_requires", str)

    @cached_property
    def setup(self) -> dict[str, Any]:
        """The arguments of setuptools' `setup`, from setup.cfg and setup.py."""
        return _setup_cfg(self.folder / "setup.cfg") | _setup_py(self.folder / "setup.py")

    @cached_property
    def dependencies(self) -> list[Line] | None:
        """None if only the build back end can tell."""
        if self._is_static("dependencies"):
            return self._lines(self.document["project"].get("dependencies", []), "dependencies")
        if listed := dig(self.document, "tool.setuptools.dynamic.dependencies", dict):
            return self._from_files(listed)
        if "install_requires" in self.setup:
            return self._from_setup(self.setup["install_requires"])
        hidden = dig(self.document, "tool.poetry.dependencies", dict) or "**" in self.setup
        return None if hidden or "project" in self.document else []

    @cached_property
    def extras(self) -> dict[str, list[Line] | None] | None:
        """None, for the whole or for one extra, if only the build back end can tell."""
        key = "optional-dependencies"
        if self._is_static(key):
            table = dig(self.document, f"project.{key}", dict)
            return {normal(name): self._lines(table[name], f"{key}.{name}") for name in table}
        if table := dig(self.document, f"tool.setuptools.dynamic.{key}", dict):
            return {normal(name): self._from_files(listed) for name, listed in table.items()}
        if table := dig(self.setup, "extras_require", dict):
            return {normal(name): self._from_setup(pins) for name, pins in table.items()}
        if table := dig(self.document, "tool.poetry.extras", dict):
            return dict.fromkeys(map(normal, table))
        hidden = self.setup.keys() & {"extras_require", "**"} or "project" in self.document
        return None if hidden else {}

    def literal_extra(self, extra: str) -> list[Line] | None:
        """An extra that setup.py spells out, even if it computes the others."""
        for node in ast.walk(syntax(self.folder / "setup.py")):
            if isinstance(node, ast.keyword) and node.arg == "extras_require":
                table = node.value if isinstance(node.value, ast.Dict) else ast.Dict([], [])
                for key, pins in zip(table.keys, table.values, strict=True):
                    if key and normal(str(_literal(key))) == extra:
                        return self._from_setup(_literal(pins))
        return None

    def digest(self) -> str:
        """Changes with the files from which a build back end is likely to read dependencies."""
        tools = [dig(self.document, f"tool.{key}", dict) for key in ("poetry", "hatch.metadata")]
        paths = [self.folder / "setup.py", self.folder / "setup.cfg"]
        paths += [*self.folder.glob("requirements*.*"), *self.folder.glob("requirements/*")]
        texts = [files.read_text(path) for path in sorted(paths) if path.is_file()]
        return short_digest((dig(self.document, "project", dict), tools, texts))

    def _is_static(self, key: str) -> bool:
        dynamic = dig(self.document, "project.dynamic", list)
        return bool(dig(self.document, "project", dict)) and key not in dynamic

    def _lines(self, pins: object, key: str) -> list[Line]:
        where = place(self.folder / "pyproject.toml", f"project.{key}")
        if not isinstance(pins, list) or not all(isinstance(pin, str) for pin in pins):
            raise PinmatrixError(f"{where}: project.{key} is not a list of requirements")
        return [Line(pin, where) for pin in pins]

    def _from_files(self, listed: object) -> list[Line]:
        found = RequirementsFiles(self.folder)
        for name in dig(listed, "file", list) or [dig(listed, "file", str)]:
            found.read(self.folder / str(name).strip())
        return found.pins

    def _from_setup(self, pins: object) -> list[Line] | None:
        if isinstance(pins, str) and pins.startswith("file:"):
            return self._from_files({"file": pins.removeprefix("file:").split(",")})
        if not isinstance(pins, str | list | tuple):
            return None
        text = pins if isinstance(pins, str) else "\n".join(map(str, pins))
        file = "setup.py" if (self.folder / "setup.py").exists() else "setup.cfg"
        return [Line(pin, shown(self.folder / file)) for _, pin in logical_lines(text)]


def short_digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


def syntax(file: Path) -> ast.Module:
    """Empty for a file that is missing, or that this Python cannot read."""
    try:
        return catalogue.parse(files.read_bytes(file, 10 * files.MEGABYTE))
    except (PinmatrixError, SyntaxError, ValueError, RecursionError, MemoryError):
        # Python's parser raises the last two for code that is nested too deeply.
        return ast.Module([], [])


def constants(module: ast.Module) -> dict[str, Any]:
    """The names that a module sets to a literal."""
    found: dict[str, Any] = {}
    for node in module.body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            found |= {ast.unparse(target): _literal(node.value) for target in targets}
    return found


def _literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return _COMPUTED


def _setup_py(file: Path) -> dict[str, Any]:
    module = syntax(file)
    nodes = list(ast.walk(module))
    uses = Counter(node.id for node in nodes if isinstance(node, ast.Name))
    literals = constants(module).items()
    # A list that is used anywhere else may have been added to.
    named = {name: each for name, each in literals if isinstance(each, str) or uses[name] == 2}
    found = {}
    for node in nodes:
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "setup":
            for each in node.keywords:
                found[each.arg or "**"] = named.get(ast.unparse(each.value), _literal(each.value))
    return found


def _setup_cfg(file: Path) -> dict[str, Any]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(files.read_text(file) if file.is_file() else "", shown(file))
    except configparser.Error as error:
        raise PinmatrixError(" ".join(str(error).split())) from None
    found: dict[str, Any] = {}
    for section in parser.sections():
        if section in ("metadata", "options"):
            found |= dict(parser[section])
        elif section.startswith("options."):
            found[section.removeprefix("options.")] = dict(parser[section])
    if "package_dir" in found:
        found["package_dir"] = dict(assignments(found["package_dir"]))
    return found


def assignments(lines: object) -> Iterator[tuple[str, str]]:
    """The `name = value` lines in a text or a list."""
    for line in lines if isinstance(lines, list | tuple) else str(lines).splitlines():
        name, equals, value = str(line).partition("=")
        if equals:
            yield name.strip(), value.strip()
