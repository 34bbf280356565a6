"""Matching that takes linear time and compiles nothing: patterns in which only `*` is special, and folders."""


def matches(pattern: str, text: str) -> bool:
    first, star, rest = pattern.partition("*")
    if not rest:
        return text.startswith(first) if star else pattern == text
    *middle, last = rest.split("*")
    at, end = len(first), len(text) - len(last)
    if at > end or not text.startswith(first) or not text.endswith(last):
        return False
    for piece in middle:
        if (at := text.find(piece, at, end)) < 0:
            return False
        at += len(piece)
    return True


def matches_words(pattern: str, text: str) -> bool:
    """As `matches`, but a final ` *` also matches the end of the text."""
    return matches(pattern, text) or (pattern.endswith(" *") and matches(pattern[:-2], text))


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def modern(pattern: str) -> str:
    """The pattern with ` *` in place of a final `:*`, which is its older spelling."""
    return pattern[:-2].rstrip() + " *" if pattern.endswith(":*") else pattern
