"""Mistakes that recur across conversations, set apart from red checks and the tools' own noise."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from snaffle.learn import edits
from snaffle.learn.commands import ShellCommand, commands, main_command
from snaffle.learn.conversation import Action, Conversation
from snaffle.learn.instructions.stale import mentions, replacement_for
from snaffle.learn.tally import Detection, DetectorContext, Tally, brief
from snaffle.oversight.risk import GRAVE_COMMANDS
from snaffle.rules.rule import READERS

MISTAKE, RED_CHECK, NOISE, REFUSED, OTHER = "mistakes", "red checks", "tool noise", "refused or blocked", "other"
KEY = "failure "
LOOK_AHEAD = 6
MINUTES = 0.5
"""How long a person waits for a failed call and its repair."""

COLOURS = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
TOOL_NOISE = re.compile(
    r"(?i)not been read|read it (?:first|again)|modified since|unexpectedly modified|sibling tool|cancelled|interrupted"
    r"|string to replace|matches of the string|no changes to make|InputValidationError|verification failed|oldString"
)
PASSING = re.compile(
    r"(?i)\bEOF\b|timed? ?out|connection (?:reset|refused|closed)|ECONN|rate limit|\b50[234]\b"
    r"|temporar|\.lock\b|TLS|SSL"
)
SHELL_SAYS = re.compile(r"(?m)^(?:\(eval\)|[\w/]*sh):(?:\d+:| line \d+:| \d+:)? (.+)")
NO_PROGRAM = re.compile(r"command not found: ([\w.+-]+)|\b([\w.+-]+): (?:command )?not found$")
SHELL_TRAPS = {
    "no matches found": "The shell is zsh, which stops at a pattern that matches nothing. Quote every path or "
    "argument that holds `[`, `*` or `?`, unless it is meant to match files.",
    "read-only variable": "The shell is zsh, where names such as `status` are read-only. Give variables other names.",
    "bad substitution": "The shell is not bash. Run bash's own syntax through `bash -c`.",
}
NO_FILE = re.compile(
    r"(?i)([^\s:'\"`]+)['\"`]?: (?:open: )?no such file or directory"
    r"|no such file or directory[:,] (?:open )?['\"]?([^\s'\"]+)"
)
MISSING = re.compile(r"(?i)does not exist|not found|no such file")
TOO_LARGE = re.compile(r"(?i)exceeds maximum|too large")
WRONG_USE = re.compile(
    r"(?im)^.{0,60}\b(?:(?:unknown|unrecognized|unrecognised|unexpected|invalid|illegal|no such)(?: \w+)? "
    r"(?:sub-?command|command|option|argument|flag|field|skill|task|script|choice)s?\b|missing script|script not found"
    r"|no rule to make target|is not a \w+ command|no module named|externally.managed).*"
)
PROGRAM_OUTPUT = re.compile(r"Traceback|\n\s+at |Error: expect|\bFAIL")
SAFE_WORD = re.compile(r"[\w@:./=+\[\]-]{1,60}")


class FailurePattern(NamedTuple):
    kind: str
    """path, program, shell, large, usage or error."""
    subject: str

    @property
    def key(self) -> str:
        return f"{KEY}{self.kind} {self.subject}"


class RecurringFailures:
    def __init__(self, context: DetectorContext) -> None:
        self._context = context
        self.causes = Counter[str]()
        self._forms: defaultdict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
        """By key: each failing form with what worked afterwards, and in how many conversations."""
        self._balance: dict[str, int] = {}
        """For each form that has failed: its failures, less three for each time that it worked."""

    def see(self, conversation: Conversation) -> None:
        calls, seen = list(conversation.calls()), set()
        for at, action in enumerate(calls):
            mistake = mistake_in(action)
            if action.outcome != "ok":
                self.causes[MISTAKE if mistake and mistake.kind != "error" else _cause(action)] += 1
            if mistake:
                later = [each for each in calls[at + 1 : at + 4 * LOOK_AHEAD] if each.thread == action.thread]
                repair, forms = _repair(mistake, action, later[:LOOK_AHEAD])
                then = repair.shown if repair else ""
                self._context.tallies[mistake.key].add(
                    conversation, action, _error(action), then, action.tokens, action.usd
                )
                self._balance[forms[0]] = self._balance.get(forms[0], 0) + 1
                seen.add((mistake.key, forms))
            elif (
                action.tool == "Bash"
                and action.outcome == "ok"
                and self._balance
                and not WRONG_USE.search(action.output)
            ):
                for form in {form for each in commands(action.text) for form in (each.words, each.head)}:
                    if (text := " ".join(form)) in self._balance:
                        self._balance[text] -= 3
        for key, forms in seen:
            self._forms[key][forms] += 1

    def found(self) -> list[Detection]:
        found = (self._explain(FailurePattern(*rest.split(" ", 1)), tally) for rest, tally in self._context.under(KEY))
        return [each for each in found if each]

    def _explain(self, mistake: FailurePattern, tally: Tally) -> Detection | None:
        if mistake.kind == "path":
            return self._missing_path(mistake, tally)
        if tally.conversations < 2 or (tally.count < 3 and mistake.kind == "error"):
            return None
        subject, (wrong, right) = mistake.subject, self._usual_repair(mistake)
        instead = f" Use `{right}`." if right else ""
        if mistake.kind == "program":
            other = right.partition(" ")[0]
            line = f"`{subject}` is not installed here." + (f" Use `{other}`." if other and other != subject else "")
            summary = f"The agent runs `{subject}`, which is not installed"
        elif mistake.kind == "shell":
            summary, line = f'The shell rejects the agent\'s commands with "{subject}"', SHELL_TRAPS[subject]
        elif mistake.kind == "large":
            summary = f"The agent tries to read all of `{subject}`, which is too large"
            line = f"`{subject}` is too large to read whole. Search it, or read a part." if _is_safe(subject) else ""
        elif subject.startswith("Skill "):
            name = subject.removeprefix("Skill ").partition(": ")[0]
            harness = self._context.harness
            if any(each.name == name for kind in (harness.skills, harness.commands) for each in kind):
                return None
            summary = f"The agent calls a skill `{name}`, which does not exist"
            line = f"There is no `{name}` skill here. Do that work directly." if _is_safe(name) else ""
        else:
            name, _, error = subject.partition(": ")
            summary = f"`{wrong or name}` keeps failing: {brief(error, 70)}" + (f". `{right}` works" if right else "")
            line = f"`{wrong}` fails here.{instead}" if right or (wrong and mistake.kind == "usage") else ""
        advice = line or "Say in the instructions how to do this, or mend the cause."
        finding = self._context.finding(mistake.key, summary, advice, MINUTES)
        name = f"Add a line: {brief(line.partition('. ')[0].removesuffix('.'), 70)}"
        return Detection(
            finding, edits.add_line(self._context.harness, tally.agent, name, line, summary) if line else None
        )

    def _missing_path(self, mistake: FailurePattern, tally: Tally) -> Detection | None:
        context, path = self._context, mistake.subject
        places = mentions(context.harness, context.files, path)
        if not places and (tally.conversations < 2 or context.files.has(path) or context.files.ignores(path)):
            return None
        right = self._usual_repair(mistake)[1]
        right = right if right and context.files.has(right) else replacement_for(path, context.files, elsewhere=True)
        is_there = f"; the file is `{right}`" if right else ""
        if places:
            file, line, written = places[0]
            summary = f"{file}:{line} points to `{written}`, which does not exist{is_there}"
            advice = "Correct the name." if right else "Correct the name, or remove the line."
            edit = edits.mend(context.harness, file, written, right, summary) if right else None
        else:
            summary = f"The agent looks for `{path}`, which does not exist{is_there}"
            advice = f"There is no `{path}`." + (f" The file is `{right}`." if right else "")
            edit = None
            if _is_safe(path) and _is_safe(right):
                name = f"Add a line: the file is `{right}`"
                edit = edits.add_line(context.harness, tally.agent, name, advice, summary)
        # A pointer that leads nowhere also costs what the file would have told.
        return Detection(context.finding(mistake.key, summary, advice, 4 * MINUTES if places else MINUTES), edit)

    def _usual_repair(self, mistake: FailurePattern) -> tuple[str, str]:
        """The form that keeps failing, and the one that worked. One conversation is too little for an instruction."""
        pairs, failing = self._forms[mistake.key], Counter[str]()
        for (wrong, _), count in sorted(pairs.items()):
            failing[wrong] += count if wrong and self._balance[wrong] > 0 else 0
        for wrong, count in failing.most_common(1):
            repairs = sorted((-n, right) for (form, right), n in pairs.items() if form == wrong and right and n >= 2)
            if count >= 2:
                return wrong, repairs[0][1] if repairs else ""
        return "", ""


def mistake_in(action: Action) -> FailurePattern | None:
    """What went wrong, in a form that is the same each time. None for a success, a red check, noise or bad luck."""
    if not action.ran or not action.output:
        return None
    error = _error(action)
    if (
        action.tool == "Glob"
        and error.startswith("No files found")
        and not re.search(r"[*?{]", action.text.removeprefix("**/"))
    ):
        return _path(action.text.removeprefix("**/"))
    if action.tool == "Bash":
        return _in_shell(action, error)
    if action.outcome == "ok" or TOOL_NOISE.search(error):
        return None
    if action.tool in READERS and TOO_LARGE.search(error):
        return None if action.text.startswith("/") else FailurePattern("large", action.text)
    if action.tool in READERS:
        return _path(action.text) if MISSING.search(error) else None
    if action.tool == "Skill" and WRONG_USE.search(error):
        return FailurePattern("usage", f"Skill {action.text}: unknown")
    return None if PASSING.search(error) else _other(action.tool, error)


def _in_shell(action: Action, error: str) -> FailurePattern | None:
    for said in SHELL_SAYS.findall(error):  # A pipe hides the exit status, but not what the shell said.
        if absent := NO_PROGRAM.search(said):
            name = absent[1] or absent[2]
            return (
                FailurePattern("program", name)
                if any(each.words[0] == name for each in commands(action.text))
                else None
            )
        if trap := next((trap for trap in SHELL_TRAPS if trap in said.lower()), None):
            lists = not re.search(r"[\[?=]", said) and re.search(r"\b(?:ls|for) ", action.text)
            return None if lists else FailurePattern("shell", trap)  # Listing what is not there is no mistake.
    wrong_use = WRONG_USE.search(error[:400])
    if action.outcome == "ok" and not (wrong_use and wrong_use.start() == 0 and "|" in action.text):
        return None
    command = _culprit(action.text, error)
    if not command or not action.in_project:
        return None
    if wrong_use and not PROGRAM_OUTPUT.search(error) and not (command.looks and action.outcome == "ok"):
        speaker = re.match(r"(?!error|fatal)([a-z][\w-]*): ", wrong_use[0])
        program = speaker[1] if speaker else command.words[0].rpartition("/")[2]
        return FailurePattern("usage", f"{program}: {_signature(wrong_use[0].removeprefix(f'{program}: '))}")
    if missing := NO_FILE.search(error):
        given = missing[1] or missing[2]
        moved = any(each.name == "cd" for each in commands(action.text))
        return (
            _path(posixpath.normpath(posixpath.join(action.cwd, given))) if given in action.text and not moved else None
        )
    if any(each.checks for each in commands(action.text)) or command.looks:
        return None
    return None if PASSING.search(error) or PROGRAM_OUTPUT.search(error) else _other(command.name, error)


def _other(name: str, error: str) -> FailurePattern | None:
    said = re.search(r"(?im)^(?!#).*\b(?:error|fatal|denied|not allowed|cannot|can't|must|deprecated)\b.*", error[:600])
    return FailurePattern("error", f"{name}: {_signature(said[0])}") if said else None


def _path(path: str) -> FailurePattern | None:
    return None if not path or path.startswith(("/", "..", "~")) else FailurePattern("path", path)


def _error(action: Action) -> str:
    text = COLOURS.sub("", action.output).removeprefix("<tool_use_error>").removesuffix("</tool_use_error>")
    return re.sub(r"\AExit code -?\d+\s*", "", text).strip()


def _signature(line: str) -> str:
    """An error without the parts that differ each time."""
    line = re.sub(r"(?i)^\W*(?:error|fatal)\W+", "", line)
    return brief(re.sub(r"(?<![\w'\"])(?:[\w.~@-]*/[^\s'\"]+|[0-9a-f]{7,}\b|\d+\b)", "…", line), 100)


def _cause(action: Action) -> str:
    if not action.ran:
        return REFUSED
    if action.tool != "Bash":
        return NOISE if TOOL_NOISE.search(action.output) else OTHER
    return RED_CHECK if any(each.checks for each in commands(action.text)) else OTHER


def _culprit(line: str, error: str) -> ShellCommand | None:
    """The command of a line that an error is about: the one that has a word which the error quotes."""
    quoted = set(re.findall(r"""['"`]([^\s'"`]+)['"`]""", error[:300]))
    named = (each for each in commands(line) if any(quoted.intersection(word.split(",")) for word in each.words[1:]))
    speaking = (each for each in commands(line) if error.startswith(f"{each.words[0]}: "))
    return next(speaking, None) or next(named, None) or main_command(line)


def _repair(mistake: FailurePattern, failed: Action, later: Sequence[Action]) -> tuple[Action | None, tuple[str, str]]:
    """The next call that did the same thing and worked, and the short forms of the two."""
    working = [each for each in later if each.ran and mistake_in(each) is None]
    if mistake.kind == "path":
        name = posixpath.basename(mistake.subject).lower()
        for action in (each for each in working if each.tool == "Read" and each.outcome == "ok"):
            other = posixpath.basename(action.text).lower()
            beside = posixpath.dirname(action.text) == posixpath.dirname(mistake.subject)
            if SequenceMatcher(None, name, other).ratio() >= (0.7 if beside else 0.85):
                return action, (mistake.subject, action.text)
        return None, (mistake.subject, "")
    if failed.tool != "Bash" or not (wrong := _failing(mistake, failed)):
        return None, ("", "")
    best, repair, form = 0.7, None, ""
    for action in (each for each in working if each.tool == "Bash" and not TOOL_NOISE.search(each.output[:100])):
        for right in (each for each in commands(action.text) if action.outcome == "ok" or each.checks):
            alike = SequenceMatcher(None, " ".join(wrong.words)[:200], " ".join(right.words)[:200]).ratio()
            if wrong.words[1:] and right.words[1:] == wrong.words[1:]:
                alike = 1
            # Another task of the same runner is the next step, and no repair.
            if alike > best and (right.key == wrong.key or not (right.checks and wrong.checks)):
                best, repair, form = alike, action, _short(right)
    return repair, (_short(wrong), form if form != _short(wrong) else "")


def _failing(mistake: FailurePattern, action: Action) -> ShellCommand | None:
    if mistake.kind == "program":
        return next(each for each in commands(action.text) if each.words[0] == mistake.subject)
    return _culprit(action.text, _error(action))


def _short(command: ShellCommand) -> str:
    """A few plain words of the agent's own command. No text of a tool's ever gets into an instruction."""
    words = command.words if len(command.words) <= 5 and all(map(_is_safe, command.words)) else command.head
    text = " ".join(words)
    grave = any(f"{text} ".startswith(f"{each} ") for each in (*GRAVE_COMMANDS, "curl", "wget"))
    return text if all(map(_is_safe, words)) and not grave and "://" not in text else ""


def _is_safe(word: str) -> bool:
    return bool(SAFE_WORD.fullmatch(word))
