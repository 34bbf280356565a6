"""The harness with its history and its standing answers, and the alerts on it."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Path
from pydantic import Field

from snaffle.improve.adoption import Ledger, Record
from snaffle.improve.page.diffs import FileDiff
from snaffle.oversight import allow_rules
from snaffle.oversight.alerts import Alerts, AlertState, Incident
from snaffle.oversight.versions import Version, Versions
from snaffle.server.api.access import Approver, Body, Id, Viewer, project_router, sendable, without_secrets
from snaffle.server.api.work import WorkRow, submit
from snaffle.server.diffs import shown_diff
from snaffle.server.errors import NotFoundError

router = project_router("harness")


@dataclass(frozen=True)
class HarnessPart:
    name: str
    detail: str


@dataclass(frozen=True)
class ShownHarness:
    id: str
    agent: str
    model: str | None
    instructions: list[HarnessPart]
    rules: dict[str, list[HarnessPart]]
    """The rules by action, each with its source."""
    always: list[str]
    """The rules that "always allow" saved."""
    parts: dict[str, list[HarnessPart]]
    warnings: list[str]
    versions: list[Version]
    applied: list[Record]
    """The applies that can be rolled back, the newest first."""


class AllowRule(Body):
    rule: str = Field(max_length=100_000)


@dataclass(frozen=True)
class ShownAlerts:
    alerts: list[AlertState]
    incidents: list[Incident]


@router.get("/harness")
def get_harness(member: Viewer) -> ShownHarness:
    """What was read from the project's files, the versions that runs have used, and what was applied."""
    harness, folder = member.harness(), member.project.folder
    rules = {
        action: [HarnessPart(rule.text, rule.source) for rule in harness.rules if rule.action == action]
        for action in ("deny", "ask", "allow")
    }
    parts = {
        "Sensors": [HarnessPart(s.name, f"on {s.when}: {'; '.join(s.commands) or s.rubric}") for s in harness.sensors],
        "Hooks": [HarnessPart(f"{hook.event} {hook.matcher}", hook.command) for hook in harness.hooks],
        "Skills": [HarnessPart(skill.name, skill.description) for skill in harness.skills],
        "Sub-agents": [HarnessPart(agent.name, agent.description) for agent in harness.subagents],
        "Commands": [HarnessPart(f"/{command.name}", command.description) for command in harness.commands],
        "Scripts": [HarnessPart(script.path, script.description) for script in harness.scripts],
        "Examples": [HarnessPart(example.path, example.task) for example in harness.examples],
        # A server's arguments, address and variables often hold a key.
        "MCP servers": [HarnessPart(server.name, server.path) for server in harness.mcp_servers],
    }
    shown = ShownHarness(
        id=harness.id,
        agent=harness.settings.agent,
        model=harness.settings.model,
        instructions=[HarnessPart(each.path, each.text) for each in harness.instructions],
        rules=rules,
        always=list(harness.settings.approvals.always),
        parts=parts,
        warnings=list(harness.warnings),
        versions=Versions(member.store, folder).history(),
        applied=Ledger(member.store.folder, folder).standing()[::-1],
    )
    return without_secrets(shown)


@router.get("/harness/versions/{version}")
def get_version(member: Viewer, version: Id) -> list[FileDiff]:
    """What changed from the version before it."""
    versions = Versions(member.store, member.project.folder)
    if version not in (each.id for each in versions.history()):
        raise NotFoundError("version")
    return shown_diff(versions.diff(version))


@router.post("/harness/applied/{step}/rollback", status_code=202)
def roll_back(member: Approver, step: Annotated[int, Path(ge=1)]) -> WorkRow:
    """Queue `snaffle rollback` of one apply. What was changed since is kept."""
    standing = Ledger(member.store.folder, member.project.folder).standing()
    if step not in (record.step for record in standing):
        raise NotFoundError("apply")
    return submit(member, member.work("rollback", f"step {step}", ["rollback", str(step), "--json"]))


@router.post("/harness/always/remove", status_code=204)
def remove_always(member: Approver, wanted: AllowRule) -> None:
    """Take a rule that "always allow" saved out of snaffle.toml. Such calls then ask again."""
    allow_rules.remove(member.store.folder, member.project.folder, wanted.rule)
    member.audit.add("remove always", wanted.rule)


@router.get("/alerts")
def get_alerts(member: Viewer) -> ShownAlerts:
    """Each alert of snaffle.toml as it stands, and the latest incidents."""
    alerts = Alerts(member.store, member.harness())
    return sendable(ShownAlerts(alerts.states(), alerts.history()))


@router.post("/alerts/{incident}/resolve")
def resolve_incident(member: Approver, incident: Id) -> Incident:
    """End an incident, which lifts its pause."""
    alerts = Alerts(member.store, member.harness())
    firing = {str(state.incident.id): state.name for state in alerts.states() if state.incident}
    if incident not in firing:
        raise NotFoundError("open incident")
    resolved = alerts.resolve(firing[incident])
    member.audit.add("resolve", firing[incident], resolved.text)
    return resolved
