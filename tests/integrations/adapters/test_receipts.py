"""A context that has a list `callwarden_results` gets what `runtime.receipts` needs."""

import pytest
from support.frameworks import CALLER, OTHER, SMALL, YES, refund, scripted

from callwarden import Limit, Runtime

TOO_MUCH = ("refund", {"order_id": "C", "cents": 99_000})


async def test_each_write_has_one_receipt_even_if_it_had_no_operation_or_ran_before_a_pause(driver, sqlite, asked):
    limit = Limit("refunds", at_most=10_000, of="cents", per="user")
    asked.callwarden_results = results = []
    async with Runtime(
        [refund._replace(limits=[limit], receipt={"en": "Refund {order_id}"})], ledger=sqlite
    ) as runtime:
        with scripted([TOO_MUCH, SMALL, OTHER]) as model:
            agent = driver(runtime, model.base_url)
            stop = await agent.run(asked)
            await runtime.approve(stop.pending[0]["operation_id"], tenant="acme", by="lead")
            await agent.resume(stop, asked, YES)
        receipts = await runtime.receipts(caller=CALLER, run_id=asked.run_id, results=results)
    assert sorted(result.status for result in results) == ["failed", "succeeded", "succeeded"]
    stated = sorted((receipt.text.partition(":")[0], receipt.status) for receipt in receipts)
    assert stated == [("Refund A", "succeeded"), ("Refund B", "succeeded"), ("Refund C", "failed")]


async def test_results_that_are_no_list_are_refused_before_anything_runs(driver, runtime, asked, bank):
    asked.callwarden_results = ()
    with scripted([SMALL]) as model, pytest.raises(Exception, match="give an empty list"):
        await driver(runtime, model.base_url).run(asked)
    assert bank.paid == []
