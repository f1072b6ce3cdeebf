"""Puts an exception into words: one line, a cause that holds on every machine, and a log."""

import re
import traceback

DETAIL_LIMIT = 400
_LOG_LIMIT = 20_000
_HEADING = re.compile(r"Not equal to tolerance|(Arrays|Tensor-likes|Scalars) are not")
_FIGURES = re.compile(r"Mismatched elements|(Max|Greatest) absolute diff|Expected \S+ but got")
_MACHINE_BOUND = (
    (re.compile(r"(?<![\w/])(/[^\s'\":,()]+){2,}"), "PATH"),
    (re.compile(r"\b0x[0-9a-fA-F]+\b"), "N"),
    (re.compile(r"(?<![\w.])-?\d+(\.\d*)*(e[+-]?\d+)?"), "N"),
)


def text_of(error: BaseException) -> str:
    try:
        return str(error).strip()
    except Exception:
        return ""


def one_line(error: BaseException) -> str:
    lines = [line.strip() for line in text_of(error).splitlines() if line.strip()]
    # NumPy and torch open a failed comparison with a heading, and give the figures below it.
    if figures := [line for line in lines[:20] if _FIGURES.match(line)]:
        own = [line for line in lines[: lines.index(figures[0])] if not _HEADING.match(line)]
        lines = ["; ".join(own[:1] + figures)]
    text = " ".join(lines[:2] if lines and lines[0].endswith(":") else lines[:1])
    return f"{type(error).__name__}: {text}".removesuffix(": ")[:DETAIL_LIMIT]


def cause_of(error: BaseException) -> str:
    """The error without what differs between machines and runs: paths, addresses and numbers."""
    if isinstance(error, AssertionError):
        return "wrong result"
    return with_placeholders(one_line(error))[:120].strip()


def with_placeholders(text: str) -> str:
    for pattern, placeholder in _MACHINE_BOUND:
        text = pattern.sub(placeholder, text)
    return text


def clipped(log: str) -> str:
    if len(log) <= _LOG_LIMIT:
        return log
    half = _LOG_LIMIT // 2
    return f"{log[:half]}\n[{len(log) - 2 * half} characters left out]\n{log[-half:]}"


def trace(error: BaseException) -> str:
    return clipped("".join(traceback.format_exception(error)))
