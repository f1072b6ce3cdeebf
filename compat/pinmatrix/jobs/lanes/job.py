"""Lists a project's lanes, and writes the files that run them or checks that they are current."""

import json
import re
from importlib import metadata
from pathlib import Path
from typing import Annotated
from urllib.parse import urlparse
from urllib.request import url2pathname

from jinja2 import Environment, PackageLoader, StrictUndefined
from msgspec import Meta

from pinmatrix.base import files
from pinmatrix.base.config import Project
from pinmatrix.base.errors import PinmatrixError, command, shown
from pinmatrix.base.settings import Settings
from pinmatrix.formats.listings import Lane, LanesResult
from pinmatrix.jobs.context import Context
from pinmatrix.pins import lockfile
from pinmatrix_suite.protocol.events import Hardware
from pinmatrix_suite.protocol.uv_io import redacted

WORKFLOW = ".github/workflows/pinmatrix.yml"
SCRIPT = "ci/pinmatrix.sh"
REQUIREMENTS = "ci/pinmatrix-requirements.txt"
STAMP = "Written by `pinmatrix lanes`"
_GITHUBS_RUNNER = re.compile(r"ubuntu-(latest|[\d.]+)(-arm)?")

# Nothing that a workflow would evaluate.
Label = Annotated[str, Meta(pattern=r"^\w[\w .:/=+-]*$")]


class LaneSettings(Settings, frozen=True):
    cpu_runner: Annotated[tuple[Label, ...], Meta(min_length=1)] = ("ubuntu-latest",)
    gpu_runner: tuple[Label, ...] = ()
    cuda_groups: tuple[str, ...] = ()
    branches: tuple[Annotated[str, Meta(pattern=r"^[^\n$]+$")], ...] = ("main", "master")
    python: Annotated[str, Meta(pattern=r"^3\.(1[1-9]|[2-9]\d)$")] = "3.12"
    scan: bool = True
    upgrade: bool = True


def lanes(context: Context, check: bool, write: bool) -> LanesResult:
    project = context.project
    settings = project.section("lanes", LaneSettings)
    result = _listing(context, settings)
    wanted = _render(project, settings, result.lanes)
    if check:
        _check(project, wanted, result)
    elif write:
        _write(project, wanted, result)
    return result


def _check(project: Project, wanted: dict[Path, str], result: LanesResult) -> None:
    hint = f"run `{command('lanes')}`, and commit what it writes"
    for path in (*wanted, project.root / REQUIREMENTS):
        if not path.exists():
            raise PinmatrixError(f"{shown(path)} is missing", hint=hint)
    for path, content in wanted.items():
        # The first release's script, whose scan is not strict, still holds.
        if (found := files.read_text(path)) not in (content, content.replace(" --strict", "")):
            names = {lane.group for lane in result.lanes if path.suffix == ".yml"}
            left_out = sorted(name for name in names if f"group: {json.dumps(name)}" not in found)
            why = f"has no lane for {', '.join(left_out)}" if left_out else "is stale"
            raise PinmatrixError(f"{shown(path)} {why}", hint=hint)
        result.files[shown(path)] = "current"


def _write(project: Project, wanted: dict[Path, str], result: LanesResult) -> None:
    present = {path: files.read_text(path) for path in wanted if path.exists()}
    for path, content in present.items():
        if content.strip() and STAMP not in content:
            message = f"{shown(path)} was not written by pinmatrix, and would be replaced"
            raise PinmatrixError(message, hint="move that file")
    if not (path := project.root / REQUIREMENTS).exists():
        requirement, reachable = _own_requirement(project)
        wanted[path] = f"# The pinmatrix that CI installs. Yours to edit.\n{requirement}\n"
        if not reachable:
            warning = f"CI cannot reach {requirement}; put an address in {shown(path)}"
            result.warnings.append(warning)
    for path, content in wanted.items():
        result.files[shown(path)] = "unchanged"
        if present.get(path) != content:
            files.write(files.within(_repository(project), path), content)
            result.files[shown(path)] = "written"


def _listing(context: Context, settings: LaneSettings) -> LanesResult:
    project, planner = context.project, context.planner
    also_cuda = project.group_names(settings.cuda_groups) if settings.cuda_groups else []
    lanes = []
    for target in context.targets():
        # A group that nothing applies to still gets a lane, which fails and says so.
        kinds: set[Hardware] = {leg.job.hardware for leg in planner.legs([target])} or {"cpu"}
        if target.name in also_cuda:
            kinds.add("cuda")
        for hardware in sorted(kinds):
            runner = settings.gpu_runner if hardware == "cuda" else settings.cpu_runner
            name = f"{target.name}-{hardware}"
            python = target.lock.group.python if target.lock else None
            lock = lockfile.path(project, target.name).relative_to(project.root).as_posix()
            step = ["bash", SCRIPT, "lane", target.name, hardware]
            file, labels = f".pinmatrix/results/{name}.json", list(runner) or None
            lanes.append(Lane(name, target.name, hardware, labels, python, lock, step, file))
    return LanesResult(lanes=lanes, merge=["bash", SCRIPT, "merge"])


def _repository(project: Project) -> Path:
    """Where GitHub looks for workflows; the project may be in a folder below it."""
    folders = (project.root, *project.root.parents)
    return next((each for each in folders if (each / ".git").exists()), project.root)


def _render(project: Project, settings: LaneSettings, lanes: list[Lane]) -> dict[Path, str]:
    # Jinja's own braces are GitHub's too.
    templates = Environment(
        loader=PackageLoader("pinmatrix.jobs.lanes"),
        variable_start_string="<<",
        variable_end_string=">>",
        undefined=StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["yaml"] = json.dumps
    folder = project.root.relative_to(_repository(project)).as_posix()
    context = {
        "stamp": STAMP,
        "settings": settings,
        "lanes": {
            hardware: [lane for lane in lanes if lane.hardware == hardware and lane.runner]
            for hardware in ("cpu", "cuda")
        },
        "cuda_wanted": any(lane.hardware == "cuda" for lane in lanes),
        "cpu_is_githubs": bool(_GITHUBS_RUNNER.fullmatch(" ".join(settings.cpu_runner))),
        "folder": folder,
        "prefix": "" if folder == "." else f"{folder}/",
        "script": SCRIPT,
        "requirements": REQUIREMENTS,
    }
    suffix = "" if folder == "." else "-" + re.sub(r"\W+", "-", folder)
    workflow = _repository(project) / WORKFLOW.replace(".yml", f"{suffix}.yml")
    return {
        workflow: templates.get_template("workflow.yml.jinja").render(context),
        project.root / SCRIPT: templates.get_template("pinmatrix.sh.jinja").render(context),
    }


def _own_requirement(project: Project) -> tuple[str, bool]:
    """How to install the pinmatrix that is running, and whether another machine can do so."""
    distribution = metadata.distribution("pinmatrix")
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    if not origin:
        return f"pinmatrix=={distribution.version}", True
    url, is_local = redacted(origin["url"]), origin["url"].startswith("file:")
    if vcs := origin.get("vcs_info"):
        return f"pinmatrix @ {vcs['vcs']}+{url}@{vcs['commit_id']}", not is_local
    path = Path(url2pathname(urlparse(url).path))
    if is_local and path.is_relative_to(project.root):
        return f"./{path.relative_to(project.root).as_posix()}".removesuffix("/."), True
    return f"pinmatrix @ {url}", not is_local
