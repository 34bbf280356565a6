"""What a shell command is for: its name, and whether it checks the work, only looks, or does no harm."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from snaffle.rules.limits import LimitError, WorkLimit
from snaffle.rules.shell.effects import Effects
from snaffle.rules.shell.programs import PROGRAMS
from snaffle.rules.shell.state import State
from snaffle.rules.shell.words import HOLE, shown
from snaffle.setup.ecosystems import COMMON_PROGRAMS, SHELL_WORDS

LOOKING = (
    *("cd", "ls", "pwd", "cat", "head", "tail", "wc", "grep", "rg", "diff", "echo", "which", "sort", "uniq", "cut"),
    *("find", "true", "git status", "git diff", "git log", "git show", "git branch", "git rev-parse"),
)
"""What the agents run without asking, in the forms that only read."""
HARMLESS = re.compile(
    r"git (?:status|diff|log|show|blame|fetch|add|ls-files|rev-parse)|gh \w+ (?:view|list|status|diff|checks|watch)"
    r"|docker (?:compose )?(?:ps|logs|images)"
)
CHECK = re.compile(
    r"(?:(?:\w+[:_-])?(?:tests?|lint|check|type-?check)|types|build|compile|vet|clippy|validate|verify|e2e|ci)(?:[:_-].*)?"
    r"|pytest|unittest|tox|nox|mypy|pyright|ruff|flake8|pylint|tsc|eslint|biome|oxlint|vitest|jest|mocha|playwright"
    r"|rspec|rubocop|phpunit|phpstan|shellcheck|ctest|nextest|pre-commit"
)
CHANGES = re.compile(r"fix|write|update|deploy|publish|release|install|clean|reset|migrat|prod|push|seed|watch")
NOT_RUNNERS = (
    *("git", "gh", "docker", "aws", "az", "gcloud", "kubectl", "helm", "terraform"),
    *("ssh", "sudo", "rm", "curl", "wget", "brew", "apt", "chmod"),
)
NESTED = ("gh", "aws", "az", "gcloud")
"""Programs whose sub-commands have sub-commands."""
RUNS = ("run", "run-script", "exec", "x", "dlx", "compose")
WITH_VALUE = (
    "-C", "-c", "-F", "-R", "-w", "--filter", "--cwd", "--dir", "--prefix", "--workspace", "--project", "--with",
)  # fmt: skip
WORD = re.compile(r"[a-z][\w:.-]*")


class ShellCommand(NamedTuple):
    """One program that a line starts."""

    words: tuple[str, ...]
    head: tuple[str, ...]
    """Its words up to the one that says what it does: `npm run lint`, `git -C web status`."""
    name: str
    """The same without a launcher or flags: `git status`."""
    plain: bool
    """Whether all of its words are known before it runs, and no variable steers it."""
    needs_allow: bool

    @property
    def key(self) -> str:
        """The word that says what it does."""
        return self.name.rpartition(" ")[2]

    @property
    def looks(self) -> bool:
        program = self.name.partition(" ")[0]
        return self.name in LOOKING or program in SHELL_WORDS or _works_on_files(program)

    @property
    def checks(self) -> bool:
        words = self.name.split()
        return not (self.looks or words[0] in NOT_RUNNERS or self.name == "npm ci") and any(
            CHECK.fullmatch(word) for word in words
        )

    @property
    def is_known(self) -> bool:
        """Whether its further words are known to be no command, so that a rule may leave them open."""
        program = self.name.partition(" ")[0]
        return program in COMMON_PROGRAMS or program in PROGRAMS or bool(CHECK.fullmatch(program)) or "run" in self.head

    @property
    def harmless(self) -> bool:
        if not self.plain or not all(re.fullmatch(r"[\w@:./=-]+", word) for word in self.head):
            return False
        return bool(HARMLESS.fullmatch(self.name)) or (self.checks and not CHANGES.search(self.name))


@lru_cache(maxsize=2048)
def commands(line: str) -> tuple[ShellCommand, ...]:
    """The commands of a shell line, in written order. There are none for a line past the rules' limits."""
    try:
        calls = Effects(line, State("~", ("/",), WorkLimit())).calls
    except (LimitError, RecursionError):
        return ()
    found = []
    for call in calls:
        if call.words and call.words[0].strip():
            plain = not call.prefix and not any(HOLE in word for word in call.words)
            words = tuple(call.words if plain else map(shown, call.words))
            found.append(ShellCommand(words, *_head(words), plain, call.needs_allow))
    return tuple(found)


def main_command(line: str) -> ShellCommand | None:
    """The first command of a line that is no shell builtin, such as `cd` or `export`."""
    found = commands(line)
    return next((each for each in found if each.name not in SHELL_WORDS and each.needs_allow), None)


def _works_on_files(program: str) -> bool:
    entry = PROGRAMS.get(program)
    return bool(entry and entry.operands and not entry.script and program not in COMMON_PROGRAMS)


def _head(words: Sequence[str]) -> tuple[tuple[str, ...], str]:
    """A command's `head` and `name`."""
    known = words[0] in PROGRAMS or words[0] in COMMON_PROGRAMS or words[0] in SHELL_WORDS or words[0] in LOOKING
    # An unknown program with a known one after it is a launcher.
    at = end = 0 if known else next((at for at in (1, 2) if len(words) > at + 1 and words[at] in COMMON_PROGRAMS), 0)
    name = [words[at].rpartition("/")[2] or words[at]]
    wanted = 2 if name[0] in NESTED else 1  # The sub-commands that belong to the name.
    if name[0] in SHELL_WORDS or name[0] in LOOKING or _works_on_files(name[0]):
        wanted = 0
    while wanted and at + 1 < len(words):
        at += 1
        if words[at] in WITH_VALUE:
            at += 1
        elif not words[at].startswith("-"):
            script = (
                name[0] in COMMON_PROGRAMS and name[0] not in NOT_RUNNERS and re.fullmatch(r"[\w./-]+\.\w+", words[at])
            )
            if not (script or WORD.fullmatch(words[at])):
                break
            name.append(words[at].rpartition("/")[2])
            end = at
            if words[at] not in RUNS or name[0] in NESTED:
                wanted -= 1
        elif name[0] not in COMMON_PROGRAMS:
            break
    return tuple(words[: end + 1]), " ".join(name)
