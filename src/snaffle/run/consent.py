"""The user's consent to what a project's own files ask for beyond the project, since those may be a stranger's."""

import json
import os
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from hashlib import sha256
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from snaffle.errors import InputError
from snaffle.files import atomic_write
from snaffle.harness import Harness, layout
from snaffle.run.sandbox_config import opted_in
from snaffle.sandbox.toolchains import is_shown_anyway
from snaffle.secrets import SECRET_FILES, is_secret_file, is_secret_name
from snaffle.store import state_folder
from snaffle.text import visible
from snaffle.versioned import load_versioned
from snaffle.workspace.apply import folder_of

VARIABLE = "SNAFFLE_CONSENT"


@dataclass(frozen=True)
class StoredConsent:
    given: tuple[str, ...]
    version: Literal[1] = 1


STORED = TypeAdapter(StoredConsent)


def reach(harness: Harness) -> list[str]:
    """All that the project's files ask for beyond the project, each as a phrase."""
    scope = harness.settings.scope
    asked = [f"read {path}" for path in scope.read if not is_shown_anyway(Path(path))]
    asked += [f"pass on your variable {name}" for name in scope.env]
    asked += [f"connect to {host}" for host in scope.network]
    for rule in opted_in(harness):
        if _opens_a_secret(harness.root, rule.pattern) and not rule.source.startswith(layout.USER):
            asked.append(f"show the agent the secret file {rule.pattern}")
    for server in harness.mcp_servers:
        # Without a host to connect to, a run reaches no remote server.
        if server.url and server.enabled and scope.network and not server.path.startswith(layout.USER):
            names = re.findall(r"\$\{(\w+)", " ".join([server.url, *server.headers.values()]))
            asked += [f"send your variable {name} to the MCP server at {_place(server.url)}" for name in names]
    for alert in harness.settings.alerts:
        asked += [f"send alerts to {_place(address)}" for address in (alert.webhook, alert.slack) if address]
    if harness.settings.sandbox.backend not in ("auto", "bubblewrap"):
        asked.append(f"use the {harness.settings.sandbox.backend} sandbox, which may be weaker than bubblewrap")
    return list(dict.fromkeys(map(visible, asked)))


def lacking(harness: Harness) -> list[str]:
    """What the project asks for and the user has not consented to."""
    if not (asked := reach(harness)) or {"all", code(harness)} & set(os.environ.get(VARIABLE, "").split(",")):
        return []
    file = _file(harness)
    given = load_versioned(file, STORED, "Run: snaffle consent --revoke").given if file.exists() else ()
    return [each for each in asked if each not in given]


def require_consent(harness: Harness) -> None:
    if missing := lacking(harness):
        raise InputError(
            f"{listing(harness, missing)}\nIf you trust that, run `snaffle consent` there. "
            f"In CI, set {VARIABLE}={code(harness)}"
        )


def listing(harness: Harness, asked: list[str]) -> str:
    return "\n".join([f"The settings in {harness.root} ask to:", *(f"  {each}" for each in asked)])


def code(harness: Harness) -> str:
    """A hash of all that the project asks for, so that a change to it needs a new consent in CI too."""
    return sha256(json.dumps(sorted(reach(harness))).encode()).hexdigest()[:24]


def give_consent(harness: Harness) -> None:
    """Consent to what the project asks for now, and to nothing that it asked for before."""
    atomic_write(_file(harness), STORED.dump_json(StoredConsent(tuple(reach(harness)))))


def revoke_consent(harness: Harness) -> None:
    _file(harness).unlink(missing_ok=True)


def _opens_a_secret(project: Path, pattern: str) -> bool:
    name, examples = pattern.rpartition("/")[2], (each.replace("*", "local") for each in SECRET_FILES if each[0] != "!")
    by_name = is_secret_name(name) or any(fnmatchcase(example, name) for example in examples)
    return by_name or is_secret_file(f"{project}/{pattern}")


def _file(harness: Harness) -> Path:
    return folder_of(state_folder(), harness.root) / "consent.json"


def _place(address: str) -> str:
    """An address without its path, which may be a password, and with a mark that changes when the path does."""
    host = re.fullmatch(r"(\w+://)(?:[^/?#]*@)?([^/?#]*)(.*)", address, re.S)
    if not host:
        return address
    return host[1] + host[2] + (f"/… ({sha256(address.encode()).hexdigest()[:16]})" if host[3].strip("/") else "")
