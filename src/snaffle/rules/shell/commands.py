"""Matches one `Bash(…)` pattern against calls: strictly for allow, by meaning for deny and ask."""

import os.path

from snaffle.fast_imports import Callable, Sequence, cached_property
from snaffle.rules.limits import WorkLimit
from snaffle.rules.shell.arguments import Arguments, program_name
from snaffle.rules.shell.find_xargs import input_of
from snaffle.rules.shell.invocation import Invocation
from snaffle.rules.shell.programs import SQL_CLIENTS
from snaffle.rules.shell.state import State
from snaffle.rules.shell.syntax import flatten, parse
from snaffle.rules.shell.unknowns import could_add_flags, could_be, splits
from snaffle.rules.shell.words import HOLE, hole, shown
from snaffle.rules.wildcard import matches, matches_words, modern

Same = Callable[[str, str], bool]
"""Compares a word of a pattern with a word of a call."""


def _tidy(operand: str) -> str:
    """A path in its shortest form: `./build/` is `build`."""
    return os.path.normpath(operand) if "/" in operand and "://" not in operand else operand


class CommandPattern:
    def __init__(self, pattern: str, home: str) -> None:
        self.source = modern(pattern) or "*"
        self.open_ended = self.source.endswith("*")
        script, error = parse(self.source)
        commands = list(flatten(script))
        self.steps: list[CommandPattern] = []
        """For a pattern such as `curl * | sh`: its commands, which must all occur, in order."""
        self.words: list[str] = []
        self.text = self.source
        self.stem: str | None = None
        """What a command starts with, when the pattern is plain words and a final ` *`, as most are."""
        if error or not commands or (len(commands) == 1 and commands[0].text != self.source):
            return
        if len(commands) > 1:
            if not any(HOLE in word for command in commands for word in command.words):
                self.steps = [CommandPattern(f"{command.text.removesuffix(' *')} *", home) for command in commands]
        elif not commands[0].redirects and not commands[0].assignments:
            state = State(home, (hole("$PWD"),), WorkLimit())
            self.words = [shown(word) for word in state.expand(commands[0].words, {})]
            self.text = " ".join(self.words)
            if self.text.endswith(" *") and self.text.count("*") == 1:
                self.stem = self.text[:-1]

    def covers(self, call: Invocation) -> bool:
        """The strict match: the same words in the same order."""
        text = call.line
        if call.words and " " in call.words[0] and self.words[:1] != [call.words[0]] and self.text != "*":
            return False
        whole = call.prefix + text
        if (whole + " ").startswith(self.stem) if self.stem else matches_words(self.text, whole.rstrip()):
            return True
        # `Bash(timeout 5 make)` allows what it spells out, but `Bash(timeout *)` names no program to allow.
        if call.wrapped:
            return call.words[0] in self.words and matches_words(self.text, call.prefix + call.wrapped + text)
        # A pattern that spells out a redirection or a harmless variable.
        return not self.words and call.needs_allow and matches_words(self.source, call.text)

    @cached_property
    def meaning(self) -> Arguments | None:
        if not self.words:
            return None
        words = self.words[:-1] if self.words[-1] == "*" and self.words[1:] else self.words
        words = [word.removeprefix("*") if word.startswith("*--") else word for word in words]
        last = words[-1]
        if last.startswith("-") and not last.startswith("--") and len(last) > 2:
            words = [*words[:-1], last.rstrip("*")]
        return Arguments(program_name(words[0]), words)

    def means(self, call: Invocation) -> bool:
        """The wide match: any spelling, order or path of the same program, sub-command, flags and operands."""
        if not (want := self.meaning):
            return matches_words(self.source, call.text)
        have = call.arguments
        if have.is_dry_run and "--dry-run" not in want.flags:
            return False
        if not call.words:
            return matches_words(self.text, call.prefix.rstrip())
        if self._same_flags(want, have) and matches(want.program, have.program) and self._same_operands(want, have):
            return True
        return self._spelt_out(call)

    def might_mean(self, call: Invocation) -> bool:
        """Whether the words that are only known at run time could complete this pattern, for the same program."""
        want, have = self.meaning, call.arguments
        if not want or want.program != have.program or have.is_dry_run:
            return False
        if self._might_be_subcommand(want, have):
            return True
        return self._might_have_operands(want, have) and self._might_have_flags(want, call)

    def _might_be_subcommand(self, want: Arguments, have: Arguments) -> bool:
        if want.entry.operands and not want.depth:
            return False
        for wanted, word in zip(want.operands[: max(want.depth, 1)], have.operands, strict=False):
            if HOLE in word:
                return could_be(wanted, word)
            if wanted != word:
                break
        return False

    def _might_have_operands(self, want: Arguments, have: Arguments) -> bool:
        wanted, given = [*want.operands, *want.rest], [*have.operands, *have.rest]
        if want.name == have.name and want.usage.roles and want.usage.roles[0].endswith("*"):
            return _any_order(wanted[want.depth :], given[want.depth :], could_be)
        if (at := next((at for at, word in enumerate(given) if splits(word)), None)) is not None:
            spread = given[:at] + [given[at]] * len(wanted)
            if _in_order(wanted, spread, have.optional, True, could_be):
                return True
        # An unknown word may be a flag, and then it is no operand.
        optional = sorted({*have.optional, *(at for at, word in enumerate(given) if word[:1] == HOLE)})
        exact = not self.open_ended and not want.flags and len(wanted) <= max(want.depth, 1)
        return _in_order(wanted, given, have.optional if exact else optional, self.open_ended, could_be)

    def _might_have_flags(self, want: Arguments, call: Invocation) -> bool:
        have = call.arguments
        # An unknown message is still only text.
        texts = {flag for flag, _, role in have.values if role == "t"}
        missing = [
            flag
            for flag, values in want.flags.items()
            if not _has_flag(have, flag, values, _shows if flag in texts else could_be)
        ]
        if not missing:
            return True
        if want.name != have.name and not all(any(matches(flag, own) for own in have.usage.flags) for flag in missing):
            return False  # `git * --no-verify` is not about `git diff`
        return could_add_flags(call.words, have, self.open_ended and bool(have.entry.operands))

    def _spelt_out(self, call: Invocation) -> bool:
        if self.text.count("*") == self.text.endswith("*"):
            return matches_words(self.text, call.line)
        # A * in the middle must not reach into a commit message or a grep pattern.
        prose = {value for role, value in call.arguments.roles() if role in "ts"}
        words = [word for word in call.words[1:] if word not in prose and word.partition("=")[2] not in prose - {""}]
        if call.arguments.program in SQL_CLIENTS:  # Its statements may come by a here-document or a pipe.
            words.append(input_of(call.command) or "")
        return any(
            matches_words(self.text, shown(" ".join([program, *words])))
            for program in (call.prefix + call.words[0], call.words[0], call.arguments.program)
        )

    def _same_flags(self, want: Arguments, have: Arguments) -> bool:
        for flag, values in want.flags.items():
            if not _has_flag(have, flag, values, _shows):
                return False
        if want.flags or self.open_ended or len(want.operands) > max(want.depth, 1):
            return True
        # `Bash(git push)` is that command alone, in whichever folder.
        return len(have.flags.keys() - {"--"}) == (have.early if have.operands else 0)

    def _same_operands(self, want: Arguments, have: Arguments) -> bool:
        wanted, given = [*want.operands, *want.rest], [*have.operands, *have.rest]
        if want.program == "*":
            return False
        if (want.entry.operands or want.entry.refspecs) and want.name == have.name and wanted[want.depth :]:
            # A program that works on files or branches does the same to each, in any order.
            return _any_order(wanted[want.depth :], given[want.depth :], _shows)
        return _in_order(wanted, given, have.optional, self.open_ended, _shows)


def _shows(pattern: str, word: str) -> bool:
    return matches(pattern, shown(word))


def _has_flag(have: Arguments, flag: str, values: Sequence[str], same: Same) -> bool:
    if "*" in flag:
        return flag.rstrip("*") in have.flags or any(matches(flag, name) for name in have.flags)
    if flag not in have.flags:
        return False
    return not values or all(value == "*" or any(same(value, given) for given in have.flags[flag]) for value in values)


def _any_order(wanted: Sequence[str], given: Sequence[str], same: Same) -> bool:
    files = [_tidy(word) for word in given]
    patterns = [word if "*" in word else _tidy(word) for word in wanted if word != "*"]
    return all(any(same(pattern, file) for file in files) for pattern in patterns)


def _in_order(wanted: list[str], given: list[str], optional: Sequence[int], open_ended: bool, same: Same) -> bool:
    if open_ended and given[: len(wanted)] == wanted:
        return True
    reached, skippable = {0}, set(optional)
    for word in wanted:
        if word == "*":
            reached = set(range(min(reached), len(given) + 1))
            continue
        for at in optional:
            if at in reached:
                reached.add(at + 1)
        reached = {at + 1 for at in reached if at < len(given) and same(word, given[at])}
        if not reached:
            return False
    return open_ended or skippable.issuperset(range(max(reached), len(given)))
