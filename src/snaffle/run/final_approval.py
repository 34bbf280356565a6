"""A run's last step: a doubtful result goes to a person, and the outcome counts towards the agent's trust."""

from dataclasses import replace
from functools import partial
from hashlib import sha256

from snaffle.agents import Session
from snaffle.agents.memory_tools import settle_instructions
from snaffle.oversight import Request, Supervision, WaitingError
from snaffle.run.retry_loop import Ending
from snaffle.trace import Judgement
from snaffle.workspace.diff import file_diff

SHOWN_CHARACTERS = 200_000


async def conclude(session: Session, ending: Ending) -> Ending:
    if not (oversight := session.oversight):
        return ending
    if ending.doubts:
        answer = (await session.journal.step(Judgement, partial(_ask, session, oversight, ending))).verdict
        if answer.action != "allow":
            return replace(ending, status="failed", reason=f"{ending.reason}\n{answer.reason}")
        ending = replace(ending, status="degraded" if ending.flags else "done", reason=ending.flags)
    if ending.status in ("done", "degraded") and (left_out := await settle_instructions(session)):
        ending = replace(ending, status="degraded", reason=f"{ending.reason}\n{left_out}".strip())
    if ending.status != "degraded":
        note = f"run {oversight.run} ended as {ending.status}. {ending.reason}"
        oversight.settle(ending.status == "done", note, "guard" if ending.status == "failed" else "checks")
    return ending


async def _ask(session: Session, oversight: Supervision, ending: Ending) -> Judgement:
    diff = "".join(file_diff(each.path, each.before, each.after) for each in session.sandbox.workspace.changes())
    content = {"run": oversight.run, "diff": sha256(diff.encode()).hexdigest()}
    shown = diff.rstrip("\n") or f"No file changed. The answer was: {ending.output}"
    if len(shown) > SHOWN_CHARACTERS:
        shown = f"{shown[:SHOWN_CHARACTERS]}\n[Cut here. The run's patch has all {len(shown):,} characters.]"
    action = ", ".join(sorted({doubt.source for doubt in ending.doubts}))
    request = Request("judgement", content, shown, ending.reason, oversight.requester, "medium", action, oversight.run)
    decision = oversight.overseer.submit(request)
    if decision.action == "ask":
        raise WaitingError(decision)
    return Judgement(decision)
