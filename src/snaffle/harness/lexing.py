"""A command line as words and operators. Calls are decided by the far stricter parser in `rules`."""

import shlex

OPERATORS = ";&|()\n"


def tokens(line: str) -> list[str]:
    """Raises ValueError for a quote that is never closed."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    return list(lexer)
