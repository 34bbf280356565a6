"""Reads instructions into statements. Only one that is plainly an order, with no condition, gets a check."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from snaffle.harness import Harness
from snaffle.harness.formats import markdown
from snaffle.learn.commands import commands
from snaffle.rules.rule import PASTED
from snaffle.setup.ecosystems import COMMON_PROGRAMS
from snaffle.setup.prohibitions import prohibitions
from snaffle.setup.project import Project

Moment = Literal["start", "commit", "push", "pull request", "finish"]

EACH = (
    r"(?:(?:you|every|each|any|all|a|an|the|making|creating|opening|submitting|raising|make|create|open|submit|git) )*"
)
WORK = r"(?: (?:any |your |the )?(?:changes?|code|work|anything))?"
TASK = r"(?: (?:a |an |the |any |your |each |every )?(?:task|work|turn|session|conversation|change|feature)s?)?"
MOMENTS: dict[Moment, str] = {
    "commit": rf"(?:before|prior to) {EACH}commit(?:s|ting)?{WORK}|pre-?commit (?:checklist|checks|steps|requirements)",
    "push": rf"(?:before|prior to) {EACH}push(?:es|ing)?{WORK}",
    "pull request": rf"(?:before|prior to) {EACH}(?:PR|pull request)s?",
    "finish": rf"after {EACH}(?:code )?(?:change|edit|modification)s?"
    r"|after (?:changing|editing|modifying) (?:any )?code"
    rf"|before (?:you )?(?:finish|complet|end)(?:e|ing)?{TASK}"
    rf"|before (?:you )?(?:consider|declar|mark|call|report)\w*{TASK}(?: it)?(?: as)? (?:done|complete|finished)",
    "start": rf"before (?:you )?(?:start|begin)(?:n?ing)?{TASK}|at the (?:start|beginning) of{TASK}",
}
# Other words after a moment narrow it, as in "before committing migrations".
UNQUALIFIED = (
    r"(?=\s*(?:$|[,.:;!()\u2013\u2014-]"
    r"|(?:and|or|always|run|read|you|so|to (?:catch|ensure|make|keep|avoid|verify|check|confirm|prevent))\b))"
)
MOMENT = {name: re.compile(rf"(?i)\b(?:{pattern}){UNQUALIFIED}") for name, pattern in MOMENTS.items()}
CONDITION = re.compile(
    r"(?i)\b(?:if(?! (?:you (?:skip|forget|don't|do not)|(?:\w+ ){1,3}fails?))|when(?:ever)?|unless|optional(?:ly)?"
    r"|may|might|can|consider|prefer\w*|recommended|ideally|usually|e\.g|example|such as|either|as needed|relevant"
    r"|applicable|affected|appropriate|only|touch\w*|alternatively)\b"
    r"|^\W*(?:or|for)\b|` or |^\W*\w+ (?:changes|files)\W*:"
)
NEGATION = re.compile(r"(?i)\b(?:never|avoid|no need|(?:do|must|should|need) ?n[o']t)\b(?! (?:skip|forget))")
DESCRIBES = re.compile(r"(?i)\b(?:runs|automatically|hooks?|husky|enforced|will (?:run|be run))\b")
RUN = re.compile(r"(?i)\b(?:run|execute|invoke)\b|\b(?:must|should) pass\b|\b(?:ensure|make sure)\b.*\bpass")
VERB = re.compile(r"(?i)\b(read|update)\b(?: the)? \[?`?([\w./-]+\.\w+)")
INSTEAD = re.compile(
    r"(?i)\b(?:use|run) `([^`]+)`(?:,| \(| [-\u2013\u2014])? ?(?:not|never|instead of|rather than)(?: \w+)? "
    r"((?>(?:(?:,|,? or|,? and)? ?`[^`]+`)+))(?! (?:for|in|on|to)\b)"
)
SENTENCE = re.compile(r"(?:`[^`]*`|[^.!?]|[.!?](?=\S))+")
DIRECTIVE = re.compile(
    r"(?i)\b(?:must|never|always|do not|don't|should|required|make sure|ensure|avoid|prefer)\b"
    r"|^(?:[^:.]{0,40}[:.] )?(?:use|run|keep|follow|add|update|write|read|check|put|start|treat|commit|ask|verify)\b"
)
BULLET = re.compile(r"\s*(?:[-*+]|\d+[.)])\s+(?:\[[ x]\] )?")
HEADING = re.compile(r"(#{1,6}) +(.*)")
SHELLS = ("", "sh", "bash", "shell", "zsh", "console")


@dataclass(frozen=True)
class Ban:
    """Calls that the agent may not make."""

    deny: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()


@dataclass(frozen=True)
class Duty:
    """A step that the agent must have taken by some moment."""

    moment: Moment
    verb: str
    """run, read or update."""
    target: str
    """A command, a slash command or a file."""


@dataclass(frozen=True)
class Statement:
    path: str
    line: int
    text: str
    check: Ban | Duty | None = None


@dataclass(frozen=True)
class Section:
    line: int
    title: str
    text: bytes
    """From its heading to the next one of its level or above."""


@dataclass
class Block:
    """A heading, a paragraph, an item of a list, or a line of shell code."""

    kind: str
    line: int
    text: str
    level: int = 0


def statements(path: str, content: bytes, project: Project, every: bool = False) -> list[Statement]:
    """A file's statements in order: those that give an order in English or, with `every`, all of its prose."""
    blocks = list(_blocks(content))
    checked = [*_duties(path, blocks), *_bans(path, content, blocks, project)]
    lines = {each.line for each in checked}
    rest = (
        each
        for each in blocks
        if each.kind in ("text", "item") and each.line not in lines and (every or DIRECTIVE.search(each.text))
    )
    return sorted([*checked, *(Statement(path, each.line, each.text) for each in rest)], key=lambda each: each.line)


def sections(content: bytes) -> list[Section]:
    """The section of each heading, outer ones first. The file's first heading is its title, and has none."""
    headings = [each for each in _blocks(content) if each.kind == "heading"]
    lines, found = re.findall(rb"[^\n]*\n|[^\n]+", content), []
    for at, heading in enumerate(headings):
        end = next((each.line for each in headings[at + 1 :] if each.level <= heading.level), len(lines) + 1)
        if at:
            found.append(Section(heading.line, heading.text, b"".join(lines[heading.line - 1 : end - 1])))
    return found


def _blocks(content: bytes) -> Iterator[Block]:
    block = None
    for number, text, language in markdown.lines(content):
        text = re.sub(
            r"(`[^`]*`)|\*\*|__", lambda found: found[1] or "", text[:4000].translate(PASTED).replace("\u2019", "'")
        )
        heading, bullet = HEADING.match(text), BULLET.match(text)
        if block and language is None and text.strip() and not (heading or bullet or text.startswith("|")):
            block.text = f"{block.text} {text.strip()}"[:4000]
            continue
        if block:
            yield block
        block = None
        if language in SHELLS and text.strip():
            yield Block("code", number, text.strip().removeprefix("$ "))
        elif language is None and heading:
            yield Block("heading", number, heading[2].strip(), len(heading[1]))
        elif language is None and text.strip():
            block = Block("item" if bullet else "text", number, text[bullet.end() if bullet else 0 :].strip())
    if block:
        yield block


def _moment(text: str) -> Moment | None:
    return next((name for name, pattern in MOMENT.items() if pattern.search(text)), None)


def _is_order(text: str) -> bool:
    words = markdown.SPAN.sub("`x`", text)
    return not (CONDITION.search(words) or NEGATION.search(words) or DESCRIBES.search(words))


def _duties(path: str, blocks: list[Block]) -> Iterator[Statement]:
    """The required steps. A step's moment is in its sentence, in the lead-in to a list or code, or in the heading."""
    of_heading = of_lead = None
    comment = ""
    for block in blocks:
        if block.kind == "heading":
            of_heading = of_lead = _moment(block.text) if _is_order(block.text) else None
        elif block.kind == "code":
            line, _, remark = block.text.partition("#")
            comment = comment if line else remark
            if of_lead and _is_order(remark) and _is_order(comment):
                for duty in (Duty(of_lead, "run", step) for step in _steps(line)):
                    yield Statement(path, block.line, describe(duty), duty)
        else:
            sentences = [each.strip() for each in SENTENCE.findall(block.text)] or [""]
            inherited = of_lead if block.kind == "item" else of_heading
            for sentence in filter(_is_order, sentences):
                if moment := _moment(sentence) or (inherited if _is_order(sentences[0]) else None):
                    listed = block.kind == "item" and bool(inherited)
                    yield from (
                        Statement(path, block.line, block.text, each) for each in _demands(sentence, moment, listed)
                    )
            if block.kind == "text" or block.text.endswith(":"):
                leads = _moment(sentences[-1]) if block.text.endswith(":") or len(block.text.split()) <= 6 else None
                of_lead, comment = (leads or inherited) if _is_order(sentences[-1]) else None, ""


def _demands(sentence: str, moment: Moment, listed: bool) -> Iterator[Duty]:
    """The duties that a sentence states. In a list of steps, an item may be a bare command."""
    if RUN.search(sentence) or (listed and re.match(r"(?:[\w ]{1,20}: )?`", sentence)):
        yield from (Duty(moment, "run", step) for span in markdown.SPAN.findall(sentence) for step in _steps(span))
    for verb, file in VERB.findall(sentence):
        if (verb.lower() == "read") == (moment == "start"):
            yield Duty(moment, verb.lower(), file)


def _steps(text: str) -> list[str]:
    """The commands in a span or a line of code that are steps of their own, with nothing to fill in."""
    if re.fullmatch(r"/[a-z][\w:-]*", text.strip()):
        return [text.strip()]
    if re.search(r"[<>{}$\\|]|\.\.\. |^\s*cd ", text):
        return []
    found = (each for each in commands(text.strip()) if each.needs_allow and not each.looks)
    known = (
        each
        for each in found
        if each.checks or each.words[0] in COMMON_PROGRAMS or "run" in each.head or each.words[0].startswith("./")
    )
    steps = [" ".join(each.words) for each in known if len(each.words) > 1 or each.checks or "/" in each.words[0]]
    own = [step for step in steps if not any(other != step and other.endswith(f" {step}") for other in steps)]
    return [
        step
        for step in own
        if not re.match(r"git (?:add|commit|push)|gh pr", step)
        and not re.fullmatch(r"[\w:-]+:[\w:-]+|test|lint|build|check", step)
    ]


def describe(duty: Duty) -> str:
    when = {"start": "before the first edit", "finish": "after changing code"}.get(
        duty.moment, f"before each {duty.moment}"
    )
    return f"{duty.verb.capitalize()} `{duty.target}` {when}"


def _bans(path: str, content: bytes, blocks: list[Block], project: Project) -> Iterator[Statement]:
    harness = Harness.from_files({"AGENTS.md": content}, project.root)
    for each in prohibitions(harness, project):
        deny, ask = each.guards.deny, each.guards.ask
        if re.search(r"(?i)\b(?:unless|except|without)\b", each.sentence):
            deny, ask = (), deny + ask
        if deny or ask:
            yield Statement(path, int(each.where.rpartition(":")[2]), each.sentence, Ban(deny, ask))
    for block in (each for each in blocks if each.kind in ("text", "item")):
        for sentence in SENTENCE.findall(block.text):
            if (found := INSTEAD.search(sentence)) and not CONDITION.search(markdown.SPAN.sub("x", sentence)):
                rules = tuple(filter(None, (_rule_against(each, found[1]) for each in markdown.SPAN.findall(found[2]))))
                if rules:
                    yield Statement(path, block.line, sentence.strip(), Ban(deny=rules))


def _rule_against(wrong: str, right: str) -> str:
    """The deny rule for "use RIGHT, not WRONG". Where the two share a program, only that very command is denied."""
    if not re.fullmatch(r"[\w .:-]+", wrong) or not wrong.strip() or wrong.split()[0] not in COMMON_PROGRAMS:
        return ""
    if f"{right} ".startswith(f"{wrong} ") or f" {wrong} " in f" {right} ":
        return ""
    return f"Bash({wrong})" if wrong.split()[0] == right.partition(" ")[0] else f"Bash({wrong} *)"
