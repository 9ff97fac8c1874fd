"""The Agents SDK's own features beside its adapter: guardrails, timeouts, nested agents and endings."""

import asyncio
from dataclasses import replace

import agents
import pytest
from agents.extensions.handoff_filters import remove_all_tools
from support.endings import CUT, chat_body, responses_body
from support.frameworks import (
    LARGE,
    OTHER,
    SMALL,
    OpenAIAgents,
    OpenAIAgentsInTurn,
    Stop,
    codes,
    decisions,
    heard,
    refund,
    scripted,
)

from callwarden import Runtime
from callwarden.testing import Step

REWORDED = ("refund", {"order_id": "A", "cents": 901})


async def test_guardrails_come_before_a_write_that_might_have_paused(runtime, asked, bank):
    refuse = agents.tool_input_guardrail(lambda data: agents.ToolGuardrailFunctionOutput.reject_content("Stopped."))
    with scripted([SMALL]) as model:
        sdk = OpenAIAgents(runtime, model.base_url)
        sdk.agent.tools[1].tool_input_guardrails = [refuse]
        await sdk.run(asked)
    assert heard(model) == ["Stopped."] and bank.paid == [] and await decisions(runtime) == []


async def test_timeout_does_not_lead_to_a_second_payment(sqlite, asked, bank):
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


async def test_always_approve_covers_no_later_operation(runtime, asked, bank):
    with scripted([LARGE], [OTHER]) as model:
        sdk = OpenAIAgents(runtime, model.base_url)
        saved = (await sdk.run(asked)).saved
        state = await agents.RunState.from_string(sdk.agent, saved, context_override=replace(asked, approver="lead"))
        state.approve(state.get_interruptions()[0], always_approve=True)
        with pytest.raises(agents.UserError, match="always_approve"):
            await agents.Runner.run(sdk.agent, state, run_config=sdk.config)
    assert bank.paid == [["A", 5000]]


async def test_a_nested_agent_that_is_started_over_has_not_seen_its_first_try(runtime, asked, bank):
    delegate = [("billing", {"input": "Refund A."})]
    with scripted(delegate, [SMALL], Step.error(500), delegate, [REWORDED]) as model:
        sdk = OpenAIAgents(runtime, model.base_url)
        sdk.agent = sdk.agent.clone(tools=[sdk.agent.as_tool("billing", "Handles refunds.")])
        await sdk.run(asked)
    assert "CONFLICT" in str(model.requests[5]) and bank.paid == [["A", 900]]


async def test_a_nested_agent_between_two_calls_does_not_split_their_reply(runtime, asked, bank):
    first, second = (("refund", {"order_id": "A", "cents": cents}) for cents in (901, 902))
    with scripted([SMALL], "End.", [first, ("helper", {"input": "Hi."}), second], "Hello.") as model:
        sdk = OpenAIAgentsInTurn(runtime, model.base_url)
        sdk.agent.tools.append(sdk.agent.clone(tools=[]).as_tool("helper", "Helps."))
        await sdk.run(asked)
        await sdk.run(asked)
    assert heard(model)[1] == "Hello." and bank.paid == [["A", 900]]


async def test_a_conversation_that_the_server_keeps_has_seen_its_earlier_runs(runtime, asked, bank):
    with scripted([SMALL], "End.", [("refund", {"order_id": "A", "cents": 5})]) as model:
        sdk = OpenAIAgents(runtime, model.base_url)
        for run_id in ("m1", "m2"):
            await sdk.run(replace(asked, run_id=run_id, conversation_id="c"))  # Each input is the new message alone.
    assert bank.paid == [["A", 900], ["A", 5]]


async def test_a_first_message_that_failed_after_its_write_is_not_paid_again_by_the_second(runtime, asked, bank):
    first, second = (replace(asked, run_id=run_id, conversation_id="c") for run_id in ("m1", "m2"))
    with scripted([SMALL], Step.error(500), [REWORDED]) as model:
        sdk = OpenAIAgents(runtime, model.base_url)
        with pytest.raises(Exception, match="500"):
            await sdk.run(first)
        await sdk.run(second, after=Stop(saved=[{"role": "user", "content": "Refund A."}]))
    assert (codes(model), bank.paid) == (["CONFLICT"], [["A", 900]])


async def test_a_nested_agent_has_not_seen_the_earlier_runs_of_the_conversation(runtime, asked, bank):
    delegate = [("billing", {"input": "Refund A."})]
    with scripted(delegate, [SMALL], Step.error(500), "Sorry.", delegate, [REWORDED]) as model:
        sdk = OpenAIAgents(runtime, model.base_url)
        sdk.agent = sdk.agent.clone(tools=[sdk.agent.as_tool("billing", "Handles refunds.")])
        for run_id in ("m1", "m2"):
            await sdk.run(replace(asked, run_id=run_id, conversation_id="c"))
    assert "CONFLICT" in str(model.requests[6]) and bank.paid == [["A", 900]]


async def test_a_retry_with_the_same_context_wrapper_has_not_seen_its_first_try(runtime, asked, bank):
    wrapper = agents.RunContextWrapper(asked)
    with scripted([SMALL], Step.error(500), [REWORDED]) as model:
        sdk = OpenAIAgents(runtime, model.base_url)
        with pytest.raises(Exception, match="500"):
            await sdk.run(wrapper)
        await sdk.run(wrapper)
    assert (codes(model), bank.paid) == (["CONFLICT"], [["A", 900]])


async def test_a_result_that_a_guardrail_replaced_has_not_been_seen(runtime, asked, bank):
    @agents.tool_output_guardrail
    def block_successes(data):
        verdict = agents.ToolGuardrailFunctionOutput
        return verdict.reject_content("Blocked.") if '"ok":true' in data.output else verdict.allow()

    with scripted([SMALL], [REWORDED]) as model:
        sdk = OpenAIAgents(runtime, model.base_url)
        sdk.agent.tools[1].tool_output_guardrails = [block_successes]
        await sdk.run(asked)
    assert heard(model)[1]["error"]["code"] == "CONFLICT" and bank.paid == [["A", 900]]


@pytest.mark.parametrize("may_pause", [False, True])
async def test_the_agent_behind_a_handoff_filter_is_refused_once(sqlite, asked, bank, may_pause):
    async with Runtime([refund if may_pause else refund._replace(approval=False, preview=None)], ledger=sqlite) as shop:
        with scripted([SMALL], [("transfer_to_b", {})], [REWORDED], [REWORDED]) as model:
            sdk = OpenAIAgents(shop, model.base_url)
            sdk.agent.handoffs = [agents.handoff(sdk.agent.clone(name="b"), input_filter=remove_all_tools)]
            await sdk.run(asked)
    assert (codes(model), bank.paid) == (["CONFLICT", None], [["A", 900], ["A", 901]])


@pytest.mark.parametrize("reason", ["max_output_tokens", "steered"])
async def test_the_sdk_itself_refuses_an_incomplete_response(runtime, asked, bank, reason):
    cut = responses_body(status="incomplete", incomplete_details={"reason": reason})
    with scripted(cut) as model, pytest.raises(agents.ModelBehaviorError):
        await OpenAIAgents(runtime, model.base_url).run(asked)
    assert bank.paid == []


@pytest.mark.parametrize(("status", "payments"), [("completed", 1), (None, 1), ("incomplete", 0), ("in_progress", 0)])
async def test_a_call_runs_only_if_its_own_status_is_not_against_it(runtime, asked, bank, status, payments):
    with scripted(responses_body(call_status=status)) as model:
        await OpenAIAgents(runtime, model.base_url).run(asked)
    assert len(bank.paid) == payments


async def test_a_call_that_chat_completions_cut_is_not_repaired(sqlite, asked, bank):
    async with Runtime([refund._replace(approval=False, preview=None)], ledger=sqlite) as runtime:
        with scripted(chat_body("length", CUT)) as model:
            sdk = OpenAIAgents(runtime, model.base_url)
            sdk.agent.model = agents.OpenAIChatCompletionsModel("m", model.client())
            await sdk.run(asked)
    assert (codes(model), bank.paid) == (["INVALID_ARGUMENTS"], [])
