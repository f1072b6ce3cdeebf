"""The jobs of GitHub Actions workflows: one session for each Linux cell of a job's matrix."""

import json
import posixpath
import re
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path
from typing import Any

from pinmatrix.base import files
from pinmatrix.base.config import dig, normal
from pinmatrix.base.errors import PinmatrixError, shown
from pinmatrix.jobs.init.ci import shell
from pinmatrix.jobs.init.ci.sessions import UNKNOWN, Session

_MOST_CELLS = 256  # GitHub's own limit.
_EXPRESSION = re.compile(r"\$\{\{\s*(.*?)\s*\}\}")
# Matrix keys that give a library's version, even where a script of the project's applies it.
_VERSION_KEY = re.compile(
    r"(?:py(?=torch))?(torch(?:vision|audio|codec)?|onnxruntime|jax|tensorflow|numpy|transformers)"
    r"(?:-?ver(?:sion)?)?"
)
# A job's variables mostly serve its other steps. These are read by Python and by libraries.
_FOR_LIBRARIES = re.compile(
    r"(HF|TRANSFORMERS|TOKENIZERS|(PY)?TORCH|OMP|MKL|OPENBLAS|JAX|XLA|TF|KERAS|NUMBA|DJANGO)_"
    r"(?!VERSION|URL|INDEX)|MPLBACKEND|PYTHON(PATH|WARNINGS|HASHSEED)|UV_RESOLUTION"
)

# What expressions can name: `matrix`, `inputs`, `env` and `runner`.
Contexts = dict[str, Any]


def paths(root: Path) -> list[Path]:
    folder = root / ".github/workflows"
    return sorted(filter(Path.is_file, [*folder.glob("*.yml"), *folder.glob("*.yaml")]))


def read(root: Path, file: Path) -> Iterator[Session]:
    """A workflow that only others start is read as a part of those."""
    workflow = _load(file)
    if list(dig(workflow, "on", dict)) != ["workflow_call"]:
        yield from _jobs(root, workflow, file.name, {}, depth=0)


def _load(file: Path) -> Any:
    import yaml

    try:
        # This loader leaves every value as text, so that Python 3.10 does not become 3.1.
        return yaml.load(files.read_text(file, files.MEGABYTE), yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{shown(file)}:{mark.line + 1}" if mark else shown(file)
        raise PinmatrixError(f"{where}: this is not valid YAML") from None
    except RecursionError:
        raise files.too_deep(shown(file)) from None


def _jobs(root: Path, workflow: Any, name: str, given: Contexts, depth: int) -> Iterator[Session]:
    declared = dig(workflow, "on.workflow_call.inputs", dict)
    inputs = {key: dig(each, "default", str) for key, each in declared.items()} | given
    for key, job in dig(workflow, "jobs", dict).items():
        label = name if depth else f"{name} ({key})"
        for cell in _cells(dig(job, "strategy.matrix", dict), {"inputs": inputs}):
            contexts = {"inputs": inputs, "matrix": cell, "runner": {"os": "Linux"}}
            runner = _filled(dig(job, "runs-on", str), contexts)
            if re.search("windows|macos", runner, re.IGNORECASE):
                continue
            if called := _local(root, dig(job, "uses", str)):
                if depth < 2 and called.is_file():
                    passed = _filled_table(dig(job, "with", dict), contexts)
                    yield from _jobs(root, _load(called), label, passed, depth + 1)
            else:
                yield _session(root, label, workflow, job, contexts)


def _cells(matrix: dict[str, Any], contexts: Contexts) -> list[dict[str, Any]]:
    axes = {}
    for key, values in matrix.items():
        if key not in ("include", "exclude"):
            axes[key] = values if isinstance(values, list) else _from_json(values, contexts)
    rows = islice(product(*axes.values()), _MOST_CELLS) if axes else ()
    cells = [dict(zip(axes, row, strict=True)) for row in rows]
    for excluded in dig(matrix, "exclude", list):
        if isinstance(excluded, dict):
            cells = [cell for cell in cells if not _agrees(cell, excluded, list(excluded))]
    added = []
    for included in dig(matrix, "include", list)[:_MOST_CELLS]:
        if isinstance(included, dict):
            shared = [key for key in included if key in axes]
            extended = [cell for cell in cells if _agrees(cell, included, shared)]
            for cell in extended:
                cell.update(included)
            if not extended:
                added.append(included)
    return cells + added or [{}]


def _agrees(cell: dict[str, Any], other: dict[str, Any], keys: list[str]) -> bool:
    return all(cell.get(key) == other[key] for key in keys)


def _from_json(expression: object, contexts: Contexts) -> list[Any]:
    """An axis that is written as `${{ fromJSON(inputs.versions) }}`."""
    found = (
        re.search(r"fromJSON\((.*)\)", expression, re.I) if isinstance(expression, str) else None
    )
    try:
        values = json.loads(_value(found[1], contexts), parse_float=str) if found else None
    except (ValueError, RecursionError):
        values = None
    return values if isinstance(values, list) else [UNKNOWN]


def _session(root: Path, label: str, workflow: Any, job: Any, contexts: Contexts) -> Session:
    env = _filled_table(dig(workflow, "env", dict) | dig(job, "env", dict), contexts)
    session = Session(root, label, env={k: v for k, v in env.items() if _FOR_LIBRARIES.match(k)})
    key = "defaults.run.working-directory"
    folder = dig(job, key, str) or dig(workflow, key, str)
    _steps(session, dig(job, "steps", list), contexts | {"env": env}, folder, in_action=False)
    for key, value in contexts["matrix"].items():
        version = value if isinstance(value, str) else ""
        if normal(key) in ("python", "python-version", "py"):
            session.set_python(version)
        named = _VERSION_KEY.fullmatch(normal(key))
        if named and re.fullmatch(r"\d+(\.\d+){1,2}", version):
            series = ".*" if version.count(".") == 1 else ""
            if session.pins.get(named[1], [named[1]]) == [named[1]]:
                session.install([f"{named[1]}=={version}{series}"])
    return session


def _steps(
    session: Session, steps: list[Any], contexts: Contexts, folder: str, *, in_action: bool
) -> None:
    for step in steps:
        condition = dig(step, "if", str).strip().removeprefix("${{").removesuffix("}}")
        if condition and _value(condition, contexts) in ("", "false"):
            continue
        given = _filled_table(dig(step, "with", dict), contexts)
        session.set_python(given.get("python-version", ""))
        action = _local(session.root, dig(step, "uses", str))
        if action and not in_action:
            for file in filter(Path.is_file, [action / "action.yml", action / "action.yaml"]):
                inner = dig(_load(file), "runs.steps", list)
                _steps(session, inner, contexts | {"inputs": given}, "", in_action=True)
        env = _filled_table(dig(step, "env", dict), contexts)
        here = _filled(dig(step, "working-directory", str) or folder, contexts) or "."
        script = _filled(dig(step, "run", str), contexts)
        for words in shell.commands(script, contexts["env"] | env):
            if words[0] == "cd":
                here = posixpath.join(here, *words[1:2])
            else:
                session.run(words, here, env)


def _local(root: Path, uses: str) -> Path | None:
    return root / uses if uses.startswith("./") and ".." not in uses else None


def _filled_table(table: dict[str, Any], contexts: Contexts) -> dict[str, str]:
    return {key: _filled(text, contexts) for key, text in table.items() if isinstance(text, str)}


def _filled(text: str, contexts: Contexts) -> str:
    return _EXPRESSION.sub(lambda found: _value(found[1], contexts), text)


def _value(expression: str, contexts: Contexts) -> str:
    """Of names, quoted text, `==`, `!=`, `&&` and `||`. Anything else is unknown."""
    expression = expression.strip()
    if "(" in expression or len(expression) > 500:
        return UNKNOWN
    for operator in ("||", "&&"):
        if operator in expression:
            values = [_value(each, contexts) for each in expression.split(operator)]
            for value in values[:-1]:
                if (value in ("", "false")) == (operator == "&&"):
                    return value
            return UNKNOWN if UNKNOWN in values and values[-1] != "false" else values[-1]
    if compared := re.fullmatch(r"([^'=!]+|'[^']*')\s*([=!])=(.+)", expression):
        left, right = _value(compared[1], contexts), _value(compared[3], contexts)
        if "$" in left + right:
            return UNKNOWN
        return str((left.lower() == right.lower()) == (compared[2] == "=")).lower()
    if literal := re.fullmatch(r"'([^']*)'|([\d.]+|true|false)", expression):
        return literal[1] or literal[2] or ""
    if re.fullmatch(r"(matrix|inputs|env)(\.[\w-]+)+|runner\.os", expression):
        is_set_later = expression.startswith("env.") and expression[4:] not in contexts.get(
            "env", {}
        )
        return UNKNOWN if is_set_later else dig(contexts, expression, str)
    return UNKNOWN
