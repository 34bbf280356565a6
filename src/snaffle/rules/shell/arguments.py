"""Reads a command's words into sub-commands, flags and operands, by the table in `programs`."""

from snaffle.fast_imports import Sequence
from snaffle.fast_imports.regex import regex
from snaffle.rules.shell.programs import DRY_RUNS, PROGRAMS, ROLES_WITH, SHORTHANDS, SWITCHES, SYNONYMS, ProgramSpec

_UNLISTED = ProgramSpec()
_VERSION = regex(r"(?<=python)[\d.]+$|(?<=pip)[\d.]+$|(?<=mkfs)\.\w+$|(?<=.)(?:(?:@|==)[\w.^~-]+|\.exe|\.EXE)$")
_SPEC = regex(r"([^=?]+)([=?]?)(.?)")
Flags = dict[str, tuple[str, str, str]]
"""By spelling: the flag's own name, whether it takes a value (`=` or `?`), and the value's role."""


def program_name(word: str) -> str:
    """A program's name without its folder and version: `/usr/bin/python3.12` is `python`."""
    name = word if word.isalpha() else _VERSION.sub("", word.replace("\\", "/").rpartition("/")[2])
    if not name.islower() and name.lower() in PROGRAMS:  # The usual file system on macOS ignores case.
        name = name.lower()
    return SYNONYMS.get(name, name)


def _subcommands() -> dict[str, dict[str, str]]:
    """For each name in the tables: the words that may follow it, and the name that each leads to."""
    tree: dict[str, dict[str, str]] = {name: {} for name in (*PROGRAMS, *SYNONYMS.values())}
    for name in (*tree, *SYNONYMS):
        while " " in name:
            parent, _, word = name.rpartition(" ")
            tree.setdefault(parent, {})[word] = SYNONYMS.get(name, name)
            name = parent
    return tree


_TREE = _subcommands()


class FlagUsage:
    """All that the tables say of one program or sub-command, ready for look-up."""

    def __init__(self, name: str) -> None:
        self.name, self.entry = name, PROGRAMS.get(name, _UNLISTED)
        self.program, *self.path = name.split(" ")
        self.subcommands = _TREE.get(name, {})
        self.shorthands, self.roles_with = SHORTHANDS.get(name, {}), ROLES_WITH.get(name, {})
        self.roles = self.entry.operands.split()
        self.plain = not (self.roles or self.entry.login) and self.entry.runs is None and self.entry.kind == "wrapper"
        """Whether it runs and touches nothing unless a flag says so."""
        self.marks = () if self.entry.style == "dd" else ("-", "+") if self.entry.plus else ("-",)
        """What a flag starts with. With none, every word is a flag."""
        parent = _USAGES[name.rpartition(" ")[0]] if self.path else None
        self.flags: Flags = dict(parent.flags) if parent and not parent.entry.leading else {}
        for names, takes, role in (_SPEC.findall(spec)[0] for spec in self.entry.flags.split()):
            spellings = names.split("|")
            self.flags |= dict.fromkeys(spellings, (spellings[-1], takes, role))


class FlagUsages(dict[str, FlagUsage]):
    def __missing__(self, name: str) -> FlagUsage:
        return self.setdefault(name, FlagUsage(name))


_USAGES = FlagUsages()


def _detached(words: Sequence[str], flag: str, known: Flags) -> Sequence[str]:
    """The words with a flag's attached value split off: `python -Bmtwine` is `python -Bm twine`."""
    for at, word in enumerate(words[1:], 1):
        switches, letter, attached = word.partition(flag[1])
        if word[:1] != "-" or (letter and not attached):
            break
        if letter and not any(each == "-" or f"-{each}" in known for each in switches[1:]):
            return [*words[:at], switches + letter, attached, *words[at + 1 :]]
    return words


def _joined_pairs(words: Sequence[str], flags: Sequence[str]) -> Sequence[str]:
    """`--arg NAME VALUE` without the name, so that the flag has one value like any other."""
    names = {at + 1 for at, word in enumerate(words) if word in flags}
    return [word for at, word in enumerate(words) if at not in names]


class Arguments:
    """The parsed words of a command or of a rule's pattern. Both are read alike, so their spellings agree."""

    def __init__(self, name: str, words: Sequence[str]) -> None:
        usage = self.usage = _USAGES[name if name in _TREE else ""]
        self.program = usage.program or name
        self.operands = usage.path.copy()
        self.flags: dict[str, list[str]] = {}
        self.rest: Sequence[str] = ()
        """For a wrapper: the command that it runs."""
        self.optional: list[int] = []
        """Operands that may be the value of an unlisted flag."""
        self.early = 0
        """How many flags came before the first operand."""
        self.flags_end: int | None = None
        """The word from which on nothing is a flag."""
        self.values: list[tuple[str, str, str]] = []
        """Each flag that had a value, with the value and its role."""
        if len(words) > 1:
            self._read(words)
            self._imply_dashes()
        self.name, self.entry = self.usage.name or name, self.usage.entry
        self.depth = len(self.usage.path)
        """How many operands name a listed sub-command."""

    def _read(self, words: Sequence[str]) -> None:
        usage, operands = self.usage, self.operands
        entry, known, marks = usage.entry, usage.flags, usage.marks
        if entry.style == "tar" and words[1].isalpha():
            words = [words[0], "-" + words[1], *words[2:]]
        if entry.pairs:
            words = _joined_pairs(words, entry.pairs.split())
        if entry.script and entry.only_with:
            words = _detached(words, entry.only_with, known)
        used, unlisted = True, False  # the program's own name is used already
        for at, word in enumerate(words):
            if used:
                used = False
            elif (word[:1] in marks or not marks) and word != "-" and self.flags_end is None:
                if word == "--":
                    self._end_flags(known, words, at + 1)
                else:
                    used, unlisted = self._flag(known, word, words[at + 1] if at + 1 < len(words) else None)
            elif word in usage.subcommands and len(operands) == len(usage.path):
                if not operands:
                    self.early = len(self.flags)
                usage = self.usage = _USAGES[usage.subcommands[word]]
                entry, known, marks, unlisted = usage.entry, usage.flags, usage.marks, False
                operands[:] = usage.path
            elif (
                entry.runs is not None
                and entry.runs <= len(operands) - len(usage.path)
                and (not entry.only_with or entry.only_with in self.flags)
            ):
                self.rest, self.flags_end = words[at:], self.flags_end or at
                break
            else:
                if not operands:
                    self.early = len(self.flags)
                if unlisted:
                    self.optional.append(len(operands))
                elif entry.leading:
                    known = {}
                elif entry.script:
                    self.flags_end = self.flags_end or at + 1
                operands.append(self._refspec(word) if entry.refspecs else word)
                unlisted = False

    def _imply_dashes(self) -> None:
        """`git checkout .` is `git checkout -- .`, since no branch can have such a name."""
        if (listed := self.usage.flags.get("--")) and listed[2] and "--" not in self.flags:
            operands = self.operands[len(self.usage.path) :]
            if paths := [word for word in operands if word[:1] in (".", ":") or word[-1:] == "/"]:
                self.flags["--"] = []
                self.values += [("--", path, listed[2]) for path in operands[operands.index(paths[0]) :]]

    def _end_flags(self, known: Flags, words: Sequence[str], at: int) -> None:
        self.flags_end = at
        if listed := known.get("--"):
            self.flags["--"] = []
            self.values += [("--", operand, listed[2]) for operand in words[at:]]

    def _flag(self, known: Flags, word: str, following: str | None) -> tuple[bool, bool]:
        """Record the flags in a word. Says whether the next word was used, and whether it may yet be a value."""
        spelling, attached = (word, None) if word in known or len(word) == 2 else self._split(known, word)
        name, takes, role = known.get(spelling) or (spelling, "", "")
        used = takes == "=" and attached is None and following is not None
        self._record(spelling, name, role, following if used else attached)
        return used, attached is None and spelling not in known and spelling not in SWITCHES

    def _split(self, known: Flags, word: str) -> tuple[str, str | None]:
        """The last flag in a word and its attached value. The switches grouped before it are recorded."""
        style = self.usage.entry.style
        if word[1:2] != "-" and style not in ("words", "dd") and (known or (word[1:].isalpha() and len(word) <= 5)):
            for letter in dict.fromkeys(word[1:]):
                spelling = "-" + letter
                name, takes, _ = known.get(spelling) or (spelling, "", "")
                if takes or not letter.isalnum():
                    return spelling, word[1:].partition(letter)[2].removeprefix("=") or None
                self._record(spelling, name, "", None)
            return "-" + word[-1], None
        spelling, equals, value = word.partition("=")
        if style == "words" and spelling.startswith("--"):
            spelling = spelling[1:]
        elif style == "gnu" and spelling not in known:
            spelling = min([name for name in known if name.startswith(spelling)], key=len, default=spelling)
        return spelling, value if equals else None

    def _record(self, spelling: str, name: str, role: str, value: str | None) -> None:
        if (shorthands := self.usage.shorthands) and (
            meant := shorthands.get(spelling) or shorthands.get(f"{name}={value}")
        ):
            for flag in meant.split():
                self.flags.setdefault(flag, [])
            return
        values = self.flags.setdefault(name, [])
        if value is not None:
            values.append(value)
            self.values.append((name, value, role))

    def _refspec(self, word: str) -> str:
        if len(word) > 1 and word[0] in "+:":
            self.flags.setdefault("--force" if word[0] == "+" else "--delete", [])
            word = word[1:]
        if len(self.operands) == len(self.usage.path):
            return word
        return word.rpartition(":")[2].removeprefix("refs/heads/")

    def has(self, flags: str) -> bool:
        """Whether any of these space-separated flags is given."""
        return bool(flags) and not self.flags.keys().isdisjoint(flags.split())

    @property
    def is_dry_run(self) -> bool:
        if "--dry-run" not in self.flags or self.has("--no-dry-run") or self.rest:
            return False
        honoured = self.program in DRY_RUNS or self.operands[:1] in (["publish"], ["unpublish"])
        return honoured and set(self.flags["--dry-run"]) <= {"client", "server", "true"}

    def roles(self) -> list[tuple[str, str]]:
        """Each flag value and operand that has a role, with that role."""
        changed: dict[str, str] = {}
        for flag, changes in self.usage.roles_with.items():
            if flag in self.flags:
                changed |= changes
        found = []
        for flag, value, role in self.values:
            if role := changed.get(flag, role):
                found.append((role, value))
        roles = changed[""].split() if "" in changed else self.usage.roles
        operands = self.operands[self.depth :]
        if not roles or not operands or roles == ["-*"] or self.has(self.entry.inert_with):
            return found
        given, writes = dict(found), self.has(self.entry.writes_with)
        if roles[0] in "sf":
            # BSD sed takes an empty word after -i.
            operands = [operand for operand in operands if operand] if writes else operands
            roles = roles[1:] if "s" in given or "f" in given else roles
        if roles[-1] == "d" and ("d" in given or len(operands) < 2):
            roles = roles[:-1]
        spread = ""
        for role in roles:
            spread += role[0] * (len(operands) - len(roles) + 1) if role[1:] else role
        found += zip(spread.replace("r", "w") if writes else spread, operands, strict=False)
        return found
