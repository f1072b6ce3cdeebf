"""Check that ONNX models give the same numbers on a provider as on the CPU.

Exits 0 for OK, PROVIDER_GAP and GAP_CLOSED, 1 for FAIL and ERROR, 2 for BAD_FIXTURE,
and 3 for NOT_REPEATABLE, PROVIDER_UNBOUND and MISSING_PROVIDER.

example: pinmatrix parity model.onnx --group ort-gpu --provider CUDAExecutionProvider
"""

import math
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from functools import partial
from pathlib import Path

from rich.console import Console

from pinmatrix.base import config, files
from pinmatrix.base.config import Project
from pinmatrix.base.errors import PinmatrixError, nearest
from pinmatrix.cli import fleet, options
from pinmatrix.hosts import tasks
from pinmatrix.hosts.routing import Fleet
from pinmatrix.jobs.parity import cases, features, parity_settings
from pinmatrix.jobs.parity.runner import Gate
from pinmatrix.pins import lockfile
from pinmatrix.pins.records import Target
from pinmatrix.report import parity_page
from pinmatrix.report.progress import Progress


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("models", nargs="*", metavar="MODEL", help="a file or a configured name (default: all)")
    add("--group", help="default: the one group that has onnxruntime")
    add("--python", metavar="PATH", help="run in this interpreter, and install nothing")
    add(
        "--provider", type=_name, default=parity_settings.CUDA, metavar="NAME", help="default: cuda"
    )
    add(
        "--dim",
        type=_dimension,
        action="append",
        default=[],
        metavar="NAME=SIZE",
        help="repeatable",
    )
    add("--npz", type=Path, metavar="FILE", help="your own inputs, by name")
    add("--atol", type=_bound, metavar="BOUND", help="the absolute bound for float outputs")
    add("--rtol", type=_bound, metavar="BOUND", help="the relative bound for float outputs")
    add("--measure-tf32", action="store_true", help="also measure the provider's default mode")
    add("--allow-missing-provider", action="store_true", help="let MISSING_PROVIDER exit 0")
    options.add_timeout(parser)
    fleet.add_options(parser)
    options.add_json(parser)
    add("--markdown", type=options.output_file, metavar="FILE", help="also write Markdown here")


def execute(args: Namespace) -> int:
    project = config.load_or_default() if args.python else config.load()
    hosts = fleet.from_options(args, project)
    target = _target(args, project, hosts)
    gate = Gate(target, hosts, args.timeout, args.measure_tf32, args.allow_missing_provider)
    wanted = _cases(args, project, target)
    with Progress() as progress:
        report = gate.run(wanted, partial(progress, target.name))
    parity_page.show(report, Console())
    if args.json:
        files.write_json(args.json, report)
    if args.markdown:
        files.write(args.markdown, parity_page.as_markdown(report))
    return report.exit_code


def _target(args: Namespace, project: Project, hosts: Fleet) -> Target:
    if args.python and args.group:
        raise PinmatrixError("--python runs in place of a group", hint="leave --group out")
    if args.python:
        host = hosts.route(Target("python", {}), "cpu").hosts[0]
        targets = [tasks.interpreter(args.python, project.root, host)]
    else:
        names = project.group_names([args.group] if args.group else [])
        targets = [Target.locked(lockfile.load(project, name)) for name in names]
    fit = [target for target in targets if features.has_runtime(target)]
    if not fit:
        raise PinmatrixError(f"{args.python or args.group or 'every group'} lacks onnxruntime")
    if len(fit) > 1:
        hint = nearest("", (target.name for target in fit))
        raise PinmatrixError("several groups have onnxruntime: name one with --group", hint=hint)
    return fit[0]


def _cases(args: Namespace, project: Project, target: Target) -> list[cases.Case]:
    parity = parity_settings.read(project)
    configured = [n for n, m in parity.models.items() if features.applies(m, project, target)]
    if not (words := args.models or configured):
        hint = "name an .onnx file, or add [tool.pinmatrix.parity.models.NAME]"
        raise PinmatrixError(f"there is no model to check on {target.name}", hint=hint)
    npz = args.npz and str(args.npz.expanduser().absolute())
    override = partial(
        cases.overridden, dims=dict(args.dim), npz=npz, atol=args.atol, rtol=args.rtol
    )
    return [
        cases.of(project.root, parity, name, override(model), args.provider)
        for name, model in cases.chosen(project.root, parity, words)
    ]


def _name(text: str) -> str:
    if not re.fullmatch(r"\w+", text):
        raise ArgumentTypeError(
            f"`{text}` is not one provider's name, such as {parity_settings.CUDA}"
        )
    return text


def _dimension(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not name or not size.isdecimal():
        raise ArgumentTypeError(f"`{text}` is not NAME=SIZE, such as batch=4")
    return name, int(size)


def _bound(text: str) -> float:
    try:
        if 0 <= (number := float(text)) < math.inf:
            return number
    except ValueError:
        pass
    raise ArgumentTypeError(f"`{text}` is not a number from 0 up")
