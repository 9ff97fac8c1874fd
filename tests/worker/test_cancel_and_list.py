"""`agent.cancel` and `agent.runs`."""

import asyncio
import threading

import pytest
from support.agent_tools import REFUND, codes, history, outputs, refunder
from support.bank import ANA, BEN, EVE, LEAD, eventually
from support.workers import refund_then_answer

from callwarden import Worker
from callwarden.testing import ScriptedModel, Step

VOUCHER = [("send_voucher", {"order_id": "V", "cents": 5})]


async def test_cancelling_withdraws_what_has_not_started_and_the_conversation_goes_on(api, open_runtime):
    paid = []
    runtime = open_runtime(refunder(paid, name="send_voucher"), refunder(paid, approval=True))
    with ScriptedModel(Step.reply("One moment.", VOUCHER + REFUND), "Hello.") as model:
        agent = model.agent(runtime, api=api)
        paused = await agent.run("Refund me.", caller=ANA, conversation_id="c")
        run = await agent.cancel(paused.id, caller=ANA)
        assert (run.status, codes(run), run.pending) == ("cancelled", [None, "CANCELLED"], [])
        assert run.text and run == await agent.cancel(run.id, caller=ANA) == await agent.resume(run.id, caller=ANA)
        with pytest.raises(ValueError, match="expired"):
            await runtime.approve(paused.pending[0].id, **LEAD)
        await Worker(agent).run_once()
        later = await agent.run("Hello?", caller=ANA, conversation_id="c")
        assert await agent.cancel(later.id, caller=ANA) == later
    model.assert_finished()
    assert ([each["ok"] for each in outputs(history(model.requests[-1]))], paid) == ([True, False], [("V", 5)])


async def test_a_run_that_is_cancelled_while_its_model_thinks_starts_no_write(bank, open_runtime):
    def slow(request):
        release.wait(60)
        return REFUND

    release = threading.Event()
    with ScriptedModel(slow) as model:
        agent, other_process = (model.agent(open_runtime(bank.tool())) for _ in range(2))
        task = asyncio.create_task(agent.run("Refund me.", caller=ANA, run_id="r"))
        await eventually(lambda: model.requests)
        assert (await other_process.cancel("r", caller=ANA)).status == "cancelled"
        release.set()
        assert ((await task).status, bank.paid) == ("cancelled", [])


async def test_a_write_that_has_started_is_not_reported_as_cancelled(open_runtime):
    async def cancel():
        during.append(await agent.cancel("r", caller=ANA))

    paid, during = [], []
    with ScriptedModel(REFUND, VOUCHER) as model:
        agent = model.agent(open_runtime(refunder(paid, fault=cancel), refunder(paid, name="send_voucher")))
        run = await agent.run("Refund me.", caller=ANA, run_id="r")
    assert [result.status for result in during[0].results] == ["unknown"]
    assert (run.status, [result.status for result in run.results], paid) == ("cancelled", ["succeeded"], [("O-1", 900)])


async def test_runs_are_listed_by_tenant_status_user_and_page(bank, open_runtime):
    async def ids(**filters):
        return [run.id for run in await agent.runs(tenant="acme", **filters)]

    with ScriptedModel(always=refund_then_answer) as model:
        agent = model.agent(open_runtime(bank.tool(approval=lambda ctx, args: args["order_id"] == "b")))
        made = [
            await agent.run(name, caller=caller, run_id=name, conversation_id="c")
            for name, caller in (("a", ANA), ("b", BEN), ("c", ANA), ("d", EVE))
        ]
    listed = await agent.runs(tenant="acme")
    assert listed == made[:3]
    assert (await ids(status="awaiting_approval"), await ids(user="ana", newest_first=True)) == (["b"], ["c", "a"])
    assert (await ids(after=listed[0], limit=1), await ids(status="interrupted")) == (["b"], [])
    with pytest.raises(LookupError):
        await ids(after=made[3])
    with pytest.raises(ValueError, match="status"):
        await ids(status="done")
    with pytest.raises(TypeError):
        await agent.runs(tenant=None)
