"""Lists checks from their source, with nothing imported.

pytest's own collection has the last word. This list stands in where there is none: a leg that
did not run, a library that did not load, a file that crashed at import or was ignored.
"""

import ast
import os
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache
from itertools import chain, product
from pathlib import Path

from pinmatrix_suite.libraries import registry
from pinmatrix_suite.library import Library
from pinmatrix_suite.protocol.events import Check, Need, Origin, numbered
from pinmatrix_suite.protocol.job import Job
from pinmatrix_suite.protocol.markers import Mapped, Mark, MarkerError, feature_of, need_of
from pinmatrix_suite.protocol.node_ids import could_match, file_of, is_within

SUITE_ROOT = Path(__file__).resolve().parents[1]
CHECKS = SUITE_ROOT / "checks"
_LARGEST_SOURCE = 10_000_000
_COMPUTED = "__computed__"  # Stands for `*` where an id must be well-formed.
_TWINS = ("on_both_devices", "on_both_providers")  # See checks/marks.py.
# The filters for warnings belong to the whole process.
_PARSING = threading.Lock()


@dataclass(frozen=True)
class Catalogue:
    """A check whose id is computed appears with a `*` in its cell, for the unknown part."""

    checks: tuple[Check, ...]

    @property
    def named(self) -> list[Check]:
        return [check for check in self.checks if "*" not in check.cell]

    def may_hold(self, patterns: Iterable[str]) -> bool:
        return any(could_match(check.cell, patterns) for check in self.checks)

    def select(self, job: Job) -> "Catalogue":
        def could_be_wanted(check: Check) -> bool:
            if job.narrowing and not job.narrowing.may_keep(check):
                return False
            is_included = check.origin != "suite" or could_match(check.cell, job.suite)
            return is_included and could_match(check.cell, job.features)

        return Catalogue(tuple(filter(could_be_wanted, self.checks)))


def built_in(packages: Mapping[str, str], job: Job | None = None) -> list[Check]:
    """Reading them takes a moment, which a `job` that wants none does not pay for."""
    if job and (not job.suite or (job.narrowing and job.narrowing.suite_words == [])):
        return []
    libraries = registry.present(packages, job.pins.names if job else None)
    checks = (check for library in libraries for check in _of_folder(path_of(library)))
    return [check for check in checks if applies(check, packages)]


def applies(check: Check, packages: Mapping[str, str]) -> bool:
    """False for a built-in CUDA check of a library that was built without CUDA."""
    if check.need and check.origin == "suite":
        for library in registry.built_in():
            if check.path.startswith(f"{path_of(library)}/"):
                return registry.has_cuda_build(library, packages)
    return True


def path_of(library: Library) -> str:
    """Its folder, as the paths of its checks begin."""
    return library.folder.removeprefix(f"{SUITE_ROOT.name}.").replace(".", "/")


@dataclass(frozen=True)
class Discovery:
    """Where pytest looks for tests: two of its settings, with its defaults."""

    python_files: Sequence[str] = ("test_*.py", "*_test.py")
    norecursedirs: Sequence[str] = ("*.egg", ".*", "build", "dist", "node_modules", "venv")

    def files(self, path: Path) -> list[Path]:
        found = [path] if path.is_file() else []
        for folder, folders, names in os.walk(path):
            folders[:] = [name for name in folders if self._enters(Path(folder, name))]
            modules = (Path(folder, name) for name in names if name.endswith(".py"))
            found += [file for file in modules if _is_named(file, self.python_files)]
        return sorted(found)

    def _enters(self, folder: Path) -> bool:
        return not (_is_named(folder, self.norecursedirs) or any(folder.glob("pyvenv.cfg")))


def _is_named(path: Path, patterns: Sequence[str]) -> bool:
    return any(
        fnmatch(str(path), f"*/{each}") if "/" in each else fnmatch(path.name, each)
        for each in patterns
    )


def of_project(
    root: Path, tests: Iterable[str], mapped: Mapped, discovery: Discovery | None = None
) -> list[Check]:
    """`tests` are paths or node ids."""
    found = []
    for entry in tests:
        for file in (discovery or Discovery()).files(root / file_of(entry)):
            for check in _read(file, root, "project", mapped):
                if is_within(check.node_id, entry) or is_within(entry, check.node_id):
                    found.append(check)
    return found


@cache
def _of_folder(path: str) -> list[Check]:
    return of_folder(SUITE_ROOT, path, "suite")


def of_folder(root: Path, path: str, origin: Origin) -> list[Check]:
    """The checks of a library."""
    files = Discovery().files(root / path)
    return [check for file in files for check in _read(file, root, origin, {})]


def source_of(file: Path) -> bytes:
    if file.stat().st_size > _LARGEST_SOURCE:
        raise ValueError(f"{file} is larger than {_LARGEST_SOURCE} bytes")
    return file.read_bytes()


def parse(source: str | bytes) -> ast.Module:
    """Without the warnings that the source would raise."""
    with _PARSING, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(source)


def _read(file: Path, root: Path, origin: Origin, mapped: Mapped) -> Iterator[Check]:
    path = file.relative_to(root).as_posix()
    try:
        module = parse(source_of(file))
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        # The group's Python may be newer than this one. pytest will say what is wrong, if anything.
        yield Check(f"{origin}:{path}", f"{path}*", origin, path)
        return
    for node_id, function, variants in _tests(module.body, path, [], origin):
        title = (ast.get_docstring(function) or "").partition("\n")[0]
        meanings = dict.fromkeys(_meaning(marks, mapped) for marks in variants)
        for number, (feature, need) in enumerate(meanings, 1):
            check_id = f"{origin}:{numbered(node_id, number)}"
            yield Check(check_id, feature or node_id, origin, path, function.lineno, title, need)


def _tests(
    body: list[ast.stmt], prefix: str, inherited: list[ast.expr], origin: Origin
) -> Iterator[tuple[str, ast.FunctionDef | ast.AsyncFunctionDef, list[list[ast.expr]]]]:
    """Each test, with its marks: once for each `pytest.param` that adds marks of its own."""
    for node in body:
        if isinstance(node, ast.Assign) and _name(node.targets[0]) == "pytestmark":
            inherited = _unpacked(node.value) + inherited
    for node in body:
        own = getattr(node, "decorator_list", [])[::-1]
        if isinstance(node, ast.ClassDef):
            bases = [_name(base) for base in node.bases]
            if node.name.startswith("Test") or any(base.endswith("TestCase") for base in bases):
                yield from _tests(node.body, f"{prefix}::{node.name}", own + inherited, origin)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            if not node.name.startswith("test") or "fixture" in map(_name, own):
                continue
            cases = product(*(_marks_of_cases(mark, origin) for mark in own + inherited))
            yield f"{prefix}::{node.name}", node, [[*own, *chain(*c), *inherited] for c in cases]


def _marks_of_cases(mark: ast.expr, origin: Origin) -> list[list[ast.expr]]:
    """The different lists of marks that the cases of a `parametrize` have."""
    if origin == "suite" and isinstance(mark, ast.Call) and _name(mark) in _TWINS:
        on_cpu, on_cuda = (ast.Call(ast.Name("feature"), [each], []) for each in mark.args)
        limits = [each for each in mark.keywords if each.arg == "capability"]
        return [[on_cpu], [on_cuda, ast.Call(ast.Name("cuda"), [], limits)]]
    found: dict[str, list[ast.expr]] = {}
    if isinstance(mark, ast.Call) and _name(mark) == "parametrize":
        for case in _unpacked(mark.args[1] if len(mark.args) > 1 else mark):
            own = []
            for node in ast.walk(case):
                if isinstance(node, ast.keyword) and node.arg == "marks":
                    own += _unpacked(node.value)
            found[str([ast.dump(each) for each in own])] = own
    return list(found.values()) or [[]]


def _unpacked(node: ast.expr) -> list[ast.expr]:
    return list(node.elts) if isinstance(node, ast.List | ast.Tuple) else [node]


def _name(node: ast.expr) -> str:
    node = node.func if isinstance(node, ast.Call) else node
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _meaning(nodes: list[ast.expr], mapped: Mapped) -> tuple[str, Need | None]:
    """The feature id, with `*` for a computed part, and the need."""
    marks = [mark for mark in map(_mark, nodes) if mark]
    feature, need = "", None
    with suppress(MarkerError):  # pytest will say what is wrong, if the marker is ours.
        need = need_of(marks, mapped)
        feature = feature_of(marks)[0].replace(_COMPUTED, "*")
    return feature, need


def _mark(node: ast.expr) -> Mark | None:
    """A marker with its literal arguments. None for another library's, such as allure.feature."""
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    if isinstance(call.func, ast.Attribute) and _name(call.func.value) != "mark":
        return None
    args = [each.value for each in call.args if isinstance(each, ast.Constant)]
    if _name(call) == "feature" and call.args and not args:
        parts = call.args[0].values if isinstance(call.args[0], ast.JoinedStr) else call.args
        args = ["".join(str(p.value) if isinstance(p, ast.Constant) else _COMPUTED for p in parts)]
    kwargs = {str(k.arg): k.value.value for k in call.keywords if isinstance(k.value, ast.Constant)}
    return Mark(_name(call), args, kwargs)
