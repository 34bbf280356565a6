"""Turns that ended as done, with no check after the last edit."""

import posixpath
import re
from collections import Counter

from snaffle.learn import edits
from snaffle.learn.commands import commands
from snaffle.learn.conversation import Action, Conversation
from snaffle.learn.instructions.steps import hook_text
from snaffle.learn.tally import Detection, DetectorContext
from snaffle.text import counted

KEY = "unchecked finish"
MINUTES = 0.5
FEWEST, LEAST_SHARE = 3, 0.1


class Unchecked:
    def __init__(self, context: DetectorContext) -> None:
        self._context = context
        self._turns = 0
        self._checks = Counter[tuple[str, str]]()
        """The whole-project checks that passed, each with its key word."""
        self._endings = Counter[str]()
        self._commit_checks = bool(re.search(r"test|lint|check", hook_text(context.files, "commit")))

    def see(self, conversation: Conversation) -> None:
        edited, unchecked = False, None
        for action in conversation.actions:
            if paths := action.edited_code:
                edited, unchecked = True, action
                self._endings.update(posixpath.splitext(path)[1] for path in paths)
            elif action.kind == "call" and self._may_check(action):
                unchecked = None
            elif action.kind == "finish" and edited and is_done(action):
                self._turns += 1
                if unchecked:
                    self._context.tallies[KEY].add(conversation, unchecked, f"then, with no check: {action.text}")
                edited, unchecked = False, None

    def found(self) -> list[Detection]:
        context, tally = self._context, self._context.tallies[KEY]
        if tally.count < max(FEWEST, LEAST_SHARE * self._turns) or tally.conversations < 2:
            return []
        summary = (
            f"The agent finished with no check after its last edit in {tally.count} of {counted(self._turns, 'turn')}"
        )
        edit = None
        if max(self._checks.values(), default=0) < FEWEST:
            advice = "Give it a check to run: `snaffle init` finds yours."
        elif any(sensor.when == "finish" for sensor in context.harness.sensors):
            advice = "You have a sensor for this. `snaffle install` runs it."
        else:
            (command, key), _ = self._checks.most_common(1)[0]
            advice = f"Have a sensor run `{command}` at the finish."
            edit = edits.add_sensor(context.harness, command, key, "finish", usual(self._endings), summary)
        return [Detection(context.finding(KEY, summary, advice, MINUTES), edit)]

    def _may_check(self, action: Action) -> bool:
        """Whether a call may have checked the work, as running the program, an MCP tool or a sub-agent may."""
        if action.tool != "Bash":
            return action.tool == "Agent" or action.tool.startswith("mcp__")
        found = commands(action.text)
        for each in found:
            whole = (
                each.words == each.head
                and not any(word.startswith("-") for word in each.words[1:] if word != "-m")
                and not action.cwd
                and not any(other.name == "cd" for other in found)
            )
            if each.checks and each.harmless and whole and action.outcome == "ok":
                self._checks[" ".join(each.words), each.key] += 1
        commits = self._commit_checks and any(each.name == "git commit" for each in found)
        return commits or any(not each.looks and not each.name.startswith(("git", "gh ")) for each in found)


def is_done(finish: Action) -> bool:
    """Whether the agent's last words claim that the work is done. A question does not."""
    return not finish.text.rstrip("*_ \n").endswith(("?", "\uff1f"))


def usual(endings: Counter[str]) -> list[str]:
    """The endings of the files that are commonly edited."""
    return sorted(ending for ending, count in endings.items() if 20 * count >= endings.total() and ending[1:].isalnum())
