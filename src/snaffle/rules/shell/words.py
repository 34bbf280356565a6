"""Reads one shell word: quotes, escapes, braces and expansions.

A word is a plain string with its quotes removed. What only the running shell knows is a *hole*: its source text,
between HOLE and QUOTED or UNQUOTED. Marks in the string survive slicing and joining, so `--out=$X` and `eval "$A" b`
need no special care.
"""

from abc import ABC, abstractmethod

from snaffle.fast_imports.regex import regex
from snaffle.rules.limits import MAX_BRACES, MAX_DEPTH, PIECE, LimitError, WorkLimit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from re import Match

HOLE, QUOTED, UNQUOTED = "\0", "\1", "\2"
HOLES = regex("\0([^\0\1\2]*)([\1\2])")
_MARK_BRACES, _UNMARK_BRACES = str.maketrans("{,}", "\3\4\5"), str.maketrans("\3\4\5", "{,}")

_BARE = regex(r"[^ \t\n;&|<>()'\"\\$`]+")
_IN_QUOTES = regex(r'[^"\\$`]+')
_IN_BRACKETS = regex(r"[^'\"\\$`()\[\]{}]+")
_NAME = regex(r"(?a)[A-Za-z_]\w*|[\d@*#?$!-]")
_TILDE = regex(r"([A-Za-z_]\w*=)?(~[\w+.-]*)(?=[/ \t\n;&|<>()]|\Z)")
_BACKTICKS = regex(r"(?s)`((?>(?:[^`\\]++|\\.)*))`")
_ANSI = regex(r"(?s)\$'((?>(?:[^'\\]++|\\.)*))'")
_ESCAPE = regex(r"(?s)\\(?:([0-7]{1,3})|(x[\da-fA-F]{1,2}|u[\da-fA-F]{1,4}|U[\da-fA-F]{1,8})|(.))")
_LETTERS = dict(zip("abefnrtv\\'\"?", "\a\b\x1b\f\n\r\t\v\\'\"?", strict=True))
_BRACES = regex("\3([^\3\5]*)\5")
_RANGE = regex(r"-?\d+\.\.-?\d+(\.\.-?\d+)?|([a-zA-Z])\.\.([a-zA-Z])")


class ParseError(Exception):
    """The text is not a command line that bash would accept."""


def shown(word: str) -> str:
    """The word without the marks of its holes."""
    return word.replace(HOLE, "").replace(QUOTED, "").replace(UNQUOTED, "") if HOLE in word else word


def hole(source: str, mark: str = QUOTED) -> str:
    return HOLE + source + mark


def unescape(text: str) -> str:
    """Backslash escapes, as `$'…'` and printf read them."""

    def character(match: "Match[str]") -> str:
        if match[3]:
            return _LETTERS.get(match[3], match[0])
        code = int(match[1], 8) % 256 if match[1] else int(match[2][1:], 16)
        return chr(code) if 5 < code < 0xD800 else hole(match[0])

    return _ESCAPE.sub(character, text)


def expand_braces(word: str, budget: WorkLimit) -> list[str]:
    if "\3" not in word:
        return [word] if word else []
    if word.count("\3") > MAX_DEPTH:
        raise LimitError(f"a word has more than {MAX_DEPTH} braces")
    done: list[str] = []
    waiting = [word]
    while waiting:
        if len(done) > MAX_BRACES:
            raise LimitError(f"a brace expansion gives more than {MAX_BRACES:,} words")
        current = waiting.pop()
        if not (match := _BRACES.search(current)):
            done.append(current.translate(_UNMARK_BRACES))
            continue
        choices = match[1].split("\4")
        if len(choices) == 1:
            literal = "{" + match[1] + "}"
            if not (span := _RANGE.fullmatch(match[1])):
                choices = [literal]
            elif span[2]:
                low, high = sorted((ord(span[2]), ord(span[3])))
                choices = [chr(code) for code in range(low, high + 1)]
            else:
                choices = [hole(literal)]
        budget.spend(len(choices) * (PIECE + len(current)))
        waiting += [current[: match.start()] + choice + current[match.end() :] for choice in reversed(choices)]
    return [word for word in dict.fromkeys(done) if word]


class Scanner(ABC):
    """The half of the parser that reads words. `syntax.Parser` adds the commands."""

    text: str
    pos: int
    depth: int
    not_arithmetic: set[int]
    quotes_wildcards = False
    """The last word has wildcards, and none outside quotes."""

    @abstractmethod
    def substitution(self) -> None:
        """Read commands up to and including the closing bracket."""

    @abstractmethod
    def backticks(self, code: str) -> None:
        """Read the commands in `code`."""

    def deeper(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise LimitError(f"it nests more than {MAX_DEPTH} levels deep")

    def word(self) -> str:
        """The next word, for `expand_braces` to finish."""
        text, start, parts, globs = self.text, self.pos, [], False
        if tilde := _TILDE.match(text, start):
            parts.append((tilde[1] or "") + hole(tilde[2]))
            self.pos = tilde.end()
        while char := text[self.pos : self.pos + 1]:
            at = self.pos
            if bare := _BARE.match(text, at):
                parts.append(bare[0].translate(_MARK_BRACES))
                self.pos, globs = bare.end(), globs or _is_wild(bare[0])
            elif char == "'":
                parts.append(self.single_quoted())
            elif char == '"' or text.startswith('$"', at):
                self.pos = text.index('"', at) + 1
                parts.append(self.double_quoted())
            elif char == "\\":
                parts.append(text[at + 1 : at + 2].strip("\n"))
                self.pos = min(at + 2, len(text))
            elif char == "$" and (ansi := _ANSI.match(text, at)):
                parts.append(unescape(ansi[1]))
                self.pos = ansi.end()
            elif char in "$`":
                parts.append(self.expansion(UNQUOTED))
            elif char in "<>" and text.startswith("(", at + 1):
                self.pos += 2
                self.substitution()
                parts.append(hole(text[at : self.pos]))
            elif char == "(" and at > start and text[at - 1] in "?*+@!":
                self.pos += 1
                self.bracketed("(", ")", UNQUOTED)
                parts.append(hole(text[at : self.pos]))
            else:
                break
        if self.pos == start:
            raise ParseError(f"unexpected {text[start : start + 1]!r}" if char else "it ends too early")
        word = "".join(parts)
        self.quotes_wildcards = not globs and _is_wild(word)
        return word if "\3" in word and ("\4" in word or ".." in word) else literal(word)

    def single_quoted(self) -> str:
        start, end = self.pos + 1, self.text.find("'", self.pos + 1)
        if end < 0:
            raise ParseError("a ' is never closed")
        self.pos = end + 1
        return self.text[start:end]

    def double_quoted(self, closer: str = '"') -> str:
        """Read up to the closing quote or, with no closer, the whole body of a here-document."""
        text, parts = self.text, []
        while (char := text[self.pos : self.pos + 1]) != closer:
            if not char:
                raise ParseError('a " is never closed')
            if char in "$`":
                parts.append(self.expansion(QUOTED))
            elif char == "\\" and (escaped := text[self.pos + 1 : self.pos + 2]) and escaped in "$`\\\n" + closer:
                parts.append(escaped.strip("\n"))
                self.pos += 2
            else:
                plain = _IN_QUOTES.match(text, self.pos)
                parts.append(plain[0] if plain else char)
                self.pos += len(parts[-1])
        self.pos += len(closer)
        return "".join(parts)

    def expansion(self, mark: str) -> str:
        text, start = self.text, self.pos
        if text[start] == "`":
            if not (ticks := _BACKTICKS.match(text, start)):
                raise ParseError("a ` is never closed")
            self.pos = ticks.end()
            escapes = regex(r'\\([$`\\"])' if mark == QUOTED else r"\\([$`\\])")
            self.backticks(escapes.sub(lambda match: match[1], ticks[1]))
        elif name := _NAME.match(text, start + 1):
            self.pos = name.end()
        elif text.startswith("$(", start):
            if not self.arithmetic(start + 1):
                self.pos = start + 2
                self.substitution()
        elif text.startswith(("${", "$["), start):
            self.pos += 2
            opener, closer = ("", "}") if text[start + 1] == "{" else ("[", "]")
            self.bracketed(opener, closer, mark)
        elif text.startswith("$\\\n", start):
            raise ParseError("a line ends inside an expansion")
        else:
            self.pos += 1
            return "$"
        return hole(text[start : self.pos], mark)

    def arithmetic(self, at: int) -> bool:
        """Read `((…))`. Like bash, learn only at its end whether it was two subshells instead."""
        if not self.text.startswith("((", at) or at in self.not_arithmetic:
            return False
        self.pos = at + 2
        self.bracketed("(", ")", QUOTED)
        if self.text.startswith(")", self.pos):
            self.pos += 1
            return True
        self.not_arithmetic.add(at)  # or nested ones would be retried exponentially often
        self.pos = at
        return False

    def bracketed(self, opener: str, closer: str, mark: str) -> None:
        """Pass over text that matters only for the substitutions in it."""
        self.deeper()
        text, level, in_quotes = self.text, 1, False
        while level:
            if not (char := text[self.pos : self.pos + 1]):
                raise ParseError(f"a {closer} is missing")
            if char in "$`":
                self.expansion(mark)
            elif char == "'" and mark == UNQUOTED:
                self.single_quoted()
            elif plain := _IN_BRACKETS.match(text, self.pos):
                self.pos = plain.end()
            else:
                self.pos += 2 if char == "\\" else 1
                # Within double quotes a ' hides a bracket, but not a substitution.
                in_quotes ^= char == "'"
                if char == '"' and not in_quotes:
                    self.double_quoted()
                elif not in_quotes:
                    level += (char == opener) - (char == closer)
        self.depth -= 1


def _is_wild(text: str) -> bool:
    return "*" in text or "?" in text or "[" in text


def literal(word: str) -> str:
    """The word with no brace expansion."""
    return word.translate(_UNMARK_BRACES)
