"""Finds a provider by its name, among those built in and those that plug in."""

import importlib
import pkgutil
from difflib import get_close_matches
from pathlib import Path

import onnxruntime as ort

from pinmatrix_suite.tasks.parity import sessions
from pinmatrix_suite.tasks.parity.case import BadFixture, Stop, error_text

# What plug-in wheels call their package, which has get_library_path().
_PLUGIN_PREFIXES = ("onnxruntime_ep_", "onnxruntime_qnn")


def find(asked: str, library: str | None) -> str:
    """The runtime's own spelling of a name such as `cuda`."""
    if not library and (name := _among(asked, list(sessions.BUILT_IN))):
        return name
    if library and not Path(library).is_file():
        raise BadFixture(f"the provider's library, {library}, is not a file")
    notes = [_register(asked, str(Path(library).absolute()))] if library else _register_packages()
    known = list(dict.fromkeys([*sessions.BUILT_IN, *sessions.plugin_devices()]))
    if name := _among(asked, known):
        return name
    _refuse_typo(asked, [*known, *ort.get_all_providers()])
    text = f"onnxruntime {ort.__version__} has no {asked} here, only {', '.join(known)}"
    raise Stop("MISSING_PROVIDER", "; ".join([text, *filter(None, notes)]))


def _short(name: str) -> str:
    return name.lower().removesuffix("executionprovider")


def _among(asked: str, names: list[str]) -> str | None:
    return next((name for name in names if _short(name) == _short(asked)), None)


def _refuse_typo(asked: str, names: list[str]) -> None:
    """A misspelt provider is missing everywhere, and --allow-missing-provider would pass it."""
    if _among(asked, names):
        return
    for name in names:
        is_close = get_close_matches(_short(asked), [_short(name)], cutoff=0.75)
        if is_close or get_close_matches(asked.lower(), [name.lower()], cutoff=0.93):
            raise BadFixture(f"there is no provider `{asked}`; did you mean {name}?")


def _register_packages() -> list[str]:
    notes = []
    for name in sorted({module.name for module in pkgutil.iter_modules()}):
        if name.startswith(_PLUGIN_PREFIXES):
            try:
                notes.append(_register(name, importlib.import_module(name).get_library_path()))
            except Exception as error:
                notes.append(f"{name} did not load: {error_text(error)}")
    return notes


def _register(name: str, library: str) -> str:
    """Returns why the plug-in is of no use, if it is not."""
    if not hasattr(ort, "register_execution_provider_library"):
        return f"this release cannot load plug-ins such as {name}"
    before = set(sessions.plugin_devices())
    try:
        ort.register_execution_provider_library(name, library)
    except Exception as error:
        return f"{name} did not load: {error_text(error)}"
    return "" if set(sessions.plugin_devices()) - before else f"{name} found no device"
