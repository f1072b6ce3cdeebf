"""Lists a project's lanes, and renders the files that run them."""

import json
import re
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Annotated
from urllib.parse import urlparse
from urllib.request import url2pathname

from jinja2 import Environment, PackageLoader, StrictUndefined
from msgspec import Meta

from pinmatrix.base.config import Project
from pinmatrix.base.settings import Settings
from pinmatrix.formats.listings import Lane, LanesResult
from pinmatrix.legs.plan import Planner
from pinmatrix.pins import lockfile
from pinmatrix.pins.records import Target
from pinmatrix_suite.protocol.events import Hardware
from pinmatrix_suite.protocol.uv_output import redacted

WORKFLOW = ".github/workflows/pinmatrix.yml"
SCRIPT = "ci/pinmatrix.sh"
REQUIREMENTS = "ci/pinmatrix-requirements.txt"
STAMP = "Written by `pinmatrix lanes`"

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


def listing(planner: Planner, targets: Iterable[Target]) -> LanesResult:
    project = planner.project
    settings = project.section("lanes", LaneSettings)
    also_cuda = project.group_names(settings.cuda_groups) if settings.cuda_groups else []
    lanes = []
    for target in targets:
        # A group that nothing applies to still gets a lane, which fails and says so.
        kinds: set[Hardware] = {leg.job.hardware for leg in planner.legs([target])} or {"cpu"}
        if target.name in also_cuda:
            kinds.add("cuda")
        for hardware in sorted(kinds):
            runner = settings.gpu_runner if hardware == "cuda" else settings.cpu_runner
            name = f"{target.name}-{hardware}"
            lanes.append(
                Lane(
                    name=name,
                    group=target.name,
                    hardware=hardware,
                    runner=list(runner) or None,
                    python=target.lock.group.python if target.lock else None,
                    lock=lockfile.path(project, target.name).relative_to(project.root).as_posix(),
                    command=["bash", SCRIPT, "lane", target.name, hardware],
                    result=f".pinmatrix/results/{name}.json",
                )
            )
    return LanesResult(lanes=lanes, merge=["bash", SCRIPT, "merge"])


def repository(project: Project) -> Path:
    """Where GitHub looks for workflows; the project may be in a folder below it."""
    folders = (project.root, *project.root.parents)
    return next((each for each in folders if (each / ".git").exists()), project.root)


def render(project: Project, lanes: list[Lane]) -> dict[Path, str]:
    settings = project.section("lanes", LaneSettings)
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
    folder = project.root.relative_to(repository(project)).as_posix()
    context = {
        "stamp": STAMP,
        "settings": settings,
        "lanes": {
            hardware: [lane for lane in lanes if lane.hardware == hardware and lane.runner]
            for hardware in ("cpu", "cuda")
        },
        "cuda_wanted": any(lane.hardware == "cuda" for lane in lanes),
        "cpu_is_githubs": bool(
            re.fullmatch(r"ubuntu-(latest|[\d.]+)(-arm)?", " ".join(settings.cpu_runner))
        ),
        "folder": folder,
        "prefix": "" if folder == "." else f"{folder}/",
        "script": SCRIPT,
        "requirements": REQUIREMENTS,
    }
    suffix = "" if folder == "." else "-" + re.sub(r"\W+", "-", folder)
    workflow = repository(project) / WORKFLOW.replace(".yml", f"{suffix}.yml")
    return {
        workflow: templates.get_template("workflow.yml.jinja").render(context),
        project.root / SCRIPT: templates.get_template("pinmatrix.sh.jinja").render(context),
    }


def own_requirement(project: Project) -> tuple[str, bool]:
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
