"""The options that choose hosts, for every command that runs something in an environment."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from pinmatrix.base.config import Project
from pinmatrix.base.errors import PinmatrixError, nearest, shown
from pinmatrix.hosts import hosts_file
from pinmatrix.hosts.local import Host, LocalHost
from pinmatrix.hosts.remote import RemoteHost
from pinmatrix.hosts.routing import Fleet


def add_options(parser: ArgumentParser) -> None:
    default = str(hosts_file.default()).replace("%", "%%")
    add = parser.add_argument
    add("--hosts", type=Path, metavar="FILE", help=f"the hosts file (default: {default})")
    add("--on", metavar="HOST", help="use this host alone, for CPU work too; `local` is this one")


def from_options(args: Namespace, project: Project) -> Fleet:
    file = (args.hosts or hosts_file.default()).expanduser().absolute()
    settings = hosts_file.read(file) if args.hosts or file.exists() else {}
    others: list[Host] = [RemoteHost(name, each, file.parent) for name, each in settings.items()]
    if args.on is None:
        return Fleet(project.root, others)
    known = {host.name: host for host in [LocalHost(), *others]}
    alike = {name.lower(): host for name, host in known.items()}
    if on := known.get(args.on) or alike.get(args.on.lower()):
        return Fleet(project.root, others, on)
    if not file.exists():
        hint = f"describe your hosts in {file}, or name a file with --hosts"
        raise PinmatrixError(f"--on {args.on}: there is no hosts file", hint=hint)
    message = f"--on {args.on}: {shown(file)} has no such host"
    raise PinmatrixError(message, hint=nearest(args.on, known))
