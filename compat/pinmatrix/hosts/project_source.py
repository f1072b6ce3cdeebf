"""Tells a host how to build the project, or how to know a copy of it that is installed there."""

import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pinmatrix.base import config, files, git
from pinmatrix.base.config import dig
from pinmatrix.base.errors import PinmatrixError, shown
from pinmatrix.base.settings import place
from pinmatrix.pins import layout
from pinmatrix.pins.records import Target
from pinmatrix.pins.tree import Tree, short_digest
from pinmatrix_suite.protocol.project import History, Source, is_ours, is_test

# What pip and uv take a project with no [build-system] to ask for.
_DEFAULT_REQUIRES = ["setuptools>=40.8.0"]
_DEFAULT_BACKEND = "setuptools.build_meta:__legacy__"


@dataclass(frozen=True)
class Described:
    """`request` is for agent/installed.py, and None if the source is imported in place."""

    request: dict[str, Any] | None = None
    # Files behind a link, which travel only if they are named.
    linked: list[str] = field(default_factory=list)
    # Files that the agent asks for if it has to build, by their name.
    on_demand: dict[str, Path] = field(default_factory=dict)


def describe(target: Target, root: Path) -> Described:
    group = target.lock.group if target.lock else None
    if group and not (group.install or group.pins_project):
        return Described()
    tree = Tree.at(root)
    request: dict[str, Any] = {"checkout": asdict(layout.checkout(tree, root)), "source": None}
    if not (group.install if group else config.parse(tree.document, root).settings.install):
        return Described(request)

    requires, backend, backend_path = _build_system(tree)
    root = root.resolve()
    tracked, history, packs = list[str](), None, {}
    top = root
    with suppress(git.GitError):  # No repository, or no commit yet.
        tracked = git.names(root, "ls-files", "-z", "--recurse-submodules")
        history = _history(root) if tracked else None
    if history:
        top = root.parents[history.prefix.count("/") - 1] if history.prefix else root
        packs[history.pack] = _pack(root, history)
    own, linked = _files(root, top)
    source = Source(requires, backend, backend_path, sorted(own + linked), tracked)
    request["source"] = vars(source) | {"history": history and asdict(history)}
    return Described(request, linked, packs)


def _build_system(tree: Tree) -> tuple[list[str], str, list[str]]:
    """What the build requires, its back end, and the project's folders that hold the back end."""
    file = tree.folder / "pyproject.toml"
    has_table = "build-system" in tree.document
    if not (has_table or tree.name or (tree.folder / "setup.py").is_file()):
        message = f"`install` is set, but {shown(file)} has no [build-system] or [project] table"
        hint = "say how the project is built, or remove `install` to import it in place"
        raise PinmatrixError(f"{message}, and there is no setup.py", hint=hint)
    table = dig(tree.document, "build-system", dict)
    requires = table.get("requires") if has_table else _DEFAULT_REQUIRES
    if not isinstance(requires, list) or not all(isinstance(each, str) for each in requires):
        where = place(file, "build-system.requires")
        raise PinmatrixError(f"{where}: build-system.requires is not a list of requirements")
    backend = dig(table, "build-backend", str)
    if has_table and not backend:
        requires = requires + _DEFAULT_REQUIRES
    return requires, backend or _DEFAULT_BACKEND, list(map(str, dig(table, "backend-path", list)))


def _files(root: Path, top: Path) -> tuple[list[str], list[str]]:
    """The root's own files, and those that its links lead to elsewhere in the repository."""
    own, linked = [], []
    for path in git.unignored(root):
        name = path.relative_to(root).as_posix()
        target = Path(os.path.realpath(path)) if path.is_symlink() else path
        if target.is_relative_to(root):
            own.append(name)
        elif target.is_relative_to(top) and target.is_file():
            linked.append(name)
        elif target.is_relative_to(top) and target.is_dir() and target not in root.parents:
            linked += [f"{name}/{each.relative_to(target)}" for each in git.unignored(target)]
    return own, linked


def _history(root: Path) -> History:
    asked = ["--show-prefix", "--git-path", "shallow", "HEAD", "HEAD^{tree}"]
    answers = git.output(root, "rev-parse", *asked, "--symbolic-full-name", "HEAD")
    prefix, shallow_file, commit, tree, branch = os.fsdecode(answers).splitlines()
    listed = git.output(root, "for-each-ref", "--format=%(refname) %(objectname)", "refs/tags")
    tags = dict(line.split(" ") for line in os.fsdecode(listed).splitlines())
    shallow = files.read_text(root / shallow_file) if (root / shallow_file).is_file() else ""
    status = ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=no"]
    changed = [line[3:] for line in git.names(root, "--no-optional-locks", *status)]
    return History(
        prefix=prefix,
        head=commit if branch == "HEAD" else f"ref: {branch}",
        commit=commit,
        tree=tree,
        tags=tags,
        shallow=shallow,
        # If an edited test made the tree dirty, it would change the version, and so the build.
        is_dirty=not all(is_test(n.removeprefix(prefix)) or is_ours(n) for n in changed),
        pack=f"{short_digest((commit, tags, shallow))}.pack",
    )


def _pack(root: Path, history: History) -> Path:
    """The commits and tags with none of their files. Packed once for each commit."""
    folder = files.project_cache(root) / "history"
    pack = folder / history.pack
    if pack.exists():
        return pack
    starts = "".join(f"{each}\n" for each in (history.commit, *history.tags.values()))
    packing = ["pack-objects", "--quiet", "--revs", "--filter=tree:0", "--stdout"]
    files.write(pack, git.output(root, *packing, given=starts.encode()))
    with suppress(OSError):  # Another leg is clearing up too.
        # The one before may belong to a run that is still under way.
        for old in sorted(folder.glob("*.pack"), key=lambda each: each.stat().st_mtime)[:-2]:
            old.unlink()
    return pack
