"""Describes one function or method."""

import inspect
from types import FunctionType, MethodType
from typing import Any

from pinmatrix_suite.tasks.snapshot import bodies, portable
from pinmatrix_suite.tasks.snapshot.stubs import Signature, Stubs, from_docstring, without_self

Entry = dict[str, Any]


def is_function(value: object) -> bool:
    if isinstance(value, (FunctionType, staticmethod, classmethod)):
        return True
    is_wrapper = inspect.getattr_static(value, "__wrapped__", None) is not None
    return callable(value) and (is_wrapper or inspect.isroutine(value))


def describe(value: Any, stubs: Stubs, name: str = "") -> tuple[Entry, object]:
    """The entry, and what it is declared to return. `name` is given for a class's member."""
    is_bound = isinstance(value, (classmethod, MethodType))
    is_bound |= type(value).__name__ == "classmethod_descriptor"
    is_method = bool(name) and hasattr(type(value), "__get__")
    is_method &= not is_bound and not isinstance(value, staticmethod)
    found = layers(getattr(value, "__func__", value))
    is_method |= name == "__new__"
    if isinstance(found[-1], FunctionType):
        entry, returns = _in_python(found, takes_self=is_method or is_bound)
    else:
        entry, returns = _in_c(value, found[-1], stubs, takes_self=is_method)
    # Only a wrapper warns. The mark is also on the function inside, which may have other names.
    said = (getattr(layer, "__deprecated__", None) for layer in found[:-1])
    if message := next((each for each in said if isinstance(each, str)), None):
        entry["deprecated"] = portable.scrubbed(message)
    entry["kind"] = "method" if is_method else "function"
    return entry, returns


def layers(function: Any) -> list[Any]:
    """The function, and then what each decorator wraps."""
    found = [function]
    while len(found) < 20 and callable(inner := getattr(found[-1], "__wrapped__", None)):
        found.append(inner)
    return found


def _in_python(found: list[Any], *, takes_self: bool) -> tuple[Entry, object]:
    *wrappers, inner = [layer for layer in found if isinstance(layer, FunctionType)]
    deciding, exact = inner, True
    for wrapper in wrappers:
        code = wrapper.__code__
        if not code.co_flags & (inspect.CO_VARKEYWORDS | inspect.CO_VARARGS):
            deciding = wrapper
            break
        has_own = code.co_argcount + code.co_kwonlyargcount > takes_self
        exact &= not has_own and bodies.passes_arguments_on(code)
    signature = _from_code(deciding)
    entry = {
        "signatures": [without_self(signature) if takes_self else signature],
        "source": "code" if exact else "guess",
        "raises": bodies.raises(inner, is_method=takes_self),
        "deprecated": bodies.deprecation(inner),
    }
    # A decorator may return anything: a context manager, for one.
    returns = inner.__annotations__.get("return") if len(found) == 1 else None
    if inner.__code__.co_flags & (inspect.CO_COROUTINE | inspect.CO_GENERATOR):
        returns = None
    return entry, inner.__globals__.get(returns) if isinstance(returns, str) else returns


def _from_code(function: FunctionType) -> Signature:
    """Several times faster than `inspect.signature`, and not misled by `__signature__`."""
    code = function.__code__
    count, named = code.co_argcount, code.co_argcount + code.co_kwonlyargcount
    positional = code.co_varnames[:count]
    defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False))
    defaults |= function.__kwdefaults__ or {}
    signature = [
        f"{name}={portable.default(defaults[name])}" if name in defaults else name
        for name in code.co_varnames[:named]
    ]
    rest = iter(code.co_varnames[named:])
    if code.co_flags & inspect.CO_VARARGS:
        signature.insert(count, f"*{next(rest)}")
    elif named > count:
        signature.insert(count, "*")
    if code.co_flags & inspect.CO_VARKEYWORDS:
        signature.append(f"**{next(rest)}")
    if code.co_posonlyargcount:
        signature.insert(code.co_posonlyargcount, "/")
    return signature


def _in_c(value: Any, inner: Any, stubs: Stubs, *, takes_self: bool) -> tuple[Entry, object]:
    name = str(getattr(inner, "__name__", ""))
    documented = from_docstring(name, getattr(inner, "__doc__", None))
    if takes_self:
        documented = [without_self(each) if each[:1] == ["self"] else each for each in documented]
    declared = stubs.declared(value) or stubs.declared(inner)
    returns = None
    if declared and all(each is declared.returns[0] for each in declared.returns):
        returns = declared.returns[0]
    # pybind11 writes its docstrings from the C++ signature, so they beat a hand-written stub.
    binder = type(getattr(inner, "__self__", None)).__name__
    if documented and (binder == "PyCapsule" or binder.startswith("pybind11")):
        return {"signatures": _distinct(documented), "source": "stub"}, returns
    # A docstring that says `**kwargs` is only being brief.
    documented = [each for each in documented if "**" not in "".join(each) and each != ["*args"]]
    if declared:
        signatures = _distinct(declared.signatures + documented)
        return {"signatures": signatures, "source": "stub"}, returns
    if own := _from_inspect(inner):
        return {"signatures": [without_self(own) if takes_self else own], "source": "stub"}, None
    owner = getattr(inner, "__objclass__", inner)
    if str(getattr(owner, "__module__", "")).partition(".")[0] == "torch":
        documented += stubs.of_operator(name, is_method=takes_self)
    return {"signatures": _distinct(documented), "source": "guess"}, None


def _from_inspect(function: Any) -> Signature:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    plain = [each.replace(annotation=each.empty) for each in parameters]
    plain = [each if each.default is each.empty else each.replace(default=0) for each in plain]
    defaults = {each.name: portable.default(each.default) for each in parameters}
    written = str(inspect.Signature(plain))[1:-1].split(", ")
    return [each[:-1] + defaults[each[:-2]] if "=" in each else each for each in written if each]


def _distinct(signatures: list[Signature]) -> list[Signature]:
    return [list(each) for each in dict.fromkeys(map(tuple, signatures))]
