"""Check that ONNX models give the same numbers on a provider as on the CPU.

Exits 0 for OK, PROVIDER_GAP and GAP_CLOSED, 1 for FAIL and ERROR, 2 for BAD_FIXTURE,
and 3 for NOT_REPEATABLE, PROVIDER_UNBOUND and MISSING_PROVIDER.

example: pinmatrix parity model.onnx --group ort-gpu --provider CUDAExecutionProvider
"""

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from pinmatrix.cli import options


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("models", nargs="*", metavar="MODEL", help="a file or a configured name (default: all)")
    add("--group", help="default: the one group that has onnxruntime")
    add("--python", metavar="PATH", help="run in this interpreter, and install nothing")
    add("--provider", default="CUDAExecutionProvider", metavar="NAME", help="default: cuda")
    add("--dim", type=_size, action="append", default=[], metavar="NAME=SIZE", help="repeatable")
    add("--npz", type=Path, metavar="FILE", help="your own inputs, by name")
    add("--atol", type=_bound, metavar="BOUND", help="the absolute bound for float outputs")
    add("--rtol", type=_bound, metavar="BOUND", help="the relative bound for float outputs")
    add("--measure-tf32", action="store_true", help="also measure the provider's default mode")
    add("--allow-missing-provider", action="store_true", help="let MISSING_PROVIDER exit 0")
    options.add_running(parser)
    add("--markdown", type=options.output_file, metavar="FILE", help="also write Markdown here")


def execute(args: Namespace) -> int:
    with options.workspace(args) as workspace:
        result = workspace.parity(
            args.models,
            group=args.group,
            python=args.python,
            provider=args.provider,
            dims=dict(args.dim),
            npz=args.npz,
            atol=args.atol,
            rtol=args.rtol,
            measure_tf32=args.measure_tf32,
            allow_missing_provider=args.allow_missing_provider,
            timeout=args.timeout,
        )
    if args.markdown:
        options.publish(result, None, "markdown", args.markdown)
    return options.publish(result, args.json)


def _size(text: str) -> tuple[str, int]:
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
