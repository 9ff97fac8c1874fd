"""Each framework's own features beside its adapter: guardrails, timeouts, wrappers, retries and nodes."""

import asyncio
from dataclasses import replace

import agents
import pytest
from langchain.agents.middleware import ToolRetryMiddleware, wrap_tool_call
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command
from pydantic_ai import ToolApproved
from pydantic_ai.capabilities import HandleDeferredToolCalls, ProcessHistory
from support.frameworks import (
    LARGE,
    OTHER,
    SMALL,
    CreateAgent,
    Decision,
    OpenAIAgents,
    PydanticAI,
    decisions,
    heard,
    refund,
    scripted,
)

from callwarden import Call, Runtime, Write, tool
from callwarden.integrations.langchain import tools
from callwarden.integrations.pydantic_ai import toolset


async def test_agents_sdk_guardrails_come_before_a_write_that_might_have_paused(runtime, asked, bank):
    refuse = agents.tool_input_guardrail(lambda data: agents.ToolGuardrailFunctionOutput.reject_content("Stopped."))
    with scripted([SMALL]) as model:
        sdk = OpenAIAgents(runtime, model.base_url)
        sdk.agent.tools[1].tool_input_guardrails = [refuse]
        await sdk.run(asked)
    assert heard(model) == ["Stopped."] and bank.paid == [] and await decisions(runtime) == []


async def test_agents_sdk_timeout_does_not_lead_to_a_second_payment(sqlite, asked, bank):
    async def slow(ctx, args):
        bank.pay(args["order_id"], args["cents"])
        await asyncio.Event().wait()

    async with Runtime([refund._replace(handler=slow)], ledger=sqlite) as runtime:
        with scripted([SMALL], [SMALL]) as model:
            sdk = OpenAIAgents(runtime, model.base_url)
            sdk.agent.tools[0].timeout_seconds = 2
            await sdk.run(asked)
    assert "timed out" in heard(model)[0] and heard(model)[1]["error"]["code"] == "OUTCOME_UNKNOWN"
    assert len(bank.paid) == 1


async def test_agents_sdk_always_approve_covers_no_later_operation(runtime, asked, bank):
    with scripted([LARGE], [OTHER]) as model:
        sdk = OpenAIAgents(runtime, model.base_url)
        saved = (await sdk.run(asked)).saved
        state = await agents.RunState.from_string(sdk.agent, saved, context_override=replace(asked, approver="lead"))
        state.approve(state.get_interruptions()[0], always_approve=True)
        with pytest.raises(agents.UserError, match="always_approve"):
            await agents.Runner.run(sdk.agent, state, run_config=sdk.config)
    assert bank.paid == [["A", 5000]]


async def test_pydantic_ai_records_inline_decisions_on_a_prefixed_toolset(runtime, asked, bank):
    def decide(ctx, requests):
        approvals = {id: shown["arguments"]["order_id"] == "B" for id, shown in requests.metadata.items()}
        return requests.build_results(approvals=approvals, answered_by=dict.fromkeys(approvals, "lead"))

    options = {"toolsets": [toolset(runtime).prefixed("shop")], "capabilities": [HandleDeferredToolCalls(decide)]}
    with scripted([("shop_refund", sent) for _, sent in (LARGE, OTHER)]) as model:
        assert (await PydanticAI(runtime, model.base_url, **options).run(asked)).text == "End."
    assert bank.paid == [["B", 7000]] and await decisions(runtime) == [[("denied", "lead")], [("approved", "lead")]]


async def test_pydantic_ai_asks_again_for_edited_arguments(runtime, asked, bank):
    with scripted([LARGE]) as model:
        agent = PydanticAI(runtime, model.base_url)
        edited = Decision(ToolApproved(override_args={"order_id": "A", "cents": 9000}))
        stop = await agent.resume(await agent.run(asked), asked, edited)
    assert stop.pending[0]["preview"] == "Refund 9000 on A" and bank.paid == []


async def test_a_langchain_retry_after_the_write_is_answered_from_the_ledger(sqlite, asked, bank):
    failures = [ConnectionError()]

    @wrap_tool_call
    async def flaky(request, handler):
        answer = await handler(request)
        if failures:
            raise failures.pop()
        return answer

    async with Runtime([refund._replace(effect=Write(dedupe=False))], ledger=sqlite) as runtime:
        with scripted([SMALL]) as model:
            await CreateAgent(runtime, model.base_url, more=[ToolRetryMiddleware(initial_delay=0), flaky]).run(asked)
    assert heard(model)[0]["replayed"] and len(bank.paid) == 1


def node_of(runtime):
    graph = StateGraph(MessagesState).add_node("tools", ToolNode(tools(runtime))).add_edge(START, "tools")
    return graph.compile(InMemorySaver()).with_config(configurable={"thread_id": "thread"})


def proposing(*calls):
    return AIMessage(
        "", tool_calls=[{"id": f"c{n}", "name": name, "args": sent} for n, (name, sent) in enumerate(calls)]
    )


async def test_a_tool_node_does_not_run_a_write_that_a_reviewer_has_answered(runtime, asked, bank):
    messages = [proposing(SMALL), ToolMessage("Rejected.", tool_call_id="c0", status="error")]
    state = await node_of(runtime).ainvoke({"messages": messages}, context=asked)
    assert "CANCELLED" in state["messages"][-1].text and bank.paid == []


async def test_a_tool_node_that_pauses_leaves_no_write_in_flight(sqlite, asked):
    async def slow(ctx, args):
        await asyncio.sleep(0.3)

    async with Runtime([refund._replace(handler=slow)], ledger=sqlite) as runtime:
        state = await node_of(runtime).ainvoke({"messages": [proposing(SMALL, OTHER)]}, context=asked)
        assert state["__interrupt__"] and await runtime.operations(tenant="acme", state="running") == []


def test_a_sync_tool_node_takes_each_answer_to_its_operation_and_survives_a_bad_one(sqlite, asked, bank):
    with Runtime([refund], ledger=sqlite) as runtime:
        graph = node_of(runtime)
        graph.invoke({"messages": [proposing(LARGE, OTHER)]}, context=asked)
        state = graph.invoke(Command(resume=True), context=asked)
        assert "error" in state["__interrupt__"][0].value and bank.paid == []
        for _ in range(2):
            shown = state["__interrupt__"][0].value
            answer = {"operation_id": shown["operation_id"], "approved": "on B" in shown["preview"], "by": "lead"}
            state = graph.invoke(Command(resume=answer), context=asked)
    assert [message.status for message in state["messages"][1:]] == ["error", "success"]
    assert bank.paid == [["B", 7000]]


async def test_a_langchain_tool_outside_a_graph_raises(runtime):
    with pytest.raises(TypeError, match="takes its caller from a graph"):
        await tools(runtime)[1].ainvoke(SMALL[1])


async def test_a_reused_call_id_is_a_new_call_in_a_trimmed_history(sqlite, asked):
    seen = []

    @tool(Write(dedupe=False))
    def set_mode(mode: str) -> None:
        """Set the mode."""
        seen.append(mode)

    def trim(messages):
        return messages[:1]

    async with Runtime([set_mode], ledger=sqlite) as runtime:
        for mode in "aba":
            await node_of(runtime).ainvoke({"messages": [proposing(("set_mode", {"mode": mode}))]}, context=asked)
        with scripted(*([Call(id="call_0", name="set_mode", arguments={"mode": mode})] for mode in "cdc")) as model:
            await PydanticAI(runtime, model.base_url, capabilities=[ProcessHistory(trim)]).run(asked)
    assert "".join(seen) == "abacdc"
