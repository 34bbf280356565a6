"""`report.html`: one file with no script, which asks nothing of any host."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from snaffle.harness import Harness
from snaffle.improve.adoption.unsandboxed import exposures
from snaffle.improve.edits.edit import Candidate
from snaffle.improve.page import charts, wording
from snaffle.improve.page.comparison import compare
from snaffle.improve.page.diffs import FileDiff, parse
from snaffle.improve.report import EditReport, Report
from snaffle.improve.trial import TaskRuns
from snaffle.secrets import redact
from snaffle.text import counted, visible

EDIT_CHARACTERS = 100_000


@dataclass(frozen=True)
class ShownEdit:
    about: EditReport
    files: list[FileDiff]
    exposures: list[str]


def environment(*packages: str) -> Environment:
    """The templates of these packages and of this one, with all text escaped and redacted."""
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(name, "templates") for name in (*packages, __name__)]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_fit_to_show,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": wording.percent, "points": wording.points, "counted": counted}
    templates.filters |= {"cost": wording.cost, "quoted": shlex.quote}
    return templates


def render(report: Report, base: Harness, frozen: Candidate, runs: Mapping[str, TaskRuns]) -> str:
    return (
        environment()
        .get_template("report.html")
        .render(
            report=report,
            sealed=report.sealed,
            project=base.root.name,
            story=wording.story(report),
            scores=charts.scores(report.sealed, changed=bool(report.edits)),
            gain=charts.gain(report.sealed) if report.edits else None,
            curve=charts.curve(report.progress),
            edits=_edits(report, base, frozen),
            tasks=compare(report.tasks, runs),
        )
    )


def _edits(report: Report, base: Harness, frozen: Candidate) -> list[ShownEdit]:
    shown = []
    for about, edit in zip(report.edits, frozen.edits, strict=True):
        edited = edit.apply(base)
        shown.append(ShownEdit(about, parse(base.diff(edited), EDIT_CHARACTERS), exposures(base, edited)))
        base = edited
    return shown


def _fit_to_show(value: object) -> object:
    """Text with no secret, and no character that hides others. People pass a report on, and judge a diff by it."""
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    text = redact(value).replace("\r\n", "\n")
    return text if text.replace("\n", "").isprintable() else visible(text)
