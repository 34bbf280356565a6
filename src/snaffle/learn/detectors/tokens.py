"""Where the tokens go: always-on text, huge outputs, files read at every start, and what is never used."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from snaffle.harness import layout
from snaffle.improve.edits.safety_checks import PROHIBITION
from snaffle.learn import edits
from snaffle.learn.commands import commands, main_command
from snaffle.learn.conversation import Action, Conversation
from snaffle.learn.instructions.statements import Section, sections
from snaffle.learn.instructions.versions import InstructionVersions
from snaffle.learn.tally import Detection, DetectorContext, Tally
from snaffle.learn.wording import compact, share
from snaffle.text import counted

CHARACTERS_A_TOKEN = 4
LONG_INSTRUCTIONS, LONG_SECTION, HUGE_OUTPUT = 12_000, 800, 20_000
SELDOM, MOST_MOVED = 0.15, 8
OPENING_CALLS, USUAL_AT_START = 12, 0.3
FEWEST_CONVERSATIONS = 8
"""With fewer, "seldom" and "never" say little."""
ORDERS = re.compile(r"(?i)\b(must|always|mandatory|required|critical|important|before|after|security|safety)\b")
NAME = re.compile(r"[\w./-]*(?:[a-z][A-Z]|\w[_.:-]\w|\w/)[\w./:-]*")
LEAST_SHARE = 0.002
"""Huge outputs that cost less than this share of all spending are not worth a change."""
WAITING_SHARE = 0.03
POLLS = ("write_stdin", "BashOutput", "TaskOutput")
FILES = "files"
SHOWS_FILES = ("cat", "sed", "head", "tail", "nl", "bat")


@dataclass
class Topic:
    """A section of the always-on text, and the conversations that touched what it names."""

    path: str
    section: Section
    names: frozenset[str]
    needed: int = 0


class AlwaysOn:
    def __init__(self, context: DetectorContext, versions: InstructionVersions) -> None:
        self._context, self._versions = context, versions
        harness = context.harness
        self._paths = [each.path for each in harness.instructions if not each.globs and layout.in_project(each.path)]
        self._topics = [
            Topic(path, section, names)
            for path in self._paths
            if len(harness.files[path]) >= LONG_INSTRUCTIONS
            for section in _movable(sections(harness.files[path]))
            if len(names := _names(section)) >= 3
        ]
        self.tokens = 0

    def see(self, conversation: Conversation) -> None:
        for path in self._paths:
            if content := self._versions.seen_by(conversation, path):
                size, calls = len(content) // CHARACTERS_A_TOKEN, conversation.usage.calls
                self.tokens += size * calls
                sent = Action("call", conversation.started, "", f"{path}, about {size:,} tokens")
                tally = self._context.tallies[f"tokens always-on {path}"]
                # Some of it is needed, so only what passes a usual length counts as lost.
                extra = max(size - LONG_INSTRUCTIONS // 2 // CHARACTERS_A_TOKEN, 0) * calls
                said = f"sent with {counted(calls, 'model call')}"
                tally.add(conversation, sent, said, tokens=extra, usd=extra * conversation.cached_price)
        if self._topics:
            touched = "\n".join(each.text for each in conversation.actions if each.kind != "finish").lower()
            for topic in self._topics:
                topic.needed += (
                    topic.section.title.lower() in touched or sum(name in touched for name in topic.names) >= 2
                )

    def found(self) -> list[Detection]:
        context, found = self._context, []
        for path, tally in context.under("tokens always-on "):
            size = len(context.harness.files[path])
            if size < LONG_INSTRUCTIONS or not tally.tokens:
                continue
            summary = f"{path} adds about {size // CHARACTERS_A_TOKEN:,} tokens to every model call"
            seldom = [
                each.section
                for each in self._topics
                if each.path == path and each.needed <= SELDOM * context.conversations
            ]
            moved = sorted(seldom, key=lambda each: -len(each.text))[:MOST_MOVED]
            key = f"tokens always-on {path}"
            if not moved or context.conversations < FEWEST_CONVERSATIONS:
                if size >= 2 * LONG_INSTRUCTIONS:
                    found.append(Detection(context.finding(key, summary, "Move what is seldom needed into skills.")))
                continue
            saved = (
                sum(len(each.text) - len(edits.skill_description(each.title, each.text)) for each in moved)
                // CHARACTERS_A_TOKEN
            )
            summary += f", of which {saved:,} are seldom needed"
            finding = context.finding(key, summary, f"Move into skills: {'; '.join(each.title for each in moved)}.")
            edit = edits.move_to_skills(context.harness, path, [(each.title, each.text) for each in moved], summary)
            found.append(Detection(finding, edit, edits.CUTS, saved))
        return found


class Outputs:
    def __init__(self, context: DetectorContext) -> None:
        self._context = context
        self.tokens = Counter[str]()
        self._large = Counter[str]()
        self._spent = 0.0

    def see(self, conversation: Conversation) -> None:
        tallies, price = self._context.tallies, conversation.cached_price
        edited = {path for action in conversation.actions for path in action.edited}
        opening: set[str] = set()
        self._spent += conversation.usage.usd
        for at, action in enumerate(conversation.calls()):
            tokens = action.size // CHARACTERS_A_TOKEN * action.carried
            files = _files_read(action)
            kind = "command output" if action.tool == "Bash" else "other tools' output"
            self.tokens["files read" if files else kind] += tokens
            said = f"about {action.size // CHARACTERS_A_TOKEN:,} tokens, sent {counted(action.carried, 'time')}"
            if action.size >= HUGE_OUTPUT and (source := FILES if files else _source(action)):
                if len(files) == 1:
                    self._large[files[0]] += 1
                # Half of it would have done.
                tallies[f"tokens output {source}"].add(conversation, action, said, "", tokens // 2, tokens // 2 * price)
            if at < OPENING_CALLS and not action.thread and action.outcome == "ok":
                for path in set(files) - edited - opening:
                    opening.add(path)
                    tallies[f"tokens start {path}"].add(
                        conversation, action, said, "", action.tokens // len(files), action.usd / len(files)
                    )

    def found(self) -> list[Detection]:
        context, found = self._context, []
        for source, tally in _costliest(context.under("tokens output "), 3):
            size = f"over {compact(HUGE_OUTPUT // CHARACTERS_A_TOKEN)} tokens"
            summary = f"{source} keeps printing {size} at a time"
            advice = "Tell the agent to narrow it, or to cut its output."
            if source == FILES:
                often = (path for path, count in self._large.most_common() if count >= 3)
                large = [f"`{path}`" for path in often if context.files.has(path)]
                if not large:
                    continue
                summary = f"The agent keeps reading files of {size} whole, most often {large[0]}"
                advice = f"Split them, or tell the agent to search them and read a part: {', '.join(large[:5])}."
            if tally.usd >= LEAST_SHARE * self._spent:
                line = f"Keep the output of {source} short: narrow what it covers, or cut it."
                edit = edits.add_line(context.harness, tally.agent, f"Add a line: keep {source} short", line, summary)
                plain = source != FILES and re.fullmatch(r"`[\w .:-]+`", source)
                found.append(
                    Detection(context.finding(f"tokens output {source}", summary, advice), edit if plain else None)
                )
        usual = max(USUAL_AT_START * context.conversations, 4)
        for path, tally in _costliest(context.under("tokens start "), usual):
            if context.files.has(path):
                summary = f"The agent reads `{path}` at the start of {tally.conversations} conversations"
                loaded = any(each.path == path and not each.globs for each in context.harness.instructions)
                advice = (
                    "It has that text already. Do not tell it to read the file."
                    if loaded
                    else "Put what it needs from there into the instructions."
                )
                found.append(Detection(context.finding(f"tokens start {path}", summary, advice)))
        return found


class Waiting:
    """Model calls that only look whether something has finished. Each sends the whole conversation again."""

    KEY = "tokens waiting"

    def __init__(self, context: DetectorContext) -> None:
        self._context, self._tokens = context, 0

    def see(self, conversation: Conversation) -> None:
        self._tokens += conversation.usage.tokens
        for action in conversation.calls():
            if (action.tool in POLLS and not action.text) or (
                action.tool == "Bash" and action.text.startswith("sleep ")
            ):
                said = f"a model call of {compact(action.tokens)} tokens"
                self._context.tallies[self.KEY].add(conversation, action, said, "", action.tokens, action.usd)

    def found(self) -> list[Detection]:
        tally = self._context.tallies[self.KEY]
        if tally.conversations < 2 or tally.tokens < WAITING_SHARE * self._tokens:
            return []
        summary = f"{share(tally.tokens, self._tokens)} of all tokens went on asking whether a command had finished"
        line = "Wait for a slow command in one call, with a long timeout or its own watch option. Do not poll it."
        edit = edits.add_line(self._context.harness, tally.agent, "Add a line: wait in one call", line, summary)
        return [Detection(self._context.finding(self.KEY, summary, line), edit)]


class Unused:
    """The project's skills, sub-agents and MCP servers that are never used. The user's may serve other projects."""

    KEY = "tokens unused"

    def __init__(self, context: DetectorContext, versions: InstructionVersions) -> None:
        self._context, self._versions, harness = context, versions, context.harness
        parts = [("skill", each.name, each.path, len(each.description)) for each in harness.skills if each.listed]
        parts += [("sub-agent", each.name, each.path, len(each.description)) for each in harness.subagents]
        parts += [
            ("MCP server", each.name, each.path.partition(":")[0], 0) for each in harness.mcp_servers if each.enabled
        ]
        self._unused = {(kind, name): (path, size) for kind, name, path, size in parts if layout.in_project(path)}
        self._offered: dict[tuple[str, str], Tally] = {part: Tally() for part in self._unused}

    def see(self, conversation: Conversation) -> None:
        if not self._unused:
            return
        used = "\n".join(f"{each.tool} {each.text}" for each in conversation.actions if each.kind != "finish")
        for (kind, name), (path, size) in list(self._unused.items()):
            word = re.escape(name).replace(r"\-", "[-_]")
            if re.search(rf"(?m)(?:^(?:Skill|Agent) (?:\S+:)?|[/$]|mcp__){word}(?:__|(?![\w-]))", used):
                del self._unused[kind, name]
            elif self._versions.offered(conversation, path):
                tokens = size // CHARACTERS_A_TOKEN * conversation.usage.calls
                offer = Action("call", conversation.started, "", f"the {kind} {name} ({path})")
                self._offered[kind, name].add(
                    conversation, offer, "offered, and not used", "", tokens, tokens * conversation.cached_price
                )

    def found(self) -> list[Detection]:
        idle = {
            part: self._offered[part]
            for part in self._unused
            if self._offered[part].conversations >= FEWEST_CONVERSATIONS
        }
        if not idle:
            return []
        tally = self._context.tallies[self.KEY] = Tally(evidence=[each.evidence[-1] for each in idle.values()][:8])
        for each in idle.values():
            tally.hits |= each.hits
            tally.tokens, tally.usd = tally.tokens + each.tokens, tally.usd + each.usd
        kinds = " and ".join(counted(count, kind) for kind, count in Counter(kind for kind, _ in idle).items())
        names = ", ".join(name for _, name in list(idle)[:4]) + (", …" if len(idle) > 4 else "")
        advice = "Remove them, or say in each description when to use it."
        return [Detection(self._context.finding(self.KEY, f"The agent never used {kinds}: {names}", advice))]


def _movable(parts: list[Section]) -> Iterator[Section]:
    """The largest sections that only describe. What gives an order stays where the agent sees it."""
    end = 0
    for section in parts:
        text = section.text.decode(errors="replace")
        if (
            section.line >= end
            and len(text) >= LONG_SECTION
            and not (ORDERS.search(text) or PROHIBITION.search(text) or "@" in text)
        ):
            end = section.line + text.count("\n")
            yield section


def _names(section: Section) -> frozenset[str]:
    """The paths, identifiers and commands in a section's code, by which a conversation shows that it needs it."""
    code = "\n".join(re.findall(r"(?s)```.*?```|`[^`\n]+`", section.text.decode(errors="replace")))
    names = [name for word in code.split() if len(word) < 200 for name in NAME.findall(word)]
    names += re.findall(r"(?m)^`?([a-z][\w-]*(?: [a-z][\w-]*){1,2})", code)
    return frozenset(name.lower().strip("./") for name in names if len(name) >= 6)


def _files_read(action: Action) -> list[str]:
    if action.tool == "Read":
        return [] if action.text.startswith("/") else [action.text]
    if action.tool != "Bash" or action.cwd or not action.text.startswith(SHOWS_FILES):
        return []
    last = (each.words[-1] for each in commands(action.text) if each.name in SHOWS_FILES)
    return [word.removeprefix("./") for word in last if re.fullmatch(r"[\w.][\w./-]*\.\w+", word)]


def _source(action: Action) -> str:
    if action.tool != "Bash":
        return "" if action.tool in ("Read", "Agent", "TaskOutput", "write_stdin") else f"`{action.tool}`"
    command = main_command(action.text)
    return f"`{command.name}`" if command and command.name not in SHOWS_FILES else ""


def _costliest(tallies: list[tuple[str, Tally]], conversations: float) -> list[tuple[str, Tally]]:
    recurring = [(key, tally) for key, tally in tallies if tally.conversations >= conversations]
    return sorted(recurring, key=lambda item: -item[1].usd)[:3]
