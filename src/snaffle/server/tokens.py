"""Who may do what. A token's secret is shown once, and only its hash is kept."""

import re
import secrets
import time
from dataclasses import asdict, dataclass
from hashlib import sha256
from typing import Any, Literal

from sqlalchemy import Row, insert, select, update

from snaffle.errors import InputError
from snaffle.oversight.text import moment
from snaffle.server.tables import tokens
from snaffle.store import Store

Role = Literal["viewer", "operator", "approver", "admin"]
USER = r"^[A-Za-z0-9_][A-Za-z0-9_.@+-]{0,99}$"
USER_ADVICE = "Use up to 100 letters, digits and _ . @ + -, with no space."
NEW_TOKEN = "Ask an admin for a new one."


class TokenError(InputError):
    """A token that is unknown, expired or revoked."""


@dataclass(frozen=True)
class Token:
    id: str
    user: str
    role: Role
    project: str | None
    """The one project that it sees. None for every project."""
    created: float
    expires: float | None

    def __str__(self) -> str:
        return f"{self.user} as {self.role} in {self.project or 'every project'}"

    def has(self, role: Role) -> bool:
        """Whether it may act in a role. An operator is no approver, nor the reverse, to keep the duties apart."""
        return role == "viewer" or self.role in (role, "admin")

    def sees(self, project: str) -> bool:
        return self.project in (None, project)


@dataclass(frozen=True)
class Issued(Token):
    secret: str


@dataclass(frozen=True)
class Tokens:
    store: Store

    def issue(self, user: str, role: Role, project: str | None, expires: float | None = None) -> Issued:
        if not re.fullmatch(USER, user):
            raise InputError(f'"{user}" can\'t name a user. {USER_ADVICE}')
        token = Token(secrets.token_hex(6), user, role, project, time.time(), expires)
        secret = f"snf_{secrets.token_urlsafe(32)}"
        with self.store.transaction() as connection:
            connection.execute(insert(tokens), asdict(token) | {"digest": _digest(secret)})
        return Issued(**asdict(token), secret=secret)

    def verify(self, secret: str) -> Token:
        """The token with this secret. Raises TokenError."""
        with self.store.transaction() as connection:
            row = connection.execute(select(tokens).where(tokens.c.digest == _digest(secret))).first()
        if not row:
            raise TokenError(f"This server knows no such token. {NEW_TOKEN}")
        if row.revoked:
            raise TokenError(f"This token was revoked on {moment(row.revoked)}. {NEW_TOKEN}")
        if row.expires and row.expires <= time.time():
            raise TokenError(f"This token expired on {moment(row.expires)}. {NEW_TOKEN}")
        return _token(row)

    def all(self) -> list[Token]:
        """The tokens that have neither expired nor been revoked."""
        alive = tokens.c.revoked.is_(None), tokens.c.expires.is_(None) | (tokens.c.expires > time.time())
        with self.store.transaction() as connection:
            return list(map(_token, connection.execute(select(tokens).where(*alive).order_by(tokens.c.created))))

    def revoke(self, token: Token) -> None:
        with self.store.transaction() as connection:
            connection.execute(update(tokens).where(tokens.c.id == token.id).values(revoked=time.time()))


def _token(row: Row[Any]) -> Token:
    return Token(row.id, row.user, row.role, row.project, row.created, row.expires)


def user_named(account: str) -> str:
    """The user name for an account of this machine: its own, if a token can have that."""
    return account if re.fullmatch(USER, account) else "admin"


def _digest(secret: str) -> str:
    """A secret's hash. 256 random bits need neither salt nor a slow hash."""
    return sha256(secret.encode()).hexdigest()
