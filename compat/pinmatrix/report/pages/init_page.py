from collections.abc import Iterator

from pinmatrix.base.errors import command
from pinmatrix.formats.proposals import InitResult
from pinmatrix.report import text
from pinmatrix.report.document import Block, Item, Section, Verbatim
from pinmatrix_suite.judge.compare import listed

_NOX = "from pinmatrix.nox import add_sessions\n\nadd_sessions()"


def page(result: InitResult) -> Section:
    """The groups that were proposed, and why."""
    blocks = _already_there(result) if result.existing else _set_up(result)
    return Section("Proposed groups", list(blocks))


def _already_there(result: InitResult) -> Iterator[Block]:
    yield Item(f"{result.file} has the groups {', '.join(result.existing)}. Nothing was changed.")
    for group in result.groups:
        yield _snippet(f"One more could be {group.source}: {group.why}", group.table)


def _set_up(result: InitResult) -> Iterator[Block]:
    if groups := result.groups:
        width = max(len(group.name) for group in groups)
        yield Item("Groups", [Item(f"{g.name:{width}}  {g.source}: {g.why}") for g in groups])
    if reasons := text.grouped((each.why, each.source) for each in result.left_out).items():
        yield Item("Left out", [Item(f"{listed(sources, 4)}: {why}") for why, sources in reasons])
    if result.tests:
        yield Item(f"Each group also runs the project's tests: {', '.join(result.tests)}")
    yield from (Item(f"Tests marked `{name}` run on the CUDA legs.") for name in result.markers)
    yield from map(Item, result.notes)
    if result.written:
        yield _snippet(f"Added to {result.file}:", result.tables)
        if not result.has_nox_sessions:
            yield _snippet("To have nox sessions too, add to noxfile.py:", _NOX)
        yield Section("", [Item(f"Next: {command('lock')} && {command('run')}")])
    elif result.groups:
        yield _snippet(f"This would be added to {result.file}:", result.tables, margin="")


def _snippet(introduction: str, code: str, margin: str = "    ") -> Section:
    return Section("", [Item(introduction), Verbatim(code.rstrip(), margin)])
