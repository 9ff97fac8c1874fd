"""What a stored run may say, and show, once things have changed behind it."""

import json

import pytest
from support.agent_tools import refunder
from support.bank import ANA, LEAD

from callwarden import ModelError, Runtime
from callwarden.testing import ScriptedModel, Step

ARGUMENTS = {"order_id": "O-1", "cents": 900}
REFUND = [("create_refund", ARGUMENTS)]


async def test_a_write_behind_a_pending_one_is_not_called_cancelled_in_the_next_message(bank):
    tools = [bank.tool(approval=True, resource="{order_id}"), bank.tool(name="voucher", resource="{order_id}")]
    with ScriptedModel([*REFUND, ("voucher", ARGUMENTS)], "It still awaits approval.") as model:
        agent = model.agent(Runtime(tools, ledger=":memory:"))
        for prompt in ("Refund me.", "Well?"):
            await agent.run(prompt, caller=ANA, conversation_id="c")
    assert json.dumps(model.requests[-1]).count("APPROVAL_REQUIRED") == 2


async def test_a_refund_that_was_denied_meanwhile_cannot_be_claimed_in_the_next_message(bank):
    runtime = Runtime([bank.tool(approval=True)], ledger=":memory:")
    with ScriptedModel(REFUND, "Yes, your refund has been issued.", "No, the refund was denied.") as model:
        paused = await model.agent(runtime).run("Refund me.", caller=ANA, conversation_id="c")
        await runtime.deny(paused.pending[0].id, **LEAD)
        run = await model.agent(runtime).run("Was I refunded?", caller=ANA, conversation_id="c")
    assert (run.text, run.revision) == ("No, the refund was denied.", "corrected")


async def test_the_statement_of_a_pause_is_not_left_standing_once_the_write_has_run(bank):
    runtime = Runtime([bank.tool(approval=True)], ledger=":memory:")
    with ScriptedModel(Step.reply("Done.", REFUND)) as model:
        agent = model.agent(runtime, max_turns=1)
        paused = await agent.run("Refund me.", caller=ANA)
        await runtime.approve(paused.pending[0].id, **LEAD)
        run = await agent.resume(paused.id, caller=ANA)
    assert "approval" in paused.text and "approval" not in run.text and len(bank.paid) == 1


async def test_a_resume_by_a_caller_who_lost_the_right_hides_the_data_and_keeps_the_status(bank):
    rights = [True]
    runtime = Runtime([bank.tool()], ledger=":memory:", authorize=lambda ctx, args: bool(rights))
    with ScriptedModel(REFUND, Step.error(401), "Refunded.") as model:
        with pytest.raises(ModelError):
            await model.agent(runtime).run("Refund me.", caller=ANA, run_id="r")
        rights.clear()
        [result] = (await model.agent(runtime).resume("r", caller=ANA)).results
    assert result.status == "succeeded" and "refunded" not in result.output + json.dumps(model.requests[-1])


async def test_a_request_that_comes_again_after_its_run_was_pruned_is_replayed(ledger):
    paid = []
    async with Runtime([refunder(paid)], ledger=ledger) as runtime:
        with ScriptedModel(REFUND, "Refunded.", REFUND, "Refunded.") as model:
            await model.agent(runtime).run("Refund me.", caller=ANA, run_id="r")
            await runtime.prune(tenant="acme", older_than=0)
            again = await model.agent(runtime).run("Refund me.", caller=ANA, run_id="r")
    model.assert_finished()
    assert json.loads(again.results[0].output)["replayed"] and len(paid) == 1
