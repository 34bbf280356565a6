"""The user's hooks, run in the sandbox by Claude Code's protocol: JSON on stdin, and status 2 or JSON to object."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from snaffle.harness import Hook
from snaffle.harness.read.hooks import matcher_fits
from snaffle.rules import Policy
from snaffle.sandbox import Result, Sandbox
from snaffle.store import Journal
from snaffle.trace import Call, Judgement, ToolResult
from snaffle.verdict import Action, Verdict

BLOCKING_STATUS = 2
PRINTS_CONTEXT = ("SessionStart", "UserPromptSubmit")
OBJECTIONS: dict[str, Action] = {"deny": "deny", "block": "deny", "ask": "ask"}


@dataclass(frozen=True)
class UserHooks:
    hooks: Sequence[Hook]
    policy: Policy
    sandbox: Sandbox
    journal: Journal
    clip: Callable[[str], str] = str

    async def before_call(self, call: Call) -> Judgement:
        return await self.fire("PreToolUse", {"tool_name": call.tool, "tool_input": call.input})

    async def after_call(self, result: ToolResult) -> list[str]:
        """What the hooks have to tell the agent."""
        call = result.call
        fields = {"tool_name": call.tool, "tool_input": call.input, "tool_response": {"stdout": result.output}}
        said = await self.fire("PostToolUse", fields)
        return [said.context] if said.verdict.action == "allow" else [said.verdict.reason, said.context]

    async def fire(self, event: str, fields: dict[str, Any]) -> Judgement:
        """Run an event's hooks in order, up to the first that denies. Each sees the input as the last one left it."""
        contexts, asked, updated = [], None, None
        for hook in self.hooks:
            if not self._applies(hook, event, fields):
                continue
            said = await self.journal.step(Judgement, partial(self._run, hook, fields))
            if said.verdict.action == "deny":
                return said
            if said.verdict.action == "ask":
                asked = asked or said.verdict
            if said.updated is not None:
                updated = said.updated
                fields = fields | {"tool_input": updated}
            contexts.append(said.context)
        verdict = asked or Verdict("allow", "no hook objects")
        return Judgement(verdict, "\n".join(filter(None, contexts)), updated=updated)

    def _applies(self, hook: Hook, event: str, fields: dict[str, Any]) -> bool:
        # Those of the user's own level expect the real home folder and desktop.
        if hook.event != event or hook.path.startswith("~"):
            return False
        subject = fields.get("tool_name") or fields.get("source")
        fits = subject is None or matcher_fits(hook.matcher, subject)
        return fits and hook.applies(self.policy, fields.get("tool_name"), fields.get("tool_input", {}))

    async def _run(self, hook: Hook, fields: dict[str, Any]) -> Judgement:
        env = {"CLAUDE_PROJECT_DIR": str(self.sandbox.workspace.path)}
        if isinstance(path := fields.get("tool_input", {}).get("file_path"), str):
            env["CLAUDE_TOOL_INPUT_FILE_PATH"] = path.replace("\0", "")
        stdin = json.dumps({"hook_event_name": hook.event, "cwd": str(self.policy.project), **fields})
        said = _understood(hook, await self.sandbox.run(hook.command, stdin=stdin, env=env, seconds=hook.timeout))
        return replace(said, verdict=replace(said.verdict, reason=self.clip(said.verdict.reason)))


def _understood(hook: Hook, result: Result) -> Judgement:
    verdict = partial(Verdict, source=f"{hook.event} hook in {hook.path}")
    said = (result.stderr or result.stdout).strip()
    if result.status == BLOCKING_STATUS and hook.event != "SessionStart":
        return Judgement(verdict("deny", said or "the hook gave no reason"))
    if result.status or result.timed_out:
        cause = "timed out" if result.timed_out else f"failed with status {result.status}"
        action: Action = "deny" if hook.event == "PreToolUse" else "allow"
        return Judgement(verdict(action, f"`{hook.command}` {cause}. {said}".strip()))
    try:
        reply = json.loads(result.stdout)
        if reply.get("continue") is False and hook.event != "SessionStart":
            # It outranks a decision. At the end, to stop is to let the agent finish.
            action = "allow" if hook.event == "Stop" else "deny"
            return Judgement(verdict(action, str(reply.get("stopReason") or "the hook said to stop")))
        specific = reply.get("hookSpecificOutput") or {}
        action = OBJECTIONS.get(specific.get("permissionDecision") or reply.get("decision"), "allow")
        reason = specific.get("permissionDecisionReason") or reply.get("reason") or "the hook gave no reason"
        updated = specific.get("updatedInput") if hook.event == "PreToolUse" else None
        context = str(specific.get("additionalContext") or "").strip()
        return Judgement(verdict(action, str(reason)), context, updated=updated if isinstance(updated, dict) else None)
    except (ValueError, AttributeError, TypeError):
        return Judgement(
            verdict("allow", "no objection"), result.stdout.strip() if hook.event in PRINTS_CONTEXT else ""
        )
