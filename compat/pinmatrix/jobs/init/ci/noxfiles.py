"""The sessions of noxfile.py, read from its syntax tree. What it computes stays unknown."""

import ast
from collections.abc import Iterator
from itertools import islice, product
from typing import Any

from pinmatrix.base.config import Project
from pinmatrix.jobs.init.ci.sessions import UNKNOWN, Session
from pinmatrix.pins.tree import syntax

_MOST_CASES = 256
_MOST_STATEMENTS = 2000
_LONGEST = 1000

Names = dict[str, Any]


def read(project: Project) -> Iterator[Session]:
    """One for each session function and each case of its `parametrize`."""
    module = syntax(project.root / "noxfile.py")
    functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
    top = _Reader(Session(project.root, ""), functions, {})
    top.follow(module.body, top.constants)
    for function in functions.values():
        decorators = {_called(each) for each in function.decorator_list}
        if "session" not in decorators:
            continue
        for case in _cases(function, top):
            session = Session(project.root, f"noxfile.py ({function.name})")
            session.set_python(str(case.get("python", "")))
            names = top.constants | case | {"session.python": session.python or UNKNOWN}
            _Reader(session, functions, top.constants).follow(function.body, names)
            yield session


def _called(node: ast.expr) -> str:
    """The last name of a function: `install` for `session.install(...)`."""
    node = node.func if isinstance(node, ast.Call) else node
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _cases(function: ast.FunctionDef, top: "_Reader") -> Iterator[Names]:
    axes: list[list[Names]] = []
    for call in function.decorator_list:
        if not isinstance(call, ast.Call):
            continue
        arguments, keywords = top.arguments(call, top.constants)
        if _called(call) == "session" and "python" in keywords:
            axes.append([{"python": each} for each in _listed(keywords["python"])])
        elif _called(call) == "parametrize" and len(arguments) > 1:
            names = ",".join(map(str, _listed(arguments[0]))).replace(" ", "").split(",")
            rows = [_listed(row) for row in _listed(arguments[1])]
            axes.append([dict(zip(names, row, strict=False)) for row in rows])
    for parts in islice(product(*axes), _MOST_CASES):
        yield {name: value for part in parts for name, value in part.items()}


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | dict) else [value]


def _is_known(value: Any) -> bool:
    return not (isinstance(value, str) and UNKNOWN in value)


class _Reader:
    """Follows assignments, branches, loops and the file's own helpers, over literal values."""

    def __init__(self, session: Session, functions: dict[str, ast.FunctionDef], constants: Names):
        self.session, self.functions, self.constants = session, functions, constants
        self.folder = "."
        self.calling: list[str] = []
        self.statements = 0

    def follow(self, body: list[ast.stmt], names: Names) -> None:
        for node in body:
            self.statements += 1
            if "return" in names or self.statements > _MOST_STATEMENTS:
                return
            match node:
                case ast.Assign(targets=[target]) | ast.AnnAssign(target=target) if node.value:
                    self._assign(target, self.value(node.value, names), names)
                case ast.AugAssign(target=ast.Name(id=name) as target):
                    names[name] = self.value(ast.BinOp(target, node.op, node.value), names)
                case ast.Expr():
                    self.value(node.value, names)
                case ast.Return():
                    names["return"] = self.value(node.value, names) if node.value else None
                case ast.If():
                    # A condition that cannot be told is mostly about arguments or the platform.
                    test = self.value(node.test, names)
                    self.follow(node.body if test and _is_known(test) else node.orelse, names)
                case ast.For():
                    for each in _listed(self.value(node.iter, names)):
                        self._assign(node.target, each, names)
                        self.follow(node.body, names)
                case ast.With() | ast.Try():
                    self.follow(node.body, names)

    def _assign(self, target: ast.expr, value: Any, names: Names) -> None:
        match target:
            case ast.Name(id=name):
                names[name] = value
            case ast.Tuple(elts=targets):
                for each, item in zip(targets, _listed(value), strict=False):
                    self._assign(each, item, names)
            case ast.Subscript(value=ast.Attribute(attr="env")):
                self.session.env[str(self.value(target.slice, names))] = _text(value)

    def value(self, node: ast.expr, names: Names) -> Any:
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return names.get(node.id, UNKNOWN)
            case ast.Attribute(attr="posargs"):
                return []
            case ast.Attribute(attr="python"):
                return names.get("session.python", UNKNOWN)
            case ast.List() | ast.Tuple() | ast.Set():
                return self._items(node.elts, names)
            case ast.Dict():
                pairs = [(k, v) for k, v in zip(node.keys, node.values, strict=True) if k]
                return {_text(self.value(k, names)): self.value(v, names) for k, v in pairs}
            case ast.JoinedStr():
                return "".join(_text(self.value(each, names)) for each in node.values)[:_LONGEST]
            case ast.FormattedValue():
                return self.value(node.value, names)
            case ast.Subscript():
                table, key = self.value(node.value, names), self.value(node.slice, names)
                if isinstance(table, list) and key in range(-len(table), len(table)):
                    return table[int(key)]
                return table.get(_text(key), UNKNOWN) if isinstance(table, dict) else UNKNOWN
            case ast.IfExp():
                test = self.value(node.test, names)
                return self.value(node.body if test and _is_known(test) else node.orelse, names)
            case ast.Call():
                return self._call(node, names)
        return self._operation(node, names)

    def _operation(self, node: ast.expr, names: Names) -> Any:
        match node:
            case ast.BinOp(op=ast.Add()):
                left, right = self.value(node.left, names), self.value(node.right, names)
                if isinstance(left, list) or isinstance(right, list):
                    return (_listed(left) + _listed(right))[:_LONGEST]
                return (_text(left) + _text(right))[:_LONGEST]
            case ast.BoolOp():
                values = [self.value(each, names) for each in node.values]
                if isinstance(node.op, ast.Or):
                    return next(filter(None, values), values[-1])
                if all(values) and not all(map(_is_known, values)):
                    return UNKNOWN
                return next((each for each in values if not each), values[-1])
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(number))):
                return -number
            case ast.UnaryOp(op=ast.Not()):
                operand = self.value(node.operand, names)
                return not operand if _is_known(operand) else UNKNOWN
            case ast.Compare(ops=[operator], comparators=[other]):
                left, right = self.value(node.left, names), self.value(other, names)
                if _is_known(left) and _is_known(right):
                    if isinstance(operator, ast.Eq | ast.Is | ast.NotEq | ast.IsNot):
                        return (left == right) == isinstance(operator, ast.Eq | ast.Is)
                    if isinstance(operator, ast.In | ast.NotIn) and isinstance(right, list | dict):
                        return (left in list(right)) == isinstance(operator, ast.In)
        return UNKNOWN

    def _items(self, nodes: list[ast.expr], names: Names) -> list[Any]:
        items = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                items += _listed(self.value(node.value, names))
            else:
                items.append(self.value(node, names))
        return items[:_LONGEST]

    def arguments(self, call: ast.Call, names: Names) -> tuple[list[Any], Names]:
        keywords = {each.arg: self.value(each.value, names) for each in call.keywords if each.arg}
        return self._items(call.args, names), keywords

    def _call(self, call: ast.Call, names: Names) -> Any:
        name = _called(call)
        arguments, keywords = self.arguments(call, names)
        words = list(map(_text, arguments))
        if isinstance(call.func, ast.Name) and name in self.functions:
            return self._helper(self.functions[name], arguments, keywords, names)
        owner = self.value(call.func.value, names) if isinstance(call.func, ast.Attribute) else None
        if name == "install":
            self.session.install(words, self.folder)
        elif name in ("run", "run_install", "run_always"):
            env = keywords["env"] if isinstance(keywords.get("env"), dict) else {}
            self.session.run(words, self.folder, {key: _text(env[key]) for key in env})
        elif name in ("chdir", "cd") and words:
            self.folder = words[0]
        elif name == "skip":
            names["return"] = None
        elif name == "dependency_groups":
            return [f"--group={each}" for each in words[1:]]
        elif name == "param":
            return arguments
        elif name in ("list", "tuple", "sorted") and arguments:
            return _listed(arguments[0])
        elif name in ("append", "extend") and isinstance(owner, list) and arguments:
            # A new list, since a constant is shared by all sessions.
            added = arguments if name == "append" else _listed(arguments[0])
            assert isinstance(call.func, ast.Attribute)
            self._assign(call.func.value, (owner + added)[:_LONGEST], names)
        elif name == "items" and isinstance(owner, dict):
            return [list(pair) for pair in owner.items()]
        return UNKNOWN

    def _helper(
        self, function: ast.FunctionDef, arguments: list[Any], keywords: Names, outer: Names
    ) -> Any:
        if function.name in self.calling or len(self.calling) > 10:
            return UNKNOWN
        parameters = [each.arg for each in function.args.args]
        names = self.constants | {"session.python": outer.get("session.python", UNKNOWN)}
        for name, default in zip(parameters[::-1], function.args.defaults[::-1], strict=False):
            names[name] = self.value(default, self.constants)
        for each, stated in zip(function.args.kwonlyargs, function.args.kw_defaults, strict=True):
            names[each.arg] = self.value(stated, self.constants) if stated else UNKNOWN
        names |= dict(zip(parameters, arguments, strict=False)) | keywords
        if function.args.vararg:
            names[function.args.vararg.arg] = arguments[len(parameters) :]
        self.calling.append(function.name)
        self.follow(function.body, names)
        self.calling.pop()
        return names.get("return")


def _text(value: Any) -> str:
    return str(value) if isinstance(value, str | int | float) else UNKNOWN
