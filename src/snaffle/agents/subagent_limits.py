"""A sub-agent's own limits on its tools, which hold beside the project's rules."""

from dataclasses import dataclass, replace

from snaffle.agents.session import Session
from snaffle.guard import Rules, RunGuard
from snaffle.harness import Subagent
from snaffle.rules import Policy
from snaffle.trace import Call
from snaffle.verdict import Verdict


def is_granted(subagent: Subagent | None, tool: str) -> bool:
    """Whether a sub-agent may use a tool. Its list names a whole server as `mcp__server` or `mcp__server__*`."""
    if not subagent or subagent.tools is None:
        return True
    return f"{tool}__".startswith(tuple(f"{each.removesuffix('__*')}__" for each in subagent.tools))


def guard_for(session: Session, subagent: Subagent | None) -> RunGuard:
    guard = session.guard
    return replace(guard, rules=SubagentRules(guard.rules, subagent, session.policy)) if subagent else guard


@dataclass(frozen=True)
class SubagentRules:
    project: Rules
    subagent: Subagent
    policy: Policy

    def decide(self, call: Call) -> Verdict:
        verdict = self.project.decide(call)
        own = self.subagent.decide(self.policy, call.tool, call.input)
        if self.writes(call) and not is_granted(self.subagent, call.tool):  # Codex offers a sub-agent every tool.
            own = Verdict("deny", f"The sub-agent {self.subagent.name} may not use {call.tool}.", self.subagent.path)
        return own if own and verdict.action != "deny" else verdict

    def commits(self, call: Call) -> bool:
        return self.project.commits(call)

    def writes(self, call: Call) -> bool:
        return self.project.writes(call)
