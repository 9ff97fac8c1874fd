"""Faults that the simulation has found, each as the shortest sequence that shows it."""

from dataclasses import replace

import pytest
from support.bank import ANA, BEN, LEAD, envelope, eventually, execute, refund, reply, state_of

from callwarden import LedgerError, Retry, Runtime, Write, tool


async def test_a_retry_with_the_same_call_id_in_another_reply_is_not_taken_for_the_turn_that_paid(bank, ledger):
    runtime = Runtime([bank.tool(Write(dedupe=False), "reply lost")], ledger=ledger)
    same_call = refund()
    [lost] = await runtime.execute(reply("reply-1", same_call), caller=ANA, run_id="run-1")
    await runtime.resolve(lost.operation_id, **LEAD, happened=True)

    [retry] = await runtime.execute(reply("reply-2", same_call), caller=ANA, run_id="run-1")

    assert bank.paid == [("O-1", 900)]
    assert envelope(retry)["replayed"]


async def turn(runtime, id, history, call):
    """One turn of an own loop whose model reuses one call id. Gives its result's code, and what the history gains."""
    written = reply(id, replace(call, id="call_0"))
    [result] = await runtime.execute(written, caller=ANA, run_id="run-1", history=history)
    return result.code, [written["choices"][0]["message"], result.to_item("chat")]


@pytest.mark.parametrize("cents", [1, 2], ids=["the same call", "another call"])
async def test_a_failure_does_not_pass_on_what_another_turn_with_the_same_failure_had_seen(bank, ledger, cents):
    runtime = Runtime([bank.tool(None, "declined", None, "declined", resource="order:{order_id}")], ledger=ledger)
    _, declined = await turn(runtime, "reply-1", [], refund(1, "O-2"))
    _, paid = await turn(runtime, "reply-2", [], refund())
    await turn(runtime, "reply-3", paid, refund(cents, "O-2"))

    code, _ = await turn(runtime, "reply-4", declined, refund(reason="reworded"))

    assert code == "CONFLICT"
    assert bank.paid == [("O-1", 900)]


async def test_a_replay_does_not_pass_on_what_the_turn_with_the_same_calls_had_seen(bank, ledger):
    runtime = Runtime([bank.tool(resource="order:{order_id}")], ledger=ledger)
    _, paid = await turn(runtime, "reply-1", [], refund())
    await turn(runtime, "reply-2", paid, refund(1, "O-2"))
    _, replayed = await turn(runtime, "reply-3", [], refund(1, "O-2"))

    code, _ = await turn(runtime, "reply-4", replayed, refund(reason="reworded"))

    assert code == "CONFLICT"
    assert bank.paid == [("O-1", 900), ("O-2", 1)]


async def test_an_unknown_end_that_is_stored_late_does_not_report_a_success(bank, ledger, monkeypatch):
    runtime = Runtime([bank.tool(None, "reply lost", resource="order:{order_id}")], ledger=ledger, lease=3)
    run_transaction = runtime._ledger._run

    def fail_once_paid(work, write):
        if bank.paid:
            raise LedgerError("The ledger is down.")
        return run_transaction(work, write)

    monkeypatch.setattr(runtime._ledger, "_run", fail_once_paid)
    unknown = await execute(runtime, refund())
    async with Runtime([], ledger=ledger) as webhook:
        await webhook.complete(unknown.operation_id, tenant="acme", result={"refunded": 900})
    monkeypatch.undo()

    async def is_stored():
        return not runtime._ledger.busy

    await eventually(is_stored)
    retry = await execute(runtime, refund(reason="reworded"))

    assert (unknown.code, retry.code) == ("OUTCOME_UNKNOWN", "CONFLICT")
    assert bank.paid == [("O-1", 900)]


async def test_a_repeat_is_not_replayed_past_a_later_write_under_the_old_name_of_its_resource(bank, ledger):
    before = Runtime([bank.tool(resource="order:{order_id}")], ledger=ledger)
    await execute(before, refund(1))
    await execute(before, refund(2))
    after = Runtime([bank.tool(resource="purchase:{order_id}")], ledger=ledger)

    repeat = await execute(after, refund(1))

    assert repeat.code == "CONFLICT"
    assert bank.paid == [("O-1", 1), ("O-1", 2)]


async def test_a_call_that_joined_an_approved_request_does_not_start_once_that_approval_is_gone(bank, ledger):
    async def lose_the_approval(ctx, args):
        if ctx.run_id == "run-2" and await state_of(runtime, first) == "approved":
            await runtime.deny(first.operation_id, **LEAD)

    tool = bank.tool(approval=True, require=lose_the_approval)
    async with Runtime([tool], ledger=ledger) as runtime:
        first = await execute(runtime, refund(), conversation_id="c")
        await runtime.approve(first.operation_id, **LEAD)
        second = await execute(runtime, refund(), run_id="run-2", conversation_id="c")

    assert (second.status, bank.paid) == ("awaiting_approval", [])


async def test_one_result_in_a_history_does_not_show_two_writes_whose_results_look_alike(bank, ledger):
    runtime = Runtime([bank.tool(resource="order:{order_id}")], ledger=ledger)
    same_call = refund()
    first = reply("reply-1", same_call)
    chat = {"caller": ANA, "conversation_id": "c"}
    [paid] = await runtime.execute(first, run_id="run-1", history=[], **chat)
    await runtime.execute(reply("reply-2", same_call), run_id="run-2", **chat)  # The user wants a second.

    knows_only_the_first = [first["choices"][0]["message"], paid.to_item("chat")]
    late = reply("reply-3", refund(reason="the second"))
    [retry] = await runtime.execute(late, run_id="run-1", history=knows_only_the_first, **chat)

    assert (retry.code, bank.paid) == ("CONFLICT", [("O-1", 900), ("O-1", 900)])


async def test_a_call_goes_on_if_the_operation_in_its_way_is_erased_meanwhile(bank, ledger):
    async def erase_and_find(ctx, args):
        if len(bank.paid) == 1 and asked:
            await runtime.erase(tenant="acme", user="ana", force=True)
            return {"refunded": 900}
        asked.append(ctx.operation_id)
        raise ConnectionError

    asked = []
    tool = bank.tool(
        Write(reconcile=erase_and_find, retry=Retry(attempts=1)), "reply lost", resource="order:{order_id}"
    )
    async with Runtime([tool], ledger=ledger) as runtime:
        assert (await execute(runtime, refund())).status == "unknown"
        result = await execute(runtime, refund(5), caller=BEN)

    assert result.status == "succeeded"


async def test_the_second_of_two_equal_calls_is_replayed_when_their_turn_is_executed_again_after_a_deploy(bank, ledger):
    @tool(Write(), name="create_refund")
    def with_a_new_parameter(order_id: str, cents: int, reason: str = "", urgent: bool = False) -> None:
        """Refund an order."""
        bank.payments.append(("after the deploy", order_id, cents))

    twins = [refund(), refund()]
    async with Runtime([bank.tool()], ledger=ledger, authorize=lambda ctx, args: ctx.call_id == twins[0].id) as runtime:
        assert [result.code for result in await execute(runtime, *twins)] == [None, "FORBIDDEN"]
    async with Runtime([with_a_new_parameter], ledger=ledger) as runtime:
        results = await execute(runtime, *twins)

    assert bank.paid == [("O-1", 900)] and all(envelope(result)["replayed"] for result in results)
