"""Dicts that are built in steps."""

import ast
from dataclasses import replace

from pinmatrix.jobs.scan.frame import Frame, Names
from pinmatrix.jobs.scan.values import EMPTY, Arguments, Instance, Key, Table, Value, text_of

UNKNOWN = Table({}, open=True)


def merged(table: Table, more: Value) -> Table:
    """A new table, with a dict of its own."""
    if not isinstance(more, Table):
        return replace(table, keys=dict(table.keys), open=True)
    keys = dict(table.keys)
    for name, key in more.keys.items():
        old = keys.get(name, Key(0, None, sure=False))
        keys[name] = Key(old.groups | key.groups, key.value, old.sure or key.sure)
    source = more if more.rest else table
    is_open, is_shared = table.open or more.open, table.shared or more.shared
    return Table(keys, is_open, source.rest, source.dropped, is_shared)


def with_key(table: Table, key: Value, value: Value) -> Table:
    if (name := text_of(key)) is None:
        return replace(table, open=True)
    return replace(table, keys=table.keys | {name: Key(-1, value)})


def without_key(table: Table, key: Value) -> Table:
    if (name := text_of(key)) is None:
        return UNKNOWN
    keys = {each: kept for each, kept in table.keys.items() if each != name}
    return replace(table, keys=keys, dropped=table.dropped | {name})


def made_from(arguments: Arguments) -> Table:
    """`dict(...)`, and what `update(...)` adds."""
    table = UNKNOWN if arguments.starred else EMPTY
    for more in [*arguments.positional, arguments.keywords]:
        table = merged(table, more)
    return table


def after_method(table: Table, method: str, arguments: Arguments) -> tuple[Table, Value]:
    """The dict after the call, and the call's result."""
    key, default = [*arguments.positional, None, None][:2]
    match method:
        case "update":
            return merged(table, made_from(arguments)), None
        case "setdefault":
            return with_key(table, key, default), None
        case "pop":
            return without_key(table, key), None
        case "clear":
            return EMPTY, None
        case "popitem":
            return UNKNOWN, None
    return table, table if method in ("copy", "items") else None


def filtered(table: Table, node: ast.DictComp) -> Table:
    """`{k: v for k, v in table.items() if ...}` keeps its keys, unless it tests them."""
    first, key = node.generators[0], ast.unparse(node.key)
    tested = {getattr(each, "id", None) for test in first.ifs for each in ast.walk(test)}
    if not ast.unparse(first.target).startswith(f"({key},") or key in tested:
        return UNKNOWN
    return replace(table, keys={name: k._replace(sure=False) for name, k in table.keys.items()})


def rebind(frame: Frame, holder: ast.expr, table: Table) -> None:
    """Records an edit of the dict that `holder` names."""
    if isinstance(holder, ast.Name):
        home = next((each for each in frame.scopes if holder.id in each), frame.scopes[0])
        if home is not frame.scopes[0]:
            _edit(frame, home, holder.id, table)
        frame.bind(holder.id, table)
    elif isinstance(holder, ast.Attribute) and isinstance(holder.value, ast.Name):
        owner = frame.look_up(holder.value.id)
        if isinstance(owner, Instance):
            _edit(frame, owner.cls.fields, holder.attr, table)


def _edit(frame: Frame, home: Names, name: str, table: Table) -> None:
    """Other functions see a key that this one adds as possible, and one that it drops as gone."""
    old = home.get(name)
    if (
        isinstance(old, Table)
        and old.dropped == table.dropped
        and old.keys.keys() <= table.keys.keys()
    ):
        frame.add_option(home, name, table)
    else:
        home[name] = table


def share(frame: Frame, holder: ast.Name, *, may_shrink: bool) -> None:
    """If this names a dict, it may now be edited out of view."""
    if isinstance(table := frame.look_up(holder.id), Table):
        frame.bind(holder.id, replace(table, open=True, shared=table.shared or may_shrink))
