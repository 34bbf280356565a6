"""`snaffle trust`."""

import shlex
from typing import TYPE_CHECKING

import click

from snaffle.cli import shared
from snaffle.cli.output import emit
from snaffle.text import plain

if TYPE_CHECKING:
    from snaffle.harness import Harness
    from snaffle.oversight.trust import TrackRecord, Trust

LEVELS = {
    "trusted": "a request of medium risk goes through unasked, within the ceiling",
    "probation": "the rules apply as you wrote them",
    "watched": "this kind of action asks, even at low risk",
    "restricted": "every action asks, even one that a rule allows",
}


@click.group(invoke_without_command=True, epilog="Example: snaffle trust --json")
@shared.as_json
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """Show how far each agent and model is trusted in this project, why, and what would change it."""
    if context.invoked_subcommand:
        return
    harness, trust = _open()
    settings, records = trust.settings, trust.track_records(harness)
    lines = ["Loosening is off. To let a clean record relax an ask, set loosen = true under [trust] in snaffle.toml."]
    if settings.loosen:
        lines = [f"Loosening is on, for requests of medium risk within: {', '.join(settings.ceiling) or 'nothing'}."]
    lines += [f"  {level:10}  {meaning}" for level, meaning in LEVELS.items()]
    rows, errors = [], []
    for record in records:
        who = {"agent": record.requester.agent, "model": record.requester.model}
        rows += [who | {"action": action} | vars(standing) for action, standing in record.standings.items()]
        errors += [who | vars(mistake) for mistake in record.mistakes]
        lines += ["", *_described(record)]
    if not records:
        lines += ["", "No outcome is recorded in this project yet, so every agent is on probation."]
    data = {"settings": settings.model_dump(), "levels": LEVELS, "standings": rows, "errors": errors}
    emit(as_json, data, "\n".join(lines))


@command.command(epilog="Example: snaffle trust forgive native")
@click.argument("agent", required=False)
def forgive(agent: str | None) -> None:
    """Put AGENT, or every agent, back on probation if its errors have it restricted or watched."""
    _, trust = _open()
    for who in trust.forgive_agent(agent):
        click.echo(plain(f"The errors of {who} no longer make it ask."))


def _described(record: "TrackRecord") -> list[str]:
    from snaffle.oversight.text import moment

    who = record.requester
    lines = [str(who)]
    for action, standing in record.standings.items():
        lines += [f"  {standing.level:10}  {action}", f"{'':14}{standing.why}", f"{'':14}{standing.change}"]
    if counting := [each for each in record.mistakes if not each.forgiven]:
        lines.append(f"  Its latest errors. To forgive them: snaffle trust forgive {shlex.quote(who.agent)}")
        lines += [f"    {moment(each.time)}  {each.note}" for each in counting[:5]]
    return lines


def _open() -> tuple["Harness", "Trust"]:
    from snaffle.harness import Harness
    from snaffle.oversight import Trust

    harness = Harness.load(".")
    return harness, Trust(shared.current_store(), harness.root, harness.settings.trust)
