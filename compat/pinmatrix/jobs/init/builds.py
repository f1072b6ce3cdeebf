"""Whether a project must be built before its tests can import it."""

import ast

from pinmatrix.base.config import dig
from pinmatrix.pins.tree import Tree, syntax

_COMPILING_BACK_ENDS = ("scikit_build_core", "mesonpy", "maturin", "py_build_cmake")
_EXTENSION_SETTINGS = ("setuptools.ext-modules", "setuptools-rust", "poetry.build")
_EXTENSION_ARGUMENTS = ("ext_modules", "rust_extensions", "cffi_modules", "cmake_install_dir")
_VERSION_FILES = (
    "setuptools_scm.version_file",
    "setuptools_scm.write_to",
    "hatch.build.hooks.vcs.version-file",
    "pdm.version.write_to",
    "versioningit.write.file",
)


def why_built(tree: Tree) -> str:
    """What only a build makes. Empty if the checkout can be imported as it is."""
    back_end = dig(tree.document, "build-system.build-backend", str)
    tools = dig(tree.document, "tool", dict)
    in_settings = any(dig(tools, key, kind) for key in _EXTENSION_SETTINGS for kind in (list, dict))
    in_setup_py = any(tree.setup.get(name) for name in _EXTENSION_ARGUMENTS)
    # They may reach `setup` by any detour.
    calls = [
        node for node in ast.walk(syntax(tree.folder / "setup.py")) if isinstance(node, ast.Call)
    ]
    in_setup_py |= any(
        ast.unparse(call.func).endswith(("Extension", "cythonize")) for call in calls
    )
    if back_end.startswith(_COMPILING_BACK_ENDS) or in_settings or in_setup_py:
        return "a compiled extension"
    written = [dig(tools, key, str) for key in _VERSION_FILES]
    written += [dig(tree.setup, f"use_scm_version.{k}", str) for k in ("version_file", "write_to")]
    return next(filter(None, written), "")
