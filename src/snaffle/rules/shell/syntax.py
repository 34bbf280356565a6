"""Parses a bash command line into the simple commands in it.

Control flow is flattened, since a branch counts whether or not it is taken. Only subshells stay nested,
because a `cd` or an assignment ends with them.
"""

from itertools import dropwhile

from snaffle.fast_imports import Iterator
from snaffle.fast_imports.regex import regex
from snaffle.rules.limits import LONG, PIECE, LimitError, WorkLimit
from snaffle.rules.shell.words import ParseError, Scanner, expand_braces, hole, literal, shown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeAlias

_BREAK = r"(?=(?:\\\n)*(?:[ \t\n;&|()<>]|\Z))"
_GAP = r"(?>(?:[ \t]++|\\\n)*)(?:#[^\n]*)?"
_BLANKS = regex(_GAP)
_CLOSER = regex(rf"\Z|\)|;;&?|;&|(?:}}|then|elif|else|fi|done|do|esac){_BREAK}")
_OPENER = regex(
    rf"\(|coproc[ \t]+\w+(?=[ \t]+[{{(])|(?:[{{!]|\[\[|if|while|until|for|select|case|function|coproc){_BREAK}"
    rf"|time(?:[ \t]+-p)?(?=[ \t]+(?:\(|(?:[{{!]|\[\[|if|while|until|for|case|time){_BREAK}|\w+=))"
)
_OPERATOR = regex(rf"{_GAP}(&&|\|\||\|&?|&|;(?![;&])|)")
_REDIRECT = regex(r"(\d*|\{\w+\})(<<<|<<-?|&>>?|>>|>\||<>|[<>]&|[<>](?!\())[ \t]*")
_PLAIN_WORDS = regex(r"(?>(?:[^\s;&|<>()'\"\\$`{~#]++(?:[ \t]++|(?=[;&|)\n])|\Z))+)")
_ASSIGNMENT = regex(r"(?a)([A-Za-z_]\w*)(\[[^\]\s]{0,200}\])?(\+?)=")
_PARENTHESES = regex(r"\([ \t]*\)")
_DECLARERS = ("declare", "local", "export", "readonly", "typeset")
_UNSAFE = regex(r"[\0-\5\ud800-\udfff]")
"""What could pass for the mark of a hole, or can't be part of a file name."""


class SimpleCommand:
    """A simple command. With no words it stands for bare assignments, a loop variable or a block's redirections."""

    text = ""
    stdin: str | None = None
    """The text of a here-document or here-string."""
    upstream: "SimpleCommand | None" = None
    then = ""
    """The operator after it."""

    def __init__(self, conditional: bool) -> None:
        self.words: list[str] = []
        self.assignments: list[tuple[str, list[str]]] = []
        """Each name with the values that it takes in turn."""
        self.redirects: list[tuple[str, str]] = []
        self.quoted: set[str] = set()
        """The words whose wildcards are all in quotes."""
        self.conditional = conditional


Script: "TypeAlias" = "list[SimpleCommand | Script]"


def parse(text: str, depth: int = 0, budget: WorkLimit | None = None) -> tuple[Script, str]:
    """The commands, and what is wrong with the text. Bash runs the lines before an error, so those are kept."""
    kind = MeteredParser if depth or len(text) > LONG else Parser
    parser = kind(text if text.isprintable() else _UNSAFE.sub("\ufffd", text), [], depth, budget or WorkLimit())
    script = parser.out
    try:
        parser.script("")
    except ParseError as error:
        return script, str(error)
    return script, "it holds a NUL character" if "\0" in text else ""


def flatten(script: Script) -> Iterator[SimpleCommand]:
    for item in script:
        yield from flatten(item) if isinstance(item, list) else (item,)


def words_of(line: str) -> list[list[str]]:
    """The words of each command, from its program on. Empty if it can't be parsed, so never decide a call by it."""
    try:
        script, error = parse(line)
    except LimitError:
        return []
    commands = (
        dropwhile(regex(r"(?:time|exec|env|sudo)$|\w+=").match, map(shown, command.words))
        for command in flatten(script)
    )
    return [] if error else [words for words in map(list, commands) if words]


class Parser(Scanner):
    """A recursive-descent parser, which appends the commands that it reads to `out`."""

    conditional = False
    in_substitution = False

    def __init__(self, text: str, out: Script, depth: int, budget: WorkLimit) -> None:
        self.text, self.pos, self.out, self.depth = text, 0, out, depth
        self.budget = budget
        self.not_arithmetic = set()
        self.heredocs: list[tuple[SimpleCommand, Script, str, bool, bool]] = []

    def script(self, *closers: str) -> str:
        """Read commands up to one of the closers, and say which."""
        self.deeper()
        text, outer = self.text, self.conditional
        operator = ""
        last: SimpleCommand | None = None
        while True:
            self.skip_lines()
            if closer := _CLOSER.match(text, self.pos):
                if closer[0] not in closers or operator not in ("", ";", "&"):
                    raise ParseError(f"unexpected {closer[0]!r}" if closer[0] else "it ends too early")
                self.pos, self.conditional = closer.end(), outer
                self.depth -= 1
                return closer[0]
            start, piped = len(self.out), operator in ("|", "|&")
            self.conditional = outer or operator in ("&&", "||")
            command = self.command()
            after = _OPERATOR.match(text, self.pos)
            assert after
            operator, self.pos = after[1], after.end()
            if command:
                command.then, command.upstream = operator, last if piped else None
            last = command
            if piped or operator in ("|", "|&", "&"):
                self.out[start:] = [self.out[start:]]
            if not operator and not text.startswith("\n", self.pos) and not _CLOSER.match(text, self.pos):
                raise ParseError(f"unexpected {text[self.pos]!r}")

    def command(self) -> SimpleCommand | None:
        while opener := _OPENER.match(self.text, self.pos):
            if opener[0].startswith(("!", "coproc", "time")):
                self.pos = opener.end()
                self.skip_blanks()
                continue
            start = len(self.out)
            if not self.arithmetic(self.pos):
                self.pos = opener.end()
                self.block(opener[0])
            around = SimpleCommand(self.conditional)
            at = self.pos
            while self.skip_blanks() and self.redirect(around):
                around.text = self.text[at : self.pos].strip()
            if around.redirects:
                self.out.insert(start, around)
            return None
        return self.simple()

    def block(self, opener: str) -> None:
        outer = self.conditional
        self.conditional = outer or opener != "{"
        if opener == "(":
            self.subshell()
        elif opener == "{":
            self.script("}")
        elif opener == "if":
            self.script("then")
            while (closer := self.script("elif", "else", "fi")) == "elif":
                self.script("then")
            if closer == "else":
                self.script("fi")
        elif opener in ("while", "until"):
            self.script("do")
            self.script("done")
        elif opener in ("for", "select"):
            self.loop()
        elif opener == "case":
            self.case()
        elif opener == "function":
            self.skip_blanks()
            self.word()
            self.function()
        else:
            self.test()
        self.conditional = outer

    def loop(self) -> None:
        self.skip_blanks()
        if not self.arithmetic(self.pos):
            name, values = self.word(), []
            self.skip_lines()
            if self.take("in"):
                while self.skip_blanks() not in ";\n":
                    values += expand_braces(self.word(), self.budget)
            variable = SimpleCommand(conditional=False)
            variable.assignments, variable.text = [(name, values or [hole("$@")])], f"for {name}"
            self.out.append(variable)
        self.skip_blanks()
        self.take(";")
        self.skip_lines()
        if self.take("{"):
            self.script("}")
        else:
            self.script("do")
            self.script("done")

    def case(self) -> None:
        self.skip_blanks()
        self.word()
        self.skip_lines()
        if not self.take("in"):
            raise ParseError('a case has no "in"')
        while True:
            self.skip_lines()
            if (closer := _CLOSER.match(self.text, self.pos)) and closer[0] == "esac":
                self.pos = closer.end()
                return
            self.take("(")
            while self.skip_blanks() != ")":
                if not self.take("|"):
                    self.word()
            self.pos += 1
            if self.script(";;", ";&", ";;&", "esac") == "esac":
                return

    def test(self) -> None:
        while True:
            char, start = self.skip_lines(), self.pos
            if char and char in "()&|<>" and not self.text.startswith(("<(", ">("), start):
                self.pos += 1
            elif self.word() == "]]" and self.pos == start + 2:
                return

    def function(self) -> None:
        """Read a function's body, which counts as if it were called."""
        self.deeper()
        self.skip_blanks()
        if parentheses := _PARENTHESES.match(self.text, self.pos):
            self.pos = parentheses.end()
        self.skip_lines()
        self.conditional = True
        self.command()
        self.depth -= 1

    def simple(self) -> SimpleCommand | None:
        text, start, command = self.text, self.pos, SimpleCommand(self.conditional)
        words, end = command.words, start
        while True:
            assignment = None if words else _ASSIGNMENT.match(text, self.pos)
            if assignment:
                value = self.value().partition("=")[2]
                if assignment[2]:  # NAME[INDEX]=
                    value = hole(value)
                elif assignment[3]:  # NAME+=
                    value = hole(f"${assignment[1]}") + value
                command.assignments.append((assignment[1], [value]))
            elif plain := _PLAIN_WORDS.match(text, self.pos):
                words += plain[0].split()
                self.pos = plain.end()
            elif self.redirect(command):
                pass
            elif text.startswith("(", self.pos) and len(words) == 1 and _PARENTHESES.match(text, self.pos):
                self.function()
                return None
            elif _ASSIGNMENT.match(text, self.pos) and words[0] in _DECLARERS:
                words.append(self.value())
            else:
                word = self.word()
                if self.quotes_wildcards:
                    command.quoted.add(word)
                words += expand_braces(word, self.budget) if "\3" in word else (word,)
            end = self.pos
            if self.skip_blanks() in ";&|)\n" and not text.startswith("&>", self.pos):
                break
        command.text = text[start:end].rstrip()
        self.out.append(command)
        return command

    def value(self) -> str:
        """An assignment as one word. An array's value is a hole."""
        word = literal(self.word())
        if word.endswith("=") and self.take("("):
            while self.skip_lines() != ")":
                self.word()
            self.pos += 1
            return word + hole("(…)")
        return word

    def redirect(self, command: SimpleCommand) -> bool:
        if not (match := _REDIRECT.match(self.text, self.pos)) or (match[1] and match[2][0] == "&"):
            return False
        self.pos = match.end()
        self.skip_blanks()
        start, operator, target = self.pos, match[2], self.word()
        if operator == "<<<":
            command.stdin = literal(target)
        elif operator.startswith("<<"):
            source = self.text[start : self.pos].replace("\\\n", "")
            if "\0" in target:
                raise ParseError("a here-document's delimiter holds an expansion")
            body: Script = []
            self.out.append(body)
            self.heredocs.append((command, body, literal(target), operator == "<<-", source == literal(target)))
        elif not (operator.endswith("&") and (target == "-" or target.removesuffix("-").isdigit())):
            command.redirects += [(operator, path) for path in expand_braces(target, self.budget)]
        return True

    def heredoc(self, command: SimpleCommand, out: Script, delimiter: str, strip_tabs: bool, expands: bool) -> None:
        text, start, lines, held = self.text, self.pos, [], ""
        while self.pos < len(text):
            end = text.find("\n", self.pos)
            end = len(text) if end < 0 else end
            line, self.pos = text[self.pos : end], min(end + 1, len(text))
            if expands and (len(line) - len(line.rstrip("\\"))) % 2:
                held += line[:-1]
                continue
            line, held = (held + line).lstrip("\t" if strip_tabs else ""), ""
            if line == delimiter:
                break
            if self.in_substitution and line.startswith(delimiter + ")"):
                self.pos = end - len(line) + len(delimiter)
                break
            lines.append(line)
        self.budget.spend(self.pos - start + PIECE * len(lines))
        body = "\n".join([*lines, held])
        command.stdin = type(self)(body, out, self.depth, self.budget).double_quoted(closer="") if expands else body

    def subshell(self) -> None:
        outer, inner = self.out, list["SimpleCommand | Script"]()
        outer.append(inner)
        self.out = inner
        self.script(")")
        self.out = outer

    def substitution(self) -> None:
        outer = self.heredocs, self.in_substitution
        self.heredocs, self.in_substitution = [], True
        self.subshell()
        if self.heredocs:
            raise ParseError("a here-document leaves its substitution")
        self.heredocs, self.in_substitution = outer

    def backticks(self, code: str) -> None:
        inner: Script = []
        self.out.append(inner)
        type(self)(code, inner, self.depth, self.budget).script("")

    def take(self, token: str) -> bool:
        found = self.text.startswith(token, self.pos)
        if found:
            self.pos += len(token)
        return found

    def skip_blanks(self) -> str:
        """Pass blanks and a comment, and give the next character: none at the end."""
        char = self.text[self.pos : self.pos + 1]
        if char and char in " \t\\#" and (blanks := _BLANKS.match(self.text, self.pos)):
            self.pos = blanks.end()
            return self.text[self.pos : self.pos + 1]
        return char

    def skip_lines(self) -> str:
        while (char := self.skip_blanks()) == "\n":
            self.pos += 1
            waiting, self.heredocs = self.heredocs, []
            for heredoc in waiting:
                self.heredoc(*heredoc)
        return char


class MeteredParser(Parser):
    """A parser that counts its work, so that a line past the limit is refused before all of it is read."""

    def skip_blanks(self) -> str:
        self.budget.spend(PIECE)
        return super().skip_blanks()

    def expansion(self, mark: str) -> str:
        self.budget.spend(PIECE)
        return super().expansion(mark)

    def simple(self) -> SimpleCommand | None:
        self.budget.spend(PIECE)
        return super().simple()

    def bracketed(self, opener: str, closer: str, mark: str) -> None:
        start = self.pos
        super().bracketed(opener, closer, mark)
        self.budget.spend(2 * (self.pos - start))  # nested brackets may be read again at each level
