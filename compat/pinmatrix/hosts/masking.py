"""Takes the values of secret variables out of what a host says, before anything keeps it."""

import os
import re
from collections.abc import Collection, Mapping
from typing import Any, get_args
from urllib.parse import quote, quote_plus, unquote

from pinmatrix_suite.protocol import events
from pinmatrix_suite.wording import with_placeholders

_SECRET_NAME = re.compile(r"TOKEN(?!IZ)|SECRET|PASS(WORD|WD|PHRASE)|CREDENTIAL|_KEY$", re.I)
_PASSWORD_IN_ADDRESS = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
# A word, a number or a version. To hide `1` or `nightly` everywhere would garble a report.
_ORDINARY = re.compile(r"[a-z_]{1,12}|[\d.]{1,9}(\+\w+)?")
_SHORTEST = 6
# pytest cuts values short and wraps them, so a piece of this length is hidden like the whole.
_PIECE = 8
# The fields of events that are for people, and the words in them that the judge reads.
_PROSE = (
    "text",
    "hint",
    "log",
    "excerpt",
    "title",
    "detail",
    "cause",
    "flaky",
    "value",
    "subtests",
)
_JUDGED = (*get_args(events.Verdict), events.SKIPPED, events.MISSING, *events.MACHINE_NEEDS)


class Mask:
    """Writes `${NAME}` for the variables in `names`, and for those whose name tells of a secret."""

    def __init__(self, variables: Mapping[str, str], names: Collection[str]) -> None:
        self._whole: dict[str, str] = {}
        self._pieces: dict[str, str] = {}
        # Here, even a short or ordinary value can be told from other text.
        self._in_context: dict[str, str] = {}
        for name, value in variables.items():
            label, is_secret = f"${{{name}}}", bool(_SECRET_NAME.search(name))
            for password in _PASSWORD_IN_ADDRESS.findall(value):
                self._add(password, "****", is_secret=True)
                self._in_context[f":{password}@"] = ":****@"
            if value and (is_secret or name in names):
                self._add(value, label, is_secret=is_secret)
                self._in_context[f"{name!r}: {value!r}"] = f"{name!r}: {label!r}"
                self._in_context[f"{name}={value}\n"] = f"{name}={label}\n"

    def _add(self, value: str, label: str, *, is_secret: bool) -> None:
        is_path = value.startswith("/") and os.path.exists(value)  # noqa: PTH110  # Never raises.
        if len(value) < _SHORTEST or is_path or (not is_secret and _ORDINARY.fullmatch(value)):
            return
        forms = [value, repr(value)[1:-1], unquote(value)]
        forms += [quote(value, safe="", errors="replace"), quote_plus(value, errors="replace")]
        for form in (*forms, *map(with_placeholders, forms)):  # The latter, as in a `cause`.
            if len(form) >= _SHORTEST:
                self._whole[form] = label
            for start in range(len(form) - _PIECE + 1):
                piece = form[start : start + _PIECE]
                # Any text may share `https://` or `packages` with an address.
                if is_secret or re.search(r"[A-Z\d]", piece):
                    self._pieces[piece] = label

    def text(self, text: str) -> str:
        text = _replaced(text, self._in_context | self._whole)
        parts, hidden_until = [], 0
        for start in range(len(text) if self._pieces else 0):
            if label := self._pieces.get(text[start : start + _PIECE]):
                if start >= hidden_until:
                    parts += [text[hidden_until:start], label]
                hidden_until = start + _PIECE
        return "".join(parts) + text[hidden_until:]

    def event(self, value: Any, field: str = "") -> Any:
        """An event, or the part of one that stands in `field`. Of an id, only parameters change."""
        if isinstance(value, list):
            return [self.event(each, field) for each in value]
        if isinstance(value, dict) and field in _PROSE:
            return {self.text(key): self.event(each, field) for key, each in value.items()}
        if isinstance(value, dict):
            return {key: self.event(each, key) for key, each in value.items()}
        if isinstance(value, str) and field in ("id", "cell"):
            test, bracket, parameters = value.partition("[")
            return test + bracket + _replaced(parameters, self._whole)
        if isinstance(value, str) and field in _PROSE and value not in _JUDGED:
            return self.text(value)
        return value


def _replaced(text: str, labels: dict[str, str]) -> str:
    for secret in sorted(labels, key=len, reverse=True):  # One may be a part of another.
        text = text.replace(secret, labels[secret])
    return text
