"""The one screen that `snaffle learn` prints."""

from collections import Counter
from pathlib import Path

from rich.console import Group
from rich.table import Table
from rich.text import Text

from snaffle.learn import wording
from snaffle.learn.report import Finding, LearnReport
from snaffle.text import counted, visible

MOST_FINDINGS, MOST_EDITS = 5, 6
STATUS_STYLES = {
    "broken": "red",
    "out of date": "yellow",
    "followed": "green",
    "never applied": "",
    "can't tell": "dim",
}
PURPOSES = {
    "apply": "shows each edit, and asks. To undo: snaffle rollback",
    "install": "makes rules and sensors hold in your agent",
}


def screen(report: LearnReport) -> Group:
    return Group(
        *_history(report),
        *_findings(report),
        *_instructions(report),
        *_edits(report),
        *_follow_ups(report),
        *_next(report),
    )


def _history(report: LearnReport) -> list[Text]:
    history, usage = report.history, report.history.usage
    period = " to ".join(dict.fromkeys(map(wording.day, (history.first, history.last))))
    title = Text.assemble(
        (visible(Path(report.project).name), "bold"),
        f": {counted(history.conversations, 'conversation')} with {wording.agents(report)}, {period}",
    )
    figures = [
        counted(history.tool_calls, "tool call"),
        f"{wording.compact(usage['input_tokens'] + usage['output_tokens'])} tokens",
    ]
    if wording.is_priced(report):
        figures.append(f"${usage['usd']:,.{2 if usage['usd'] < 10 else 0}f} at list prices")
    if history.unread_lines:
        figures.append(f"{counted(history.unread_lines, 'line')} passed over")
    return [title, Text(" · ".join(figures), "dim")]


def _findings(report: LearnReport) -> list[Text | Table]:
    if not report.findings:
        return [Text(), Text("Nothing keeps going wrong in this history.", "bold")]
    rows = _grid()
    for number, finding in enumerate(report.findings[:MOST_FINDINGS], 1):
        rows.add_row(f"{number:2}", Text("\n").join([_marked(finding.summary), _details(finding, report)]))
    more = len(report.findings) - MOST_FINDINGS
    return [Text(), _heading("What costs you most", f"{more} more in the report" if more > 0 else ""), rows]


def _details(finding: Finding, report: LearnReport) -> Text:
    facts = [wording.extent(finding), wording.cost(finding.cost, wording.is_priced(report))]
    line = Text(" · ".join(filter(None, facts)), "dim")
    if finding.edits:
        return line.append(f" · edit {finding.edits[0]}", "green not dim")
    return line.append(f" · {visible(finding.advice.partition(': ')[0])}")


def _instructions(report: LearnReport) -> list[Text]:
    counts = Counter[str](each.status for each in report.instructions)
    parts = [Text(f"{counts[status]} {status}", style) for status, style in STATUS_STYLES.items() if counts[status]]
    return [Text(), Text.assemble(("Your instructions", "bold"), "  ", Text(" · ").join(parts))] if parts else []


def _edits(report: LearnReport) -> list[Text | Table]:
    if not report.edits:
        return []
    rows = _grid()
    for edit in report.edits[:MOST_EDITS]:
        rows.add_row(
            Text(f"{edit.number:2}", "green"), _marked(edit.name).append(f" · {wording.replay(edit.backtest)}", "dim")
        )
    if (more := len(report.edits) - MOST_EDITS) > 0:
        rows.add_row("", Text(f"and {more} more", "dim"))
    if (held := report.held_out) and any(edit.backtest.newer for edit in report.edits):
        rows.add_row("", f"On the newest {held.conversations} conversations, held out: {wording.held_out(held)}.")
    return [Text(), _heading("Edits", "with what each would have done in this history"), rows]


def _follow_ups(report: LearnReport) -> list[Text | Table]:
    if not report.follow_ups:
        return []
    rows = _grid()
    for each in report.follow_ups[-MOST_EDITS:]:
        rates = f" · {wording.rate(each.before)} before, {wording.rate(each.after)} after"
        rows.add_row("  ", _marked(each.edit).append(rates, "dim"))
    return [Text(), _heading("Since you applied", "conversations with the finding; observed, not measured"), rows]


def _next(report: LearnReport) -> list[Text]:
    page = visible(str(Path(report.folder, "report.html")))
    lines = [Text(), Text.assemble(("Report  ", "bold"), page, no_wrap=True, overflow="ignore")]
    for at, step in enumerate(report.next_steps):
        label, purpose = "Then    " if at else "Next    ", PURPOSES[step.split()[1]]
        lines.append(Text.assemble((label, "bold"), (visible(step), "cyan"), (f"  {purpose}", "dim")))
    return lines


def _heading(title: str, aside: str) -> Text:
    return Text.assemble((title, "bold"), (f"  {aside}" if aside else "", "dim"))


def _grid() -> Table:
    rows = Table.grid(padding=(0, 2))
    rows.add_column(no_wrap=True)
    rows.add_column(overflow="fold")
    return rows


def _marked(text: str) -> Text:
    """Text from a transcript, with what stands in backticks in colour."""
    marked = Text(visible(text))
    marked.highlight_regex(r"`[^`]+`", "cyan")
    return marked
