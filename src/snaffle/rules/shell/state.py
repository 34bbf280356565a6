"""What is known of the shell at one point in a command line: its folder and its variables."""

# Paths stay strings: pathlib is several times slower.
# ruff: noqa: PTH111, PTH112, PTH118

import os.path
from itertools import islice, product

from snaffle.fast_imports import Mapping, Sequence
from snaffle.fast_imports.regex import regex
from snaffle.rules.limits import MAX_GUESSES, MAX_PATH, PIECE, STEP, WorkLimit
from snaffle.rules.shell.words import HOLE, HOLES, QUOTED, UNQUOTED, hole

TYPE_CHECKING = False
if TYPE_CHECKING:
    from re import Match

_FLAGGY = regex(r"(?:^|\s)[-+]|\0")
_VARIABLE = regex(r"\$(\w+|[@*])|\$\{(\w+|[@*])(?::?[-=?]([^$`'\"\\]*))?\}")
_SYNONYMS = {"~": "HOME", "~+": "PWD", "$(pwd)": "PWD", "`pwd`": "PWD"}
_SPLIT = "\3"
MAX_FOLDERS = 8
UNKNOWN = hole("$…")


def _name(source: str) -> str:
    if source[:1] == "$" and source[1:].isidentifier():
        return source[1:]
    match = _VARIABLE.fullmatch(source)
    return match[1] or match[2] if match else _SYNONYMS.get(source, "")


class State:
    def __init__(self, home: str, folders: tuple[str, ...], budget: WorkLimit) -> None:
        self.home, self.budget = home, budget
        self.folders = folders
        """The working folder, then the others that it is if a `cd` failed or was skipped."""
        self.previous, self._shared = UNKNOWN, False
        self.variables: dict[str, tuple[str, ...]] = {}
        self.reassigned: set[str] = set()
        self.unsettled: set[str] = set()
        """Variables that are set again, perhaps to a flag. A loop or a function can take that to an earlier use."""

    def copy(self) -> "State":
        other = State(self.home, self.folders, self.budget)
        # Copied on write, or a long script of assignments and pipes would take quadratic time.
        other.variables, other._shared = self.variables, True
        other.previous, other.unsettled, other.reassigned = self.previous, self.unsettled, self.reassigned
        return other

    def assign(self, name: str, words: Sequence[str], conditional: bool) -> None:
        copied = len(self.variables) if self._shared else 0
        self.budget.spend(STEP + PIECE * len(words) + copied)
        values = [value if len(value) <= MAX_PATH else UNKNOWN for word in words for value in self.values(word)]
        if self._shared:
            self.variables, self._shared = dict(self.variables), False
        if name in self.variables:
            self.reassigned.add(name)
            if any(_FLAGGY.search(value) for value in values):
                self.unsettled.add(name)
        earlier = self.variables.get(name, ()) if conditional else ()
        self.variables[name] = tuple(dict.fromkeys((*values, *earlier)))[:MAX_GUESSES] or (UNKNOWN,)

    def set_arguments(self, words: Sequence[str]) -> None:
        """Set `$0`, `$1` and `$@` from the words after the code of `sh -c`."""
        self.unsettled.update("0123456789@*")  # by `shift`, `set` and any function
        for number, word in enumerate(words[:10]):
            self.assign(str(number), (word,), False)
        for name in "@*" if words[1:] else ():
            self.assign(name, (_SPLIT.join(words[1:]),), False)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(os.path.join(self.folders[0], path))

    def change_folder(self, target: str, checked: bool, conditional: bool) -> None:
        """Follow a `cd`. `checked` means that what comes next runs only if it worked."""
        self.budget.spend(STEP + len(self.folders) * (len(self.folders[0]) + len(target)))
        target = self.previous if target == "-" else target
        sure = checked or (not conditional and self.is_folder(target))
        moved = [target if target[:1] == HOLE else os.path.normpath(os.path.join(at, target)) for at in self.folders]
        moved = [folder if len(folder) <= MAX_PATH else hole("…") for folder in moved]
        self.previous = self.folders[0]
        self.folders = tuple(dict.fromkeys((*moved, *(() if sure else self.folders))))[:MAX_FOLDERS]

    def values(self, word: str) -> list[str]:
        """What one word may be, unsplit."""
        if HOLE not in word:
            return [word]
        return [self._fill(word, guess, False) for guess in self.guesses([word]) or [{}]]

    def expand(self, words: Sequence[str], guess: Mapping[str, str]) -> list[str]:
        """The words with the home and working folders filled in, and the variables of a guess."""
        self.budget.spend(PIECE * len(words))
        expanded: list[str] = []
        for word in words:
            filled = self._fill(word, guess, True) if HOLE in word else word
            expanded += filter(None, filled.split(_SPLIT)) if filled != word else (word,)
        return expanded

    def guesses(self, words: Sequence[str]) -> list[dict[str, str]]:
        """Each way to give values to the variables in these words."""
        options: dict[str, tuple[str, ...]] = {}
        for source, _ in HOLES.findall(" ".join(words)):
            name = _name(source)
            if name in self.variables:
                options[name] = self.variables[name]
            elif name != "HOME" and (match := _VARIABLE.fullmatch(source)) and match[3]:
                options[name] = (UNKNOWN, match[3])
        guesses = []
        for choice in islice(product(*options.values()), MAX_GUESSES) if options else ():
            self.budget.spend(PIECE * len(choice))
            guesses.append(dict(zip(options, choice, strict=True)))
        return guesses

    def _fill(self, word: str, guess: Mapping[str, str], split: bool) -> str:
        def value(match: "Match[str]") -> str:
            name, mark = _name(match[1]), match[2]
            self.budget.spend(PIECE + len(guess.get(name, "")))
            if name in guess:
                if HOLE in guess[name]:
                    # What is unknown in a value is quoted as the variable is here.
                    return guess[name].replace(QUOTED, mark).replace(UNQUOTED, mark)
                return _SPLIT.join(guess[name].split()) if split and mark == UNQUOTED else guess[name]
            if match[1].startswith("~") and not name:
                self.budget.spend(STEP)
                folder = os.path.expanduser(match[1])
                return match[0] if folder == match[1] else folder
            if name == "HOME":
                return self.home
            return self.folders[0] if name == "PWD" else match[0]

        self.budget.spend(len(word))
        return HOLES.sub(value, word)
