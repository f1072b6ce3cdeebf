"""Says how a function's parameters changed, as far as a caller can tell."""

import re
from collections.abc import Iterator

from pinmatrix.formats.comparisons import ApiChange
from pinmatrix.formats.snapshots import Symbol
from pinmatrix.jobs.scan.signatures import Parameters, parameters_of

# Not a private parameter, and not pybind11's name for one that has none.
_KEYWORD = re.compile(r"(?!_|arg\d+$)\w+")


def changes(name: str, before: Symbol, after: Symbol) -> Iterator[ApiChange]:
    known = before.signatures and after.signatures and "guess" not in (before.source, after.source)
    if not known or before.signatures == after.signatures:
        return
    olds, news = parameters_of(before), parameters_of(after)
    had, has = _keywords(*olds), _keywords(*news)
    takes_any = any(each.more_keywords for each in news)
    breaks = [f"no longer takes {each}" for each in sorted(had - has) if not takes_any]
    defaults: list[str] = []
    # A bare `(*args, **kwargs)` only passes its arguments on, and says nothing of them.
    if len(olds) == len(news) == 1 and (had or not olds[0].more_keywords):
        breaks += _breaks(olds[0], news[0])
        defaults += _defaults(olds[0], news[0])
    if breaks:
        yield ApiChange(name, "signature", "; ".join(breaks))
    elif has - had:
        yield ApiChange(name, "extended", f"takes {', '.join(sorted(has - had))}")
    if defaults:
        yield ApiChange(name, "default", "; ".join(defaults))


def _keywords(*overloads: Parameters) -> set[str]:
    return {name for each in overloads for name in each.named if _KEYWORD.fullmatch(name)}


def _breaks(old: Parameters, new: Parameters) -> Iterator[str]:
    had, has = _keywords(old), _keywords(new)
    for place, name in enumerate(old.positional):
        if name in new.positional and new.positional.index(name) != place:
            yield f"{name} moved from position {place + 1} to {new.positional.index(name) + 1}"
            break
        is_taken = name in has or new.more_keywords
        if is_taken and place >= len(new.positional) and not new.more_positional:
            yield f"no longer takes {name} by position"
    names_more = len(new.positional) > len(old.positional)
    if old.more_positional and not new.more_positional and not names_more:
        yield "no longer takes extra positional arguments"
    if old.more_keywords and not new.more_keywords:
        yield "no longer takes any keyword"
    if not (old.more_positional or old.more_keywords):
        needed = [name for name in old.positional if name not in old.defaults]
        for name in sorted({*new.positional[len(needed) :], *has.difference(new.positional)}):
            if name not in new.defaults and (name in old.defaults or name not in had):
                yield f"now needs {name}"


def _defaults(old: Parameters, new: Parameters) -> Iterator[str]:
    for name, was in old.defaults.items():
        # A stub writes `...` for a default that it does not give.
        if (now := new.defaults.get(name, was)) != was and "..." not in (was, now):
            yield f"{name} was {was}, now {now}"
