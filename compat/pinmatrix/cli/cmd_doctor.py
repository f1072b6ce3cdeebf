"""Say why torch, torchvision, torchcodec or ONNX Runtime does not load.

Loads each of them, and starts CUDA where there is a GPU. Exits 3 if one fails.
With no group and no --python, it examines the `python` on PATH.

example: pinmatrix doctor --python .venv/bin/python
"""

from argparse import ArgumentParser, Namespace

from pinmatrix.cli import options


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("group", nargs="?", metavar="GROUP", help="examine this group")
    parser.add_argument("--python", metavar="PATH", help="examine this interpreter")
    options.add_running(parser)


def execute(args: Namespace) -> int:
    with options.workspace(args) as workspace:
        result = workspace.doctor(args.group, python=args.python, timeout=args.timeout)
    return options.publish(result, args.json)
