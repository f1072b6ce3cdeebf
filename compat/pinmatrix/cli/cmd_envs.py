"""List the environments in the cache, or prune them.

The cache is shared by all your projects; PINMATRIX_CACHE_DIR moves it. An
environment that a run is using is never removed. With --on, the cache is that
host's, and --prune also removes the projects' files that were sent there.

example: pinmatrix envs --prune
"""

from argparse import ArgumentParser, Namespace

from pinmatrix.cli import options


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--prune", action="store_true", help="remove all but those of this project's locks")
    add("--all", action="store_true", help="with --prune: remove those too")
    options.add_hosts(parser)
    options.add_json(parser)


def execute(args: Namespace) -> int:
    with options.workspace(args) as workspace:
        result = workspace.envs(prune=args.prune, everything=args.all)
    return options.publish(result, args.json)
