"""Turns what the instructions forbid into rules. A sentence whose meaning no rule can hold is left alone."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from snaffle.errors import InputError
from snaffle.harness import Harness
from snaffle.harness.formats import markdown
from snaffle.rules import Rule
from snaffle.secrets import holds_secret
from snaffle.setup.ecosystems import COMMON_PROGRAMS
from snaffle.setup.project import Project
from snaffle.setup.rule_sets import RULE_SETS, Guards

NEVER = r"never|do not|don't|must not|mustn't|should not|shouldn't|may not"
ASK = r"(?:ask|confirm|check with|get approval)(?: [\w']+){0,3} before"
OPENING = re.compile(rf"(?i)\b(?:({ASK})|{NEVER})\b:? (?:ever )?(?!forget|hesitate|worry|need|have to|mind)")
LEAD_IN = re.compile(rf"(?i)[#\s]*(?:you )?({NEVER}|{ASK})(?: do)?(?: any of)?(?: this| these| the following)?:?\s*")
BULLET = re.compile(r"\s*(?:[-*+]|\d+[.)])\s+")
ADVICE = re.compile(
    r"(?i);| [-\u2013\u2014]+ |\u2014|: | \(|,? \b(?:but|because|since|as|so|instead)\b"
    r"|, (?:use|run|prefer|always|it)\b"
)
APPROVAL = re.compile(
    r"(?i) (?:(?:without|unless|until)\b.*\b(?:ask|approv|permi|confirm|told|request|consent)\w*"
    r"|by hand|manually|directly$).*"
)
ITEMS = r"((?:(?:,|,? or|,? and|,? nor)? ?`\d+`)+)"
FILLER = r"(?:(?:the|any|anything|files?|folder|directory|contents?|of|in|under|inside|to|generated) )*"
NOUN = r"(?: (?:files?|folder|directory))?"
MEANINGS = {
    "Bash": rf"(run(?:ning)?|execut(?:e|ing)|us(?:e|ing)|call(?:ing)?|) ?{ITEMS}(?: commands?)?",
    "Edit": rf"((?:(?:edit|modify|chang|touch|writ|alter|delet|overwrit)\w*(?:,| or| and)* )+){FILLER}{ITEMS}{NOUN}",
    "Read": rf"((?:read|open|access|view)\w*(?: or \w+)? ){FILLER}{ITEMS}{NOUN}",
}  # fmt: skip


@dataclass(frozen=True)
class Prohibition:
    where: str
    sentence: str
    guards: Guards


def prohibitions(harness: Harness, project: Project) -> Iterator[Prohibition]:
    for path in (part.path for part in harness.instructions if not part.path.startswith(("~", ".."))):
        # A rule holds everywhere, so of a nested file only the paths count.
        nested = any(part.globs for part in harness.instructions if part.path == path)
        for number, sentence in _sentences(harness.files[path]):
            guards = Guards()
            for opening in OPENING.finditer(sentence):
                clause = OPENING.split(sentence[opening.end() :])[0]
                guards += _enforce(clause, bool(opening[1]), project, posixpath.dirname(path) if nested else None)
            if guards and not holds_secret(sentence, "likely"):
                yield Prohibition(f"{path}:{number}", sentence, guards)


def _sentences(content: bytes) -> Iterator[tuple[int, str]]:
    """Each sentence after its line number. The items under a line such as "Never:" each start with its words."""
    blocks: list[tuple[int, str]] = []
    lead, open_block = "", False
    for number, text, language in markdown.lines(content):
        text = re.sub(r"(`[^`]*`)|\*\*|__", lambda match: match[1] or "", text.replace("\u2019", "'"))
        bullet = BULLET.match(text)
        if language is not None or not text.strip():
            open_block = False
        elif heading := LEAD_IN.fullmatch(text):
            lead, open_block = f"{heading[1]} ", False
        elif open_block and not bullet and not text.startswith("#"):
            blocks[-1] = blocks[-1][0], f"{blocks[-1][1]} {text.strip()}"
        else:
            lead, text = lead if bullet else "", text[bullet.end() if bullet else 0 :].strip()
            blocks.append((number, text if OPENING.match(text) else lead + text))
            open_block = not text.startswith("#")
    for number, block in blocks:
        for sentence in re.findall(r"(?:`[^`]*`|[^.!?]|[.!?](?=\S))+", block):
            yield number, sentence.strip()


def _enforce(clause: str, asks: bool, project: Project, folder: str | None) -> Guards:
    spans = markdown.SPAN.findall(clause)
    numbers = iter(range(len(spans)))
    shape = markdown.SPAN.sub(lambda _: f"`{next(numbers)}`", clause)
    # An aside may name more of the same, and a condition may follow it.
    shape = ADVICE.split(re.sub(r" \((?:(or `\d+`)|[^)]*)\)", lambda aside: f" {aside[1] or ''}".rstrip(), shape))[0]
    shape, conditional = APPROVAL.subn("", shape.removesuffix(" and ").strip(" ,"))
    action = "ask" if asks or conditional else "deny"
    words = re.sub(r"`(\d+)`", lambda match: f"`{spans[int(match[1])]}`", shape)
    rules = [rule for tool in MEANINGS for rule in _rules(tool, shape, spans, project, folder)]
    guards = Guards(**{action: tuple(rules)})  # type: ignore[arg-type]
    if folder is not None or re.search(r"(?i)\b(if|when|while|unless|without|except|before|after)\b", shape):
        return guards
    for name, ready in RULE_SETS.items():
        if re.search(ready.phrase, words, re.IGNORECASE) and (name != "no-commit-on-main" or "force" not in words):
            built = ready.build(project)
            guards += built if action == "deny" else Guards(ask=built.ask + built.deny)
    return guards


def _rules(tool: str, shape: str, spans: list[str], project: Project, folder: str | None) -> Iterator[str]:
    match = re.fullmatch(MEANINGS[tool], shape, re.IGNORECASE)
    for span in (spans[int(index)].strip() for index in re.findall(r"\d+", match[2] if match else "")):
        if tool != "Bash":
            pattern = _path(span, project, folder)
        else:
            runs = bool(match and match[1].lower().startswith(("run", "exec")))
            pattern = _command(span, runs) if folder is None else ""
        try:
            if pattern and not Rule.parse("deny", f"{tool}({pattern})").warning:
                yield f"{tool}({pattern})"
        except InputError:
            continue


def _command(span: str, runs: bool) -> str:
    """The pattern for a banned command. Unless the verb is "run", it needs a known program: `any` may be code."""
    span = re.sub(r"<[\w -]+>|\.\.\.|\u2026", "*", span.removeprefix("$ "))
    program = span.partition(" ")[0]
    plain = re.fullmatch(r"[\w./][\w./-]*( [^$`(){};\\]*)?", span)
    return f"{span.removesuffix(' *')} *" if plain and (runs or program in COMMON_PROGRAMS) else ""


def _path(span: str, project: Project, folder: str | None) -> str:
    span = span.removeprefix("./")
    if not re.fullmatch(r"(~/)?[\w.*@-][\w.*@/-]*", span):
        return ""
    # `User.id` is not a file.
    named = any(span in names for names in project.folders.values()) or project.has(span)
    if not (named or "/" in span or "*" in span or span.startswith(".")):
        return ""
    if folder and not span.startswith("~") and project.has(f"{folder}/{span}"):
        span = f"/{folder}/{span}"
    elif folder is not None and not project.has(span):
        return ""
    return f"{span}**" if span.endswith("/") else span
