"""How far each agent is trusted, what cost it trust, and forgiving that."""

from dataclasses import dataclass

from pydantic import Field

from snaffle.oversight import Standing, Trust
from snaffle.oversight.trust import Mistake
from snaffle.server.api.access import Approver, Body, Viewer, project_router, sendable
from snaffle.server.errors import NotFoundError

router = project_router("trust")


@dataclass(frozen=True)
class TrustRow:
    requester: str
    action: str
    standing: Standing


@dataclass(frozen=True)
class ErrorRow(Mistake):
    requester: str
    agent: str
    model: str


@dataclass(frozen=True)
class ShownTrust:
    loosen: bool
    standings: list[TrustRow]
    errors: list[ErrorRow]
    """Each agent's latest, the newest first."""


class Forgiven(Body):
    agent: str = Field(max_length=300)
    model: str = Field("", max_length=300)
    time: float | None = Field(None, description="The time of one error. Default: all of them.")


@router.get("/trust")
def get_trust(member: Viewer) -> ShownTrust:
    """How far each agent and model is trusted, why, and what would change it."""
    harness = member.harness()
    trust = Trust(member.store, harness.root, harness.settings.trust)
    standings: list[TrustRow] = []
    errors: list[ErrorRow] = []
    for record in trust.track_records(harness):
        who = record.requester
        standings += [TrustRow(str(who), action, standing) for action, standing in record.standings.items()]
        errors += [
            ErrorRow(**vars(each), requester=str(who), agent=who.agent, model=who.model) for each in record.mistakes
        ]
    return sendable(ShownTrust(trust.settings.loosen, standings, errors))


@router.post("/trust/forgive")
def forgive(member: Approver, wanted: Forgiven) -> ShownTrust:
    """Forgive errors, so that they no longer make the agent ask. What it had earned stays lost."""
    trust = Trust(member.store, member.project.folder)
    who = next((each for each in trust.known() if (each.agent, each.model) == (wanted.agent, wanted.model)), None)
    if not who or not trust.forgive(who, wanted.time):
        raise NotFoundError("error")
    member.audit.add("forgive", str(who))
    return get_trust(member)
