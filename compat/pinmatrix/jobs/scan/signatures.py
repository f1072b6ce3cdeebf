"""Whether a function of a pinned package takes a call."""

from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from pinmatrix.formats.scans import Kind
from pinmatrix.formats.snapshots import VALUE, Signature, Snapshot, Symbol

# torch's C functions take NumPy's names too. No stub says so.
_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim", "x": "input", "a": "input", "x1": "input"}
_NUMPY_NAMES |= {"x2": "other"}


class Call(NamedTuple):
    positional: int
    keywords: tuple[str, ...]
    more_positional: bool
    more_keywords: bool


class Verdict(NamedTuple):
    """With a `kind`, `text` says why the call fails. With none, why it is unchecked, if it is."""

    kind: Kind | None = None
    text: str = ""
    keywords: tuple[str, ...] = ()
    # The description of the function may be wrong in this respect.
    weak: bool = False


@dataclass
class _Shape:
    positional: list[str] = field(default_factory=list)
    named: set[str] = field(default_factory=set)
    required: list[str] = field(default_factory=list)
    any_positional: bool = False
    any_keyword: bool = False


def target_of(snapshot: Snapshot, symbol: Symbol) -> Symbol:
    """The function whose signature decides a call of this symbol."""
    if symbol.kind == "instance":
        call = snapshot.member(symbol, "__call__") or VALUE
        forward = snapshot.member(symbol, "forward")
        # nn.Module passes everything on. Hooks and wrappers may change what it takes.
        return replace(forward, source="guess") if forward and _takes_anything(call) else call
    if symbol.kind != "class":
        return symbol
    target = snapshot.constructor(symbol)
    new = snapshot.member(symbol, "__new__")
    if new and new is not target and new.source == "code" and not _takes_anything(new):
        target = replace(target, signatures=target.signatures + new.signatures)
    meta = symbol.metaclass and snapshot.member(snapshot.symbol(symbol.metaclass), "__call__")
    return replace(
        target,
        deprecated=symbol.deprecated or target.deprecated,
        source="guess" if meta and meta.source == "code" else target.source,
    )


def _takes_anything(function: Symbol) -> bool:
    return any(_shape(signature).any_keyword for signature in function.signatures)


def judge(target: Symbol, call: Call) -> Verdict:
    if not target.signatures:
        return Verdict(text="its signature is unknown")
    shapes = [_shape(signature) for signature in target.signatures]
    if target.source != "code" and target.key.startswith("torch"):
        call = call._replace(keywords=tuple(_in_torch(name, shapes) for name in call.keywords))
    verdicts = [_bind(shape, call) for shape in shapes]
    if accepted := [verdict for verdict in verdicts if verdict.kind is None]:
        return min(accepted, key=lambda verdict: verdict.text)
    is_guess = target.source == "guess"
    unknown = [n for n in call.keywords if not any(n in s.named or s.any_keyword for s in shapes)]
    if unknown:
        return Verdict("keyword", no_keyword(unknown), tuple(unknown), is_guess)
    if len(set(verdicts)) == 1:
        return verdicts[0]._replace(weak=is_guess)
    # Stubs do not spell out every mix of keywords that a C function's parser allows.
    is_weak = is_guess or bool(call.keywords)
    return Verdict("arguments", "it has no overload for these arguments", weak=is_weak)


def no_keyword(names: list[str]) -> str:
    return "it takes no keyword " + " or ".join(f"`{name}`" for name in names)


def _in_torch(name: str, shapes: list[_Shape]) -> str:
    is_own = any(name in shape.named for shape in shapes)
    other = _NUMPY_NAMES.get(name, name)
    return other if not is_own and any(other in shape.named for shape in shapes) else name


def _bind(shape: _Shape, call: Call) -> Verdict:
    if call.positional > (most := len(shape.positional)) and not shape.any_positional:
        text = f"it takes at most {most} positional argument{'s' * (most != 1)}"
        return Verdict("arguments", f"{text}, not {call.positional}")
    filled = shape.positional[: call.positional]
    extra = [name for name in call.keywords if name not in shape.named]
    if extra and not shape.any_keyword:
        return Verdict("keyword", no_keyword(extra), tuple(extra))
    for name in call.keywords:
        if name in filled and name in shape.named:
            return Verdict("arguments", f"it gets `{name}` twice", (name,))
    for name in shape.required:
        may_come = (call.more_positional and name in shape.positional) or call.more_keywords
        if name not in filled and name not in call.keywords and not may_come:
            return Verdict("arguments", f"it needs the argument `{name}`")
    return Verdict(text=f"`{extra[0]}` goes into its **kwargs" if extra else "")


@cache
def _shape(signature: Signature) -> _Shape:
    shape, is_positional = _Shape(), True
    for parameter in signature:
        name, has_default, _ = parameter.partition("=")
        if name == "/":
            shape.named.clear()
        elif name.startswith("**"):
            shape.any_keyword = True
        elif name.startswith("*"):
            is_positional = False
            shape.any_positional |= name != "*"
        else:
            shape.named.add(name)
            shape.positional += [name] * is_positional
            shape.required += [name] * (not has_default)
    return shape
