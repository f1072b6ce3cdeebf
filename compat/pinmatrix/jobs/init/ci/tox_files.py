"""The environments of tox.ini, setup.cfg, tox.toml and [tool.tox].

tox itself is not asked, because it would run the project's toxfile.py.
"""

import configparser
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pinmatrix.base import files
from pinmatrix.base.config import Project, dig, normal
from pinmatrix.base.errors import PinmatrixError, shown
from pinmatrix.jobs.init.ci import shell
from pinmatrix.jobs.init.ci.sessions import UNKNOWN, Session
from pinmatrix.pins.requirements import logical_lines
from pinmatrix.pins.tree import assignments

_MOST_NAMES = 500
_MOST_LINES = 2000
_CONDITION = re.compile(r"([\w{}.!,-]+(?:,\s*[\w{}.!,-]+)*)\s*:\s+(.*)")
_REFERENCE = re.compile(r"\{\[([^]]+)\]([\w-]+)\}")
_KEYS = (
    *("deps", "extras", "dependency_groups", "set_env", "base_python", "change_dir"),
    *("uv_resolution", "commands_pre", "commands"),
)

# An environment's settings, each as the lines that an INI file would have.
Settings = dict[str, list[str]]


def read(project: Project) -> Iterator[Session]:
    """From the first file that configures tox, in tox's own order."""
    root, table = project.root, dig(project.document, "tool.tox", dict)
    ini, cfg, toml = root / "tox.ini", root / "setup.cfg", root / "tox.toml"
    if ini.is_file():
        file, found = ini, _from_ini(files.read_text(ini), ini)
    elif cfg.is_file() and "[tox:tox]" in files.read_text(cfg):
        file, found = cfg, _from_ini(files.read_text(cfg), cfg)
    elif legacy := dig(table, "legacy_tox_ini", str):
        file, found = project.file, _from_ini(legacy, project.file)
    elif table:
        file, found = project.file, _from_toml(table)
    elif toml.is_file():
        file, found = toml, _from_toml(files.read_toml(toml))
    else:
        return
    for name, settings in found:
        yield _session(root, file.name, name, settings)


def _session(root: Path, job: str, name: str, settings: Settings) -> Session:
    def lines(key: str) -> list[str]:
        return [_substituted(line) for line in settings[key]]

    session = Session(root, job, env=dict(assignments(lines("set_env"))))
    for text in [*lines("base_python"), *name.split("-")]:
        session.set_python(text)
    words = []
    for line in lines("deps"):
        words += line.split() if line.startswith("-") else [line]
    session.install(words)
    session.extras += map(normal, re.findall(r"[\w.-]+", " ".join(lines("extras"))))
    groups = re.findall(r"[\w.-]+", " ".join(lines("dependency_groups")))
    session.dependency_groups += map(normal, groups)
    session.lowest |= "".join(lines("uv_resolution")).startswith("lowest")
    for line in [*lines("commands_pre"), *lines("commands")]:
        for words in shell.commands(line.lstrip("-! "), {}):
            session.run(words, "".join(lines("change_dir")) or ".")
    return session


def _substituted(line: str) -> str:
    line = re.sub(r"\{(toxinidir|tox_root)\}", ".", line).replace("{/}", "/")
    line = re.sub(r"\{(env_?python|base_?python)\}", "python", line)
    line = re.sub(r"\{(?:posargs|env:\w+):([^{}]*)\}", r"\1", line).replace("{posargs}", "")
    return re.sub(r"\{[^{}]*\}", UNKNOWN, line)


def _from_ini(text: str, file: Path) -> Iterator[tuple[str, Settings]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(text, shown(file))
    except configparser.Error as error:
        raise PinmatrixError(" ".join(str(error).split())) from None
    sections: dict[str, dict[str, str]] = {}
    for header in parser.sections():
        # `setenv` and `set_env` are one key.
        values = {key.replace("_", ""): value for key, value in parser[header].items()}
        for each in _expanded(header):
            sections.setdefault(each, {}).update(values)
    core = sections.get("tox") or sections.get("tox:tox", {})
    listed = ",".join(line for _, line in logical_lines(core.get("envlist", "")))
    own = [name.removeprefix("testenv:") for name in sections if name.startswith("testenv:")]
    for name in list(dict.fromkeys([*(_expanded(listed) or ["py"]), *own]))[:_MOST_NAMES]:
        values = sections.get("testenv", {}) | sections.get(f"testenv:{name}", {})
        yield name, {k: _lines(values.get(k.replace("_", ""), ""), name, sections) for k in _KEYS}


def _lines(value: str, name: str, sections: dict[str, dict[str, str]]) -> list[str]:
    """Those that apply to an environment, with references to other sections followed."""

    def referred(found: re.Match[str]) -> str:
        return sections.get(found[1], {}).get(found[2].replace("_", ""), "")

    kept = []
    waiting = [line for _, line in logical_lines(value)]
    for _ in range(_MOST_LINES):  # References may form a circle.
        if not waiting:
            break
        line = waiting.pop(0)
        if conditional := _CONDITION.fullmatch(line):
            if not _applies(conditional[1], name):
                continue
            line = conditional[2]
        if _REFERENCE.search(line):
            text = _REFERENCE.sub(referred, line, count=1)
            waiting[:0] = [each for _, each in logical_lines(text)]
        else:
            kept.append(line)
    return kept


def _applies(condition: str, name: str) -> bool:
    """In `py311-!old,lint`, a comma is "or", a hyphen "and", and `!` "not"."""
    factors = name.split("-")
    for alternative in _expanded(condition):
        wanted = alternative.split("-")
        if all((each.lstrip("!") in factors) != each.startswith("!") for each in wanted):
            return True
    return False


def _expanded(text: str) -> list[str]:
    """`py3{10-11}-{a,b}, lint` is five names."""
    waiting = re.findall(r"(?:[^,{}]|\{[^{}]*\})+", re.sub(r"\s", "", text))
    names: list[str] = []
    while waiting and len(names) < _MOST_NAMES:
        name = waiting.pop(0)
        if braces := re.search(r"\{([^{}]*)\}", name):
            before, after = name[: braces.start()], name[braces.end() :]
            waiting[:0] = [before + each + after for each in _choices(braces[1])]
        else:
            names.append(name)
    return names


def _choices(text: str) -> Iterator[str]:
    for choice in text.split(","):
        if span := re.fullmatch(r"(\d{1,3})-(\d{1,3})", choice):
            yield from map(str, range(int(span[1]), int(span[2]) + 1))
        else:
            yield choice


def _from_toml(table: dict[str, Any]) -> Iterator[tuple[str, Settings]]:
    own = dig(table, "env", dict)
    listed = [name for name in dig(table, "env_list", list) if isinstance(name, str)]
    for name in dict.fromkeys([*(listed or ["py"]), *own]):
        values = dig(table, "env_run_base", dict)
        if isinstance(own.get(name), dict):
            values = values | own[name]
        settings = {key: _words(values.get(key), table) for key in _KEYS}
        variables = dig(values, "set_env", dict).items()
        settings["set_env"] = [f"{key}={text}" for key, text in variables if isinstance(text, str)]
        for key in ("commands_pre", "commands"):
            settings[key] = [shlex.join(_words(each, table)) for each in dig(values, key, list)]
        yield name, settings


def _words(value: object, table: dict[str, Any]) -> list[str]:
    """A TOML value's strings. A replacement gives its default, or what it refers to."""
    if isinstance(value, str):
        return [value]
    if isinstance(value, list):
        return [word for each in value for word in _words(each, table)]
    if not isinstance(value, dict):
        return []
    if value.get("replace") != "ref":
        return _words(value.get("default"), table)
    path = dig(value, "of", list) or ["env", value.get("env"), value.get("key")]
    key = ".".join(map(str, path)).removeprefix("tool.tox.")
    return _words(dig(table, key, list), {})  # One step only, so that no circle is followed.
