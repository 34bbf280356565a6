"""`snaffle trust`."""

import shlex
from typing import TYPE_CHECKING

import click

from snaffle.cli import shared
from snaffle.cli.output import emit
from snaffle.cli.shared import current_store
from snaffle.errors import InputError
from snaffle.text import plain

if TYPE_CHECKING:
    from snaffle.harness import Harness
    from snaffle.oversight import Trust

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
    from snaffle.oversight.text import moment

    if context.invoked_subcommand:
        return
    harness, trust = _open()
    settings = trust.settings
    standings = {who: trust.standings(who, actions) for who, actions in trust.known_under(harness).items()}
    rows = [
        {"agent": who.agent, "model": who.model, "action": action, **vars(standing)}
        for who, found in standings.items()
        for action, standing in found.items()
    ]
    mistakes = {who: trust.mistakes(who) for who in standings}
    errors = [{"agent": who.agent, "model": who.model, **vars(each)} for who in mistakes for each in mistakes[who]]
    lines = [
        f"Loosening is on, for requests of medium risk within: {', '.join(settings.ceiling) or 'nothing'}."
        if settings.loosen
        else "Loosening is off. To let a clean record relax an ask, set loosen = true under [trust] in snaffle.toml.",
        *(f"  {level:10}  {meaning}" for level, meaning in LEVELS.items()),
    ]
    for who, found in standings.items():
        lines += ["", str(who)]
        for action, standing in found.items():
            lines += [
                f"  {standing.level:10}  {action}",
                *(f"{'':14}{text}" for text in (standing.why, standing.change)),
            ]
        if counting := [each for each in mistakes[who] if not each.forgiven]:
            lines.append(f"  Its latest errors. To forgive them: snaffle trust forgive {shlex.quote(who.agent)}")
            lines += [f"    {moment(each.time)}  {each.note}" for each in counting[:5]]
    if not standings:
        lines += ["", "No outcome is recorded in this project yet, so every agent is on probation."]
    data = {"settings": settings.model_dump(), "levels": LEVELS, "standings": rows, "errors": errors}
    emit(as_json, data, "\n".join(lines))


@command.command(epilog="Example: snaffle trust forgive native")
@click.argument("agent", required=False)
def forgive(agent: str | None) -> None:
    """Put AGENT, or every agent, back on probation if its errors have it restricted or watched."""
    trust = _open()[1]
    known = trust.known()
    if not (chosen := [who for who in known if agent is None or who.agent.lower() == agent.lower()]):
        raise InputError(
            f"{agent or 'No agent'} has {'no' if agent else 'a'} record in this project. See: snaffle trust"
        )
    for who in chosen:
        trust.forgive(who)
        click.echo(plain(f"The errors of {who} no longer make it ask."))


def _open() -> tuple["Harness", "Trust"]:
    from snaffle.harness import Harness
    from snaffle.oversight import Trust

    harness = Harness.load(".")
    return harness, Trust(current_store(), harness.root, harness.settings.trust)
