"""What a result means, in words."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from snaffle.improve.evaluation.statistics import fewest_tasks
from snaffle.improve.report import Report, Result, Sealed
from snaffle.text import counted
from snaffle.trace import Usage

Tone = Literal["good", "unsure", "bad", "plain"]


@dataclass(frozen=True)
class Story:
    label: str
    tone: Tone
    headline: str
    meaning: str
    caveats: tuple[str, ...] = ()
    """All that limits the result."""


def meaning(result: Result, sealed: Sealed) -> tuple[Tone, str]:
    """What a result says, for the terminal, the report and the web page alike."""
    loss, margin = (f"{100 * (share or 0):.0f} points" for share in (sealed.worst_loss, sealed.margin))
    match result:
        case "improved":
            return "good", "The whole interval lies above zero."
        case "cheaper":
            return "good", f"The cost is surely lower, and a one-sided test rules out a loss of {margin} or more."
        case "worse":
            return "bad", "The whole interval lies below zero. Keep your harness."
        case "inconclusive" if sealed.costs_less:
            return (
                "unsure",
                f"The cost is surely lower, but these tasks can't rule out a loss of {loss}. Add sealed tasks.",
            )
        case "inconclusive":
            return "unsure", "The interval includes zero. More sealed tasks would narrow it."
        case "no gain":
            return "plain", "No edit beat the unchanged harness on the learn tasks, so there is nothing to apply."
        case "untested":
            return (
                "unsure",
                "The edits come from reading your recorded runs. No run has tried them, so read each with care.",
            )
    needed = fewest_tasks(sealed.level)
    return "unsure", f"A verdict takes at least {needed} sealed tasks, and this job had {sealed.n or 'none'}."


def story(report: Report) -> Story:
    return replace(_story(report), caveats=tuple(_caveats(report)))


def _story(report: Report) -> Story:
    sealed, edits = report.sealed, counted(len(report.edits), "edit")
    if report.stopped and not sealed.n:
        said = f"The sealed tasks were not scored: {report.stopped}. This is the best so far."
        return Story("stopped · unmeasured", "unsure", "The job stopped early", said)
    if name := report.settings.get("benchmark"):
        said = f"For the scores, run `snaffle bench judge {name}`, and then `snaffle bench report {name}`."
        return Story("benchmark", "plain", f"{edits}, to be scored by the benchmark", said)
    tone, said = meaning(report.result, sealed)
    if not report.edits and report.result == "untested":
        return Story("untested", "plain", "No edit to propose", "Your recorded runs suggested none.")
    if not report.edits:
        return Story(report.result, "plain", "Your harness stays as it is", said)
    if report.result in ("untested", "unmeasured"):
        state = "proposed but not tried" if report.result == "untested" else "with too few tasks for a verdict"
        return Story(report.result, tone, f"{edits}, {state}", said)
    tasks, gain = counted(sealed.n, "sealed task"), (sealed.improved or 0) - (sealed.base or 0)
    change = f"{abs(100 * gain):.0f} points {'higher' if gain > 0 else 'lower'}" if gain else "the same"
    headline = f"The edited harness {'was judged' if sealed.basis == 'judged' else 'scored'} {change} on {tasks}"
    if report.result == "cheaper":
        headline = f"The edited harness cost {-(sealed.cost_change or 0):.0%} less on {tasks}"
    elif report.result == "inconclusive" and gain:
        headline += ", which may be luck"
    return Story(f"{report.result} · {sealed.basis}", tone, headline, said)


def _caveats(report: Report) -> Iterator[str]:
    sealed = report.sealed
    if report.edits and (sealed.same_budget or 0) >= (sealed.improved or 0) > (sealed.base or 0):
        yield "Plain retries with as many calls did at least as well."
    if sealed.n and sealed.basis == "judged":
        yield (
            "Judged, not measured: some sealed tasks have no grade. There the task's check decided, and then a model "
            "that saw both deliverables in both orders, without their harnesses."
        )
    if report.stopped and sealed.n:
        yield f"Stopped early: {report.stopped}."
    if report.failed_runs:
        yield f"{counted(report.failed_runs, 'run')} crashed."
    yield from report.warnings


def cost_change(sealed: Sealed) -> str:
    if sealed.cost_change is None or not sealed.cost_interval:
        return ""
    low, high = sealed.cost_interval
    unit = "dollars" if sealed.cost_unit == "usd" else "tokens"
    return f"Cost in {unit}: {sealed.cost_change:+.0%} (interval {low:+.0%} to {high:+.0%})."


def percent(share: float | None) -> str:
    return "\N{EN DASH}" if share is None else f"{share:.0%}"


def points(gain: float) -> str:
    """A share as signed points. A bound just beside zero decides the result, so it must not read as zero."""
    digits = 1 if 0 < abs(gain) < 0.01 else 0
    return f"{100 * gain:+.{digits}f}".replace("-", "\N{MINUS SIGN}") if gain else "0"


def cost(usage: Usage) -> str:
    return f"${usage.usd:,.2f}" if usage.usd >= 0.01 else counted(usage.calls, "call")
