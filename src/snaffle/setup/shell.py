"""A rough reading of a command line: enough to name its programs. No guard rests on it."""

import re
from collections.abc import Iterator

from snaffle.harness import lexing

OPENERS = frozenset({"!", "{", "if", "then", "else", "elif", "do", "while", "until", "time", "exec", "env", "sudo"})


def commands(line: str) -> Iterator[list[str]]:
    """The words of each command, from its program on. Nothing, for a line that can't be read."""
    try:
        tokens = [*lexing.tokens(re.sub(r"(?m)(^|\s)#.*|\d?>&\d|\\\n", " ", line)), ";"]
    except ValueError:
        return
    words: list[str] = []
    in_pattern = False
    for token in tokens:
        if token.strip(lexing.OPERATORS) or not token:
            if words or not (token in OPENERS or re.match(r"\w+=", token)):
                words.append(token)
            continue
        # After a substitution's bracket, `in` goes on with a `case`. Patterns follow that, and each `;;`.
        in_pattern = in_pattern or words[:1] == ["in"] or (words[:1] == ["case"] and "in" in words)
        if words and not in_pattern:
            yield words
        words, in_pattern = [], ";;" in token or (in_pattern and token == "|")
