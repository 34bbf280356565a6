"""Adding projects and tokens on the server's own machine, as `snaffle serve` does. Each change is audited."""

import time
from pathlib import Path

from snaffle.errors import InputError
from snaffle.memory.entry import current_user
from snaffle.server.audit import EVERY_PROJECT, AuditLog
from snaffle.server.projects import Project, Projects
from snaffle.server.tokens import Issued, Role, Token, Tokens, user_named
from snaffle.server.usage import DAY
from snaffle.store import Store
from snaffle.text import plain

USER = "(command line)"


def first_start(store: Store, folder: Path) -> Issued | None:
    """Add this folder if no project is served, and make an admin's token if there is no token."""
    if not Projects(store).all():
        Projects(store).add(folder)
    return None if Tokens(store).all() else add_token(store, user_named(current_user()), "admin")


def add_project(store: Store, folder: Path, name: str | None) -> Project:
    project = Projects(store).add(folder, name)
    AuditLog(store, project.name, USER).add("add project", project.name)
    return project


def add_token(store: Store, user: str, role: Role, project: str | None = None, days: float | None = None) -> Issued:
    """Make a token. By default it sees every project, and never expires."""
    if project is not None:
        found = Projects(store).named(project)
        if not found:
            raise InputError(plain(f'No project is named "{project}". See: snaffle serve project'))
        project = found.name
    token = Tokens(store).issue(user, role, project, time.time() + days * DAY if days else None)
    AuditLog(store, project or EVERY_PROJECT, USER).add("add token", token.id, str(token))
    return token


def revoke_token(store: Store, id: str) -> Token:
    token = next((each for each in Tokens(store).all() if each.id == id.lower()), None)
    if not token:
        raise InputError("No token has that id. See: snaffle serve token")
    Tokens(store).revoke(token)
    AuditLog(store, token.project or EVERY_PROJECT, USER).add("revoke token", token.id, str(token))
    return token
