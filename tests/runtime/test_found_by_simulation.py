"""Faults that the simulation has found, each as the shortest sequence that shows it."""

from support.bank import ANA, LEAD, envelope, refund, reply

from callwarden import Runtime, Write


async def test_a_retry_with_the_same_call_id_in_another_reply_is_not_taken_for_the_turn_that_paid(bank, ledger):
    runtime = Runtime([bank.tool(Write(dedupe=False), "reply lost")], ledger=ledger)
    same_call = refund()
    [lost] = await runtime.execute(reply("reply-1", same_call), caller=ANA, run_id="run-1")
    await runtime.resolve(lost.operation_id, **LEAD, happened=True)

    [retry] = await runtime.execute(reply("reply-2", same_call), caller=ANA, run_id="run-1")

    assert bank.paid == [("O-1", 900)]
    assert envelope(retry)["replayed"]
