"""What the user objected to or keeps typing: refused calls, corrections, repeated requests and bad feedback."""

import re
from collections import Counter

from snaffle.learn import edits
from snaffle.learn.commands import main_command
from snaffle.learn.conversation import Action, Conversation
from snaffle.learn.tally import Detection, DetectorContext, Tally, brief
from snaffle.sessions.corrections import is_correction, is_lasting
from snaffle.text import counted
from snaffle.transcripts import NO_REASON

DIALOGUES = ("ExitPlanMode", "EnterPlanMode", "AskUserQuestion", "question")
"""Tools that ask the user something. Refusing one is an answer, not an objection."""
BAD_SCORE = 0.5
MOST_REQUESTS = 500
FILLER = frozenset(
    "the and for you please can could would now then also about that this with from are was there any new let lets "  # noqa: SIM905
    "okay yes what how why".split()
)


class Refusals:
    def __init__(self, context: DetectorContext) -> None:
        self._context = context
        self._accepted = Counter[str]()
        self._commands: set[str] = set()

    def see(self, conversation: Conversation) -> None:
        tallies, actions = self._context.tallies, conversation.actions
        for at, action in enumerate(actions):
            refused = action.outcome == "refused" and action.tool not in DIALOGUES
            previous = next((each for each in reversed(actions[max(at - 4, 0) : at]) if each.kind == "call"), None)
            if refused:
                given = "" if action.output == NO_REASON else action.output
                said = given or _next_words(actions, at)
                tallies["refused calls"].add(conversation, action, "refused", said)
                if name := _name(action):
                    if action.tool == "Bash":
                        self._commands.add(name)
                    tallies[f"refused `{name}`"].add(conversation, action, "refused", said, action.tokens, action.usd)
            elif (
                action.kind == "interrupt"
                and previous
                and previous.outcome != "refused"
                and previous.tool not in DIALOGUES
            ):
                tallies["refused calls"].add(conversation, previous, "interrupted", _next_words(actions, at))
            elif action.ran:
                self._accepted[_name(action)] += 1

    def found(self) -> list[Detection]:
        context, found = self._context, []
        for quoted, tally in context.under("refused `"):
            name = quoted.removesuffix("`")
            total = tally.count + self._accepted[name]
            if tally.conversations >= 2 and 3 * tally.count >= total:
                summary = f"You refused `{name}` {tally.count} of the {total} times that the agent tried it"
                finding = context.finding(
                    f"refused `{quoted}", summary, "Ask for it by a rule, or say when it is wanted.", 1.5
                )
                rule = f"Bash({name} *)" if name in self._commands else name
                found.append(Detection(finding, edits.add_rules(f"Ask before {name}", summary, ask=[rule])))
        return found + self._the_rest(sum(each.finding.count for each in found))

    def _the_rest(self, explained: int) -> list[Detection]:
        """One finding for the objections that show no pattern. Only a reader can tell which of them last."""
        stops, corrections = (self._context.tallies[key] for key in ("refused calls", "correction passing"))
        if stops.count <= explained and not corrections.count:
            return []
        key = "correction or refusal" if corrections.count else "refused or interrupted"
        self._context.tallies[key] = Tally(
            stops.hits + corrections.hits, evidence=stops.evidence + corrections.evidence
        )
        parts = [f"refused or interrupted {counted(stops.count, 'call')}"] if stops.count else []
        parts += [f"corrected the agent {counted(corrections.count, 'time')}"] if corrections.count else []
        advice = "With --model, what you said that lasts becomes instructions."
        return [Detection(self._context.finding(key, f"You {' and '.join(parts)}", advice, 0.02))]


class Corrections:
    def __init__(self, context: DetectorContext) -> None:
        self._context = context

    def see(self, conversation: Conversation) -> None:
        tallies, before = self._context.tallies, None
        for action in conversation.actions:
            if action.kind == "prompt" and before and is_correction(action.text):
                key = "correction lasting" if is_lasting(action.text) else "correction passing"
                tallies[key].add(conversation, action, f"after: {before.shown}")
            elif action.kind in ("call", "finish"):
                before = action
        if conversation.score is not None and conversation.score < BAD_SCORE:
            prompts = (each for each in conversation.actions if each.kind == "prompt")
            request = next(prompts, Action("prompt", conversation.started, "", ""))
            said = f"scored {conversation.score:g}: {conversation.feedback}".removesuffix(": ")
            tallies["feedback bad"].add(
                conversation, request, said, "", conversation.usage.tokens, conversation.usage.usd
            )

    def found(self) -> list[Detection]:
        context, found = self._context, []
        if (tally := context.tallies["correction lasting"]).count:
            summary = f'You corrected the agent with a rule of your own: "{brief(tally.evidence[-1].quote, 90)}"'
            advice = "Put it in the instructions. With --model, snaffle words the line for you."
            found.append(Detection(context.finding("correction lasting", summary, advice, 5)))
        if (tally := context.tallies["feedback bad"]).count:
            summary = f"{counted(tally.count, 'run')} of your own agent got bad feedback"
            advice = "Make tasks of them with `snaffle tasks from-runs`, and improve on those."
            found.append(Detection(context.finding("feedback bad", summary, advice, 5)))
        return found


class Requests:
    """The same request typed in many conversations, in whatever words."""

    def __init__(self, context: DetectorContext) -> None:
        self._context = context
        self._kinds: dict[frozenset[str], str] = {}

    def see(self, conversation: Conversation) -> None:
        for action in conversation.actions:
            if action.kind == "prompt" and action.size <= 160 and len(words := _stems(action.text)) >= 4:
                alike = (kind for kind in self._kinds if len(words & kind) >= 0.6 * len(words | kind))
                key = self._kinds.setdefault(next(alike, words), f"request {' '.join(sorted(words))}")
                self._context.tallies[key].add(conversation, action)
        for kind, key in list(self._kinds.items())[:-MOST_REQUESTS]:
            if self._context.tallies[key].conversations < 2:
                del self._kinds[kind], self._context.tallies[key]

    def found(self) -> list[Detection]:
        advice = "Make it a slash command or a skill, with the steps that it takes."
        found = []
        for words, tally in self._context.under("request "):
            if tally.conversations >= 4:
                summary = f'You keep typing "{brief(tally.evidence[-1].quote)}"'
                found.append(Detection(self._context.finding(f"request {words}", summary, advice, 0.3)))
        return found


def _stems(text: str) -> frozenset[str]:
    return frozenset(word[:5] for word in re.findall(r"[^\W\d_]{3,}", text.lower()) if word not in FILLER)


def _name(action: Action) -> str:
    """What a rule could name: a command, or a tool that is not about files."""
    if action.tool != "Bash":
        return action.tool if re.fullmatch(r"mcp__[\w-]+|Web\w+", action.tool) else ""
    command = main_command(action.text)
    return command.name if command and not command.looks and re.fullmatch(r"[\w :.-]+", command.name) else ""


def _next_words(actions: list[Action], at: int) -> str:
    return next((each.text for each in actions[at + 1 : at + 4] if each.kind == "prompt"), "")
