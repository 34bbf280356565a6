"""`snaffle alerts`."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from snaffle.cli import shared
from snaffle.cli.output import emit, table
from snaffle.text import plain

if TYPE_CHECKING:
    from snaffle.oversight.alerts import Alerts, Incident

NONE_SET = """No alert is set. Add one to snaffle.toml:

[[alerts]]
name = "errors"
metric = "error_rate"
above = 0.05"""


def _alerts() -> "Alerts":
    from snaffle.harness import Harness
    from snaffle.oversight.alerts import Alerts

    harness = Harness.load(".")
    return Alerts(shared.current_store(), harness)


@click.group(invoke_without_command=True, epilog="Example: snaffle alerts resolve errors")
@click.option("--limit", type=click.IntRange(1), default=10, show_default=True, help="How many incidents to list.")
@shared.as_json
@click.pass_context
def command(context: click.Context, limit: int, as_json: bool) -> None:
    """Show this project's alerts, which of them are firing, and its latest incidents. Nothing is changed."""
    if not context.invoked_subcommand:
        _show(_alerts(), limit, as_json)


@command.command(epilog="Example: snaffle alerts check")
@shared.as_json
def check(as_json: bool) -> None:
    """Check the alerts now, and act on them, as after every run. The exit status is 1 while one is firing."""
    from snaffle.run.post_run import check_alerts

    alerts = _alerts()
    for incident in check_alerts(alerts.store, alerts.harness):
        click.echo(plain(str(incident)), err=True)
    _show(alerts, 0, as_json)
    if alerts.firing():
        raise SystemExit(1)


@command.command(epilog="Example: snaffle alerts resolve errors")
@click.argument("name")
@shared.as_json
def resolve(name: str, as_json: bool) -> None:
    """End the incident of the alert NAME, which lifts its pause and gives trust back."""
    incident = _alerts().resolve(name)
    emit(as_json, asdict(incident), str(incident))


@command.command(epilog="Example: snaffle alerts test errors")
@click.argument("name")
def test(name: str) -> None:
    """Send a test message to the addresses of the alert NAME. No action is taken."""
    sent = _alerts().send_test(name)
    click.echo(f"The {' and the '.join(sent)} address took the message.")


@command.command(epilog="Example: snaffle alerts versions 3fa2")
@click.argument("version", required=False)
@shared.as_json
def versions(version: str | None, as_json: bool) -> None:
    """List the versions of the harness that runs have had, or print what VERSION changed."""
    from snaffle.oversight.text import moment
    from snaffle.oversight.versions import Versions

    alerts = _alerts()
    known = Versions(alerts.store, alerts.harness.root)
    if version:
        found = known.find(version)
        diff = known.diff(found.id)
        emit(as_json, asdict(found) | {"diff": diff}, diff.rstrip("\n"))
        return
    history, marks = known.history(), {alerts.harness.id: "in use"}
    rows = [
        (each.id[:12], moment(each.first), moment(each.last), each.runs, each.errors, marks.get(each.id, ""))
        for each in history
    ]
    text = 'No run has ended here yet. Make one with: snaffle run "PROMPT"'
    if rows:
        text = table(("version", "first used", "last used", "runs", "errors", ""), rows)
    emit(as_json, list(map(asdict, history)), text)


@command.command(epilog="Example: snaffle alerts restore 3fa2")
@click.argument("version")
@shared.as_json
def restore(version: str, as_json: bool) -> None:
    """Take the harness to VERSION, as a rollback does. Your guards stay, and today's files are kept as a version."""
    from snaffle.oversight import rollback

    alerts = _alerts()
    harness = alerts.harness
    found, files = rollback.restore(alerts.store, harness, version)
    text = f"Nothing to restore: apart from its guards, the harness is as it was in {found.id[:12]}."
    if files:
        text = f"Restored {', '.join(files)}. To go back: snaffle alerts restore {harness.id[:12]}"
    emit(as_json, {"version": found.id, "from": harness.id, "files": files}, text)


def _show(alerts: "Alerts", limit: int, as_json: bool) -> None:
    states, history = alerts.states(), alerts.history(limit)
    rows = [
        (
            each.name,
            "FIRING" if each.incident else "ok",
            f"{each.minutes:g} min",
            f"since it fired, {each.text}" if each.incident and each.metric not in ("usd", "tokens") else each.text,
        )
        for each in states
    ]
    parts = [table(("alert", "state", "window", "now"), rows) if rows else NONE_SET]
    parts += [f"{each.name}: {each.trouble}" for each in states if each.trouble]
    data = {"alerts": list(map(asdict, states)), "incidents": list(map(asdict, history))}
    emit(as_json, data, "\n\n".join([*parts, *map(_described, history)]))


def _described(incident: "Incident") -> str:
    from snaffle.oversight.text import moment

    end = f"Over at {moment(incident.closed)}: {incident.ending}." if incident.closed else "It goes on."
    return "\n  ".join([f"{moment(incident.opened)}  {incident.alert}: {incident.text}.", *(incident.done or ()), end])
