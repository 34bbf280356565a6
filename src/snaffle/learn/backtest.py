"""Replays the history under each edit, through the same policy that guards a live call."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from snaffle.harness import Harness
from snaffle.learn.commands import commands
from snaffle.learn.conversation import Action, Conversation
from snaffle.learn.detectors.permissions import PromptEstimate
from snaffle.learn.report import Replay
from snaffle.learn.tally import Detection, DetectorContext
from snaffle.rules.rule import READERS, WRITERS
from snaffle.rules.tools import SUBJECTS

STRICTNESS = {"ask": 1, "deny": 2}


class ReplayPolicy:
    """How strictly a harness treats a recorded call: 0 lets it through or leaves it to the agent, 1 asks, 2 denies."""

    def __init__(self, harness: Harness) -> None:
        # Today's git state says nothing of what a call would have destroyed then.
        self._policy = harness.policy_for(own_tree=False)
        self._judge = lru_cache(maxsize=2048)(self._decide)

    def strictness(self, action: Action) -> int:
        return max(self._judge(action.tool, text, action.cwd) for text in (action.text, *action.also))

    def _decide(self, tool: str, text: str, cwd: str) -> int:
        root = self._policy.project
        if tool in READERS or tool in WRITERS:
            given = dict.fromkeys(("file_path", "path"), str(root / text))
        else:
            given = {"command" if tool == "Bash" else SUBJECTS.get(tool, "input"): text}
        verdict = self._policy.decide(tool, given, root / cwd)
        return STRICTNESS.get(verdict.action, 0) if verdict.source else 0


@dataclass
class EditTest:
    """One edit under test."""

    found: Detection
    edited: Harness
    held_out: bool
    """Whether it was derived from the older conversations alone."""
    older: Replay = field(default_factory=Replay)
    newer: Replay = field(default_factory=Replay)
    wrong_calls: set[tuple[float, int]] = field(default_factory=set)
    """The calls of the newer conversations that it wrongly stops."""

    def part(self, is_newer: bool) -> Replay:
        return self.newer if is_newer else self.older


@dataclass
class Totals:
    """Counts over the newer, held-out conversations."""

    conversations: int = 0
    prompts: int = 0
    accepted_calls: int = 0


def replay(
    context: DetectorContext,
    trials: Sequence[EditTest],
    conversations: Iterable[Conversation],
    newer_from: float,
) -> Totals:
    """Count in each trial what its edit would have done. Conversations from `newer_from` on are held out."""
    base, totals = context.harness, Totals()
    before, prompts = ReplayPolicy(base), PromptEstimate(base)
    stricter = [(each, ReplayPolicy(each.edited)) for each in trials if _new_actions(base, each.edited) - {"allow"}]
    looser = [(each, PromptEstimate(each.edited)) for each in trials if "allow" in _new_actions(base, each.edited)]
    together = base
    for trial, _ in stricter:
        together = trial.found.edit.apply(together) if trial.found.edit else together
    strictest = ReplayPolicy(together)
    for conversation in conversations:
        is_newer, calls = conversation.started >= newer_from, list(conversation.calls())
        for trial in trials:
            _count(trial, trial.part(is_newer), conversation, len(calls), context)
        if is_newer:
            totals.conversations += 1
            totals.accepted_calls += sum(action.ran for action in calls)
        if is_newer or looser:
            prompted = list(filter(prompts.needed, calls))
            if is_newer:
                totals.prompts += len(prompted)
            for trial, after in looser:
                trial.part(is_newer).spared += sum(not after.needed(action) for action in prompted)
        if not stricter:
            continue
        # Most calls pass all the new rules together, and so each of them.
        caught = [(at, action) for at, action in enumerate(calls) if strictest.strictness(action)]
        for trial, guarded in stricter:
            stopped = [(at, action) for at, action in caught if guarded.strictness(action) > before.strictness(action)]
            _count_stops(trial, stopped, conversation, is_newer, context)
    return totals


def _new_actions(base: Harness, edited: Harness) -> set[str]:
    """The actions of the rules that an edit adds."""
    old = {(rule.action, rule.text) for rule in base.rules}
    return {rule.action for rule in edited.rules if (rule.action, rule.text) not in old}


def _count_stops(
    trial: EditTest,
    stopped: list[tuple[int, Action]],
    conversation: Conversation,
    is_newer: bool,
    context: DetectorContext,
) -> None:
    finding, result = trial.found.finding, trial.part(is_newer)
    let_pass = [at for at, action in stopped if action.ran]
    # The calls that broke an instruction are the ones that its rule is for.
    breaches = context.tallies[finding.key].hits[conversation.started] if finding.kind == "instruction" else 0
    wrong = let_pass[breaches:]
    result.stopped += len(stopped)
    result.let_pass += len(let_pass)
    result.wrongly_stopped += len(wrong)
    if is_newer:
        trial.wrong_calls.update((conversation.started, at) for at in wrong)


def _count(trial: EditTest, result: Replay, conversation: Conversation, calls: int, context: DetectorContext) -> None:
    """Add what needs no verdict: the conversation's calls, the finding's occurrences, saved tokens and sensor runs."""
    hits = context.tallies[trial.found.finding.key].hits[conversation.started]
    result.conversations += 1
    result.calls += calls
    result.addressed += hits
    if hits:
        result.tokens_saved += trial.found.saved_tokens * conversation.usage.calls
    for sensor in trial.edited.sensors[len(context.harness.sensors) :]:
        changed, runs = False, 0
        for action in conversation.actions:
            changed = changed or bool(action.edited_code)
            commits = (
                action.tool == "Bash"
                and "commit" in action.text
                and any(each.name == "git commit" for each in commands(action.text))
            )
            if changed and (commits if sensor.when == "commit" else action.kind == "finish"):
                changed, runs = False, runs + 1
        result.sensor_runs += max(runs, hits)
