"""Splits a shell script into its commands, as far as that needs no shell."""

import re
import shlex
from collections.abc import Iterator

_VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w+)")


def commands(script: str, variables: dict[str, str]) -> Iterator[list[str]]:
    """The words of each. Of an `if` that compares two known words, only the branch that runs."""
    variables = dict(variables)
    # For each open `if`: whether this branch runs, and whether an earlier one surely did.
    branches: list[tuple[bool, bool]] = []
    for line in script.replace("\\\n", " ").splitlines():
        line = _VARIABLE.sub(lambda found: variables.get(found[1] or found[2], found[0]), line)
        for words in _split(line):
            while words and words[0] in ("then", "do", "else", "export", "time", "sudo"):
                if words.pop(0) == "else" and branches:
                    branches[-1] = (not branches[-1][1], True)
            if not words:
                continue
            if words[0] in ("if", "elif"):
                done = bool(words[0] == "elif" and branches and branches.pop()[1])
                holds = _holds(words[1:])
                branches.append((not done and holds is not False, done or holds is True))
            elif words[0] == "fi":
                branches = branches[:-1]
            elif all(runs for runs, _ in branches):
                if len(words) == 1 and (assigned := re.fullmatch(r"(\w+)=(.*)", words[0])):
                    variables[assigned[1]] = assigned[2][:1000]
                else:
                    yield words


def _split(line: str) -> Iterator[list[str]]:
    lexer = shlex.shlex(re.sub(r"(^|\s)#.*", "", line), posix=True, punctuation_chars=";&|")
    lexer.whitespace_split = True
    lexer.commenters = ""
    words: list[str] = []
    try:
        for word in lexer:
            if word and not word.strip(";&|"):
                yield words
                words = []
            else:
                words.append(word)
    except ValueError:  # A quotation that goes on in the next line.
        return
    yield words


def _holds(test: list[str]) -> bool | None:
    """None if only a shell could tell."""
    match test:
        case ["[" | "[[", left, "=" | "==" | "!=" as operator, right, "]" | "]]"]:
            if not re.search(r"[$*]", left + right):
                return (left == right) != (operator == "!=")
    return None
