"""Tables of calls in torch's spelling, with their gradients."""

import re
from collections.abc import Sequence

from pinmatrix_suite.tasks.sweep.call_table import Call, choices, filled, named


def table(
    *templates: str, wrt: str = "", elementwise: bool = False, **places: Sequence[str]
) -> list[Call]:
    """Each template with each choice for its `{places}`.

    Each choice that is a float32 tensor in one of the places `wrt` also gives a gradient.
    """
    calls = []
    for operator, template in map(named, templates):
        for chosen in choices(template, places):
            calls.append(Call(operator, _spelt(template, chosen), is_exact=elementwise))
            for name in wrt.split():
                if _is_float32(chosen.get(name, "")):
                    text = _gradient(template, chosen, name, elementwise)
                    calls.append(Call(operator, text, is_gradient=True))
    return calls


def tensor(values: str, dtype: str = "float32") -> str:
    return f"torch.tensor({values}{'' if dtype == 'float32' else f', dtype=torch.{dtype}'})"


def tensors(values: Sequence[str], dtypes: Sequence[str] = ("float32",)) -> list[str]:
    return [tensor(each, dtype) for dtype in dtypes for each in values]


def _gradient(template: str, chosen: dict[str, str], name: str, elementwise: bool) -> str:
    result = _spelt(template, {**chosen, name: f"(x := {chosen[name]}.requires_grad_())"})
    # A plain sum of a softmax or a norm is constant, and would hide its gradient.
    total = "sum()" if elementwise else "flatten().cumsum(0).sum()"
    return f"torch.autograd.grad({result}.{total}, x)[0]"


def _is_float32(text: str) -> bool:
    is_tensor = text.startswith(("torch.tensor(", "torch.arange("))
    return is_tensor and "dtype=" not in text and ".to(" not in text


def _spelt(template: str, chosen: dict[str, str]) -> str:
    text = re.sub(r"(?<![\w.'])(nan|inf)\b", r"torch.\1", filled(template, chosen))
    return re.sub(r"\bF\.", "torch.nn.functional.", text)
