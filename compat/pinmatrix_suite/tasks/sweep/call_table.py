"""Turns the tables into calls. A call is the text of an expression, so it is its own reproducer."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

_PLACE = re.compile(r"\{(\w+)\}")
_FUNCTION = re.compile(r"\b(?:torch|F)\.(?:\w+\.)*(\w+)\(|\.(\w+)\(")


@dataclass(frozen=True)
class Call:
    operator: str
    text: str
    is_gradient: bool
    # Each result comes from few operations, so no cancellation excuses a small absolute error.
    is_exact: bool


def table(
    *templates: str, wrt: str = "", elementwise: bool = False, **places: Sequence[str]
) -> list[Call]:
    """Each template with each choice for its `{places}`.

    A template goes under the first function that it names, unless it starts with `NAME: `.
    Each choice that is a float32 tensor in one of the places `wrt` also gives a gradient.
    """
    calls = []
    for operator, template in map(_named, templates):
        names = list(dict.fromkeys(_PLACE.findall(template)))
        for choice in product(*(places[name] for name in names)):
            chosen = dict(zip(names, choice, strict=True))
            calls.append(Call(operator, _filled(template, chosen), False, elementwise))
            for name in wrt.split():
                if _is_float32(chosen.get(name, "")):
                    text = _gradient(template, chosen, name, elementwise)
                    calls.append(Call(operator, text, True, False))
    return calls


def _gradient(template: str, chosen: dict[str, str], name: str, elementwise: bool) -> str:
    result = _filled(template, {**chosen, name: f"(x := {chosen[name]}.requires_grad_())"})
    # A plain sum of a softmax or a norm is constant, and would hide its gradient.
    total = "sum()" if elementwise else "flatten().cumsum(0).sum()"
    return f"torch.autograd.grad({result}.{total}, x)[0]"


def tensor(values: str, dtype: str = "float32") -> str:
    return f"torch.tensor({values}{'' if dtype == 'float32' else f', dtype=torch.{dtype}'})"


def tensors(values: Sequence[str], dtypes: Sequence[str] = ("float32",)) -> list[str]:
    return [tensor(each, dtype) for dtype in dtypes for each in values]


def _is_float32(text: str) -> bool:
    is_tensor = text.startswith(("torch.tensor(", "torch.arange("))
    return is_tensor and "dtype=" not in text and ".to(" not in text


def each(template: str, names: str) -> list[str]:
    """The template once for each name, which takes the place of its `@`."""
    return [template.replace("@", name) for name in names.split()]


def _named(entry: str) -> tuple[str, str]:
    if named := re.match(r"(\w+): (.*)", entry):
        return named[1], named[2]
    return "".join(_FUNCTION.findall(entry)[0]), entry


def _filled(template: str, chosen: Mapping[str, str]) -> str:
    text = _PLACE.sub(lambda place: chosen[place[1]], template)
    text = re.sub(r"(?<![\w.'])(nan|inf)\b", r"torch.\1", text)
    return re.sub(r"\bF\.", "torch.nn.functional.", text)
