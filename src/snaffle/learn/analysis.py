"""From a history to a report: find, derive edits from the older conversations, and backtest them on all."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from snaffle.errors import InputError
from snaffle.harness import Harness
from snaffle.improve.edits.edit import Edit
from snaffle.improve.edits.validation import ALWAYS_ON_CAP, faults
from snaffle.learn import backtest, edits, wording
from snaffle.learn.backtest import EditTest
from snaffle.learn.detectors.failures import RecurringFailures
from snaffle.learn.detectors.objections import Corrections, Refusals, Requests
from snaffle.learn.detectors.permissions import Approvals, Risks
from snaffle.learn.detectors.tokens import AlwaysOn, Outputs, Unused, Waiting
from snaffle.learn.detectors.unchecked import Unchecked
from snaffle.learn.history import AgentHistory
from snaffle.learn.instructions.audit import InstructionAudit
from snaffle.learn.instructions.statements import Statement
from snaffle.learn.instructions.versions import InstructionVersions
from snaffle.learn.report import (
    Backtest,
    BacktestedEdit,
    Finding,
    HeldOut,
    HistoryReport,
    LearnReport,
    Period,
    Quotation,
    Replay,
)
from snaffle.learn.tally import Detection, Detector, DetectorContext
from snaffle.secrets import MARK, holds_secret, redact, redacted
from snaffle.setup.project import Project
from snaffle.trace import Usage

FEWEST_TO_HOLD_OUT = 6
MOST_WRONGLY_STOPPED = 0.003
"""The share of the older calls that all edits together may stop although the user had accepted them."""
MOST_FINDINGS, MOST_PERIODS = 40, 40
DAY = 86_400


@dataclass(frozen=True)
class Analysis:
    report: LearnReport
    edits: list[Edit]
    context: DetectorContext


def analyse(
    history: AgentHistory,
    harness: Harness,
    folder: str,
    statements: Sequence[Statement] = (),
    more: Callable[[DetectorContext], Detector] | None = None,
) -> Analysis:
    """Run the detectors and backtest their edits. `statements` and the detector from `more` come from a model."""
    context, versions = DetectorContext(harness, Project(harness.root)), InstructionVersions(harness)
    audit, failures = InstructionAudit(context, versions, statements), RecurringFailures(context)
    always_on, outputs = AlwaysOn(context, versions), Outputs(context)
    detectors: list[Detector] = [failures, audit, always_on, outputs, Unused(context, versions)]
    detectors += [kind(context) for kind in (Unchecked, Approvals, Risks, Refusals, Corrections, Requests, Waiting)]
    # A model has seen the newer conversations too, so its edits never count as held out.
    blind = detectors.copy()
    if more:
        detectors.append(more(context))

    summary, starts = _summary(history), [parts[0].started for parts in history.families()]
    newer_from = starts[2 * len(starts) // 3] if len(starts) >= FEWEST_TO_HOLD_OUT else math.inf
    from_older: list[Detection] | None = None
    for conversation in history.conversations():
        if from_older is None and conversation.started >= newer_from:
            from_older = _ranked(blind)
        context.conversations += 1
        for detector in detectors:
            detector.see(conversation)
        period, calls = summary.periods[_period(summary, conversation.started)], list(conversation.calls())
        period.conversations += 1
        period.tool_calls += len(calls)
        period.failed_calls += sum(each.outcome == "failed" for each in calls)
        period.tokens += conversation.usage.tokens
    found = _ranked(detectors)
    summary.failures = dict(failures.causes.most_common())
    summary.token_uses = {
        name: count for name, count in {"instructions": always_on.tokens, **outputs.tokens}.items() if count
    }

    trials, rejected = _valid(harness, found, from_older or [])
    totals = backtest.replay(context, trials, history.conversations(), newer_from)
    trials = _within_bounds(harness, trials, rejected)
    report = LearnReport(
        project=str(harness.root),
        folder=folder,
        history=summary,
        findings=[_finding(each.finding, context, summary, trials) for each in found],
        instructions=[each.model_copy(update={"evidence": _quotable(each.evidence)}) for each in audit.reports()],
        edits=[_edit_report(number, trial, harness) for number, trial in enumerate(trials, 1)],
        held_out=_held_out(trials, totals, context, newer_from) if from_older is not None else None,
        rejected=rejected,
    )
    return Analysis(report, [_edit(trial) for trial in trials], context)


def _ranked(detectors: Sequence[Detector]) -> list[Detection]:
    found = [each for detector in detectors for each in detector.found()]
    if any(each.finding.kind == "instruction" and each.finding.key.endswith("after changing code") for each in found):
        found = [each for each in found if each.finding.kind != "unchecked"]  # It would say the same again.
    found.sort(key=lambda each: (-each.finding.cost.weight, each.finding.key))
    return [replace(each, finding=_without_secrets(each.finding)) for each in found[:MOST_FINDINGS]]


def _without_secrets(finding: Finding) -> Finding:
    """A report is passed on, so in whatever it quotes from a transcript, a likely secret is hidden too."""
    hidden = {"summary": redact(finding.summary, "likely"), "evidence": _quotable(finding.evidence)}
    return finding.model_copy(update=hidden)


def _quotable(evidence: list[Quotation]) -> list[Quotation]:
    return [Quotation(**redacted(each.model_dump(), "likely")) for each in evidence]


def _valid(harness: Harness, found: list[Detection], from_older: list[Detection]) -> tuple[list[EditTest], list[str]]:
    """The valid edits, and why the others were rejected. An edit from the older conversations alone is preferred."""
    earlier = {each.finding.key: each for each in from_older if each.edit}
    trials, rejected, together = list[EditTest](), list[str](), harness
    for today in (each for each in found if each.edit):
        each = replace(earlier.get(today.finding.key, today), finding=today.finding)
        assert each.edit
        try:
            edited, following = each.edit.apply(harness), each.edit.apply(together)
            if problems := _faults(each, together, following):
                raise InputError(problems[0])
        except InputError as error:
            rejected.append(f"{each.edit.name}: {error}")
            continue
        if following != together and all(each.edit.name != _edit(other).name for other in trials):
            trials.append(EditTest(each, edited, today.finding.key in earlier))
            together = following
    return trials, rejected


def _faults(found: Detection, before: Harness, after: Harness) -> list[str]:
    if any(holds_secret(line) or MARK in line for line in before.diff(after).splitlines() if line.startswith("+")):
        return ["It would write a secret."]
    if found.consent != edits.LOOSENS:
        # One short line is worth adding even to instructions that are past the improver's cap.
        return [fault for fault in faults(before, after) if str(ALWAYS_ON_CAP) not in fault]
    # An improver may add no `allow` rule at all. Here the user is asked, so only the rest must stay as it is.
    old, new = (
        ([rule.text for rule in each.rules if rule.action != "allow"], each.hooks, each.sensors)
        for each in (before, after)
    )
    return [] if old == new else ["It would change more than the allow rules."]


def _within_bounds(harness: Harness, trials: list[EditTest], rejected: list[str]) -> list[EditTest]:
    """Drop the rules that stop too many accepted calls, in the conversations that they were derived from."""
    kept, stopped = [], 0
    for trial in trials:
        seen = trial.older if trial.held_out else _sum(trial.older, trial.newer)
        if seen.wrongly_stopped and stopped + seen.wrongly_stopped > MOST_WRONGLY_STOPPED * seen.calls:
            rejected.append(
                f"{_edit(trial).name}: it would have stopped {seen.wrongly_stopped} calls that you accepted."
            )
            if (edit := _edit(trial)).appended:  # Its line can stay without the rule.
                line = replace(edit, component="instructions", settings={})
                older, newer = (
                    Replay(**each.model_dump(include={"conversations", "calls", "addressed"}))
                    for each in (trial.older, trial.newer)
                )
                kept.append(
                    EditTest(replace(trial.found, edit=line), line.apply(harness), trial.held_out, older, newer)
                )
        else:
            kept.append(trial)
            stopped += seen.wrongly_stopped
    return kept


def _held_out(trials: list[EditTest], totals: backtest.Totals, context: DetectorContext, newer_from: float) -> HeldOut:
    unseen = [each for each in trials if each.held_out]
    repeated = (tally for _, tally in context.under("failure ") if tally.conversations >= 2)
    return HeldOut(
        **vars(totals),
        prompts_spared=sum(each.newer.spared for each in unseen),
        repeated_failures=sum(
            count for tally in repeated for start, count in tally.hits.items() if start >= newer_from
        ),
        failures_addressed=sum(each.newer.addressed for each in unseen if each.found.finding.kind == "failure"),
        wrongly_stopped=len({call for each in unseen for call in each.wrong_calls}),
    )


def _edit(trial: EditTest) -> Edit:
    assert trial.found.edit
    return replace(trial.found.edit, evidence=trial.found.finding.summary)


def _edit_report(number: int, trial: EditTest, harness: Harness) -> BacktestedEdit:
    edit = _edit(trial)
    result = Backtest(**vars(_sum(trial.older, trial.newer)), newer=trial.newer if trial.held_out else None)
    result.summary = wording.backtest(result)
    return BacktestedEdit(
        number=number,
        name=edit.name,
        component=edit.component,
        reason=edit.evidence,
        diff=harness.diff(trial.edited),
        consent=trial.found.consent,
        backtest=result,
    )


def _sum(one: Replay, other: Replay) -> Replay:
    return Replay(**{name: count + getattr(other, name) for name, count in vars(one).items()})


def _finding(finding: Finding, context: DetectorContext, summary: HistoryReport, trials: list[EditTest]) -> Finding:
    periods = [0] * len(summary.periods)
    for started, count in context.tallies[finding.key].hits.items():
        periods[_period(summary, started)] += count
    numbers = [number for number, trial in enumerate(trials, 1) if trial.found.finding.key == finding.key]
    return finding.model_copy(update={"periods": periods, "edits": numbers})


def _summary(history: AgentHistory) -> HistoryReport:
    parts = history.parts
    starts = [family[0].started for family in history.families()]
    first, last = min(starts), max(part.ended for part in parts if part.run)
    span = (max(starts) - first) / DAY
    days = 1 if span < MOST_PERIODS else 7 * math.ceil((span + 1) / 7 / MOST_PERIODS)
    return HistoryReport(
        transcripts=sum(not part.own for part in parts),
        own_runs=sum(part.own for part in parts),
        conversations=len(starts),
        agents=history.agents,
        tool_calls=sum(part.tool_calls for part in parts),
        unread_lines=sum(part.unread for part in parts),
        unread_files=history.unread_files,
        usage=vars(sum((Usage(**part.usage) for part in parts), Usage())),
        first=first,
        last=last,
        periods=[Period(start=first + at * days * DAY) for at in range(int(span // days) + 1)],
        period_days=days,
    )


def _period(summary: HistoryReport, moment: float) -> int:
    return min(int((moment - summary.first) / DAY // summary.period_days), len(summary.periods) - 1)
