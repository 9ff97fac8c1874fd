"""Pydantic AI's own features beside its adapter: wrappers, edited arguments, trimmed histories and endings."""

import pytest
from pydantic_ai import Agent, ModelMessagesTypeAdapter, ToolApproved
from pydantic_ai.capabilities import HandleDeferredToolCalls, ProcessHistory
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.models.test import TestModel as SchemaFillingModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.ui.vercel_ai import VercelAIAdapter
from support.endings import chat_body, chat_stream, responses_body
from support.frameworks import (
    LARGE,
    NO,
    OTHER,
    SMALL,
    YES,
    Decision,
    PydanticAI,
    codes,
    decisions,
    refund,
    scripted,
)

from callwarden import Call, Runtime, Write, tool
from callwarden.integrations.pydantic_ai import toolset


async def test_it_records_inline_decisions_on_a_prefixed_toolset(runtime, asked, bank):
    def decide(ctx, requests):
        approvals = {id: shown["arguments"]["order_id"] == "B" for id, shown in requests.metadata.items()}
        return requests.build_results(approvals=approvals, answered_by=dict.fromkeys(approvals, "lead"))

    options = {"toolsets": [toolset(runtime).prefixed("shop")], "capabilities": [HandleDeferredToolCalls(decide)]}
    with scripted([("shop_refund", sent) for _, sent in (LARGE, OTHER)]) as model:
        assert (await PydanticAI(runtime, model.base_url, **options).run(asked)).text == "End."
    assert bank.paid == [["B", 7000]] and await decisions(runtime) == [[("denied", "lead")], [("approved", "lead")]]


def edit(cents):
    return Decision(ToolApproved(override_args={"order_id": "A", "cents": cents}))


async def resume_with(runtime, asked, *answers):
    """Pause on a refund of 5000, and resume that pause once with each answer. Gives the last stop."""
    with scripted([LARGE]) as model:
        agent = PydanticAI(runtime, model.base_url)
        paused = await agent.run(asked)
        stops = [await agent.resume(paused, asked, answer) for answer in answers]
    return stops[-1]


async def test_it_asks_again_for_edited_arguments(runtime, asked, bank):
    stop = await resume_with(runtime, asked, edit(9000))
    assert stop.pending[0]["preview"] == "Refund 9000 on A" and bank.paid == []


async def test_an_approval_that_leaves_out_the_edit_pays_neither_amount(runtime, asked, bank):
    [shown] = (await resume_with(runtime, asked, edit(3000), YES)).pending
    assert shown["preview"] == "Refund 3000 on A" and "override_args" in shown["error"] and bank.paid == []


@pytest.mark.parametrize(
    "effect", [Write(), Write(key=["order_id"]), Write(dedupe=False)], ids=["plain", "keyed", "setter"]
)
@pytest.mark.parametrize(
    ("answers", "paid"),
    [
        ([edit(3000), edit(3000), YES, edit(3000)], [3000]),
        ([edit(3000), edit(4000), edit(4000), edit(3000)], [4000]),
        ([edit(900), YES, edit(800)], [900]),
        ([edit("no amount"), edit(900)], [900]),
        ([edit(5000.0)], [5000]),
        ([YES, edit(900)], [5000]),
        ([NO, edit(900)], []),
        ([edit(3000), NO, edit(3000), edit(900)], []),
    ],
)
async def test_a_call_and_its_edits_pay_once_at_most(sqlite, asked, bank, effect, answers, paid):
    async with Runtime([refund._replace(effect=effect)], ledger=sqlite) as runtime:
        assert (await resume_with(runtime, asked, *answers)).text == "End."
        assert await runtime.operations(tenant="acme", state="awaiting_approval") == []
    assert [cents for _, cents in bank.paid] == paid


async def test_an_edit_that_is_approved_in_the_ledger_runs_on_a_plain_resume(runtime, asked, bank):
    with scripted([LARGE]) as model:
        agent = PydanticAI(runtime, model.base_url)
        stop = await agent.resume(await agent.run(asked), asked, edit(3000))
        await runtime.approve(stop.pending[0]["operation_id"], tenant="acme", by="console")
        await agent.resume(stop, asked)
    assert bank.paid == [["A", 3000]]


async def test_an_approved_write_runs_although_its_stored_reply_has_lost_its_ending(runtime, asked, bank):
    with scripted([LARGE]) as model:
        agent = PydanticAI(runtime, model.base_url)
        stop = await agent.run(asked)
        in_browser = VercelAIAdapter.dump_messages(ModelMessagesTypeAdapter.validate_json(stop.saved))
        stop.saved = ModelMessagesTypeAdapter.dump_json(VercelAIAdapter.load_messages(in_browser))
        await agent.resume(stop, asked, YES)
    assert bank.paid == [["A", 5000]]


async def test_a_reused_call_id_is_a_new_call_in_a_trimmed_history(sqlite, asked):
    seen = []

    @tool(Write(dedupe=False))
    def set_mode(mode: str) -> None:
        """Set the mode."""
        seen.append(mode)

    def keep_last_turn(messages):
        return [messages[0], *messages[1:][-2:]]

    async with Runtime([set_mode], ledger=sqlite) as runtime:
        with scripted(*([Call(id="call_0", name="set_mode", arguments={"mode": mode})] for mode in "cdcdc")) as model:
            await PydanticAI(runtime, model.base_url, capabilities=[ProcessHistory(keep_last_turn)]).run(asked)
    assert "".join(seen) == "cdcdc"


@pytest.mark.parametrize("reason", ["max_output_tokens", "content_filter", "max_messages", "steered", None])
async def test_an_incomplete_response_runs_no_write(runtime, asked, bank, reason):
    with scripted(responses_body(status="incomplete", incomplete_details=reason and {"reason": reason})) as model:
        await PydanticAI(runtime, model.base_url).run(asked)
    assert (codes(model), bank.paid) == (["INVALID_ARGUMENTS"], [])


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize(
    ("reason", "payments"),
    [("tool_calls", 1), ("stop", 1), ("eos", 1), ("length", 0), ("network_error", 0), ("new_word", 0), (None, 0)],
)
async def test_a_chat_reply_runs_a_write_only_if_it_ended_normally(runtime, asked, bank, streamed, reason, payments):
    async def watch(ctx, events):
        async for _ in events:
            pass

    with scripted((chat_stream if streamed else chat_body)(reason)) as model:
        llm = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=model.client()))
        agent = Agent(llm, toolsets=[toolset(runtime)])
        await agent.run("Go.", deps=asked, event_stream_handler=watch if streamed else None)
    assert bank.paid == [["A", 125]] * payments


@pytest.mark.parametrize(
    ("provider", "translated", "word", "payments"),
    [
        (None, None, None, 1),  # A function in a user's tests.
        (None, "length", None, 0),
        ("anthropic", "tool_call", "tool_use", 1),
        ("anthropic", None, None, 0),
        ("google", "stop", "STOP", 1),
        ("google", None, "OTHER", 0),
        ("xai", "stop", None, 1),
        ("openrouter", "tool_call", "a_providers_own_word", 1),
        ("openrouter", "tool_call", "MAX_TOKENS", 0),
    ],
)
async def test_the_endings_of_other_providers(runtime, asked, bank, provider, translated, word, payments):
    ending = {"provider_name": provider, "finish_reason": translated, "provider_details": {"finish_reason": word}}
    replies = iter([ModelResponse([ToolCallPart(*SMALL)], **ending), ModelResponse([TextPart("End.")])])
    await Agent(FunctionModel(lambda *_: next(replies)), toolsets=[toolset(runtime)]).run("Go.", deps=asked)
    assert len(bank.paid) == payments


async def test_the_frameworks_test_model_can_write(runtime, asked, bank):
    await Agent(SchemaFillingModel(call_tools=["refund"]), toolsets=[toolset(runtime)]).run("Go.", deps=asked)
    assert len(bank.paid) == 1
