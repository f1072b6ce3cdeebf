"""Find the release at which a feature, a value or a test changes.

It tries about log2(n) releases of one package in a group, and steps over those
that cannot be installed or loaded. A change that a later release undoes shows
only with --all. Exits 3 if fewer than two releases could be tried.

example: pinmatrix bisect torchcodec.decoder.output_dtype --group cu130 \\
             --package torchcodec --from 0.11.0 --to 0.17.0
"""

from argparse import ArgumentParser, Namespace

from pinmatrix.cli import options


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("feature", metavar="FEATURE", help="a feature's id, or a test's node id")
    add("--group", required=True)
    add("--package", required=True, metavar="NAME")
    add("--from", dest="first", required=True, metavar="VERSION")
    add("--to", dest="last", required=True, metavar="VERSION")
    add("--all", action="store_true", help="try each release, and give the ranges")
    add("--hardware", choices=["cpu", "cuda"], help="default: cpu, unless the feature needs CUDA")
    options.add_running(parser)


def execute(args: Namespace) -> int:
    with options.workspace(args) as workspace:
        result = workspace.bisect(
            args.feature,
            group=args.group,
            package=args.package,
            first=args.first,
            last=args.last,
            every=args.all,
            hardware=args.hardware,
            timeout=args.timeout,
        )
    return options.publish(result, args.json)
