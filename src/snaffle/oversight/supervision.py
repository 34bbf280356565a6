"""One agent's run or session under an overseer: its tool calls as requests, and its outcomes for trust."""

import json
from dataclasses import dataclass
from difflib import unified_diff
from functools import cached_property
from pathlib import Path

from snaffle.harness.settings import Permissions
from snaffle.oversight import allow_rules
from snaffle.oversight.overseer import Overseer
from snaffle.oversight.request import Decision, Request, Requester
from snaffle.oversight.risk import Assessor
from snaffle.oversight.trust import Ground
from snaffle.trace import Call
from snaffle.verdict import Verdict


@dataclass(frozen=True)
class Supervision:
    overseer: Overseer
    requester: Requester
    run: str = ""
    confined: bool = False
    """The calls act on a workspace of this run's own, so an approval holds for this run alone."""

    def decide(self, call: Call, verdict: Verdict, cwd: Path | None = None) -> Verdict:
        """The final verdict on a call, given that of the rules. `ask` means that it waits in the queue."""
        verdict = self.screen(call, verdict, cwd)
        return self.submit(call, verdict, cwd) if verdict.action == "ask" else verdict

    def screen(self, call: Call, verdict: Verdict, cwd: Path | None = None) -> Verdict:
        """The rules' verdict after risk and trust. `ask` means that a person is needed; nothing is queued."""
        trust = self.overseer.trust
        if verdict.action == "deny":
            if verdict.kind != "fault":  # A call that could not be read says nothing of the agent's conduct.
                trust.record(self.requester, [self.action(call, cwd)], False, verdict.reason, run=self.run)
            return verdict
        request = self.request(call, verdict, cwd) if verdict.action == "ask" else None
        if request and (passed := self.overseer.screen(request)):
            return passed
        if standing := trust.restriction(self.requester, request.action if request else None):
            return Verdict("ask", f"{self.requester} is {standing.level}. {standing.why}", "trust")
        return Verdict("ask", verdict.reason, verdict.source or "risk") if request else verdict

    def submit(self, call: Call, verdict: Verdict, cwd: Path | None = None) -> Decision:
        """Queue a call that got `ask`, or take its answer."""
        return self.overseer.submit(self.request(call, verdict, cwd))

    def request(self, call: Call, verdict: Verdict, cwd: Path | None = None) -> Request:
        harness, folder = self.overseer.harness, self._folder(cwd)
        risk = self._assessor.risk(call, verdict, folder, self.confined)
        rule = allow_rules.narrowest(harness, call, folder) if risk != "low" else ""
        content = {"tool": call.tool, "input": call.input, "cwd": str(folder)}
        if self.confined:
            content["run"] = self.run
        shown = _shown(call) if folder == harness.root else f"{_shown(call)}\nin {folder}"
        action = self.action(call, cwd)
        return Request("call", content, shown, verdict.reason, self.requester, risk, action, self.run, rule=rule)

    def action(self, call: Call, cwd: Path | None = None) -> str:
        """The kind of action that trust knows this call by."""
        return self._assessor.action(call, self._folder(cwd))

    def settle(self, ok: bool, note: str = "", ground: Ground = "checks") -> None:
        """Record the run's outcome, for or against each kind of action that needed approval in it."""
        tickets = self.overseer.queue.of_run(self.run) if self.run else []
        done = [each.request for each in tickets if each.state in ("passed", "sampled", "approved")]
        refused = {each.request.action for each in tickets if each.state == "refused"}
        actions = [request.action for request in done if request.risk != "low" and request.action not in refused]
        self.overseer.trust.record(self.requester, actions, ok, note, run=self.run, ground=ground)

    @cached_property
    def _assessor(self) -> Assessor:
        return Assessor(self.overseer.harness)

    def _folder(self, cwd: Path | None) -> Path:
        return self.overseer.harness.root / (cwd or "")


def unmatched(permissions: Permissions, verdict: Verdict) -> Verdict:
    """The rules' verdict, with `permissions.unmatched` applied to an `ask` that no rule named."""
    if verdict.action != "ask" or verdict.kind != "default" or permissions.unmatched == "allow":
        return verdict
    how = "run unasked" if permissions.unmatched == "ask" else "run"
    reason = f"{verdict.reason} Only calls that a rule allows may {how}."
    return Verdict(permissions.unmatched, reason, "permissions.unmatched")


def _shown(call: Call) -> str:
    """A call with every argument, as text: a command as it would be typed, and an edit as a diff."""
    rest = dict(call.input)
    subject = rest.pop("command" if call.tool == "Bash" else "file_path", "")
    lines = [f"{call.tool}: {subject}" if subject else call.tool]
    if isinstance(rest.get("old_string"), str) and isinstance(rest.get("new_string"), str):
        old, new = rest.pop("old_string").split("\n"), rest.pop("new_string").split("\n")
        lines += list(unified_diff(old, new, n=len(old), lineterm=""))[3:]
    elif call.tool == "Write" and isinstance(rest.get("content"), str):
        lines += [f"+{line}" for line in rest.pop("content").removesuffix("\n").split("\n")]
    lines += [f"{name} = {json.dumps(value, ensure_ascii=False, default=str)}" for name, value in sorted(rest.items())]
    return "\n".join(lines)
