"""What a session's record says for or against the agent, for trust."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from snaffle.errors import InputError
from snaffle.harness import Harness
from snaffle.oversight import Overseer, Requester, Supervision
from snaffle.sessions.corrections import is_correction
from snaffle.store import Store
from snaffle.trace import Call
from snaffle.verdict import Verdict

Line = dict[str, Any]
"""One line of a session's spool."""


class Outcomes:
    def __init__(self, store: Store, loaded: Harness | None) -> None:
        self._store = store
        self._harnesses = {str(loaded.root): loaded} if loaded else {}

    def record(self, run: str, lines: Sequence[Line], at: int) -> None:
        """Record one line. A denial is an error, and the end of a turn counts for the calls that needed approval."""
        line = lines[at]
        if offends := line.get("ruled") == "deny" and Verdict("deny", "", line["cause"]).kind != "fault":
            result = line["events"][-1]
            ok, note, calls = False, result["error"], [(result["call"], line["cwd"])]
        elif "ends" in line:
            ok, note = line["outcome"]["status"] in ("done", "degraded"), line["outcome"]["reason"]
            calls = [] if ok and _was_corrected(lines[:at]) else list(_approved_calls(lines[:at]))
        else:
            return
        if calls:
            who = Requester(line["agent"], line["model"], line["requester"])
            watch = Supervision(Overseer(self._store, self._harness(line["project"])), who, run)
            actions = [watch.action(Call(**call), Path(cwd)) for call, cwd in calls]
            trust = watch.overseer.trust
            trust.record(who, actions, ok, note, run=run, at=line["time"], ground="guard" if offends else "checks")

    def _harness(self, project: str) -> Harness:
        if project not in self._harnesses:
            try:
                self._harnesses[project] = Harness.load(project)
            except InputError:
                self._harnesses[project] = Harness.from_files({}, Path(project))
        return self._harnesses[project]


def _was_corrected(lines: Sequence[Line]) -> bool:
    """Whether the user has corrected the agent, after which the session earns no more trust."""
    prompts = [event["text"] for line in lines for event in line["events"] if event["kind"] == "prompt"]
    return any(map(is_correction, prompts[1:]))


def _approved_calls(lines: Sequence[Line]) -> Iterator[tuple[dict[str, Any], str]]:
    """The last turn's calls that no rule allowed, and that were made all the same."""
    turn = lines[max((at + 1 for at, line in enumerate(lines) if "ends" in line), default=0) :]
    asked = {line["events"][0]["calls"][0]["id"] for line in turn if line.get("ruled") == "ask"}
    for line in turn:
        results = (event for event in line["events"] if event["kind"] == "tool" and not event["failed"])
        yield from ((result["call"], line["cwd"]) for result in results if result["call"]["id"] in asked)
