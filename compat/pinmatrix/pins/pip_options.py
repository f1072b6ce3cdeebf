"""The options on a line of a requirements file, split as pip splits them."""

import getopt
import re
import shlex

from pinmatrix.base.errors import PinmatrixError
from pinmatrix_suite.protocol.uv_io import redacted

# A long name, and its value. A flag's is empty.
Option = tuple[str, str]

_WITH_VALUE = (
    *("requirement", "constraint", "index-url", "pypi-url", "extra-index-url", "find-links"),
    *("trusted-host", "only-binary", "no-binary", "use-feature", "hash"),
    *("config-settings", "all-releases", "only-final"),
)
_FLAGS = ("no-index", "pre", "prefer-binary", "require-hashes", "no-require-hashes")
_ALIASES = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-i": "--index-url",
    "-f": "--find-links",
    "-C": "--config-settings",
    "--pypi-url": "--index-url",
}
# What uv takes only as a setting, and that setting.
_ONLY_IN_TOOL_UV = {
    "--config-settings": "config-settings-package",
    "--all-releases": "prerelease-package",
    "--only-final": "prerelease-package",
}
_EDITABLE = re.compile(r"(-e|--editable)[\s=]*")


def split(line: str, where: str) -> tuple[str, list[Option]]:
    """The requirement, which may be empty, and the options after it."""
    if editable := _EDITABLE.match(line):
        line = line[editable.end() :]
    pin, *rest = re.split(r"(?:^| )(?=--?[A-Za-z])", line, maxsplit=1)
    if pin.startswith(("'", '"')):
        pin = pin.strip().strip(pin[0])
    return pin.strip(), _options(rest[0], where) if rest else []


def _options(text: str, where: str) -> list[Option]:
    words = shlex.shlex(re.sub(r" += +", " ", text), posix=True)
    # A backslash is part of a path that was written on Windows.
    words.whitespace_split, words.escape, words.commenters = True, "", ""
    try:
        long = [*(f"{name}=" for name in _WITH_VALUE), *_FLAGS]
        given, stray = getopt.gnu_getopt(list(words), "r:c:i:f:C:", long)
    except getopt.GetoptError as error:
        name = f"--{error.opt}" if len(error.opt) > 1 else f"-{error.opt}"
        why = f"a group cannot use the option {name}" if "recognized" in error.msg else error.msg
        raise PinmatrixError(f"{where}: {why}") from None
    except ValueError:
        raise PinmatrixError(f"{where}: a quotation mark is not closed") from None
    options = [(_ALIASES.get(name, name), value.removeprefix("=")) for name, value in given]
    for name, _ in options:
        if setting := _ONLY_IN_TOOL_UV.get(name):
            hint = f"set `{setting}` under [tool.uv] in its place"
            raise PinmatrixError(f"{where}: a group cannot use the option {name}", hint=hint)
    if not stray:
        return options
    name, value = options[0]
    if len(options) > 1 or name not in ("--requirement", "--constraint", "--find-links"):
        hint = "give each requirement a line of its own, and put a path with spaces in quotes"
        raise PinmatrixError(f"{where}: `{redacted(stray[0])}` belongs to no option", hint=hint)
    return [(name, " ".join([value, *stray]))]  # A path with spaces.
