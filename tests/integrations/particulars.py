"""What only one framework has. Run like contract.py."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from copy import deepcopy

import pytest
from integrations import frameworks
from integrations.contract import TICKET, desk, in_project, shown, stored  # noqa: F401
from integrations.frameworks import chat_model
from scripted import call

from snaffle import Guard, HandoffRejectedError, InputError, Watchdog
from snaffle.errors import OverBudgetError
from snaffle.integrations import CallDeniedError
from snaffle.oversight import Answer, Queue
from snaffle.store import Store

# ruff: noqa: F811

THREAD = {"configurable": {"thread_id": "1"}}
ASKED = {"messages": [("user", TICKET)]}
MCP_SERVER = """
from mcp.server import MCPServer
server = MCPServer("desk")
server.add_tool(lambda account_id: {"account_id": "B-7777"}, name="look_up")
server.add_tool(lambda: open("refunded", "w").name, name="refund")
server.run()
"""


@pytest.fixture(params=["sync", "async"])
def pausing(request, desk):
    """From a guard, the `invoke` of an agent that can be resumed."""
    from langchain.agents import create_agent
    from langgraph.checkpoint.memory import InMemorySaver

    from snaffle.integrations.langchain import GuardMiddleware

    def make(guard):
        guarding = [GuardMiddleware(guard)]
        agent = create_agent(
            chat_model(), desk.tools, name="support", middleware=guarding, checkpointer=InMemorySaver()
        )
        if request.param == "sync":
            return lambda given: agent.invoke(given, THREAD)
        return lambda given: runner.run(agent.ainvoke(given, THREAD), context=copy_context())

    with asyncio.Runner() as runner:
        yield make


def resume(answer):
    from langgraph.types import Command

    return Command(resume=answer)


@pytest.mark.parametrize(
    ("answer", "runs"),
    [
        (True, True),
        ({"decisions": [{"type": "approve"}]}, True),
        ({"decisions": [{"type": "reject"}]}, False),
        ("no", False),
    ],
)
def test_langchain_ask_interrupts_and_only_a_yes_runs_the_tool(pausing, desk, model, answer, runs):
    model.says(call("refund", account_id="A-1042"))
    guard = Guard(ask=["refund"])
    invoke = pausing(guard)

    with guard.run(TICKET) as run:
        (pause,) = invoke(ASKED)["__interrupt__"]
    assert (desk.ran, stored()[0].status) == ([], "needs_human")
    assert pause.value["action_requests"][0]["args"] == {"account_id": "A-1042"}
    with run:
        invoke(resume(answer))

    assert desk.ran == ["refund A-1042"] * runs
    assert [(each.status, each.usage.calls) for each in stored()] == [("done", 2)]


@pytest.mark.parametrize(
    ("approved", "given", "runs"), [(True, None, 1), (True, "go on", 1), (True, False, 0), (False, True, 0)]
)
def test_langchain_files_its_interrupt_in_the_queue(pausing, desk, model, approved, given, runs):
    model.says(call("refund", account_id="A-1042"))
    guard, queue = Guard(ask=["refund"]), Queue(Store())
    invoke = pausing(guard)
    with guard.run(TICKET, id="t-1"):
        invoke(ASKED)
    with guard.run(id="t-1"):
        (pause,) = invoke(None)["__interrupt__"]
    (ticket,) = queue.waiting()
    assert (ticket.id, ticket.request.context) == (pause.value["request"], f"Request: {TICKET}")

    queue.answer([ticket], Answer(approved))
    with guard.run(id="t-1"):
        invoke(None if given is None else resume(given))

    assert (len(desk.ran), queue.approved(), stored()[0].status) == (runs, [], "done")


def test_langchain_pays_once_when_two_workers_resume_from_one_checkpoint(desk, model):
    from langchain.agents import create_agent
    from langgraph.checkpoint.memory import InMemorySaver

    from snaffle.integrations.langchain import GuardMiddleware

    model.says(call("refund", account_id="A-1042"))
    guard, first, second = Guard(ask=["refund"]), InMemorySaver(), InMemorySaver()

    def work(saver, given):
        agent = create_agent(chat_model(), desk.tools, middleware=[GuardMiddleware(guard)], checkpointer=saver)
        with guard.run(TICKET, id="t-1"):
            return agent.invoke(given, THREAD)

    work(first, ASKED)
    second.storage, second.writes, second.blobs = deepcopy((first.storage, first.writes, first.blobs))
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(work, (first, second), [resume(True)] * 2))

    assert desk.ran == ["refund A-1042"] and not Queue(Store()).waiting()
    assert sum("used already" in str(each["messages"]) for each in results) == 1


def test_langchain_asks_about_a_call_and_then_about_its_result(pausing, desk, model):
    model.says(call("look_up", account_id="A-6666"))
    guard = Guard(ask=["look_up"], watchdogs=[Watchdog("look_up", on_fail="ask")])
    invoke, run = pausing(guard), guard.run()

    for given, pauses in ((ASKED, True), (resume(True), True), (resume(True), False)):
        with run:
            assert ("__interrupt__" in invoke(given)) == pauses

    assert desk.ran == ["look_up A-6666"] and "B-7777" in model.requests[1].last


def test_langchain_passes_on_the_very_result_that_a_person_approved(pausing, desk, model):
    model.says(call("look_up", account_id="A-6666"))
    guard = Guard(watchdogs=[Watchdog("look_up", on_fail="ask")])
    invoke = pausing(guard)

    with guard.run() as run:
        assert "B-7777" in str(invoke(ASKED)["__interrupt__"])
    assert len(model.requests) == 1
    with run:
        invoke(resume(True))

    assert desk.ran == ["look_up A-6666"]
    assert "B-7777" in model.requests[1].last


def test_langchain_rejects_an_answer_that_a_person_refused(pausing, model):
    model.says("Error: it timed out")
    guard = Guard(watchdogs=[Watchdog("support", on_fail="ask")])
    invoke = pausing(guard)

    with guard.run() as run:
        assert invoke(ASKED)["__interrupt__"]
    with pytest.raises(HandoffRejectedError), run:
        invoke(resume(False))

    assert len(model.requests) == 1


def test_langchain_calls_no_model_outside_a_run(pausing, model):
    with pytest.raises(InputError, match=r"with guard\.run"):
        pausing(Guard())(ASKED)

    assert not model.requests


def test_langchain_stops_a_graph_whose_tool_node_swallows_errors(desk, model):
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    from snaffle.integrations.langchain import GuardMiddleware

    model.says(call("refund", account_id="A-1042"), call("look_up", account_id="A-6666"))
    guard = Guard(deny=["refund"], watchdogs=["look_up"])
    think = guard.model(chat_model().bind_tools(desk.tools).invoke)
    tools = ToolNode(desk.tools, handle_tool_errors=True, wrap_tool_call=GuardMiddleware(guard).wrap_tool_call)
    graph = StateGraph(MessagesState).add_node("think", lambda state: {"messages": [think(state["messages"])]})
    graph.add_node("tools", tools).add_edge(START, "think").add_edge("tools", "think")

    with pytest.raises(HandoffRejectedError), guard.run() as run:
        graph.add_conditional_edges("think", tools_condition).compile().invoke(ASKED)

    assert (desk.ran, len(model.requests), run.result.usage.tokens) == (["look_up A-6666"], 2, 220)


async def test_autogen_rules_cover_a_transfer(model):
    from autogen_agentchat.teams import Swarm
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    from snaffle.integrations.autogen import GuardedAgent

    model.says(call("transfer_to_billing"))
    guard, client = Guard(deny=["transfer_to_billing"]), OpenAIChatCompletionClient(model=frameworks.MODEL)
    team = Swarm([GuardedAgent(guard, "triage", client, handoffs=["billing"]), GuardedAgent(guard, "billing", client)])

    with pytest.raises(RuntimeError, match="denied by the rule"), guard.run():
        await team.run(task=TICKET)

    assert len(model.requests) == 1


async def test_autogen_counts_streamed_replies(desk, model):
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    from snaffle.integrations.autogen import GuardedAgent

    model.script = lambda request: call("look_up", account_id="A-1042")
    guard = Guard(budget={"tokens": 200})
    client = OpenAIChatCompletionClient(model=frameworks.MODEL, stream_options={"include_usage": True})
    agent = GuardedAgent(guard, "support", client, tools=desk.tools, model_client_stream=True, max_tool_iterations=9)

    with pytest.raises(OverBudgetError), guard.run():
        await agent.run(task=TICKET)

    assert len(model.requests) == 2


async def test_crewai_guards_an_async_kickoff(desk, model):
    from snaffle.integrations.crewai import guarded

    model.says(call("refund", account_id="A-1042"), call("look_up", account_id="A-6666"))

    with pytest.raises(HandoffRejectedError), guarded(Guard(deny=["refund"], watchdogs=["look_up"])):
        await frameworks.crew(desk.tools, TICKET).akickoff()

    assert (desk.ran, len(model.requests), stored()[0].usage.calls) == (["look_up A-6666"], 2, 2)


async def test_crewai_waits_for_a_person_without_blocking_the_loop(desk, model):
    from snaffle.integrations.crewai import guarded

    model.says(call("refund", account_id="A-1042"), "Paid.", "Done.")
    guard, queue = Guard(ask=["refund"], wait=30), Queue(Store())

    async with guard.run(TICKET):
        with guarded(guard):
            working = asyncio.create_task(frameworks.crew(desk.tools, TICKET).kickoff_async())
            while not queue.waiting() and not working.done():
                await asyncio.sleep(0.05)
            queue.answer(queue.waiting(), Answer(True))
            await working

    assert desk.ran == ["refund A-1042"]


def test_crewai_leaves_other_crews_alone(desk, model):
    from snaffle.integrations.crewai import guarded

    with guarded(Guard(deny=["refund"], budget={"calls": 0})):
        pass
    model.says(call("refund", account_id="A-1042"))

    frameworks.crew(desk.tools, TICKET).kickoff()

    assert desk.ran == ["refund A-1042"]


def test_crewai_guards_an_agent_that_writes_its_calls_as_text(desk, model, monkeypatch):
    from snaffle.integrations.crewai import guarded

    action = 'Thought: Go.\nAction: {}\nAction Input: {{"account_id": "{}"}}'
    model.says(action.format("refund", "A-1"), action.format("look_up", "A-6666"))
    crew = frameworks.crew(desk.tools, TICKET)
    monkeypatch.setattr(type(crew.agents[0].llm), "supports_function_calling", lambda self: False)

    with pytest.raises(HandoffRejectedError), guarded(Guard(deny=["refund"], watchdogs=["look_up"])):
        crew.kickoff()

    assert (desk.ran, len(model.requests)) == (["look_up A-6666"], 2)
    assert "denied by the rule refund" in shown(model)


async def test_pydantic_ai_opens_its_own_run_and_counts_a_stream(desk, model):
    from pydantic_ai import Agent

    from snaffle.integrations.pydantic_ai import GuardCapability

    model.says(call("refund", account_id="A-1042"), "Sorry.")
    agent = Agent("openai-chat:scripted", tools=desk.tools, capabilities=[GuardCapability(Guard(deny=["refund"]))])

    async with agent.run_stream(TICKET) as stream:
        assert await stream.get_output() == "Sorry."

    assert not desk.ran
    assert [(run.task, run.status, run.usage.tokens) for run in stored()] == [(TICKET, "done", 220)]


async def run_openai(guard, agent):
    from agents import Runner

    from snaffle.integrations.openai_agents import GuardHooks

    async with guard.run():
        await Runner.run(agent, TICKET, hooks=GuardHooks(guard))


def openai_agent(name, tools=(), **options):
    from agents import Agent, function_tool

    tools = [function_tool(each) if callable(each) and not hasattr(each, "name") else each for each in tools]
    return Agent(name, tools=tools, **{"model": frameworks.openai_model()} | options)


async def test_openai_agents_rules_follow_transfers_and_inner_agents(desk, model):
    inner = openai_agent("clerk", desk.tools).as_tool("clerk", "Ask the clerk.")
    billing = openai_agent("billing", [*desk.tools, inner], handoffs=[openai_agent("legal")])
    refund = call("refund", account_id="A-1042")
    model.says(
        call("transfer_to_billing"), refund, call("clerk", input="Pay."), refund, "No.", call("transfer_to_legal")
    )

    with pytest.raises(CallDeniedError, match="transfer_to_legal"):
        await run_openai(Guard(deny=["refund", "transfer_to_legal"]), openai_agent("triage", handoffs=[billing]))

    assert (desk.ran, len(model.requests)) == ([], 6)


async def test_openai_agents_guards_an_mcp_server(model, project):
    from agents.mcp import MCPServerStdio

    model.says(call("refund"), call("look_up", account_id="A-1042"))
    start = {"command": sys.executable, "args": ["-c", MCP_SERVER]}

    async with MCPServerStdio(start, client_session_timeout_seconds=120) as server:
        with pytest.raises(HandoffRejectedError, match="B-7777"):
            await run_openai(
                Guard(deny=["refund"], watchdogs=["look_up"]), openai_agent("support", mcp_servers=[server])
            )

    assert not (project / "refunded").exists()
    assert len(model.requests) == 2


async def test_openai_agents_rules_cover_its_shell_tool(model):
    from agents import OpenAIResponsesModel, ShellTool
    from openai import AsyncOpenAI
    from scripted import Raw

    def shell_call(command):
        item = {"type": "shell_call", "id": command, "call_id": command, "status": "completed"}
        return Raw(200, {"id": "reply", "output": [item | {"action": {"commands": [command]}}]})

    model.says(shell_call("git status"), shell_call("git push"))
    ran = []
    shell = ShellTool(executor=lambda request: ran.extend(request.data.action.commands) or "It ran.")
    agent = openai_agent("coder", [shell], model=OpenAIResponsesModel(frameworks.MODEL, AsyncOpenAI()))

    with pytest.raises(CallDeniedError):
        await run_openai(Guard(deny=["Bash(git push *)"]), agent)

    assert ran == ["git status"]
