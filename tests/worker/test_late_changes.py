"""What the model is shown, and what it may say, after a write has ended later than its call."""

import json

import pytest
from support.agent_tools import REFUND, history, outputs, refunder
from support.bank import ANA, LEAD
from support.workers import accepting_refunder

from callwarden import Rejected, Worker
from callwarden.testing import ScriptedModel

REJECTED = Rejected("EXPIRED_CARD", "The card has expired.")
SENT = "I have sent the request; the bank has yet to confirm it."
DONE = "Your refund has been made."
IN_CHAT = {"caller": ANA, "conversation_id": "c"}


@pytest.mark.parametrize(
    ("is_accepted", "news", "may_say_done"),
    [(True, None, False), (True, {"refunded": 900}, True), (True, REJECTED, False), (False, REJECTED, False)],
)
async def test_the_next_run_knows_how_it_ended(api, open_runtime, is_accepted, news, may_say_done):
    runtime = open_runtime(accepting_refunder() if is_accepted else refunder([]))
    with ScriptedModel(REFUND, SENT if is_accepted else DONE, always=DONE) as model:
        agent = model.agent(runtime, api=api)
        first = await agent.run("Refund me.", **IN_CHAT)
        if news is not None:
            await runtime.complete(first.results[0].operation_id, tenant="acme", result=news)
        second = await agent.run("Is it done?", **IN_CHAT)
        assert (await agent.resume(first.id, caller=ANA)).results == first.results
    [shown] = outputs(history(model.requests[2]))
    assert (shown["ok"], second.text == DONE) == (news is not REJECTED, may_say_done)


async def test_a_paused_run_learns_of_a_change_to_its_earlier_write(open_runtime):
    runtime = open_runtime(accepting_refunder(), refunder([], name="send_voucher", approval=True))
    voucher = [("send_voucher", {"order_id": "V", "cents": 5})]
    with ScriptedModel(REFUND, voucher, always=DONE) as model:
        agent = model.agent(runtime, previous_response_id=True)
        run = await agent.run("Refund me.", caller=ANA)
        await runtime.complete(run.results[0].operation_id, tenant="acme", result=REJECTED)
        await runtime.approve(run.pending[0].id, **LEAD)
        await Worker(agent).run_once()
    assert [each["ok"] for each in outputs(history(model.requests[2]))] == [False, True]
    [ended] = await agent.runs(tenant="acme")
    assert ended.text != DONE
    assert [result.status for result in ended.results] == ["failed", "succeeded"]


async def test_a_change_reaches_a_turn_that_requests_leave_out(open_runtime):
    runtime = open_runtime(refunder([]))
    with ScriptedModel(REFUND, DONE, always="Bien. " * 60) as model:
        agent = model.agent(runtime, max_history_tokens=400)
        first = await agent.run("Refund me.", **IN_CHAT)
        for number in range(8):
            last = await agent.run(f"Question {number}", **IN_CHAT)
        stored = await runtime._required_ledger.read(lambda tx: tx.runs.read("acme", "ana", last.id, earlier=True))
        assert stored.checkpoint is not None
        await runtime.complete(first.results[0].operation_id, tenant="acme", result=REJECTED)
        for number in range(3):
            await agent.run(f"Again {number}", **IN_CHAT)
            assert "EXPIRED_CARD" in json.dumps(model.requests[-1])
