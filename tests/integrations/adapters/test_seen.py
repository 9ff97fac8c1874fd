"""Every adapter tells the runtime what the model had seen, so a retry never pays and a second wish does."""

from dataclasses import replace

import pytest
from support.frameworks import (
    DRIVERS,
    LARGE,
    SMALL,
    YES,
    OpenAIAgentsInTurn,
    PydanticAI,
    codes,
    refund,
    scripted,
)

from callwarden import Runtime, Write
from callwarden.testing import Fault, Step, inject

REWORDED = ("refund", {"order_id": "A", "cents": 901})
POSTAGE = ("refund", {"order_id": "A", "cents": 5})


@pytest.fixture(params=[*DRIVERS.values(), OpenAIAgentsInTurn])
def driver(request):
    return request.param


@pytest.fixture(params=["order:{order_id}", None], ids=["resource", "bare"])
async def shop(request, sqlite):
    async with Runtime([refund._replace(resource=request.param)], ledger=sqlite) as runtime:
        yield runtime


async def test_a_request_that_is_started_over_does_not_pay_for_a_reworded_call(driver, shop, asked, bank):
    with scripted([SMALL], Step.error(500), [REWORDED, POSTAGE]) as model:
        agent = driver(shop, model.base_url)
        with pytest.raises(Exception, match="500"):
            await agent.run(asked)
        await agent.run(asked)
    assert (codes(model), bank.paid) == (["CONFLICT", "CONFLICT"], [["A", 900]])


async def test_a_model_that_has_read_the_conflict_can_make_a_second_write(driver, shop, asked, bank):
    with scripted([SMALL], Step.error(500), [POSTAGE], [POSTAGE]) as model:
        agent = driver(shop, model.base_url)
        with pytest.raises(Exception, match="500"):
            await agent.run(asked)
        await agent.run(asked)
    assert (codes(model), bank.paid) == (["CONFLICT", None], [["A", 900], ["A", 5]])


async def test_a_write_after_one_that_the_model_has_seen_is_never_refused(driver, shop, asked, bank):
    first, second = (replace(asked, run_id=run_id, conversation_id="c") for run_id in ("m1", "m2"))
    with scripted([SMALL, REWORDED], [POSTAGE], "End.", [("refund", {"order_id": "A", "cents": 6})]) as model:
        agent = driver(shop, model.base_url)
        await agent.run(second, after=await agent.run(first))
    assert codes(model) == [None] * 4 and sorted(cents for _, cents in bank.paid) == [5, 6, 900, 901]


async def test_a_later_message_whose_history_lost_a_write_does_not_pay_again(driver, shop, asked, bank):
    hello, first, second = (replace(asked, run_id=run_id, conversation_id="c") for run_id in ("m0", "m1", "m2"))
    with scripted("Hello.", [SMALL], Step.error(500), [REWORDED]) as model:
        agent = driver(shop, model.base_url)
        saved = await agent.run(hello)
        with pytest.raises(Exception, match="500"):
            await agent.run(first, after=saved)
        await agent.run(second, after=saved)
    assert (codes(model), bank.paid) == (["CONFLICT"], [["A", 900]])


async def test_a_write_after_an_approved_one_is_not_refused(driver, shop, asked, bank):
    with scripted([SMALL], [LARGE], [POSTAGE]) as model:
        agent = driver(shop, model.base_url)
        await agent.resume(await agent.run(asked), asked, YES)
    assert (codes(model), bank.paid) == ([None] * 3, [["A", 900], ["A", 5000], ["A", 5]])


@pytest.mark.parametrize("second", [901, 902], ids=["twin", "reworded"])
async def test_a_conflict_frees_the_next_reply_but_not_the_rest_of_its_own(driver, ledger, asked, bank, second):
    calls = [("refund", {"order_id": order, "cents": cents}) for order, cents in [("A", 901), ("A", second), ("B", 1)]]
    async with Runtime([refund], ledger=ledger) as runtime:
        with scripted([SMALL], "End.", calls, [("refund", {"order_id": "A", "cents": 2}), calls[2]]) as model:
            agent = driver(inject(runtime, {refund: Fault.lose_reply(times=1)}), model.base_url)
            await agent.run(asked)
            [unknown] = await runtime.operations(tenant="acme")
            await runtime.resolve(unknown.id, tenant="acme", by="lead", happened=True)
            await agent.run(replace(asked, run_id="message-2"))
    assert codes(model) == ["CONFLICT", "CONFLICT", None, None, None]
    assert bank.paid == [["A", 900], ["B", 1], ["A", 2]]


@pytest.mark.parametrize(
    "driver", [PydanticAI, OpenAIAgentsInTurn]
)  # The others may run the two side by side, and both are then held.
async def test_a_retry_that_reconciles_and_is_replayed_frees_the_write_after_it(driver, sqlite, asked, bank):
    receipts = []
    reconciled = refund._replace(effect=Write(reconcile=lambda ctx, args: next(iter(receipts), None)))
    async with Runtime([reconciled], ledger=sqlite) as runtime:
        with scripted([SMALL], "End.", [SMALL, ("refund", {"order_id": "A", "cents": 5})]) as model:
            agent = driver(inject(runtime, {reconciled: Fault.lose_reply(times=1)}), model.base_url)
            await agent.run(asked)
            receipts.append({"refunded": 900})
            await agent.run(replace(asked, run_id="message-2"))
    assert (codes(model), bank.paid) == ([None, None], [["A", 900], ["A", 5]])
