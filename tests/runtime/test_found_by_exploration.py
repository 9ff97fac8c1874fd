"""Faults that `tests/exploration/` found, each replayed against the real runtime."""

import asyncio
import threading

import pytest
from support.bank import call, eventually, execute, refund

from callwarden import Runtime

ON_ORDER = {"resource": "order:{order_id}"}


async def second_call_during_second_attempt(bank, ledger, first_fault, second_call):
    """A refund meets a fault. While it is being sent again, its user makes a call in another conversation."""
    second_call_has_arrived = threading.Event()

    def authorize(ctx, args):
        if ctx.run_id == "run-2":
            second_call_has_arrived.set()
        return True

    async def is_on_second_attempt():
        return any(len(operation.attempts) == 2 for operation in await runtime.operations(tenant="acme"))

    create_refund = bank.tool(bank.reconciled(settle=0.01), first_fault, second_call_has_arrived, **ON_ORDER)
    runtime = Runtime([create_refund, bank.tool(name="credit", **ON_ORDER)], ledger=ledger, authorize=authorize)
    first = asyncio.create_task(execute(runtime, refund(), conversation_id="first"))
    await eventually(is_on_second_attempt)
    second = await execute(runtime, second_call, run_id="run-2", conversation_id="second")
    assert (await first).status == "succeeded"
    return second


@pytest.mark.parametrize(
    ("retry", "code"),
    [
        (refund(), None),
        (refund(reason="reworded"), "CONFLICT"),
        (call("credit", order_id="O-1", cents=900), "CONFLICT"),
    ],
)
async def test_a_write_that_was_ruled_out_and_sent_again_still_stops_its_users_retry(bank, ledger, retry, code):
    second = await second_call_during_second_attempt(bank, ledger, "request lost", retry)
    assert (second.code, bank.paid) == (code, [("O-1", 900)])


async def test_a_write_that_was_only_told_to_try_later_does_not_stop_another_conversation(bank, ledger):
    second = await second_call_during_second_attempt(bank, ledger, "try later", refund(100))
    assert (second.status, bank.paid) == ("succeeded", [("O-1", 900), ("O-1", 100)])
