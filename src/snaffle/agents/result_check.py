"""The watchdog's check of what a sub-agent or an MCP server hands back. An implausible result is withheld."""

from contextlib import suppress
from functools import partial

from snaffle.agents.session import Session
from snaffle.trace import Judgement, ToolResult
from snaffle.verdict import Verdict


async def watched(session: Session, result: ToolResult) -> ToolResult:
    if result.failed or not session.harness.settings.watch.handoffs:
        return result
    verdict = (await session.journal.step(Judgement, partial(_judge, session, result))).verdict
    if verdict.action == "allow":
        return result
    return ToolResult(result.call, error=f"The result is implausible, and was withheld: {verdict.reason}", failed=True)


async def _judge(session: Session, result: ToolResult) -> Judgement:
    from snaffle.watchdog import HandoffRejectedError, Watchdog  # Most runs have no handoff.

    call, seen = result.call, list[Verdict]()
    name, request = call.tool, call.input
    if call.tool == "Agent":
        name, request = call.input["subagent_type"], call.input["prompt"]
    # A job's traffic is not the project's own, so no profile is to be learnt from it.
    watchdog = Watchdog(name, project=session.harness.root, record=session.attended)
    with suppress(HandoffRejectedError):
        await watchdog.aguard(request, result.output, original=session.task.instruction, seen=seen.append)
    return Judgement(Verdict(seen[0].action, seen[0].reason, seen[0].source, seen[0].confidence))
