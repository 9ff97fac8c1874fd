"""LangChain's own features beside its adapter: retries, nodes, resumes and endings."""

import asyncio
from dataclasses import replace
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    PIIMiddleware,
    ToolRetryMiddleware,
    wrap_tool_call,
)
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage
from langchain_core.outputs import ChatGenerationChunk
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import ToolNode
from langgraph.types import Command
from support.endings import CUT, chat_body, chat_stream
from support.frameworks import (
    GRAPHS,
    LARGE,
    OTHER,
    SMALL,
    YES,
    CreateAgent,
    codes,
    heard,
    refund,
    scripted,
)

from callwarden import Accepted, Runtime, Write, tool
from callwarden.integrations.langchain import middleware, tools
from callwarden.testing import Step

POSTAGE = ("refund", {"order_id": "A", "cents": 5})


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


class BehindOthers(CreateAgent):
    def build(self, runtime, model, first):
        return create_agent(model, middleware=[first, middleware(runtime)])


async def test_a_conflict_that_was_redacted_still_frees_the_next_call(sqlite, asked, bank):
    def pay(ctx, args):
        bank.pay(args["order_id"], args["cents"])
        return {"receipt_to": "ana@example.com"}

    redact = PIIMiddleware("email", strategy="redact", apply_to_tool_results=True)
    async with Runtime([refund._replace(handler=pay)], ledger=sqlite) as runtime:
        with scripted([SMALL], Step.error(500), [POSTAGE], [POSTAGE]) as model:
            agent = BehindOthers(runtime, model.base_url, first=redact)
            with pytest.raises(Exception, match="500"):
                await agent.run(asked)
            await agent.run(asked)
    assert "REDACTED" in heard(model)[0]["error"]["message"]
    assert (codes(model), bank.paid) == (["CONFLICT", None], [["A", 900], ["A", 5]])


async def test_a_result_that_was_cleared_from_the_request_costs_one_refusal(runtime, asked, bank):
    clear = ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=1, keep=1)])
    with scripted([SMALL], [("whoami", {})], [POSTAGE], [POSTAGE]) as model:
        await BehindOthers(runtime, model.base_url, first=clear).run(asked)
    assert "CONFLICT" in model.requests[3]["messages"][-1]["content"] and bank.paid == [["A", 900], ["A", 5]]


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

    async with Runtime([set_mode], ledger=sqlite) as runtime:
        last_turn = []
        for mode in "ababa":
            messages = [*last_turn, proposing(("set_mode", {"mode": mode}))]
            state = await node_of(runtime).ainvoke({"messages": messages}, context=asked)
            last_turn = state["messages"][-2:]
    assert "".join(seen) == "ababa"


@pytest.mark.parametrize("driver", GRAPHS)
@pytest.mark.parametrize("effect", [Write(), Write(dedupe=False)], ids=["keyless", "setter"])
@pytest.mark.parametrize("then", [OTHER, LARGE], ids=["other order", "same order"])
async def test_a_resume_under_another_run_id_repeats_no_write(driver, sqlite, asked, bank, effect, then):
    def again_if_refused(request):
        # `create_agent` resumes the paused call alone, so under another id it has not seen the call beside it.
        return [then] if "CONFLICT" in request["messages"][-1]["content"] else "End."

    async with Runtime([refund._replace(effect=effect)], ledger=sqlite) as runtime:
        with scripted([SMALL, then], again_if_refused) as model:
            agent = driver(runtime, model.base_url)
            stop = await agent.run(asked)
            assert bank.paid == [["A", 900]]
            other_run = replace(asked, run_id="the approver's request")
            stop = await agent.resume(stop, other_run, YES)
            if driver is CreateAgent and then is LARGE:  # The call that the model made again is a new request.
                stop = await agent.resume(stop, other_run, YES)
            assert stop.text == "End."
    assert bank.paid == [["A", 900], list(then[1].values())]
    assert codes(model).count("CONFLICT") == (driver is CreateAgent and then is LARGE)


@pytest.mark.parametrize("driver", GRAPHS)
@pytest.mark.parametrize("effect", [Write(), Write(dedupe=False)], ids=["keyless", "setter"])
async def test_a_resume_under_another_run_id_repeats_no_write_without_a_resource(driver, sqlite, asked, bank, effect):
    note = refund._replace(name="note", effect=effect, resource=None)
    async with Runtime([note, refund], ledger=sqlite) as runtime:
        with scripted([("note", SMALL[1]), OTHER]) as model:
            agent = driver(runtime, model.base_url)
            await agent.resume(await agent.run(asked), replace(asked, run_id="the approver's request"), YES)
    assert (codes(model), bank.paid) == ([None, None], [["A", 900], ["B", 7000]])


@pytest.mark.parametrize("driver", GRAPHS)
@pytest.mark.parametrize("streaming", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize(
    ("reason", "payments"),
    [("tool_calls", 1), ("stop", 1), ("eos", 1), ("length", 0), ("network_error", 0), ("new_word", 0), (None, 0)],
)
async def test_a_chat_reply_runs_a_write_only_if_it_ended_normally(
    driver, runtime, asked, bank, streaming, reason, payments
):
    with scripted((chat_stream if streaming else chat_body)(reason)) as model:
        await driver(runtime, model.base_url, streaming=streaming).run(asked)
    assert bank.paid == [["A", 125]] * payments


@pytest.mark.parametrize("reason", [None, "length", "tool_calls"])
@pytest.mark.parametrize("sync", [False, True], ids=["async", "sync"])
async def test_an_amount_that_a_stream_cut_is_not_paid_whatever_ending_is_reported(runtime, asked, bank, reason, sync):
    with scripted(chat_stream(reason, CUT), [SMALL]) as model:
        agent = CreateAgent(runtime, model.base_url, streaming=True)
        await (asyncio.to_thread(agent.run_sync, asked) if sync else agent.run(asked))
    assert (codes(model), bank.paid) == (["INVALID_ARGUMENTS", None], [["A", 900]])


@pytest.mark.parametrize(
    ("metadata", "payments"),
    [
        ({}, 1),  # The application's own message.
        ({"model_provider": "anthropic"}, 0),
        ({"stop_reason": "tool_use"}, 1),
        ({"stop_reason": "max_tokens", "finish_reason": "max_tokens", "normalized_finish_reason": "length"}, 0),
        ({"stop_reason": "pause_turn"}, 0),
        ({"stopReason": "tool_use"}, 1),
        ({"stopReason": "guardrail_intervened"}, 0),
        ({"done_reason": "stop"}, 1),
        ({"done_reason": "length"}, 0),
        ({"finish_reason": "STOP"}, 1),
        ({"finish_reason": "MAX_TOKENS"}, 0),
        ({"finish_reason": "tool_callstool_calls"}, 1),
        ({"finish_reason": "tool_calls", "stop_reason": 128008}, 1),
        ({"finish_reason": "stop", "normalized_finish_reason": "refusal"}, 0),
        ({"normalized_finish_reason": "other"}, 0),
        ({"status": "completed"}, 1),
        ({"status": "in_progress"}, 0),
    ],
    ids=str,
)
async def test_the_endings_of_other_providers(runtime, asked, bank, metadata, payments):
    reply = proposing(SMALL).model_copy(update={"response_metadata": metadata})
    await node_of(runtime).ainvoke({"messages": [reply]}, context=asked)
    assert len(bank.paid) == payments


class FakeModel(GenericFakeChatModel):
    """It gives no metadata at all. When asked to stream, it stops in the middle of an amount."""

    def bind_tools(self, tools, **options):
        return self

    def _stream(self, *arguments, **options):
        piece = {"id": "c0", "name": "refund", "args": CUT, "index": 0}
        yield ChatGenerationChunk(message=AIMessageChunk("", tool_call_chunks=[piece]))


async def test_a_fake_model_in_a_users_tests_can_write(runtime, asked, bank):
    agent = create_agent(FakeModel(messages=iter([proposing(SMALL), "End."])), middleware=[middleware(runtime)])
    await agent.ainvoke({"messages": [("user", "Go.")]}, context=asked)
    assert bank.paid == [["A", 900]]


async def test_a_stream_without_any_metadata_runs_no_write(runtime, asked, bank):
    reply = FakeModel(messages=iter([])).invoke("Go.", stream=True)
    assert (reply.response_metadata, reply.tool_calls[0]["args"]["cents"]) == ({}, 12)
    state = await node_of(runtime).ainvoke({"messages": [reply]}, context=asked)
    assert "did not say" in state["messages"][-1].text and bank.paid == []


async def test_a_read_runs_when_the_server_names_no_ending(runtime, asked):
    reply = proposing(("whoami", {})).model_copy(update={"response_metadata": {"model_provider": "openai"}})
    state = await node_of(runtime).ainvoke({"messages": [reply]}, context=asked)
    assert state["messages"][-1].status == "success"


async def test_messages_are_found_under_any_key_of_the_state(runtime, asked, bank):
    class State(TypedDict):
        chat: Annotated[list, add_messages]

    node = ToolNode(tools(runtime), messages_key="chat")
    graph = StateGraph(State).add_node("tools", node).add_edge(START, "tools").compile()
    cut = proposing(SMALL).model_copy(update={"response_metadata": {"finish_reason": "length"}})
    state = await graph.ainvoke({"chat": [cut]}, context=asked)
    assert "cut short" in state["chat"][-1].text and bank.paid == []


async def test_an_accepted_write_is_not_marked_as_an_error(sqlite, asked):
    async with Runtime([refund._replace(handler=lambda ctx, args: Accepted({}))], ledger=sqlite) as runtime:
        state = await node_of(runtime).ainvoke({"messages": [proposing(SMALL)]}, context=asked)
    assert state["messages"][-1].status == "success"
