"""Follows a call through partials, the project's classes and wrappers, to a pinned function."""

import ast
from dataclasses import replace

from pinmatrix.jobs.scan import conditions, dicts, members, probes, uses, values
from pinmatrix.jobs.scan.frame import Frame, Names
from pinmatrix.jobs.scan.references import Ref
from pinmatrix.jobs.scan.values import Arguments, Choice, Const, Dict, Fact, Function, Value

_MOST_WRAPPERS = 8


def call(
    frame: Frame, callee: Value, arguments: Arguments, node: ast.expr, depth: int = 0
) -> Value:
    """`depth` counts the steps from the call as it is written."""
    if isinstance(callee, Choice):
        _report_none(frame, callee, node)
        return frame.for_each(callee, lambda each: call(frame, each, arguments, node, depth))
    keywords = arguments.keywords
    if keywords.rest and callee is not None and not depth and frame.flow.live:
        keywords.rest.forwards.append(values.Forward(callee, keywords.dropped, frame.flow))
    if isinstance(callee, Ref):
        return _call_pinned(frame, callee, arguments, node)
    if isinstance(callee, values.Foreign):
        return _call_foreign(frame, callee.name, arguments, node)
    if isinstance(callee, values.Partial) and depth < _MOST_WRAPPERS:
        callee.is_called = True
        return call(frame, callee.callee, _completed(callee.arguments, arguments), node, depth + 1)
    frame.unknown_steps += 1
    if isinstance(callee, Function) and depth < _MOST_WRAPPERS:
        return _call_function(frame, callee, arguments, node, depth)
    if isinstance(callee, values.Class) and depth < _MOST_WRAPPERS:
        call(frame, members.constructor(callee, frame.world.pins), arguments, node, depth + 1)
        return values.Instance(callee)
    return conditions.apply(None, arguments.positional, frame.world.pins)


def _completed(first: Arguments, rest: Arguments) -> Arguments:
    positional = first.positional + ([] if first.starred else rest.positional)
    keywords = dicts.merged(first.keywords, rest.keywords)
    return Arguments(positional, keywords, first.starred or rest.starred, rest.is_part)


def _call_pinned(frame: Frame, ref: Ref, arguments: Arguments, node: ast.expr) -> Value:
    pins = frame.world.pins
    if ref.weak and ref.is_a("instance"):
        frame.unknown_steps += 1
        return None  # Such as a parameter annotated `nn.Module`: the project's own code runs.
    frame.pinned_calls += 1
    uses.call(frame, ref, arguments, node)
    if ref.name in conditions.FUNCTIONS:
        return conditions.apply(conditions.FUNCTIONS[ref.name], arguments.positional, pins)
    return pins.result(ref)


def _call_foreign(frame: Frame, name: str, arguments: Arguments, node: ast.expr) -> Value:
    if name not in ("functools.partial", "asyncio.to_thread") or not arguments.positional:
        return probes.call(frame, name, arguments, node)
    callee, given = arguments.positional[0], replace(arguments, positional=arguments.positional[1:])
    if name == "asyncio.to_thread":
        call(frame, callee, given, node)
        return None
    # It is checked here too, for the case that no call of it comes into view.
    partial = values.Partial(callee, given)
    with frame.under(frame.flow._replace(attempts=(), unless_called=partial)):
        call(frame, callee, replace(given, is_part=True), node)
    return partial


def _call_function(
    frame: Frame, function: Function, arguments: Arguments, node: ast.expr, depth: int
) -> Value:
    """A call of one of the project's own functions."""
    function.finish()
    if function.is_private and frame.flow.live:
        function.callers.append(frame.flow)
    returned = function.returns
    arguments_matter = function.forwards or function.again or isinstance(returned, Function)
    if arguments_matter and not function.is_entered:
        function.is_entered = True
        keys = arguments.keywords.keys
        given = dict(zip(function.positional, arguments.positional, strict=False))
        given |= {name: key.value for name, key in keys.items() if name in function.named}
        _forward(frame, function, arguments.keywords, given, node, depth)
        if isinstance(returned, Function):
            returned = _enclosing(returned, given)
        elif function.again and any(isinstance(v, (Const, Ref, Fact)) for v in given.values()):
            returned = function.again(given)
        function.is_entered = False
    # A function's own parameters mean nothing to its caller.
    if isinstance(returned, Dict) and returned.rest:
        return replace(returned, rest=None)
    return None if isinstance(returned, values.Parameter) else returned


def _forward(
    frame: Frame, function: Function, keywords: Dict, given: Names, node: ast.expr, depth: int
) -> None:
    """Checks the keywords that the function passes on, as if they went there directly."""
    extra = {name: key for name, key in keywords.keys.items() if name not in function.named}
    forwards = list(function.forwards) if extra else []
    for forward in forwards:
        keys = {name: key for name, key in extra.items() if name not in forward.dropped}
        callee = _resolved(forward.callee, given)
        if keys and callee is not None:
            # Where there are several ways on, the caller's other arguments may choose one.
            has_rival = forward.flow.weak or any(_are_rivals(forward, each) for each in forwards)
            passed = Arguments([], Dict(keys, shared=keywords.shared), is_part=True)
            with frame.under(frame.flow.entering(forward.flow._replace(weak=has_rival))):
                call(frame, callee, passed, node, depth + 1)


def _resolved(callee: Value, given: Names) -> Value:
    return given.get(callee.name, callee) if isinstance(callee, values.Parameter) else callee


def _enclosing(wrapper: Function, given: Names) -> Function:
    """The wrapper that a decorator gives for these arguments."""
    wrapper.finish()
    forwards = [each._replace(callee=_resolved(each.callee, given)) for each in wrapper.forwards]
    return replace(wrapper, forwards=forwards, is_private=False)


def _are_rivals(one: values.Forward, other: values.Forward) -> bool:
    """They go to different callees, and a branch that no pin decides may choose between them."""
    is_branch = one.flow.depth or other.flow.depth
    return bool(is_branch and one.flow.reach & other.flow.reach) and one.callee != other.callee


def _report_none(frame: Frame, callee: Choice, node: ast.expr) -> None:
    """A name that a failed import or `getattr` left as None is called all the same."""
    only_none = -1
    for mask, option in callee.options:
        if option != values.NONE:
            only_none &= ~mask
    for _, ref in callee.options:
        if isinstance(ref, Ref) and (groups := ref.missing & only_none & frame.flow.reach):
            detail = "it is not there, and what stands in for it cannot be called"
            failure = uses.missing(ref, groups, "TypeError")._replace(detail=detail)
            frame.world.ledger.fail(uses.site_of(frame, node), frame.flow, failure)
