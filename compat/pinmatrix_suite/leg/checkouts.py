"""Makes the project importable, as built or in place, and leaves the environment alone."""

import os
import re
import shlex
import sys
from pathlib import Path
from typing import Any

from pinmatrix_suite.protocol.job import Checkout
from pinmatrix_suite.protocol.project import Installed

_CALL = (
    "import pkgutil, sys; sys.path[:1] = filter(None, sys.path[:1]); sys.argv.pop(0); "
    "sys.exit(pkgutil.resolve_name({!r})())"
)


def make_importable(
    checkouts: list[dict[str, Any]],
    root: Path,
    folder: Path,
    env: dict[str, str],
    own_search: str = "",
) -> None:
    """Changes `env` so that a child process finds the project, its metadata and its scripts.

    `checkouts` has the fields of each Checkout, and `own_search` is the PYTHONPATH of the group's
    `env`. `folder` is a scratch folder that must outlast the child. The task must have been
    started with `needs_project` or `tests`, or else nothing was built for it.
    """
    if os.pathsep in str(root):  # PYTHONPATH has no way to escape it.
        (folder / "root").symlink_to(root)
        root = folder / "root"
    search = [env.get("PYTHONPATH", "")]
    search += [str(root / each) for each in own_search.split(os.pathsep) if each]
    in_place = [Checkout(**fields) for fields in checkouts]
    if installed := Installed.inherited():
        search.insert(0, str(Path(__file__).with_name("startup")))
        # Only a build has its scripts apart. What else is installed is on both paths already.
        if installed.scripts:
            search.append(installed.site)
            env["PATH"] = os.pathsep.join([installed.scripts, env.get("PATH", os.defpath)])
        search += stage([each for each in in_place if "." not in each.roots], root, folder, env)
    else:
        search += stage(in_place, root, folder, env)
        if (root / "src").is_dir():
            search.append(str(root / "src"))
    env["PYTHONPATH"] = os.pathsep.join(filter(None, search))


def stage(checkouts: list[Checkout], root: Path, folder: Path, env: dict[str, str]) -> list[str]:
    """Writes their metadata and scripts under `folder`, and returns the paths to import from."""
    site, scripts = folder / "site", folder / "bin"
    for each in (site, scripts):
        each.mkdir(exist_ok=True)
    env["PATH"] = os.pathsep.join([str(scripts), env.get("PATH", os.defpath)])
    for checkout in checkouts:
        if checkout.name:
            _write_metadata(checkout, site)
        for name, path in sorted(checkout.renamed.items()):
            link = site.joinpath(*name.split("."))
            # Below another link, it would be written into the checkout.
            if not any(each.is_symlink() for each in (link, *link.parents) if site in each.parents):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(root / path)
        for name, target in checkout.entry_points.get("console_scripts", {}).items():
            call = [sys.executable, "-c", _CALL.format(target.partition("[")[0].strip())]
            script = scripts / Path(name).name
            script.write_text(f'#!/bin/sh\nexec {shlex.join(call)} "$0" "$@"\n', "utf-8")
            script.chmod(0o755)
    return [str(site), *(str(root / path) for each in checkouts for path in each.roots)]


def _write_metadata(checkout: Checkout, site: Path) -> None:
    info = site / (re.sub(r"[\W_]+", "_", checkout.name).lower() + "-0.dist-info")
    info.mkdir(exist_ok=True)
    about = f"Metadata-Version: 2.1\nName: {checkout.name}\nVersion: {checkout.version}\n"
    (info / "METADATA").write_text(about, "utf-8")
    sections = (
        f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in points.items())
        for group, points in checkout.entry_points.items()
    )
    (info / "entry_points.txt").write_text("\n".join(sections), "utf-8")
