"""Show each host's GPUs, driver and reachability, and the legs that it can take.

A Slurm partition's GPUs are seen by a short job, if one starts within 10 seconds.
Exits 3 if a host cannot be reached.

example: pinmatrix hosts --hosts hosts.toml
"""

from argparse import ArgumentParser, Namespace

from pinmatrix.cli import options


def configure(parser: ArgumentParser) -> None:
    options.add_hosts(parser)
    options.add_json(parser)


def execute(args: Namespace) -> int:
    with options.workspace(args) as workspace:
        result = workspace.hosts()
    return options.publish(result, args.json)
