"""What the hook asks of the rest of snaffle while a session goes on."""

import asyncio
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from snaffle.git import ask, names
from snaffle.oversight import Overseer, Requester, Supervision
from snaffle.rules.built_in import CANARY
from snaffle.rules.compiled import Compiled
from snaffle.rules.protocol import HookEvent
from snaffle.rules.reasons import Ruling
from snaffle.run.start_state import remember_origin
from snaffle.secrets import is_secret_name
from snaffle.sensors.in_place import InPlace
from snaffle.sessions.compiling import harness_of
from snaffle.sessions.ingest import ingest_sessions, keep_changes, run_id, tidy
from snaffle.sessions.sensors import Inspection, inspect
from snaffle.store import Store
from snaffle.task import Task
from snaffle.trace import Call
from snaffle.vendors import VENDORS
from snaffle.verdict import Verdict
from snaffle.workspace.snapshot import EMPTY, Snapshot

ONCE = "Tell the user. Once they have approved it, the very same call passes, once."


class Handlers:
    def __init__(self, compiled: Compiled, event: HookEvent, session: str, cache: str) -> None:
        self._harness, self._event = harness_of(compiled), event
        self._session, self._cache = Path(session), Path(cache)
        self._requester = Requester(event.agent, event.model, compiled.requester)

    def remember_origin(self) -> None:
        """Record the state that the session starts from, at its first prompt."""
        tidy(self._session.parent)
        if self._event.text.strip() and CANARY not in self._event.text:
            name, harness = run_id(self._session), self._harness
            remember_origin(self._store, name, Task(self._event.text, id=name), harness.root, policy=harness.policy)

    def inspect(
        self, moment: str, snapshot: Snapshot, start: str, named: Sequence[str], prompt: str, head: str | None
    ) -> Inspection:
        harness = self._harness
        if moment == "commit":
            differing = ask(harness.root, "diff", "-z", "--relative", "--name-only", "--no-renames", "HEAD")
            staged = ask(harness.root, "diff", "-z", "--relative", "--name-only", "--no-renames", "--cached")
            named = names(differing + staged + ask(harness.root, "ls-files", "-z", "--others", "--exclude-standard"))
        in_place = InPlace(snapshot, start or EMPTY, harness.settings.sandbox, named)
        whole_turn = moment == "finish" and start
        found = asyncio.run(inspect(moment, harness, in_place, prompt, self._session if whole_turn else None, head))
        if whole_turn:
            keep_changes(self._session, [change for change in in_place.changes() if not self._is_secret(change.path)])
        return found

    def oversee(self, rulings: Sequence[Ruling]) -> Ruling:
        """The last word on calls that no rule denies, after standing answers, trust and the queue of approvals."""
        self.review_trust()
        cwd, watch = Path(self._event.cwd), self._watch
        # An agent words its description anew each time, and an approval must find the call again.
        calls = [
            Call(tool, {key: value for key, value in input.items() if (tool, key) != ("Bash", "description")})
            for tool, input in self._event.calls
        ]
        verdicts = [self._screen(call, ruling) for call, ruling in zip(calls, rulings, strict=True)]
        objections = [at for at, each in enumerate(verdicts) if each.action != "allow" and each.source]
        if not objections:  # A pass has a source only if every part of the call was let through for a reason.
            return _ruling(min(verdicts, key=lambda each: (bool(each.source), each.action == "allow")))
        at = max(objections, key=lambda at: verdicts[at].action == "deny")
        verdict, call = verdicts[at], calls[at]
        if verdict.action == "ask" and not VENDORS[self._event.agent].can_ask:
            if others := [vars(other) for other in calls if other is not call]:
                call = Call(call.tool, call.input | {"together_with": others})
            verdict = watch.submit(call, verdict, cwd)
            if verdict.action == "ask":
                verdict = Verdict("ask", f"{verdict.reason}\n{ONCE}", verdict.source)
        return _ruling(verdict)

    def review_trust(self) -> None:
        """Bring the record up to date, and leave notes that tell the hook which calls need more than the rules."""
        ingest_sessions(self._store, self._harness)
        trust, who = self._watch.overseer.trust, self._requester
        actions = [action for other, known in trust.known().items() if other.agent == who.agent for action in known]
        trusted = any(trust.standing(who, action).level == "trusted" for action in actions)
        for level, holds in {"restricted": bool(trust.restriction(who)), "trusted": trusted}.items():
            note = self._cache / f"{who.agent}.{level}"
            note.touch() if holds else note.unlink(missing_ok=True)

    def _screen(self, call: Call, ruling: Ruling) -> Verdict:
        ruled = Verdict(ruling.action, ruling.reason, ruling.source)
        named = ruled.action == "ask" and bool(ruled.source)
        if not named and not self._harness.settings.trust.loosen:
            return ruled
        verdict = self._watch.screen(call, ruled, Path(self._event.cwd))
        if verdict.action == "ask" and verdict.source == "trust":
            return Verdict("ask", f"{ruled.reason} {verdict.reason}", ruled.source if named else verdict.source)
        return ruled if verdict.action == "ask" else verdict

    def _is_secret(self, path: str) -> bool:
        file = self._harness.root / path
        return is_secret_name(path) or self._harness.policy.unreadable(file)

    @cached_property
    def _store(self) -> Store:
        return Store(self._session.parents[1])

    @cached_property
    def _watch(self) -> Supervision:
        return Supervision(Overseer(self._store, self._harness), self._requester, run_id(self._session))


def _ruling(verdict: Verdict) -> Ruling:
    return Ruling(verdict.action, verdict.reason, verdict.source)
