"""`snaffle serve`."""

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from snaffle.cli import shared
from snaffle.cli.output import emit
from snaffle.errors import InputError, SnaffleError
from snaffle.text import counted, plain

if TYPE_CHECKING:
    from snaffle.server.tokens import Role

LOOPBACK = ("127.0.0.1", "::1", "localhost")
ROLES = click.Choice(["viewer", "operator", "approver", "admin"], case_sensitive=False)


@click.group(invoke_without_command=True, epilog="Example: snaffle serve --port 7878")
@click.option("--port", type=click.IntRange(0, 65535), default=7878, show_default=True, help="0 takes a free one.")
@click.option("--host", default=LOOPBACK[0], show_default=True, help="The address to listen on.")
@click.option("--workers", type=click.IntRange(0), default=4, show_default=True, help="Runs and jobs at a time.")
@click.option("--rate", type=click.IntRange(1), default=30_000, show_default=True, help="Requests a minute, a token.")
@shared.as_json
@click.pass_context
def command(context: click.Context, port: int, host: str, workers: int, rate: int, as_json: bool) -> None:
    """Serve the web page, and the API under /api/, which /openapi.json describes.

    The first start adds this folder as a project, and prints a link with an admin's token. Runs and jobs go on when
    the server stops, and the next one takes them up. With --workers 0, all work stays queued.
    """
    if context.invoked_subcommand:
        return
    from snaffle.server.admin import first_start
    from snaffle.server.app import serve
    from snaffle.server.projects import Projects
    from snaffle.store import Store

    store = Store()

    def listening(port: int) -> None:
        first = first_start(store, Path.cwd())
        projects = Projects(store).all()
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        lines = [f"Serving {', '.join(project.name for project in projects)} at {url}"]
        if first:
            lines.append(
                f"Open this link. Its token is an admin's, and is not shown again:\n  {url}/#token={first.secret}"
            )
        else:
            lines.append("If you have no token, run: snaffle serve token add NAME --role admin")
        if Path.cwd().resolve() not in (project.folder for project in projects):
            lines.append("This folder is not among them. To add it, run: snaffle serve project add")
        click.echo(json.dumps({"url": url, "token": first and first.secret}) if as_json else "\n".join(lines))
        if host not in LOOPBACK:
            click.echo("Warning: tokens and traces travel unencrypted. Put a proxy with TLS in front.", err=True)

    with suppress(KeyboardInterrupt):
        serve(store, host, port, workers=workers, rate=rate, listening=listening)


@command.group(invoke_without_command=True, epilog="Example: snaffle serve project add ~/shop")
@shared.as_json
@click.pass_context
def project(context: click.Context, as_json: bool) -> None:
    """List the projects that are served."""
    from snaffle.server.projects import Projects
    from snaffle.store import Store

    if not context.invoked_subcommand:
        found = Projects(Store()).all()
        text = "\n".join(f"{each.name:20}  {each.folder}" for each in found)
        emit(as_json, list(map(asdict, found)), text or "None yet. See: snaffle serve project add")


@project.command("add", epilog="Example: snaffle serve project add ~/shop --name shop")
@click.argument("folder", default=".", type=click.Path(path_type=Path))
@click.option("--name", help="Default: the folder's.")
@shared.as_json
def add_project(folder: Path, name: str | None, as_json: bool) -> None:
    """Serve the project in FOLDER (default: this one) too."""
    from snaffle.server import admin
    from snaffle.store import Store

    added = admin.add_project(Store(), folder, name)
    emit(as_json, asdict(added), f"{added.name} is {added.folder}.")


@command.group(invoke_without_command=True, epilog="Example: snaffle serve token add ci --role operator")
@shared.as_json
@click.pass_context
def token(context: click.Context, as_json: bool) -> None:
    """List the tokens. Their secrets are not kept."""
    from snaffle.server.tokens import Tokens
    from snaffle.store import Store

    if not context.invoked_subcommand:
        found = Tokens(Store()).all()
        text = "\n".join(f"{each.id}  {each}" for each in found) or "None yet. See: snaffle serve token add"
        emit(as_json, list(map(asdict, found)), text)


@token.command("add", epilog="Example: snaffle serve token add ci --role operator --project shop --days 90")
@click.argument("user")
@click.option("--role", type=ROLES, default="viewer", show_default=True, help="What it may do besides reading.")
@click.option("--project", "name", help="The one project that it sees. Default: all.")
@click.option("--days", type=click.FloatRange(0, 3650, min_open=True), help="Days until it expires.")
@shared.as_json
def add_token(user: str, role: "Role", name: str | None, days: float | None, as_json: bool) -> None:
    """Make a token for USER, and print its secret, this once.

    An operator starts, cancels and reports runs. An approver answers requests and applies edits. An admin does both,
    and manages tokens and quotas.
    """
    from snaffle.server import admin
    from snaffle.store import Store

    issued = admin.add_token(Store(), user, role, name, days)
    emit(as_json, asdict(issued), issued.secret)


@token.command(epilog="Example: snaffle serve token revoke 3fa2c81d09be")
@click.argument("id")
def revoke(id: str) -> None:
    """End the token ID at once."""
    from snaffle.server import admin
    from snaffle.store import Store

    click.echo(f"Revoked the token of {admin.revoke_token(Store(), id)}.")


@command.command(epilog="Example: SNAFFLE_SERVER=http://127.0.0.1:7878 snaffle serve report")
@click.option("--session", type=click.Path(path_type=Path), hidden=True)
@shared.as_json
def report(session: Path | None, as_json: bool) -> None:
    """Send the server at SNAFFLE_SERVER the runs that the SDK and the hook could not, with SNAFFLE_TOKEN."""
    from snaffle.sessions import ingest_sessions
    from snaffle.sessions.ingest import run_id
    from snaffle.store import Store
    from snaffle.telemetry import upload
    from snaffle.telemetry.sender import flush_reports

    server = upload.destination()
    if not server:
        raise InputError("Set SNAFFLE_SERVER to the server's address, and SNAFFLE_TOKEN to an operator's token.")
    store = Store(session and session.parents[1])
    ingest_sessions(store)
    if session:
        upload.report(store, run_id(session))
        return
    done = flush_reports(store, server)
    emit(as_json, {"sent": done.sent}, f"Runs sent: {len(done.sent)}.")
    if done.error:
        raise SnaffleError(plain(f"{counted(done.unsent, 'run')} could not be sent. {done.error}"))
