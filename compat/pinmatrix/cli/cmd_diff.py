"""Say how two groups differ: features, call sites, API and numerics.

It writes the page that `upgrade` writes, and exits 1 if a feature, a test or a
call site that works in the first group does not in the second.

example: pinmatrix diff cu128 cu130 --output diff.md
"""

from argparse import ArgumentParser, Namespace

from pinmatrix.base import config
from pinmatrix.cli import cmd_upgrade
from pinmatrix.formats.comparisons import UpgradeResult
from pinmatrix.jobs.upgrade.candidate import Candidate
from pinmatrix.jobs.upgrade.evidence import Question
from pinmatrix.jobs.upgrade.sides import Pins
from pinmatrix.pins import lockfile


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("before", metavar="GROUP")
    parser.add_argument("after", metavar="GROUP")
    cmd_upgrade.add_page_options(parser)


def execute(args: Namespace) -> int:
    project, result = config.load(), UpgradeResult(comparisons=[])
    old, new = (lockfile.load(project, project.group_name(n)) for n in (args.before, args.after))
    question = Question(Pins(old.group.name, old), new.group.name, Candidate(new))
    cmd_upgrade.gather(args, project, [question], result)
    return cmd_upgrade.publish(args, result)
